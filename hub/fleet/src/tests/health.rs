use keyfleet_api::{Kind, placement::OnRemoval};

use super::*;
use crate::scope::{Scope, Visibility};

impl Rig {
    fn leftovers(&self) -> Vec<String> {
        query::summary(&self.fleet, &Scope::everything())
            .0
            .leftovers
            .into_iter()
            .map(|it| format!("{}: {}", it.reason, it.message))
            .collect()
    }
}

#[test]
fn a_deletion_that_waits_for_a_dead_cluster_is_reported_until_that_is_removed() {
    let mut rig = Rig::synced();
    rig.restart();
    rig.delete_with_tombstone(&db(), OnRemoval::Delete, None);
    ["local", "eu"].into_iter().for_each(|name| drop(rig.join(name)));
    rig.check_removals();
    rig.sync("eu");
    assert!(matches!(&rig.leftovers()[..], [only] if only.ends_with("`keyfleet cluster remove us`")));
    rig.fleet.set_cluster("us", None);
    rig.fleet.set_membership("us", None);
    rig.check_removals();
    assert_eq!((rig.leftovers().len(), rig.fleet.spent_tombstones().len()), (0, 1));
}

#[test]
fn a_record_is_reported_while_it_has_no_resource() {
    let mut rig = Rig::synced();
    rig.fleet.set_record("keyfleet-pins-1", Some(db()));
    assert!(rig.leftovers().is_empty());
    rig.fleet.remove_resource(&db());
    assert!(
        matches!(&rig.leftovers()[..], [only] if only.starts_with("RecordsKept") && only.contains("keyfleet-pins-1"))
    );
    let visibility = [(Kind::ExternalSecret, Visibility::In(["apps".to_owned()].into()))].into();
    assert_eq!(
        query::summary(&rig.fleet, &Scope { visibility: Some(visibility), ..Scope::default() })
            .0
            .leftover_count,
        0
    );
    rig.fleet.set_record("keyfleet-pins-1", None);
    assert!(rig.leftovers().is_empty());
}
