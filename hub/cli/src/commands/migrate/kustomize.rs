//! Finds the Kustomize patches that would silently stop applying to a resource once it is converted.

mod rule;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use keyfleet_api::Invalid;

use self::rule::{Rule, Rules};
use crate::{
    input::{
        Document,
        kustomization::{self, Kustomization},
    },
    output,
};

/// How far above the input overlays are looked for, outside a Git repository.
const MAX_LEVELS: usize = 4;
const MAX_FOLDERS: usize = 50_000;

/// The kustomizations in and around the input.
#[derive(Default)]
pub struct Overlays {
    overlays: Vec<Overlay>,
    patch_files: BTreeSet<PathBuf>,
}

struct Overlay {
    /// The files and folders that it builds on. `None` if that is not known, so that it may be any.
    inputs: Option<BTreeSet<PathBuf>>,
    rules: Vec<Rule>,
}

impl Overlays {
    /// Also takes the patches out of `documents`, as they look like resources but are only parts of them.
    pub fn find(paths: &[PathBuf], documents: &mut Vec<Document>) -> Self {
        let paths = Vec::from_iter(paths.iter().filter_map(|path| path.canonicalize().ok()));
        let mut found = Self::default();
        for file in surroundings(&paths) {
            let is_given = paths.iter().any(|path| file.starts_with(path));
            for kustomization in kustomizations_in(&file) {
                found.add(&kustomization, is_given);
            }
        }
        for piped in documents.iter().filter(|it| it.group() == kustomization::GROUP && it.file().is_none()) {
            let fields = piped.object.clone();
            let rules = Rules::of(&Kustomization { title: piped.title(), folder: PathBuf::new(), fields });
            found.overlays.push(Overlay { inputs: None, rules: rules.rules });
        }
        documents.retain(|document| {
            let is_patch = document.file().is_some_and(|file| found.patch_files.contains(&file));
            if is_patch && rule::is_converted(document) {
                output::note(format!("note: {} is a Kustomize patch, and is skipped", document.title()));
            }
            !is_patch
        });
        found
    }

    fn add(&mut self, kustomization: &Kustomization, is_given: bool) {
        let Rules { rules, patch_files } = Rules::of(kustomization);
        self.patch_files.extend(patch_files);
        if !rules.is_empty() {
            let mut inputs = BTreeSet::new();
            let is_known = gather_inputs(kustomization, &mut inputs, &mut BTreeSet::new());
            // A base that is named by its URL may well be the one that was given beside it.
            self.overlays.push(Overlay { inputs: (is_known || !is_given).then_some(inputs), rules });
        }
    }

    /// Fails with each patch or replacement that applies to the resource now, and would not afterwards.
    pub fn check(&self, document: &Document) -> Result<(), Vec<Invalid>> {
        let file = document.file();
        let builds_on_it = |overlay: &&Overlay| match (&overlay.inputs, &file) {
            (Some(inputs), Some(file)) => file.ancestors().any(|path| inputs.contains(path)),
            (inputs, _) => inputs.is_none(),
        };
        let rules = self.overlays.iter().filter(builds_on_it).flat_map(|overlay| &overlay.rules);
        // Several overlays may share a component.
        let causes: BTreeMap<_, _> =
            rules.filter_map(|rule| Some((&rule.place, rule.loses(document)?))).collect();
        let faults = Vec::from_iter(causes.into_iter().map(|(place, cause)| Invalid::new(place, cause)));
        if faults.is_empty() { Ok(()) } else { Err(faults) }
    }
}

/// The files below the paths, and then those around them, up to the top of their Git repository.
fn surroundings(paths: &[PathBuf]) -> BTreeSet<PathBuf> {
    let (mut files, mut listed, mut budget) = (BTreeSet::new(), BTreeSet::new(), MAX_FOLDERS);
    for path in paths {
        let top = path.ancestors().position(|folder| folder.join(".git").exists());
        let folders = path.ancestors().take(top.unwrap_or(MAX_LEVELS) + 1);
        let mut below = None;
        // A folder such as /home or /tmp is no project's.
        for folder in
            folders.filter(|folder| top.is_some() || *folder == path || folder.components().count() > 2)
        {
            if folder.is_dir() && listed.insert(folder) {
                files.extend(kustomization::files_below(folder, below, &mut budget));
            }
            below = Some(folder);
        }
    }
    if budget == 0 {
        output::note(format!("note: stopped looking for Kustomize overlays after {MAX_FOLDERS} folders"));
    }
    files
}

/// A kustomization file, or what Flux's and Argo CD's resources in a file add to the folder that they deploy.
fn kustomizations_in(file: &Path) -> Vec<Kustomization> {
    if kustomization::is_kustomization(file) {
        return Vec::from_iter(file.parent().and_then(Kustomization::in_folder));
    }
    let text = kustomization::text(file).unwrap_or_default();
    if !["kustomize.toolkit.fluxcd.io/v", "argoproj.io/v"].iter().any(|group| text.contains(group)) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for object in kustomization::values(&text) {
        let spec = &object["spec"];
        let sources = spec["sources"].as_array().into_iter().flatten().chain([&spec["source"]]);
        let mut deployed = Vec::from_iter(sources.map(|source| (&source["path"], &source["kustomize"])));
        deployed.extend((object["kind"] == "Kustomization").then_some((&spec["path"], spec)));
        for (path, fields) in deployed.into_iter().filter(|(_, fields)| fields.is_object()) {
            // The path starts at the top of the repository, which is some folder above this file.
            let path = path.as_str().unwrap_or_default().trim_start_matches('/');
            let folders = file.ancestors().skip(1).filter(|top| top.join(path).is_dir());
            let top = folders.clone().find(|top| top.join(".git").exists()).or(folders.clone().next());
            let Some(folder) = top.and_then(|top| top.join(path).canonicalize().ok()) else { continue };
            let mut fields = fields.clone();
            fields["resources"] = serde_json::json!(["."]);
            found.push(Kustomization { title: file.display().to_string(), folder, fields });
        }
    }
    found
}

/// Gives whether all of them could be followed. Those of a component are its users', which add its rules.
fn gather_inputs(from: &Kustomization, inputs: &mut BTreeSet<PathBuf>, seen: &mut BTreeSet<PathBuf>) -> bool {
    let mut is_known = true;
    for entry in from.resources().chain(from.list("components")) {
        let Some(path) = from.resolve(entry) else {
            is_known = false;
            continue;
        };
        if !seen.insert(path.clone()) {
            continue;
        }
        match Kustomization::in_folder(&path) {
            Some(inner) => is_known &= gather_inputs(&inner, inputs, seen),
            None => {
                // Flux takes a folder without a kustomization whole, and builds those that it finds inside.
                let mut budget = MAX_FOLDERS;
                let below = kustomization::files_below(&path, None, &mut budget);
                let folders = below
                    .iter()
                    .filter(|it| kustomization::is_kustomization(it))
                    .filter_map(|it| it.parent());
                for inner in folders.filter_map(Kustomization::in_folder) {
                    is_known &= gather_inputs(&inner, inputs, seen);
                }
                inputs.insert(path);
            }
        }
    }
    is_known
}
