//! Refuses a kustomization that would build something other than the files as they are.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use keyfleet_api::Invalid;

use crate::{
    input::{
        Document,
        kustomization::{self, Kustomization},
    },
    output,
};

/// The fields that change no object.
const HARMLESS: [&str; 6] = ["apiVersion", "kind", "metadata", "resources", "bases", "sortOptions"];

pub fn check(paths: &[PathBuf], documents: &[Document]) -> Result<()> {
    let objects = documents.iter().filter(|document| document.group() != kustomization::GROUP);
    let files = Vec::from_iter(objects.filter_map(Document::file));
    let paths = Vec::from_iter(paths.iter().filter_map(|path| path.canonicalize().ok()));
    let mut budget = usize::MAX;
    let mut given = paths.clone();
    given.extend(paths.iter().flat_map(|path| kustomization::files_below(path, None, &mut budget)));
    given.retain(|file| kustomization::is_kustomization(file) && file.is_file());
    let on_disk = given.iter().filter_map(|file| Kustomization::in_folder(file.parent()?));
    let piped = documents.iter().filter(|it| it.group() == kustomization::GROUP && it.file().is_none());
    let piped = piped.map(|it| Kustomization {
        title: it.title(),
        folder: PathBuf::new(),
        fields: it.object.clone(),
    });

    let mut refused = 0;
    for kustomization in on_disk.chain(piped) {
        if let Err(fault) = check_one(&kustomization, &paths, &files) {
            output::problem(&kustomization.title, &fault);
            refused += 1;
        }
    }
    ensure!(
        refused == 0,
        "refused {}; pipe `kustomize build` into `-f -` instead",
        output::count(refused, "kustomization")
    );
    Ok(())
}

fn check_one(kustomization: &Kustomization, paths: &[PathBuf], files: &[PathBuf]) -> Result<(), Invalid> {
    let mut fields = kustomization.fields.as_object().into_iter().flatten();
    let is_empty = |value: &serde_json::Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    if let Some((field, _)) =
        fields.find(|(field, value)| !HARMLESS.contains(&field.as_str()) && !is_empty(value))
    {
        return Err(Invalid::new(field, "only Kustomize can apply it"));
    }
    if kustomization.folder.as_os_str().is_empty()
        || ["resources", "bases"].iter().all(|it| kustomization.fields.get(it).is_none())
    {
        return Ok(());
    }
    let mut listed = Vec::new();
    for (index, resource) in kustomization.resources().enumerate() {
        let resource =
            kustomization.resolve(resource).filter(|it| paths.iter().any(|path| it.starts_with(path)));
        listed.push(
            resource
                .ok_or_else(|| Invalid::new(format!("resources[{index}]"), "is not part of the input"))?,
        );
    }
    let is_left_out = |file: &&PathBuf| {
        file.starts_with(&kustomization.folder) && !listed.iter().any(|it| file.starts_with(it))
    };
    match files.iter().find(is_left_out) {
        Some(file) => {
            Err(Invalid::new("resources", format!("leaves out {}, which is in the input", file.display())))
        }
        None => Ok(()),
    }
}
