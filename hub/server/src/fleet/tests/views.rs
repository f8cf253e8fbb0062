use std::fmt::Debug;

use keyfleet_proto::v1::{Drift, Filter};

use super::*;

fn drift(resource: &ResourceRef, seconds: i64) -> Drift {
    let time = Some(prost_types::Timestamp { seconds, nanos: 0 });
    Drift { resource: Some(resource.clone()), time, ..Drift::default() }
}

/// `db` in two clusters, and a resource of each of two tenants in `local`. Each was repaired once.
fn busy() -> Rig {
    let mut rig = Rig::synced();
    let places = [("local", key("a", "x")), ("local", key("b", "x")), ("eu", db())];
    for (seconds, (cluster, resource)) in (0..).zip(places) {
        if cluster == "local" {
            rig.place(&resource, 1, json!({"clusters": ["local"]}), Ok(delivery("a")));
        }
        rig.sync(cluster);
        let repairs = vec![drift(&resource, seconds)];
        rig.fleet.receive(&rig.session(cluster), Reports { repairs, ..Reports::default() }).unwrap();
    }
    rig
}

fn tokens<T>(page: Vec<(String, T)>) -> Vec<String> {
    page.into_iter().map(|(token, _)| token).collect()
}

fn assert_pages<T: PartialEq + Debug>(total: usize, list: impl Fn(&str, usize) -> Vec<(String, T)>) {
    for size in 1..=total {
        let mut all: Vec<(String, T)> = Vec::new();
        for _ in 0..=total {
            let page = list(all.last().map_or("", |(token, _)| token), size);
            assert!(page.len() <= size);
            all.extend(page);
        }
        assert_eq!((all.len(), all), (total, list("", usize::MAX)));
    }
}

#[test]
fn pages_of_any_size_give_each_entry_once() {
    let fleet = busy().fleet;
    for (cluster, [clusters, resources, targets, repairs]) in [("", [3, 3, 4, 3]), ("local", [1, 2, 2, 2])] {
        let scope =
            &Scope { filter: Filter { cluster: cluster.into(), ..Filter::default() }, ..Scope::everything() };
        assert_pages(clusters, |after, size| fleet.list_clusters(scope, after, size));
        assert_pages(resources, |after, size| {
            fleet.list_resources(scope, ResourceRef::parse(after).as_ref(), size)
        });
        assert_pages(repairs, |after, size| fleet.list_drift(scope, after, size));
        assert_pages(targets, |after, size| {
            let (resource, cluster) = after.split_once(' ').unwrap_or_default();
            fleet.list_targets(scope, &[], ResourceRef::parse(resource).as_ref().zip(Some(cluster)), size)
        });
    }
}

#[test]
fn a_caller_sees_nothing_of_other_namespaces_not_even_that_they_change() {
    let mut rig = busy();
    let sights = [("ExternalSecret", Sight::In(["a".to_owned()].into()))];
    let scope = &Scope { sights: Some(sights.into()), ..Scope::default() };
    assert_eq!(tokens(rig.fleet.list_resources(scope, None, 10)), ["ExternalSecret/a/x"]);
    assert_eq!(tokens(rig.fleet.list_targets(scope, &[], None, 10)), ["ExternalSecret/a/x local"]);
    assert_eq!(rig.fleet.list_drift(scope, "", 10).len(), 1);
    let totals =
        rig.fleet.list_clusters(scope, "", 10).into_iter().map(|(_, seen)| seen.targets.unwrap().total);
    assert_eq!(totals.collect::<Vec<_>>(), [0, 1, 0]);
    let before = rig.fleet.summary(scope);
    assert_eq!((before.0.resources, before.0.ready_resources, before.0.clusters), (1, 1, None));
    rig.publish(outage());
    assert_eq!(rig.fleet.summary(scope), before);

    let prying = Scope { filter: Filter { namespace: "b".into(), ..Filter::default() }, ..scope.clone() };
    let blind = Scope { sights: Some(BTreeMap::new()), ..Scope::default() };
    for scope in [prying, blind] {
        assert_eq!(rig.fleet.list_targets(&scope, &[], None, 10), []);
    }
}

#[test]
fn an_offline_cluster_shows_at_once_and_only_where_it_is_asked_about() {
    let mut rig = Rig::synced();
    rig.disconnect("us");
    let stragglers = rig.fleet.list_targets(&Scope::everything(), &[State::Offline], None, 10);
    assert_eq!(tokens(stragglers), ["ExternalSecret/hub/db us"]);
    for (cluster, ready) in [("", false), ("us", false), ("eu", true)] {
        let scope =
            Scope { filter: Filter { cluster: cluster.into(), ..Filter::default() }, ..Scope::everything() };
        assert_eq!(rig.fleet.list_resources(&scope, None, 10)[0].1.ready, ready);
        assert_eq!(rig.fleet.summary(&scope).0.ready_resources, u32::from(ready));
    }
}

#[test]
fn standing_drift_is_listed_while_its_agent_reports_it_even_in_a_store_outage() {
    let mut rig = Rig::synced();
    let drifted = |seconds| Problem { drift: Some(drift(&db(), seconds)), ..problem(State::Drifted) };
    let clusters = |rig: &Rig| -> Vec<_> {
        rig.fleet
            .list_drift(&Scope::everything(), "", 10)
            .into_iter()
            .map(|(_, drift)| drift.cluster)
            .collect()
    };
    rig.complain("eu", drifted(1));
    rig.complain("us", drifted(2));
    assert_eq!(clusters(&rig), ["us", "eu"]);
    rig.disconnect("us");
    assert_eq!(clusters(&rig), ["eu"]);
    rig.publish(outage());
    assert_eq!(clusters(&rig), ["eu"]);
}

#[test]
fn what_an_agent_writes_is_shown_short_and_without_control_characters() {
    let mut rig = Rig::synced();
    let text = "\u{1b}[2J".repeat(1000);
    rig.complain("eu", Problem { reason: "No Room\n".into(), message: text, ..problem(State::Failed) });
    let (_, target) = rig.fleet.list_targets(&Scope::everything(), &[], None, 1).remove(0);
    assert_eq!(target.reason, "NoRoom");
    assert!(target.message.starts_with("[2J[2J") && target.message.len() <= 512, "{}", target.message);
}
