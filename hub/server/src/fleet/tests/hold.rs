use State::{RemovalHeld, Synced};
use keyfleet_api::status::DeliveryStatus;

use super::*;

const LIMITS: RemovalLimits = RemovalLimits { quiet: Duration::from_secs(5), count: 2, ..NO_WAIT };
const ALL: usize = 8;

fn nth(index: usize) -> ResourceRef {
    key("hub", &format!("r{index}"))
}

impl Rig {
    /// With `ALL` resources delivered to both clusters, long ago.
    fn crowded() -> Self {
        let mut rig = Self::listing(LIMITS, Now::read());
        rig.fleet.begin_judging();
        (0..ALL).for_each(|index| rig.restore(index));
        ["local", "eu", "us"].into_iter().for_each(|name| drop(rig.join(name)));
        rig.pass(100);
        rig
    }

    fn restore(&mut self, index: usize) {
        self.place(&nth(index), 1, prod(), Ok(delivery("a")));
    }

    fn delete(&mut self, indices: impl IntoIterator<Item = usize>) {
        for index in indices {
            self.fleet.set_resource(&nth(index), "uid", true, &[]);
            self.bury(&nth(index), OnRemoval::Delete, None);
        }
    }

    /// Lets seconds pass, and gives how many removals `eu` was then sent.
    fn pass(&mut self, seconds: u64) -> usize {
        self.fleet.now.instant += Duration::from_secs(seconds);
        self.fleet.now.wall += Duration::from_secs(seconds);
        self.check_removals();
        self.sync("eu").into_iter().filter(|gist| *gist == DELETE).count()
    }

    /// A new hub, whose watches have not finished listing.
    fn fail_over(&mut self) {
        self.fleet = Self::listing(LIMITS, self.fleet.now).fleet;
    }

    /// What the hub wants stored.
    fn record(&self) -> StoredHold {
        let Some(HoldChore::Store(hold)) = self.fleet.hold_chore().0 else { panic!("nothing to store") };
        StoredHold { hold: Some(hold), approved: None, resource_version: "1".into() }
    }

    fn approve(&mut self, record: &StoredHold) {
        let approved = record.hold.as_ref().map(|hold| hold.id.clone());
        self.fleet.set_stored_hold(Some(StoredHold { approved, ..record.clone() }));
    }
}

#[test]
fn only_more_than_the_count_and_more_than_the_share_are_held() {
    for (all, lost, is_held) in [(2, 2, false), (3, 3, true), (ALL, 4, false), (ALL, 5, true)] {
        let mut rig = Rig::listing(LIMITS, Now::read());
        rig.fleet.begin_judging();
        (0..all).for_each(|index| rig.restore(index));
        rig.delete(0..lost);
        assert_eq!(rig.fleet.removals_held(), is_held, "{lost} of {all}");
    }
}

#[test]
fn a_burst_is_judged_whole_and_goes_only_when_approved() {
    let mut rig = Rig::crowded();
    for index in 0..5 {
        rig.delete([index]);
        assert_eq!((rig.pass(4), rig.fleet.due_erasures().len()), (0, 0));
    }
    assert_eq!((rig.pass(1000), rig.fleet.due_erasures().len()), (0, 0));
    assert_eq!(rig.states(), [[RemovalHeld; 10].as_slice(), &[Synced; 6]].concat());
    let hold = rig.fleet.summary(&Scope::everything()).0.removal_hold.unwrap();
    assert!(hold.message.starts_with("5 of 8 resources") && hold.message.contains("keyfleet approve"));

    rig.approve(&rig.record());
    assert_eq!((rig.fleet.due_erasures().len(), rig.pass(0)), (5, 5));
    assert_eq!(rig.fleet.hold_chore().0, Some(HoldChore::Erase { resource_version: "1".into() }));
    rig.delete([5]);
    assert_eq!((rig.pass(4), rig.pass(1)), (0, 1), "what was approved counts no more");
}

#[test]
fn losses_further_apart_than_the_window_do_not_add_up() {
    let mut rig = Rig::crowded();
    rig.delete(0..4);
    assert_eq!(rig.pass(61), 4);
    rig.delete(4..6);
    assert_eq!(rig.pass(5), 2);
}

#[test]
fn a_trickle_delays_a_removal_by_no_more_than_the_window() {
    let mut rig = Rig::crowded();
    rig.delete([0]);
    for second in (4..=60).step_by(4) {
        rig.restore(1);
        rig.delete([1]);
        assert_eq!(rig.pass(4), usize::from(second == 60), "after {second} s");
    }
}

#[test]
fn a_loss_during_the_check_of_a_removal_stops_it() {
    let mut rig = Rig::crowded();
    rig.delete([0]);
    rig.fleet.now.instant += LIMITS.quiet;
    let removal = rig.fleet.due_removals().pop_first().unwrap();
    rig.delete([1]);
    let found = Found::Gone(rig.fleet.tombstone(&removal.0));
    assert!(!rig.fleet.check_removal(&removal, &found, &env("prod")));
}

