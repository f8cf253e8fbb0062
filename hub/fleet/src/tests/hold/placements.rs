use std::time::Duration;

use keyfleet_api::placement::Labels;
use keyfleet_proto::Reason;
use serde_json::Value;

use super::*;
use crate::{
    failure::Failure, policy::DeliveryPolicy, publication::Publication, scope::Scope,
    state::cluster::ClusterObject,
};

fn no_namespace() -> Problem {
    Problem { reason: Reason::NoNamespace.into(), ..problem(State::Held) }
}

#[test]
fn a_mistyped_selector_is_held_alone_until_it_is_mended() {
    for placement in [typo(), json!({"clusters": ["never-joined"]})] {
        let mut rig = Rig::crowded();
        rig.label("never-joined", "test");
        rig.edit(0, 2, placement);
        assert_eq!((rig.holds(), rig.sync("eu")), (vec!["r0".to_owned()], vec![KEEP]));
        rig.delete([1]);
        rig.edit(2, 2, json!({"clusters": ["us"]}));
        assert_eq!(rig.pass(1000), 2, "other removals go on");
        rig.edit(0, 3, prod());
        assert_eq!((rig.holds().len(), rig.sync("eu")), (0, vec![APPLY]));
    }
}

#[test]
fn an_edit_is_held_if_it_takes_most_clusters_and_at_least_three() {
    let names = ["eu", "us", "a", "b", "c", "d"];
    for (all, staying, is_held) in [(3, 1, false), (4, 1, true), (6, 3, false), (6, 2, true)] {
        let mut rig = Rig::crowded();
        names[2..all].iter().for_each(|name| rig.add_cluster(name));
        rig.edit(0, 2, json!({"clusters": names[..staying]}));
        assert_eq!(!rig.holds().is_empty(), is_held, "{staying} of {all} stay");
    }
}

#[test]
fn a_typo_that_no_hub_saw_or_that_meets_offline_clusters_is_held_too() {
    for edits_before_joining in [true, false] {
        let mut rig = Rig::crowded();
        rig.fail_over();
        rig.fleet.start_removals();
        (0..ALL).for_each(|index| {
            rig.edit(index, 1, if index == 0 && edits_before_joining { typo() } else { prod() })
        });
        rig.edit(0, 2, typo());
        rig.fleet.now.instant += Duration::from_secs(1000);
        rig.holds();
        rig.join_all();
        assert_eq!((rig.pass(5), rig.holds()), (0, vec!["r0".to_owned()]));
    }
}

#[test]
fn a_relabel_is_held_if_it_takes_most_targets_and_updates_go_on_meanwhile() {
    let mut rig = Rig::crowded();
    (0..4).for_each(|index| rig.edit(index, 2, json!({"clusters": ["eu", "us"]})));
    rig.label("eu", "test");
    assert_eq!(rig.pass(100), 4, "half is not most");

    let mut rig = Rig::crowded();
    rig.label("eu", "test");
    assert_eq!((rig.holds(), rig.sync("eu")), (vec!["eu".to_owned()], vec![KEEP; ALL]));
    assert!(rig.hold_message().contains("a change of its labels takes 8 of its 8 targets"));
    rig.place(&nth(0), 1, prod(), Ok(output("b")));
    assert_eq!(rig.sync("us"), [APPLY]);
    rig.delete([1]);
    assert_eq!(rig.pass(5), 1, "a deletion is explicit");
    rig.label("eu", "prod");
    assert_eq!((rig.pass(1000), rig.holds().len()), (0, 0));
}

#[test]
fn many_edits_that_take_most_of_one_cluster_are_held() {
    let mut rig = Rig::crowded();
    (0..5).for_each(|index| rig.edit(index, 2, json!({"clusters": ["us"]})));
    assert_eq!((rig.pass(1000), rig.holds()), (0, vec!["eu".to_owned()]));
}

#[test]
fn an_edit_is_held_if_it_leaves_no_namespace_in_any_cluster() {
    for is_everywhere in [true, false] {
        let mut rig = Rig::crowded();
        rig.place(&nth(0), 2, prod(), Ok(output("b")));
        assert!(rig.read("eu")[0].spares_last_copy);
        rig.sync("us");
        let lacking = if is_everywhere { &["eu", "us"][..] } else { &["eu"] };
        lacking.iter().for_each(|name| rig.complain_of(&nth(0), name, no_namespace()));
        rig.fleet.now.instant += LIMITS.quiet;
        rig.check_unheld_removals();
        if is_everywhere {
            assert!(rig.read("eu").is_empty() && rig.hold_message().contains("in no namespace"));
            rig.check_removals();
        }
        assert!(!rig.read("eu")[0].spares_last_copy);
    }
}

