//! Jobs, and cluster-scoped kinds.

use keyfleet_proto::v1::NamespaceSet;

use super::*;

fn job(image: &str) -> Object {
    object(&Kind::new("batch/v1", "Job"), "job", json!({"spec": {"image": image}}))
}

impl Rig {
    fn delete_job(&mut self, has_ended: bool) {
        let (at, conditions) = (job("").reference("apps"), json!([{"type": "Complete", "status": "True"}]));
        if has_ended {
            self.cluster.edit(&at, "controller", &json!({"status": {"conditions": conditions}}));
        }
        self.cluster.delete(&at);
        self.settle();
    }
}

#[test]
fn a_job_runs_to_its_end_once_for_each_content() {
    let mut rig = Rig::holding(job("one"));
    rig.delete_job(false);
    assert_eq!((rig.writes().len(), rig.told.repairs.len()), (1, 1), "it was cut short");
    rig.delete_job(true);
    rig.restart();
    rig.catch_up([apply(&[job("one")])]);
    assert_eq!((rig.writes().len(), rig.problem()), (0, None));

    rig.send(apply(&[job("two")]));
    rig.delete_job(true);
    assert_eq!(rig.writes().len(), 1);
    rig.send(apply(&[]));
    assert_eq!(done(rig.cluster.load(crate::cluster::List::Jobs)).unwrap(), "");
    rig.send(apply(&[job("two")]));
    assert_eq!(rig.writes().len(), 1, "it has left the resource, and is back");
}

#[test]
fn a_job_that_went_unseen_has_run_only_if_it_had_a_time_to_live() {
    let expiring =
        object(&Kind::new("batch/v1", "Job"), "job", json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    for (job, writes) in [(job("one"), 1), (expiring, 0)] {
        let mut rig = Rig::holding(job.clone());
        rig.cluster.delete(&job.reference("apps"));
        rig.restart();
        rig.catch_up([apply(&[job])]);
        assert_eq!((rig.writes().len(), rig.problem()), (writes, None));
    }
}

#[test]
fn an_ended_job_is_replaced_for_a_change_that_could_be_made_in_place() {
    let mut rig = Rig::holding(job("one"));
    let status = json!({"status": {"conditions": [{"type": "Failed", "status": "True"}]}});
    rig.cluster.edit(&job("").reference("apps"), "controller", &status);
    rig.settle();
    rig.send(apply(&[job("two")]));
    assert_eq!(rig.writes(), ["Delete job", "Apply job"]);
}

fn cluster_scoped(api_version: &str, kind: &str) -> (Rig, Object) {
    let (mut rig, kind) = (Rig::new(), Kind::new(api_version, kind));
    rig.engine.allow_cluster_kinds([kind.qualified()].into());
    (rig, Object { may_be_cluster_scoped: true, ..object(&kind, "web", json!({"spec": {"a": 1}})) })
}

#[test]
fn a_cluster_scoped_object_needs_a_grant_and_one_that_contains_others_is_only_released() {
    for (api_version, kind, removal) in [
        ("cert-manager.io/v1", "ClusterIssuer", "Delete web"),
        ("v1", "Namespace", "Patch web"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "Patch web"),
    ] {
        let (mut rig, object) = cluster_scoped(api_version, kind);
        rig.send(apply(&[Object { may_be_cluster_scoped: false, ..object.clone() }]));
        assert_eq!((rig.writes().len(), rig.problem()), (0, Some((State::Forbidden, "Forbidden"))));
        rig.send(apply(&[Object { namespaces: vec!["a".into(), "b".into()], ..object }]));
        assert_eq!((rig.writes().len(), rig.problem()), (1, None));
        rig.send(apply(&[]));
        assert_eq!(rig.writes(), [removal]);
    }
}

#[test]
fn a_namespace_needs_a_grant_for_its_name() {
    for (pattern, writes) in [("w*", 1), ("apps", 0)] {
        let (mut rig, object) = cluster_scoped("v1", "Namespace");
        let permitted =
            vec![NamespaceSet { patterns: vec![pattern.into()], selector: Some(Default::default()) }];
        rig.send(apply(&[Object { permitted, ..object }]));
        assert_eq!(rig.writes().len(), writes);
    }
}
