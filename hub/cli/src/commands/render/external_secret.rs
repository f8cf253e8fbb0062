//! Renders an `ExternalSecret`.

use std::sync::Arc;

use futures::{StreamExt, stream};
use keyfleet_api::{
    Invalid,
    external_secret::{CreationPolicy, ExternalSecretSpec},
    lookup::Found,
};
use keyfleet_render::{Inputs, Manifest, Rendering, Source, TemplateKind, TemplateObjects, template_objects};
use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};

use super::{Faults, Outcome, Run, catalog, mask::mask};
use crate::input::Document;

const READS_AT_ONCE: usize = 16;

pub async fn render(run: &Run<'_>, resource: &Document) -> Result<Outcome, Faults> {
    let spec: ExternalSecretSpec =
        catalog::spec(resource).map_err(|faults| Faults(faults.iter().map(Invalid::to_string).collect()))?;
    if let Some(skipped) = run.placed_elsewhere(spec.placement.as_ref()) {
        return Ok(skipped);
    }
    let seed =
        generate(&SystemRandom::new()).map_err(|_| Faults(vec!["no source of randomness".to_owned()]))?;
    let inputs = Arc::new(Inputs {
        name: resource.name().to_owned(),
        namespace: resource.namespace().unwrap_or_default().to_owned(),
        labels: resource.strings("metadata.labels")?,
        annotations: resource.strings("metadata.annotations")?,
        spec,
        seed: seed.expose(),
        now: jiff::Timestamp::now(),
    });
    let mut rendering = Rendering::new(inputs.clone(), run.cluster.clone());
    let rendered = resolve(run, &inputs, &mut rendering).await.map_err(|Faults(faults)| {
        let hint = if rendering.usage().cluster.is_empty() { String::new() } else { run.cluster_hint() };
        Faults(faults.into_iter().map(|fault| fault + &hint).collect())
    })?;
    let Some(manifest) = rendered.filter(|_| inputs.spec.target.creation_policy != CreationPolicy::None)
    else {
        return Ok(Outcome::Objects(Vec::new()));
    };

    let mut object: Value = serde_json::from_slice(&manifest.json)?;
    object["metadata"]["namespace"] = json!(inputs.namespace);
    if !run.args.show_secrets {
        mask(&mut object, &written_out(&inputs, &manifest));
    }
    Ok(Outcome::Objects(vec![object]))
}

async fn resolve(
    run: &Run<'_>,
    inputs: &Inputs,
    rendering: &mut Rendering,
) -> Result<Option<Manifest>, Faults> {
    let sources = rendering.sources()?;
    let found = read(run, &inputs.namespace, &sources).await?;
    let mut templates = TemplateObjects::new();
    for (kind, name) in template_objects(&inputs.spec) {
        let data = match kind {
            TemplateKind::ConfigMap => run.catalog.config_map_text(&inputs.namespace, &name)?,
            TemplateKind::Secret => run.catalog.secret_data(&inputs.namespace, &name)?,
        };
        templates.extend(data.map(|data| ((kind, name), data)));
    }
    Ok(rendering.render(found, &templates)?)
}

async fn read(run: &Run<'_>, namespace: &str, sources: &[Source]) -> Result<Vec<Found>, Faults> {
    let reads = sources.iter().map(|source| run.sources.read(&source.store, namespace, &source.lookup));
    let replies: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).collect().await;
    let (mut found, mut faults) = (Vec::new(), Vec::new());
    for (source, reply) in sources.iter().zip(replies) {
        match reply {
            Ok(answer) => found.push(answer),
            Err(cause) => faults.push((&source.field, cause)),
        }
    }
    // A store that fails as a whole says the same for each of its entries.
    faults.dedup_by(|(_, cause), (_, earlier)| cause == earlier);
    if faults.is_empty() {
        return Ok(found);
    }
    Err(Faults(faults.into_iter().map(|(field, cause)| format!("{field}: {cause}")).collect()))
}

/// The parts of the target that the resource spells out, which so hold no value from a store.
fn written_out(inputs: &Inputs, manifest: &Manifest) -> Value {
    let template = inputs.spec.target.template.as_ref();
    let mut metadata = match template {
        Some(template) => json!(template.metadata),
        None => json!({"labels": inputs.labels, "annotations": inputs.annotations}),
    };
    metadata["name"] = json!(manifest.name);
    metadata["namespace"] = json!(inputs.namespace);
    let secret_type = template.map(|template| template.secret_type.as_str()).filter(|name| !name.is_empty());
    json!({
        "apiVersion": manifest.api_version,
        "kind": manifest.kind,
        "metadata": metadata,
        "type": secret_type.unwrap_or("Opaque"),
        "immutable": inputs.spec.target.immutable,
    })
}