#[test]
fn a_slow_cluster_that_has_the_namespace_is_waited_for() {
    let mut rig = Rig::crowded();
    rig.place(&nth(0), 2, prod(), Ok(output("b")));
    rig.read("eu");
    rig.complain_of(&nth(0), "eu", no_namespace());
    rig.fleet.now.instant += LIMITS.quiet;
    rig.check_unheld_removals();
    assert!(rig.read("eu").is_empty() && rig.holds().is_empty());
    rig.sync("us");
    rig.check_unheld_removals();
    assert!(!rig.read("eu")[0].spares_last_copy);
}

#[test]
fn a_cluster_that_is_being_emptied_needs_no_approval() {
    let mut rig = Rig::crowded();
    let record = ClusterObject::new("eu", env("prod"), Labels::new(), false);
    rig.fleet.remove_resource(&nth(0));
    rig.fleet.set_cluster("eu", Some(ClusterObject { is_being_emptied: true, ..record }));
    assert_eq!((rig.pass(0), rig.sync("us")), (ALL, vec![LEAVE]));
}

#[test]
fn a_plan_names_the_hold_that_an_edit_or_a_relabel_would_start() {
    let rig = Rig::crowded();
    let mut narrowed = prod();
    narrowed["namespaces"] = json!(["other"]);
    for (placement, holds) in [(typo(), 1), (narrowed, 1), (json!({"clusters": ["eu"]}), 0)] {
        let mut publication = rig.fleet.resources[&nth(0)].published().unwrap().publication.clone();
        publication.policy.as_mut().unwrap().placement = serde_json::from_value(placement).unwrap();
        assert_eq!(query::forecast(&rig.fleet, &nth(0), publication).holds.len(), holds);
    }
    for (label, lost) in [("prod", 0), ("prd", ALL)] {
        let plan = query::forecast_relabel(&rig.fleet, "eu", env(label), &Scope::everything());
        assert_eq!((plan.lost.len(), plan.holds.len()), (lost, lost.min(1)));
    }
}

#[test]
fn a_dropped_placement_is_held_and_holds_the_deletion_of_a_predecessor() {
    for key in [nth(0), key("hub", "renamed")] {
        let mut rig = Rig::crowded();
        let mut publication = rig.fleet.resources[&nth(0)].published().unwrap().publication.clone();
        let placement = keyfleet_api::placement::Placement::local();
        publication.policy =
            Some(DeliveryPolicy { placement, is_local_by_default: true, ..DeliveryPolicy::default() });
        rig.fleet.set_resource(&key, "uid", false, &[]);
        rig.fleet.publish(&key, Publication { version: version(2), ..publication });
        rig.sync("local");
        if key != nth(0) {
            (1..ALL).for_each(|index| rig.fleet.remove_resource(&nth(index)));
            rig.delete([0]);
        }
        assert_eq!((rig.pass(1000), rig.holds()), (0, vec!["r0".to_owned()]), "{key}");
    }
}

#[test]
fn undoing_a_relabel_ends_its_hold_and_removes_what_it_brought() {
    let mut rig = Rig::crowded();
    rig.edit(ALL, 1, typo());
    rig.label("eu", "prd");
    assert_eq!((rig.pass(1000), rig.holds()), (0, vec!["eu".to_owned()]));
    rig.label("eu", "prod");
    assert_eq!((rig.pass(5), rig.holds().len()), (1, 0));
}

#[test]
fn a_cluster_that_is_being_emptied_goes_on_listing_a_resource_that_is_invalid() {
    let mut rig = Rig::synced();
    rig.place(
        &db(),
        2,
        Value::Null,
        Err(Failure::new(Reason::InvalidSpec, "spec.refreshInterval: no duration")),
    );
    let record = ClusterObject::new("eu", env("prod"), Labels::new(), false);
    rig.fleet.set_cluster("eu", Some(ClusterObject { is_being_emptied: true, ..record }));
    rig.check_removals();
    assert_eq!((rig.sync("eu"), rig.states()), (vec![KEEP], vec![State::Held; 2]));
}
