//! Generates values afresh, and finds source Secrets among the input.

use keyfleet_api::{
    Generation, Invalid, Recipe, Spec,
    generator::{Generator, GeneratorKind},
    push_secret::{SecretSelection, SourceTraits},
};
use keyfleet_render::{Given, SourceSecret, generate};

use super::{
    Faults,
    catalog::{self, Catalog},
};
use crate::input::Document;

pub fn gather(catalog: &Catalog, resource: &Document, spec: &Spec) -> Result<Given, Faults> {
    let namespace = resource.namespace().unwrap_or_default();
    let mut given = Given::default();
    for Generation { field, recipe, .. } in spec.generations() {
        let generator = generator(catalog, namespace, recipe).map_err(|cause| Invalid::new(field, cause))?;
        given.generated.push(generate(&generator, &mut rand::rng())?);
    }
    let Some(SecretSelection { name, selector }) = spec.source_secrets(resource.name()) else {
        return Ok(given);
    };
    for secret in catalog.all("Secret", namespace) {
        let labels = secret.strings("metadata.labels")?;
        if secret.name() == name
            || (name.is_empty() && selector.as_ref().is_some_and(|it| it.matches(&labels)))
        {
            let secret_type = secret.object["type"].as_str().unwrap_or_default().to_owned();
            let traits =
                SourceTraits { secret_type, labels, annotations: secret.strings("metadata.annotations")? };
            let data = catalog.secret_data(namespace, secret.name())?.unwrap_or_default();
            given.secrets.push(SourceSecret { name: secret.name().to_owned(), traits, data });
        }
    }
    if given.secrets.is_empty() {
        let which = if name.is_empty() { "that the selector matches" } else { &name };
        return Err(Faults(vec![format!("the input has no Secret {which} in namespace {namespace}")]));
    }
    Ok(given)
}

fn generator(catalog: &Catalog, namespace: &str, recipe: Recipe) -> Result<Generator, String> {
    let reference = match recipe {
        Recipe::Inline(generator) => return Ok(generator),
        Recipe::Referenced(reference) => reference,
    };
    let document = catalog.get(&format!("{:?}", reference.kind), namespace, &reference.name);
    let document =
        document.ok_or_else(|| format!("the input has no {reference} in namespace {namespace}"))?;
    let parsed = match reference.kind {
        GeneratorKind::Password => catalog::spec(document).map(Generator::Password),
        GeneratorKind::UUID => {
            catalog::spec(document).map(|keyfleet_api::generator::UuidSpec {}| Generator::Uuid)
        }
        GeneratorKind::SSHKey => catalog::spec(document).map(Generator::SshKey),
    };
    parsed.map_err(|faults| {
        format!("{reference}: {}", Vec::from_iter(faults.iter().map(Invalid::to_string)).join("; "))
    })
}
