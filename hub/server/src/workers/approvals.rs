//! Reads what a resource or a `WorkloadCluster` says about approvals of its hold.

use keyfleet_api::records::Hold;
use kube::{ResourceExt, api::DynamicObject};
use serde::Deserialize;

use crate::fleet::Approvals;

pub fn read(object: &DynamicObject) -> Approvals {
    let (annotations, status) = (object.annotations(), &object.data["status"]);
    Approvals {
        value: annotations.get(Hold::APPROVE_ANNOTATION).filter(|value| !value.is_empty()).cloned(),
        hold_id: annotations.get(Hold::APPROVED_ANNOTATION).cloned(),
        generation: object.metadata.generation.unwrap_or(1),
        observed_generation: status["conditions"][0]["observedGeneration"].as_i64().unwrap_or_default(),
        seen: Vec::deserialize(&status["seenApprovals"]).unwrap_or_default(),
    }
}
