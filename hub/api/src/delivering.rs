//! What the kinds that deliver objects have in common.

use std::{borrow::Cow, time::Duration};

use serde::Serialize;
use serde_json::Value;

use crate::{
    Invalid,
    bundle::BundleSpec,
    external_secret::{ExternalSecretSpec, RefreshPolicy, SyncWindows, Target},
    parse_spec,
    placement::Placement,
};

const DEFAULT_REFRESH_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Spec {
    ExternalSecret(Box<ExternalSecretSpec>),
    Bundle(Box<BundleSpec>),
}

/// When a resource reads its sources again.
#[derive(Clone, Copy, Debug)]
pub struct Refresh<'a> {
    pub policy: RefreshPolicy,
    /// `None` when no timer refreshes it.
    pub period: Option<Duration>,
    pub windows: Option<&'a SyncWindows>,
}

impl Spec {
    pub fn parse(kind: &str, spec: &Value) -> Result<Self, Invalid> {
        match kind {
            "ExternalSecret" => parse_spec(spec).map(|spec| Self::ExternalSecret(Box::new(spec))),
            "Bundle" => parse_spec(spec).map(|spec| Self::Bundle(Box::new(spec))),
            _ => Err(Invalid::new("kind", "delivers no objects")),
        }
    }

    pub fn placement(&self) -> Option<&Placement> {
        match self {
            Self::ExternalSecret(spec) => spec.placement.as_ref(),
            Self::Bundle(spec) => spec.placement.as_ref(),
        }
    }

    pub fn refresh(&self) -> Refresh<'_> {
        let (policy, interval, windows) = match self {
            Self::ExternalSecret(spec) => {
                (spec.refresh_policy, spec.refresh_interval, spec.sync_windows.as_ref())
            }
            Self::Bundle(spec) => (RefreshPolicy::Periodic, spec.refresh_interval, None),
        };
        let interval = interval.map_or(DEFAULT_REFRESH_INTERVAL, |interval| interval.0);
        let period = (policy == RefreshPolicy::Periodic && !interval.is_zero()).then_some(interval);
        Refresh { policy, period, windows }
    }

    /// The policies for all its objects. Only an `ExternalSecret` has a name, kind or template there.
    pub fn target(&self) -> Cow<'_, Target> {
        match self {
            Self::ExternalSecret(spec) => Cow::Borrowed(&spec.target),
            Self::Bundle(spec) => {
                Cow::Owned(Target { drift_policy: spec.drift_policy, adopt: spec.adopt, ..Target::default() })
            }
        }
    }

    /// The kind of its objects as a grant names it, if that is known before it is rendered.
    pub fn target_kind(&self) -> Option<String> {
        match self {
            Self::ExternalSecret(spec) => Some(spec.target.qualified_kind()),
            Self::Bundle(_) => None,
        }
    }
}
