//! What admission stores in place of what was sent, and what a second agent writes.

use super::*;

#[test]
fn what_admission_alters_fails_without_further_writes_until_that_ends() {
    let typed = object(&Kind::secret(), "db", json!({"type": "Opaque", "data": {"password": "one"}}));
    let custom = object(&Kind::new("example.com/v1", "Widget"), "db", json!({"spec": {"password": "one"}}));
    for (object, mutation, field) in [
        (db("one"), json!({"data": {"password": "other"}}), "data.password"),
        (db("one"), json!({"data": null}), "data.password"),
        (db("one"), json!({"data": {"added": "x"}}), "data.added"),
        (typed, json!({"type": "other"}), "type"),
        (custom.clone(), json!({"spec": {"password": "other"}}), "spec.password"),
        (custom, json!({"spec": null}), "spec.password"),
    ] {
        let (mut rig, directive) = (Rig::new(), apply(&[object]));
        rig.cluster.mutate(mutation);
        rig.send(directive.clone());
        assert_eq!((rig.writes().len(), rig.problem()), (1, Some((State::Failed, "Altered"))), "{field}");
        assert!(rig.report().problems[0].message.contains(field));
        rig.wait(300);
        rig.restart();
        rig.catch_up([directive]);
        rig.wait(300);
        assert_eq!((rig.writes().len(), rig.problem()), (0, Some((State::Failed, "Altered"))), "{field}");

        rig.cluster.mutate(Value::Null);
        rig.wait(60);
        assert_eq!((rig.writes().is_empty(), rig.problem()), (false, None), "{field}");
    }
}

#[test]
fn an_object_that_admission_strips_of_its_marks_is_not_ready_and_is_still_repaired() {
    for marks in ["labels", "annotations"] {
        let mut rig = Rig::new();
        rig.cluster.mutate(json!({"metadata": {marks: null}}));
        rig.send(apply(&[db("one")]));
        rig.wait(60);
        assert_eq!((rig.writes().len(), rig.problem()), (1, Some((State::Failed, "Altered"))), "{marks}");
        rig.delete("db");
        rig.wait(10);
        assert_eq!(rig.password(), "one");
    }
}

#[test]
fn an_agent_without_its_hub_leaves_a_revision_that_its_twin_has_written() {
    let mut rig = Rig::holding(db("one"));
    rig.engine.link_lost();
    let mut twin = Rig::start("agent", &rig.cluster);
    twin.catch_up([apply(&[db("two")])]);
    rig.wait(5);
    assert_eq!((rig.writes().len(), rig.password()), (1, json!("two")));
}

#[test]
fn standing_drift_puts_each_field_down_to_its_own_editor() {
    let data = json!({"a": "1", "b": "2", "c": "3"});
    let mut rig = Rig::holding(Object { report_only: true, ..secret("db", data) });
    for (manager, patch) in [("first", json!({"a": null, "d": "4"})), ("second", json!({"b": "x"}))] {
        rig.cluster.edit(&at("db"), manager, &json!({"data": patch}));
        rig.settle();
    }
    let problem = &rig.report().problems[0];
    let drifts = problem.drift.iter().chain(&problem.other_drifts);
    assert_eq!(
        Vec::from_iter(drifts.map(|drift| format!("{} {}", drift.manager, drift.fields.join(" ")))),
        ["first data.a data.d", "second data.b"]
    );
}
