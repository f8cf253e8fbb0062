//! What admission stores in place of what was sent, and what a second agent writes.

use super::*;

#[test]
fn a_value_that_admission_replaces_fails_without_further_writes_until_that_ends() {
    for mutation in [json!({"data": {"password": "other"}}), json!({"data": null})] {
        let mut rig = Rig::new();
        rig.cluster.mutate(mutation);
        rig.send(apply(&[db("one")]));
        assert_eq!((rig.writes().len(), rig.problem()), (1, Some((State::Failed, "Altered"))));
        assert!(rig.report().problems[0].message.contains("data.password"));
        rig.wait(300);
        rig.restart();
        rig.catch_up([apply(&[db("one")])]);
        rig.wait(300);
        assert_eq!((rig.writes().len(), rig.problem()), (0, Some((State::Failed, "Altered"))));

        rig.cluster.mutate(Value::Null);
        rig.wait(60);
        assert_eq!((rig.writes().len(), rig.password(), rig.problem()), (1, json!("one"), None));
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