#[test]
fn every_way_to_lose_clusters_counts() {
    let ways: [fn(&mut Rig); 5] = [
        |rig| rig.label("eu", "test"),
        |rig| ["eu", "us"].into_iter().for_each(|name| rig.fleet.set_cluster(name, None)),
        |rig| (0..5).for_each(|n| rig.place(&nth(n), 2, json!({"clusters": ["us"]}), outage())),
        |rig| (0..5).for_each(|n| rig.fleet.remove_resource(&nth(n))),
        |rig| {
            let grant = json!({"from": {"namespaces": ["apps"]}, "to": {"clusterSelector": {}}});
            rig.fleet.set_grant("all", serde_json::from_value(grant).unwrap());
            (0..=ALL).for_each(|n| rig.place(&key("apps", &n.to_string()), 1, prod(), Ok(delivery("a"))));
            rig.fleet.set_grant("all", None);
        },
    ];
    for (index, way) in ways.into_iter().enumerate() {
        let mut rig = Rig::crowded();
        way(&mut rig);
        assert!(rig.fleet.removals_held(), "way {index}");
    }
}

#[test]
fn to_retire_or_forbid_one_cluster_of_several_holds_nothing() {
    let mut rig = Rig::crowded();
    let grant =
        |to| serde_json::from_value(json!({"from": {"namespaces": ["apps"]}, "to": {"clusters": to}}));
    rig.fleet.set_grant("some", grant(json!(["eu", "us"])).unwrap());
    (0..=ALL).for_each(|n| rig.place(&key("apps", &n.to_string()), 1, prod(), Ok(delivery("a"))));
    rig.fleet.set_grant("some", grant(json!(["us"])).unwrap());
    rig.fleet.set_cluster("eu", None);
    assert!(!rig.fleet.removals_held());
}

#[test]
fn undoing_the_cause_leaves_nothing_to_remove_and_updates_go_on_meanwhile() {
    let mut rig = Rig::crowded();
    rig.label("eu", "test");
    assert_eq!(rig.sync("eu"), [KEEP; ALL]);
    rig.place(&nth(0), 1, prod(), Ok(delivery("b")));
    assert_eq!(rig.sync("us"), [APPLY]);
    rig.label("eu", "prod");
    assert_eq!((rig.pass(1000), rig.fleet.removals_held()), (0, true));
    rig.approve(&rig.record());
    assert_eq!((rig.pass(1000), rig.states()), (0, vec![Synced; 2 * ALL]));
}

#[test]
fn a_removal_that_was_ordered_is_called_back_and_checked_again() {
    let mut rig = Rig::crowded();
    rig.delete([0]);
    rig.pass(5);
    assert_eq!(gists(&rig.read("us")), [DELETE]);
    rig.fleet.set_crd("bundles.keyfleet.io", true);
    assert_eq!(gists(&rig.read("us")), [KEEP]);
    rig.approve(&rig.record());
    rig.fleet.set_crd("bundles.keyfleet.io", true);
    assert_eq!(gists(&rig.read("us")), []);
    rig.check_removals();
    assert_eq!(gists(&rig.read("us")), [DELETE]);
}

#[test]
fn an_agent_learns_of_the_end_of_a_hold_only_with_the_last_directive() {
    let mut rig = Rig::crowded();
    let id = rig.session("eu");
    rig.fleet.set_crd("bundles.keyfleet.io", true);
    assert!(rig.fleet.next_update(&id).unwrap().unwrap().removals_held);
    assert!(rig.fleet.heartbeat(&id).unwrap().removals_held);
    let large = "x".repeat(keyfleet_proto::CHUNK_BYTES);
    (0..2).for_each(|index| rig.place(&nth(index), 1, prod(), Ok(delivery(&large))));
    rig.approve(&rig.record());
    let updates = std::iter::from_fn(|| rig.fleet.next_update(&id).unwrap());
    assert_eq!(Vec::from_iter(updates.map(|update| update.removals_held)), [true, false]);
}

#[test]
fn nothing_but_an_approval_of_the_latest_id_ends_a_hold() {
    let mut rig = Rig::crowded();
    rig.delete(0..5);
    let shown = rig.record();
    rig.fleet.set_stored_hold(Some(shown.clone()));
    assert_eq!(rig.fleet.hold_chore().0, None);
    rig.fleet.set_stored_hold(None);
    assert_eq!(rig.record(), shown);
    rig.delete([5]);
    rig.approve(&shown);
    assert_eq!(rig.pass(1000), 0);

    // The approval may come before the hub has stored its id, and be seen twice.
    let approved = rig.record().hold.map(|hold| hold.id);
    (0..2).for_each(|_| {
        rig.fleet.set_stored_hold(Some(StoredHold { approved: approved.clone(), ..shown.clone() }))
    });
    assert_eq!(rig.pass(0), 6);
}

