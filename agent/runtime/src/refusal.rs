//! Why a request failed, in words of our own: the API server's messages quote the offending value.

use std::{collections::BTreeSet, time::Duration};

use kube::core::{Status, response::StatusCause};

const DEADLINE: Duration = Duration::from_secs(30);
const QUOTA_FULL: &str = "a quota is used up";
/// How the API server's validation says that a field can't be changed.
const IMMUTABLE: [&str; 3] = [": field is immutable", ": cannot change roleRef", ": may not change once set"];
const MAX_FAULTS: usize = 20;

/// kube has no deadline of its own. Its futures are large, and unboxed they would swell every idle task.
pub fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> impl Future<Output = Result<T, Refusal>> {
    let call = Box::pin(call);
    async { Ok(tokio::time::timeout(DEADLINE, call).await.map_err(|_| Refusal::timed_out())??) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The object is not as the request presumed.
    Changed,
    NotFound,
    NamespaceMissing,
    NamespaceTerminating,
    KindMissing,
    Forbidden,
    /// Only a new object can have this content.
    Immutable,
    Invalid,
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub cause: Cause,
    pub message: String,
    /// The paths of the fields that were refused.
    pub faults: Box<[String]>,
}

impl Refusal {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), faults: Box::default() }
    }

    /// Whether a create was refused only because a quota is exactly used up. The quota is the last thing checked.
    pub fn is_quota_full(&self) -> bool {
        self.message == QUOTA_FULL
    }

    pub fn quota_full() -> Self {
        Self::new(Cause::Forbidden, QUOTA_FULL)
    }

    pub fn kind_missing() -> Self {
        Self::new(Cause::KindMissing, "the cluster does not serve this kind; is its CRD installed?")
    }

    pub fn namespace_missing() -> Self {
        Self::new(Cause::NamespaceMissing, "the namespace does not exist")
    }

    /// For a namespace that is not among those of a confined agent.
    pub fn outside(allowed: &BTreeSet<String>, namespace: &str) -> Option<Self> {
        let message = "the agent is confined to other namespaces (chart value targetNamespaces)";
        (!allowed.is_empty() && !namespace.is_empty() && !allowed.contains(namespace))
            .then(|| Self::new(Cause::Forbidden, message))
    }

    pub fn namespace_terminating() -> Self {
        Self::new(Cause::NamespaceTerminating, "the namespace is being deleted")
    }

    pub fn timed_out() -> Self {
        Self::new(Cause::Unavailable, "the API server did not answer in time")
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::from(&*status),
            kube::Error::HyperError(_) | kube::Error::Service(_) | kube::Error::ReadEvents(_) => {
                Self::new(Cause::Unavailable, format!("the API server can't be reached: {error}"))
            }
            kube::Error::Auth(_) => {
                Self::new(Cause::Forbidden, "the credentials for the API server can't be read")
            }
            _ => Self::new(Cause::Unavailable, "the API server's reply can't be read"),
        }
    }
}

impl From<&Status> for Refusal {
    fn from(status: &Status) -> Self {
        let causes = status.details.as_ref().map_or(&[][..], |details| &details.causes);
        let subject = status.details.as_ref().filter(|details| !details.name.is_empty());
        match (status.code, subject) {
            (404, Some(details)) if details.kind == "namespaces" => Self::namespace_missing(),
            (404, Some(_)) => Self::new(Cause::NotFound, "the object does not exist"),
            (404 | 405, _) => Self::kind_missing(),
            (409, _) => Self::new(Cause::Changed, "the object keeps changing"),
            (403, _) if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") => {
                Self::namespace_terminating()
            }
            (401, _) => Self::new(Cause::Forbidden, "the API server does not accept the credentials"),
            (403, _) => Self::new(Cause::Forbidden, forbidden(&status.message)),
            (413, _) => Self::new(Cause::Invalid, "the object is too large for the API server"),
            (400 | 422, _) => {
                let immutable =
                    causes.iter().any(|cause| IMMUTABLE.iter().any(|it| cause.message.contains(it)));
                let faults = causes.iter().take(MAX_FAULTS).map(|cause| cause.field.clone()).collect();
                Self {
                    faults,
                    ..Self::new(if immutable { Cause::Immutable } else { Cause::Invalid }, invalid(causes))
                }
            }
            // This is found out after validation, and so comes as an internal error.
            (500, _) if status.message.contains("duplicate nodePort") => Self {
                faults: ["spec.ports.nodePort".to_owned()].into(),
                ..Self::new(Cause::Invalid, "the API server refused spec.ports (a nodePort is used twice)")
            },
            (code, _) => match schema_fault(&status.message) {
                Some(fault) => Self::new(Cause::Invalid, fault),
                None => Self::new(Cause::Unavailable, format!("the API server answered with status {code}")),
            },
        }
    }
}

