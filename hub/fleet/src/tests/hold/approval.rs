use keyfleet_api::status::DeliveryStatus;

use super::*;
use crate::state::{
    hold_scope::HoldScope,
    holds::{Approvals, StoredHolds},
};

impl Rig {
    fn annotate(&mut self, scope: &HoldScope, value: &str, generation: i64) {
        let value = (!value.is_empty()).then(|| value.to_owned());
        self.fleet.set_approvals(scope, Approvals { value, generation, ..Approvals::default() });
    }
}

fn first() -> HoldScope {
    HoldScope::Resource(nth(0).into())
}

#[test]
fn nothing_but_the_latest_id_approves_a_hold() {
    let mut rig = Rig::crowded();
    rig.delete(0..5);
    let shown = rig.record();
    rig.fleet.set_stored_holds(Some(shown.clone()));
    assert_eq!(rig.fleet.hold_write(), None);
    rig.fleet.set_stored_holds(None);
    assert_eq!(rig.record(), shown);
    rig.delete([5]);
    let latest = rig.record();
    for (record, removed) in [(shown, 0), (latest, 6)] {
        let approved = vec![record.holds.as_ref().unwrap().holds[0].id.clone()];
        rig.fleet.set_stored_holds(Some(StoredHolds { approved, ..record }));
        assert_eq!(rig.pass(1000), removed);
    }
}

#[test]
fn an_approval_releases_only_its_own_hold() {
    let mut rig = Rig::crowded();
    rig.edit(0, 2, typo());
    rig.label("eu", "test");
    assert_eq!(rig.holds(), ["eu", "r0"]);
    rig.approve("eu");
    assert_eq!((rig.pass(1000), rig.holds()), (ALL - 1, vec!["r0".to_owned()]));
}

#[test]
fn an_annotation_approves_the_edit_that_it_comes_with_and_no_later_one() {
    let mut rig = Rig::crowded();
    rig.annotate(&first(), "", 1);
    rig.annotate(&first(), "one", 2);
    rig.edit(0, 2, typo());
    assert_eq!((rig.pass(0), rig.holds().len()), (1, 0));
    for (generation, value) in [(3, "one"), (5, "two"), (7, "two")] {
        rig.annotate(&first(), value, generation);
        rig.edit(0, generation, prod());
        rig.sync("eu");
        rig.annotate(&first(), "one", generation + 1);
        rig.edit(0, generation + 1, typo());
        assert_eq!((rig.pass(1000), rig.holds()), (0, vec!["r0".to_owned()]), "generation {generation}");
    }
    let planned = ["two", "three"].map(|value| rig.fleet.would_approve(&first(), Some(&value.to_owned())));
    assert_eq!(planned, [false, true]);
    rig.annotate(&first(), "three", 8);
    assert_eq!(rig.pass(0), 1);
}

#[test]
fn a_new_hub_tells_a_new_annotation_from_an_old_one_by_the_status() {
    let mut rig = Rig::crowded();
    rig.annotate(&first(), "old", 1);
    let seen =
        rig.fleet.status_change(&nth(0), "uid", &DeliveryStatus::default()).unwrap().status.seen_approvals;
    for (value, observed_generation, generation, removed) in
        [("old", 1, 2, 0), ("new", 0, 1, 0), ("new", 1, 3, 0), ("new", 1, 2, 1)]
    {
        rig.fail_over();
        (0..ALL).for_each(|index| rig.fleet.set_resource(&nth(index), "uid", false, &[]));
        let (value, seen) = (Some(value.to_owned()), seen.clone());
        rig.fleet.set_approvals(
            &first(),
            Approvals { value, hold_id: None, generation, observed_generation, seen },
        );
        rig.fleet.start_removals();
        rig.edit(0, generation, typo());
        (1..ALL).for_each(|index| rig.restore(index));
        rig.join_all();
        assert_eq!(rig.pass(100), removed, "from generation {observed_generation} to {generation}");
    }
}

#[test]
fn an_annotation_on_a_cluster_approves_one_relabel() {
    let (mut rig, eu) = (Rig::crowded(), HoldScope::Cluster("eu".into()));
    rig.annotate(&eu, "", 1);
    for (label, removed) in [("test", ALL), ("prod", 0), ("test", 0)] {
        rig.label("eu", label);
        rig.annotate(&eu, "one", 1);
        assert_eq!(rig.pass(1000), removed);
    }
    let hold_id = rig.record().holds.map(|holds| holds.holds[0].id.clone());
    rig.fleet.set_approvals(&eu, Approvals { hold_id, generation: 1, ..Approvals::default() });
    assert_eq!(rig.pass(0), ALL);
}
