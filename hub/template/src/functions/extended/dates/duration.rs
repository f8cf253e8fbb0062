//! Go's durations, such as `1h30m`: a count of nanoseconds.

use super::moment::NANOS;

pub(super) const MINUTE: i64 = 60 * NANOS;
pub(super) const HOUR: i64 = 60 * MINUTE;

pub(super) fn parse(text: &[u8]) -> Option<i64> {
    let text = str::from_utf8(text).ok()?;
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if matches!(rest, "" | "0") {
        return rest.parse().ok();
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_u64;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        rest = tail;
        let unit = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => NANOS,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if matches!(number, "" | ".") || fraction.contains('.') {
            return None;
        }
        let digits = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<u64>().ok() };
        let fraction = &fraction[..fraction.len().min(18)];
        let part = digits(fraction)? as f64 * (unit as f64 / 10_u64.pow(fraction.len() as u32) as f64);
        total = total.checked_add(digits(whole)?.checked_mul(unit as u64)?)?.checked_add(part as u64)?;
    }
    if text.starts_with('-') { 0_i64.checked_sub_unsigned(total) } else { total.try_into().ok() }
}

pub(super) fn format(nanos: i64) -> String {
    let decimal = |count: u64, places: u32| {
        let scale = 10_u64.pow(places);
        let text = format!("{}.{:02$}", count / scale, count % scale, places as usize);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let size = nanos.unsigned_abs();
    let (minutes, seconds) = (size / MINUTE as u64, decimal(size % MINUTE as u64, 9));
    let text = match size {
        1..1_000 => format!("{size}ns"),
        1_000..1_000_000 => decimal(size, 3) + "\u{b5}s",
        1_000_000..1_000_000_000 => decimal(size, 6) + "ms",
        _ if minutes == 0 => seconds + "s",
        _ if minutes < 60 => format!("{minutes}m{seconds}s"),
        _ => format!("{}h{}m{seconds}s", minutes / 60, minutes % 60),
    };
    if nanos < 0 { format!("-{text}") } else { text }
}

/// To the nearest multiple of `unit`, halves away from zero.
pub(super) fn round(nanos: i64, unit: i64) -> i64 {
    let unit = unit.max(1);
    let rest = nanos % unit;
    let down = nanos - rest;
    if rest.abs() < unit - rest.abs() { down } else { down.saturating_add(unit * nanos.signum()) }
}

/// In the largest unit that it exceeds, without its sign.
pub(super) fn roughly(nanos: i64) -> String {
    const DAY: i64 = 24 * HOUR;
    let size = nanos.saturating_abs();
    [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (NANOS, "s")]
        .into_iter()
        .find(|(unit, _)| size > *unit)
        .map_or("0s".into(), |(unit, name)| format!("{}{name}", size / unit))
}