#[test]
fn a_new_hub_takes_up_a_stored_hold_even_if_it_can_not_read_it() {
    let mut rig = Rig::crowded();
    rig.fleet.set_crd("bundles.keyfleet.io", true);
    let record = rig.record();
    for (hold, is_approved) in [(record.hold.clone(), false), (None, false), (record.hold.clone(), true)] {
        rig.fail_over();
        let stored = StoredHold { hold, ..record.clone() };
        if is_approved {
            rig.approve(&stored)
        } else {
            rig.fleet.set_stored_hold(Some(stored))
        }
        rig.fleet.begin_judging();
        assert_eq!(rig.fleet.removals_held(), !is_approved);
    }
}

#[test]
fn a_new_hub_waits_for_agents_and_resources_before_it_takes_a_burst_for_small() {
    let mut rig = Rig::crowded();
    rig.agents.get_mut("eu").unwrap().holdings.retain(|key, _| *key == nth(0));
    rig.fail_over();
    (0..3).for_each(|index| rig.bury(&nth(index), OnRemoval::Delete, None));
    (3..ALL).for_each(|index| rig.fleet.set_resource(&nth(index), "uid", index == 3, &[]));
    rig.fleet.begin_judging();
    ["local", "eu"].into_iter().for_each(|name| drop(rig.join(name)));
    (5..ALL).for_each(|index| rig.restore(index));
    assert_eq!(rig.pass(20), 0);
    rig.join("us");
    assert_eq!((rig.pass(20), rig.fleet.removals_held()), (0, false));
    rig.place(&nth(4), 2, json!({"clusters": ["elsewhere"]}), Ok(delivery("a")));
    assert!(rig.fleet.removals_held());
}

#[test]
fn deletions_that_are_listed_first_are_no_share_of_all_yet() {
    for (all, is_held) in [(5, true), (ALL, false)] {
        let mut rig = Rig::listing(LIMITS, Now::read());
        (0..all).for_each(|index| rig.fleet.set_resource(&nth(index), "uid", index < 3, &[]));
        rig.fleet.now.instant += 2 * LIMITS.window;
        rig.fleet.begin_judging();
        assert_eq!(rig.fleet.removals_held(), is_held);
    }
}

#[test]
fn neither_a_late_report_nor_a_prune_holds_removals() {
    let mut rig = Rig::crowded();
    rig.tell("local", (0..ALL).map(|index| report(&nth(index), &[], 1)).collect());
    assert!(!rig.fleet.removals_held());

    rig.fail_over();
    rig.fleet.begin_judging();
    ["local", "eu", "us"].into_iter().for_each(|name| drop(rig.join(name)));
    (0..ALL).for_each(|index| rig.bury(&nth(index), OnRemoval::Delete, Some("eu")));
    assert_eq!((rig.fleet.due_erasures().len(), rig.pass(0)), (0, ALL));
}

#[test]
fn a_withdrawal_from_stores_waits_like_any_removal() {
    let mut rig = Rig::crowded();
    rig.fleet.set_resource(&nth(0), "uid", true, &[]);
    assert!(!rig.fleet.ask_to_withdraw(&nth(0)));
    rig.delete(1..5);
    rig.pass(1000);
    assert!(!rig.fleet.ask_to_withdraw(&nth(0)));
    let (_, listed) = rig.fleet.list_resources(&Scope::everything(), None, 1).remove(0);
    assert_eq!((listed.withdrawal_held, listed.reason.as_str()), (true, "RemovalHeld"));
    rig.approve(&rig.record());
    assert!(rig.fleet.ask_to_withdraw(&nth(0)));
}

#[test]
fn stored_status_shows_the_hold_and_a_new_hub_leaves_it_so() {
    let mut rig = Rig::crowded();
    rig.label("eu", "test");
    let change = rig.fleet.status_change(&nth(0), "uid", &DeliveryStatus::default()).unwrap();
    let (stored, record) = (change.status, rig.record());
    assert!(change.is_failure && stored.conditions[0].message.contains("keyfleet approve"));
    assert_eq!(stored.conditions[0].reason, "RemovalHeld");

    rig.fail_over();
    rig.label("eu", "test");
    rig.fleet.set_stored_hold(Some(record));
    rig.fleet.begin_judging();
    (0..ALL).for_each(|index| rig.restore(index));
    for name in ["us", "local", "eu"] {
        rig.join(name);
        rig.check_removals();
        assert!(rig.fleet.status_change(&nth(0), "uid", &stored).is_none(), "after {name}");
    }
    assert_eq!(rig.fleet.hold_chore().0, None);
}
