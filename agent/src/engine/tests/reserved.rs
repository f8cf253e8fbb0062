//! The namespace in which keyfleet keeps its own state.

use keyfleet_proto::v1::NamespaceSet;

use super::*;

fn set(pattern: &str) -> NamespaceSet {
    NamespaceSet { patterns: vec![pattern.into()], selector: None }
}

fn in_reserved(object: Object) -> Rig {
    let mut rig = Rig::new();
    rig.engine.reserve("apps");
    rig.send(apply(&[object]));
    rig
}

#[test]
fn only_its_name_leads_there_in_the_placement_and_in_the_grant() {
    let all = NamespaceSet { selector: Some(Default::default()), ..NamespaceSet::default() };
    let forbidden = Some((State::Forbidden, "Forbidden"));
    for (object, writes, problem) in [
        (db("one"), 1, None),
        (Object { permitted: vec![set("apps")], ..db("one") }, 1, None),
        (Object { permitted: vec![set("*"), all.clone()], ..db("one") }, 0, forbidden),
        (Object { namespaces: Vec::new(), fan_out: Some(set("a*")), ..db("one") }, 0, None),
        (Object { namespaces: Vec::new(), fan_out: Some(all), ..db("one") }, 0, None),
    ] {
        let rig = in_reserved(object);
        assert_eq!((rig.writes().len(), rig.problem()), (writes, problem));
    }
}

#[test]
fn no_target_has_the_name_of_a_record() {
    let pins = format!("keyfleet-pins-{}", "0a".repeat(16));
    for (name, writes) in
        [("keyfleet-hub-keys", 0), ("keyfleet-agent-identity", 0), (&pins, 0), ("keyfleet-pull", 1)]
    {
        assert_eq!(in_reserved(secret(name, json!({"a": "b"}))).writes().len(), writes, "{name}");
    }
}

#[test]
fn a_copy_that_a_pattern_once_put_there_stays_and_is_not_ready() {
    let everywhere = |password| Object { namespaces: Vec::new(), fan_out: Some(set("*")), ..db(password) };
    let mut rig = Rig::holding(everywhere("one"));
    rig.engine.reserve("apps");
    rig.send(apply(&[everywhere("two")]));
    assert_eq!((rig.password(), rig.problem()), (json!("one"), Some((State::Forbidden, "Forbidden"))));
}
