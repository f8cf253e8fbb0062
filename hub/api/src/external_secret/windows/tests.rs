use serde_json::json;

use super::*;

/// A Friday.
const NOW: &str = "2026-03-27T10:30:00Z";

fn windows(kind: &str, entries: &[(&str, &str)]) -> SyncWindows {
    let entries: Vec<_> = entries
        .iter()
        .map(|(schedule, duration)| json!({"schedule": schedule, "duration": duration}))
        .collect();
    serde_json::from_value(json!({"kind": kind, "windows": entries})).unwrap()
}

fn opening(kind: &str, entries: &[(&str, &str)], from: &str) -> Option<String> {
    let windows = windows(kind, entries);
    assert_eq!(windows.validate(), Ok(()));
    windows.next_opening(from.parse().unwrap()).map(|time| time.to_string())
}

#[test]
fn schedules_fire_when_gos_do() {
    for (schedule, firing) in [
        ("0 22 * * 1-5", "2026-03-27T22:00:00Z"),
        ("5/20 * ? * *", "2026-03-27T10:45:00Z"),
        ("0 9-17/4,23 * * *", "2026-03-27T13:00:00Z"),
        ("0 0 * Jun-aug MON", "2026-06-01T00:00:00Z"),
        ("0 0 15 * sun", "2026-03-29T00:00:00Z"),
        ("0 0 */10 * sat", "2026-03-28T00:00:00Z"),
        ("0 0 */1 * mon", "2026-03-30T00:00:00Z"),
        ("0 0 29 2 *", "2028-02-29T00:00:00Z"),
        ("@hourly", "2026-03-27T11:00:00Z"),
        ("@daily", "2026-03-28T00:00:00Z"),
        ("@weekly", "2026-03-29T00:00:00Z"),
        ("@monthly", "2026-04-01T00:00:00Z"),
        ("@yearly", "2027-01-01T00:00:00Z"),
        ("TZ=Asia/Kolkata @daily", "2026-03-27T18:30:00Z"),
        ("CRON_TZ=Europe/Berlin 0 9 * * mon", "2026-03-30T07:00:00Z"),
        // On the 29th the clocks skip this time.
        ("CRON_TZ=Europe/Berlin 30 2 * * sun", "2026-04-05T00:30:00Z"),
    ] {
        assert_eq!(opening("allow", &[(schedule, "1m")], NOW).as_deref(), Some(firing), "{schedule}");
    }
    let repeated = [("CRON_TZ=Europe/Berlin 30 2 * * *", "1m")];
    assert_eq!(opening("allow", &repeated, "2026-10-25T00:40:00Z").unwrap(), "2026-10-25T01:30:00Z");
}

#[test]
fn every_counts_from_the_epoch() {
    assert_eq!(opening("allow", &[("@every 6h", "1h")], NOW).unwrap(), "2026-03-27T12:00:00Z");
    assert_eq!(opening("allow", &[("@every 6h", "6h")], NOW).unwrap(), NOW);
}

#[test]
fn a_window_includes_both_its_ends() {
    let night = [("0 22 * * *", "4h")];
    for (from, allowed, undenied) in [
        ("2026-03-27T21:59:59.5Z", "2026-03-27T22:00:00Z", "2026-03-27T21:59:59.5Z"),
        ("2026-03-27T22:00:00Z", "2026-03-27T22:00:00Z", "2026-03-28T02:00:01Z"),
        ("2026-03-28T02:00:00Z", "2026-03-28T02:00:00Z", "2026-03-28T02:00:01Z"),
        ("2026-03-28T02:00:00.5Z", "2026-03-28T22:00:00Z", "2026-03-28T02:00:00.5Z"),
    ] {
        assert_eq!(opening("allow", &night, from).unwrap(), allowed);
        assert_eq!(opening("deny", &night, from).unwrap(), undenied);
    }
}

#[test]
fn windows_add_up_and_none_restricts_nothing() {
    assert_eq!(
        opening("allow", &[("@daily", "1h"), ("0 12 * * *", "1h")], NOW).unwrap(),
        "2026-03-27T12:00:00Z"
    );
    let chained = [("0 0 * * sat", "48h"), ("* * * * fri", "1m")];
    assert_eq!(opening("deny", &chained, NOW).unwrap(), "2026-03-30T00:00:01Z");
    assert_eq!(
        opening("deny", &[("* * * 12 *", "1m")], "2026-12-01T00:00:00Z").unwrap(),
        "2027-01-01T00:00:01Z"
    );
    for kind in ["allow", "deny"] {
        assert_eq!(opening(kind, &[], NOW).unwrap(), NOW);
    }
}

#[test]
fn the_search_ends_where_no_opening_comes() {
    let never = [("TZ=Europe/Berlin 0 0 30 2 *", "2000000h")];
    assert_eq!(opening("allow", &never, NOW), None);
    assert_eq!(opening("deny", &never, NOW).unwrap(), NOW);
    for always in [("* * * * *", "1h"), ("@every 1ns", "1s"), ("@daily", "24h"), ("0 0 29 2 *", "2000000h")] {
        assert_eq!(opening("deny", &[always], NOW), None, "{always:?}");
    }
    assert_eq!(windows("allow", &[("@daily", "1s")]).next_opening(Timestamp::MAX), None);
}

#[test]
fn a_bad_entry_is_refused_by_name() {
    for (schedule, cause) in [
        ("", "neither five"),
        ("0 0 0 * * *", "neither five"),
        ("@reboot", "neither five"),
        ("TZ=UTC", "neither five"),
        ("60 * * * *", "the minute \"60\""),
        ("*/0 * * * *", "the minute"),
        ("0 22-2 * * *", "the hour"),
        ("0 0 L * *", "the day of the month"),
        ("0 0 * é *", "the month"),
        ("0 0 * * 7", "within 0-6"),
        ("@every day", "not a duration"),
        ("CRON_TZ=Mars/Olympus @daily", "not a time zone"),
        (&"1,".repeat(300), "over 512 bytes"),
    ] {
        let error = windows("deny", &[("@daily", "1h"), (schedule, "1h")]).validate().unwrap_err();
        assert!(
            error.field == "spec.syncWindows.windows[1].schedule" && error.cause.contains(cause),
            "{error}"
        );
    }
    let refused = |entries: &[_]| windows("allow", entries).validate().unwrap_err().field;
    assert_eq!(refused(&[("@daily", "0s")]), "spec.syncWindows.windows[0].duration");
    assert_eq!(refused(&[("@daily", "1h"); 65]), "spec.syncWindows.windows");
}
