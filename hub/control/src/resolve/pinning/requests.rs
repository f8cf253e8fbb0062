//! Tells which changes of a resource ask for its pinned values to be read again.
//!
//! Only a state that the resource has not had before does. One that it returns to comes from an undone edit, a
//! restore, or a tool that applies the resource again.

use std::{collections::BTreeMap, fmt::Debug};

use keyfleet_api::{FORCE_SYNC_ANNOTATION, ROTATE_ANNOTATION, external_secret::RefreshPolicy};
use serde_json::{Value, json};

use crate::api_object::ApiObject;

/// ESO's documentation has users set the other two.
pub const FORCE_SYNC_ANNOTATIONS: [&str; 3] =
    [FORCE_SYNC_ANNOTATION, "force-sync", "external-secrets.io/force-sync"];

const SPEC: &str = "spec";
const METADATA: &str = "metadata";
const UID: &str = "uid";
/// These say where and how the values are delivered, and nothing about which values.
const DELIVERY_FIELDS: [&str; 3] = ["placement", "rollout", "restart"];
/// Of each part.
const REMEMBERED: usize = 8;

/// A keyed hash of each part of a resource that can ask for a refresh. An annotation that is not set is left out.
pub type Parts = BTreeMap<&'static str, String>;
/// The states that each part has had, oldest first.
pub type Requests = BTreeMap<String, Vec<String>>;

/// What the resource asks for. Each goes further than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    Nothing,
    /// The spec is back in an earlier state.
    Undo,
    Edit,
    ForceSync,
}

pub fn request_parts(
    object: &ApiObject,
    policy: Option<RefreshPolicy>,
    hash: impl Fn(Value) -> String,
) -> Parts {
    if policy.is_none_or(|policy| policy == RefreshPolicy::CreatedOnce) {
        return Parts::new();
    }
    let mut spec = object.spec.as_object().cloned().unwrap_or_default();
    spec.retain(|field, _| !DELIVERY_FIELDS.contains(&field.as_str()));
    let mut parts = vec![(SPEC, spec.into())];
    let mut annotations = object.annotations().clone();
    parts.extend(
        FORCE_SYNC_ANNOTATIONS.into_iter().filter_map(|it| Some((it, annotations.remove(it)?.into()))),
    );
    if policy == Some(RefreshPolicy::OnChange) {
        // The others of ours are answers to the hub, such as an approval.
        annotations.retain(|name, _| !name.starts_with("keyfleet.io/") || name == ROTATE_ANNOTATION);
        parts.extend([(METADATA, json!([object.labels(), annotations])), (UID, json!(object.uid()))]);
    }
    parts.into_iter().map(|(name, part)| (name, hash(part))).collect()
}

/// Takes the present state into `requests`.
pub fn follow_requests(requests: &mut Requests, parts: &Parts) -> Request {
    let uid = requests.remove(UID).and_then(|mut uids| uids.pop());
    let is_put_back = uid.as_ref() != parts.get(UID);
    requests.retain(|name, _| parts.contains_key(name.as_str()));
    let mut request = Request::Nothing;
    for (name, state) in parts {
        let states = requests.entry((*name).to_owned()).or_default();
        let position = states.iter().position(|earlier| earlier == state);
        request = request.max(match (*name, position) {
            (SPEC, Some(position)) if position + 1 < states.len() => Request::Undo,
            (UID, _) | (_, Some(_)) => Request::Nothing,
            // Whatever applies a resource again labels and annotates it in its own way.
            (METADATA, None) if is_put_back => Request::Nothing,
            (SPEC | METADATA, None) => Request::Edit,
            (_, None) => Request::ForceSync,
        });
        states.truncate(position.unwrap_or(usize::MAX));
        states.push(state.clone());
        states.drain(..states.len().saturating_sub(REMEMBERED));
    }
    request
}

#[cfg(test)]
mod tests {
    use super::{Request::*, *};

    #[test]
    fn only_a_state_that_is_new_asks_for_a_refresh() {
        let mut requests = Requests::new();
        let mut apply = |uid: &str, annotations: Value, spec: Value| {
            let object = json!({"metadata": {"uid": uid, "annotations": annotations}, "spec": spec});
            let object = serde_json::from_value(object).unwrap();
            follow_requests(
                &mut requests,
                &request_parts(&object, Some(RefreshPolicy::OnChange), |part| part.to_string()),
            )
        };
        let (db, none) = (|| json!({"key": "db"}), || json!({}));
        apply("1", none(), db());
        assert_eq!(apply("1", none(), json!({"key": "db", "placement": "prd"})), Nothing);
        assert_eq!(apply("1", json!({"keyfleet.io/approve": "1"}), db()), Nothing);
        assert_eq!(apply("1", none(), json!({"key": "bd"})), Edit);
        assert_eq!(apply("1", none(), db()), Undo);
        for (force_sync, request) in [("a", ForceSync), ("b", ForceSync), ("b", Nothing), ("a", Nothing)] {
            assert_eq!(apply("1", json!({"force-sync": force_sync}), db()), request);
        }
        assert_eq!(apply("1", none(), db()), Nothing);
        assert_eq!(apply("2", json!({"tool": "b"}), db()), Nothing, "it is put back");
        assert_eq!(apply("2", json!({"tool": "c"}), db()), Edit);
        assert_eq!(apply("2", json!({"tool": "b"}), db()), Nothing, "it is restored");
        assert_eq!(apply("3", json!({"force-sync": "a"}), db()), ForceSync);
    }
}
