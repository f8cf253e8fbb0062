//! Gathers the values that come from the management cluster itself.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use keyfleet_agent::marks::owner_of;
use keyfleet_api::{
    Spec,
    external_secret::{DeletionPolicy, is_valid_name},
    push_secret::{SecretSelection, SourceTraits},
    records::RECORD_LABEL,
    tsig_key::TsigKeySpec,
    value::SecretData,
};
use keyfleet_proto::v1::{ObjectRef, ResourceRef};
use keyfleet_render::{Given, SourceSecret};
use keyfleet_runtime::{Refusal, decoding::list, in_time};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde::Deserialize;
use serde_json::json;

use super::{Sources, generated::proof};
use crate::{
    fleet::{Delivery, Failure},
    hub::Hub,
    references::every,
};

const MAX_SELECTED: u32 = 100;

/// The values, and what follows from them for every delivery.
pub async fn gather(
    sources: &Sources<'_>,
    generated: Vec<SecretData>,
    object: &DynamicObject,
    spec: &Spec,
) -> Result<(Given, Delivery), Failure> {
    let Sources { hub, key, .. } = sources;
    let mut given = Given { generated, secrets: Vec::new() };
    let mut basis = Delivery::default();
    basis.present.extend((!given.generated.is_empty()).then(|| proof(hub, key, object)));
    let Some(selection) = spec.source_secrets(&key.name) else { return Ok((given, basis)) };

    let is_own = |secret: &Secret| owner_of(&secret.metadata).as_ref() == Some(key);
    let mut secrets = read(sources, &selection).await?;
    // A selector may match the copies that were made for it.
    secrets.retain(|secret| !selection.name.is_empty() || !is_own(secret));
    basis.gives_up_origin = secrets.iter().any(is_own);
    let reference = reference(sources, &selection);
    if !secrets.is_empty() {
        basis.present.insert(reference);
    } else if spec.target().deletion_policy == DeletionPolicy::Delete
        && hub.fleet().is_proven(key, &reference)
    {
        basis.absent = BTreeSet::from([reference]);
    } else if selection.name.is_empty() {
        return Err(Failure::new("SourceAbsent", "spec.selector.secret.selector matches no Secret"));
    } else {
        return Err(Failure::new("SourceAbsent", format!("Secret {} does not exist", selection.name)));
    }
    for secret in secrets {
        let (namespace, name) = (key.namespace.clone(), secret.name_any());
        basis.origins.insert(ObjectRef { group: String::new(), kind: "Secret".into(), namespace, name });
        given.secrets.push(to_source(secret));
    }
    Ok((given, basis))
}

fn reference(Sources { hub, key, .. }: &Sources<'_>, selection: &SecretSelection) -> String {
    let identity = json!([selection.name, selection.selector.as_ref().map(ToString::to_string)]);
    hub.hash("secrets", key, &[identity.to_string().as_bytes()])
}

/// For a `TSIGKey` whose import has just ended, the key in its Secret, which may have changed since it was stored.
pub async fn last_import(sources: &Sources<'_>, spec: &Spec) -> Result<Option<SecretData>, Failure> {
    let (Sources { hub, key, .. }, Spec::TsigKey(written)) = (sources, spec) else { return Ok(None) };
    let selection = SecretSelection { name: written.secret_name(&key.name), selector: None };
    if !hub.fleet().is_proven(key, &reference(sources, &selection)) {
        return Ok(None);
    }
    let secret = read(sources, &selection).await?.pop();
    // Once it has been taken back, what it holds is the hub's own doing.
    let secret = secret.filter(|secret| owner_of(&secret.metadata).is_none());
    Ok(secret.and_then(|secret| to_source(secret).tsig_key(written)))
}

fn to_source(secret: Secret) -> SourceSecret {
    let (name, labels, annotations) =
        (secret.name_any(), secret.labels().clone(), secret.annotations().clone());
    let traits = SourceTraits { secret_type: secret.type_.unwrap_or_default(), labels, annotations };
    let data = secret.data.into_iter().flatten().map(|(key, value)| (key, value.0.into())).collect();
    SourceSecret { name, traits, data }
}

/// Whether it imports a key from a Secret that it made and has not let go yet, as when the import fails.
pub async fn owns_its_import(hub: &Hub, key: &ResourceRef, object: &DynamicObject) -> Result<bool, Refusal> {
    let Some(spec) = TsigKeySpec::deserialize(&object.data["spec"]).ok().filter(|spec| spec.import_existing)
    else {
        return Ok(false);
    };
    let name = spec.secret_name(&key.name);
    if !is_valid_name(&name) {
        return Ok(false);
    }
    let secrets = Api::<Secret>::namespaced(hub.management.client(), &key.namespace);
    let secret = in_time(secrets.get_metadata_opt(&name)).await?;
    Ok(secret.is_some_and(|secret| owner_of(&secret.metadata).as_ref() == Some(key)))
}

async fn read(sources: &Sources<'_>, selection: &SecretSelection) -> Result<Vec<Secret>, Failure> {
    let Sources { hub, key, .. } = sources;
    let secrets = Api::<Secret>::namespaced(hub.management.client(), &key.namespace);
    let unavailable = |refusal| Failure::new("Unavailable", format!("reading the source: {refusal}"));
    let Some(selector) = selection.selector.as_ref().filter(|_| selection.name.is_empty()) else {
        if !is_valid_name(&selection.name) {
            return Err(Failure::new(
                "InvalidSpec",
                "spec.secretName: must be set, as the resource's name is too long",
            ));
        }
        sources.depend_on(&ResourceRef::new("Secret", &key.namespace, &selection.name));
        return Ok(Vec::from_iter(in_time(secrets.get_opt(&selection.name)).await.map_err(unavailable)?));
    };
    sources.depend_on(&every("Secret", &key.namespace));
    let query = format!("{selector},!{RECORD_LABEL}");
    let params = ListParams::default().labels(query.trim_start_matches(',')).limit(MAX_SELECTED);
    let mut list = in_time(list::<Secret>(&secrets, &params)).await.map_err(unavailable)?;
    if list.next.is_some() {
        let message = format!("spec.selector.secret.selector matches more than {MAX_SELECTED} Secrets");
        return Err(Failure::new("InvalidReference", message));
    }
    // A value with a comma in it would otherwise change the query's meaning.
    list.items.retain(|secret| selector.matches(secret.labels()));
    Ok(list.items)
}