/// RBAC decides before the body is read, so its message holds no value.
fn forbidden(message: &str) -> String {
    let quota =
        message.split_once(" is forbidden: exceeded quota: ").filter(|(subject, _)| !subject.contains(": "));
    let usage = quota.and_then(|(_, quota)| quota.split_once(", used: ")?.1.split_once(", limited: "));
    if usage.is_some_and(|(used, limit)| used == limit) {
        return QUOTA_FULL.to_owned();
    }
    let rbac = message.split_once(" is forbidden: User ").filter(|(subject, _)| !subject.contains(": "));
    match rbac {
        Some((_, denial)) => format!("RBAC forbids it: user {denial}"),
        None => "a quota or an admission policy forbids it".to_owned(),
    }
}

fn invalid(causes: &[StatusCause]) -> String {
    let named = causes.iter().filter(|cause| !cause.field.is_empty()).take(MAX_FAULTS);
    let faults: Vec<_> = named.map(|cause| format!("{} ({})", cause.field, cause.reason)).collect();
    if faults.is_empty() {
        return "the API server or an admission policy refused the object".to_owned();
    }
    format!("the API server refused {}", faults.join(", "))
}

/// Server-side apply reports a field that does not fit the schema only as text, with status 500.
fn schema_fault(message: &str) -> Option<String> {
    let (_, faults) = message.strip_prefix("failed to create typed patch object")?.split_once(" .")?;
    let (path, fault) = faults.split_once(": ")?;
    // Brackets hold the keys of list items, which may be values.
    let path = match (path.split_once('['), path.rsplit_once(']')) {
        (Some((before, _)), Some((_, after)))
            if path.ends_with(&format!("\"]{after}")) && after.starts_with('.') =>
        {
            format!("{before}[]{after}")
        }
        (Some((before, _)), _) => format!("{before}[]"),
        _ => path.to_owned(),
    };
    Some(if fault.starts_with("field not declared") {
        format!("the kind has no field {path}")
    } else {
        format!("field {path} does not fit the kind's schema")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn refusal(status: Value) -> (Cause, String) {
        let refusal = Refusal::from(&serde_json::from_value::<Status>(status).unwrap());
        (refusal.cause, refusal.message)
    }

    #[test]
    fn a_refused_field_is_named_without_its_value() {
        let cause = json!({"reason": "FieldValueInvalid", "message": "Invalid value: \"hunter2\"", "field": "spec.a"});
        let status = json!({"code": 422, "message": "hunter2", "details": {"causes": [cause]}});
        assert_eq!(
            refusal(status),
            (Cause::Invalid, "the API server refused spec.a (FieldValueInvalid)".into())
        );
    }

    #[test]
    fn a_schema_fault_is_named_without_its_value() {
        for (fault, expected) in [
            (".foo: field not declared in schema", "the kind has no field foo"),
            (".data.a: expected string, got &{Value:hunter2}", "field data.a does not fit the kind's schema"),
            (r#".a[name="hunter2"].b: field not declared in schema"#, "the kind has no field a[].b"),
            (r#".a[name="hun]ter2: x"].b: expected"#, "field a[] does not fit the kind's schema"),
        ] {
            let message = format!("failed to create typed patch object (/b; /v1, Kind=Secret): {fault}");
            let (cause, message) = refusal(json!({"code": 500, "message": message}));
            assert_eq!((cause, message.as_str()), (Cause::Invalid, expected));
        }
    }

    #[test]
    fn a_quota_is_full_only_if_one_object_less_would_make_room() {
        for (used, is_full) in [(3, true), (4, false)] {
            let message = format!(
                r#"secrets "a" is forbidden: exceeded quota: q, requested: secrets=1, used: secrets={used}, limited: secrets=3"#
            );
            let status: Status = serde_json::from_value(json!({"code": 403, "message": message})).unwrap();
            assert_eq!(Refusal::from(&status).is_quota_full(), is_full);
        }
    }

    #[test]
    fn a_webhook_is_not_quoted() {
        let message = r#"admission webhook "a" denied the request: hunter2 is forbidden: User hunter2"#;
        assert!(!refusal(json!({"code": 403, "message": message})).1.contains("hunter2"));
    }
}
