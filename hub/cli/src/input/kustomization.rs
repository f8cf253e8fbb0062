//! Finds and reads Kustomize's files. They need no `apiVersion`, so they are known by their names.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Booleans, EXTENSIONS, syntax};

pub const GROUP: &str = "kustomize.config.k8s.io";
const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// A larger file is no kustomization or patch.
const MAX_FILE_BYTES: u64 = 4 << 20;

pub struct Kustomization {
    /// Names it in messages.
    pub title: String,
    /// What its paths are relative to.
    pub folder: PathBuf,
    pub fields: Value,
}

impl Kustomization {
    pub fn in_folder(folder: &Path) -> Option<Self> {
        let file = NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())?;
        let fields = values(&text(&file)?).into_iter().next()?;
        Some(Self { title: file.display().to_string(), folder: folder.to_owned(), fields })
    }

    /// The items of one of its lists.
    pub fn list(&self, field: &str) -> &[Value] {
        self.fields[field].as_array().map_or(&[], Vec::as_slice)
    }

    /// The file or folder that a string names. `None` for a URL, or if it does not exist.
    pub fn resolve(&self, path: &Value) -> Option<PathBuf> {
        fs::canonicalize(self.folder.join(path.as_str()?)).ok()
    }

    pub fn resources(&self) -> impl Iterator<Item = &Value> {
        self.list("resources").iter().chain(self.list("bases"))
    }
}

pub fn is_kustomization(file: &Path) -> bool {
    NAMES.iter().any(|name| file.ends_with(name))
}

pub fn text(file: &Path) -> Option<String> {
    fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?;
    fs::read_to_string(file).ok()
}

/// The YAML documents of a text. One that can't be parsed has none, and fails in Kustomize too.
pub fn values(text: &str) -> Vec<Value> {
    let documents = syntax::parse(text.as_bytes(), Booleans::Kustomize).unwrap_or_default();
    documents.into_iter().map(|(_, value)| value).collect()
}

/// The YAML and JSON files in a folder, at any depth, but for those in `except` and in hidden folders. It lists at
/// most `budget` more folders.
pub fn files_below(folder: &Path, except: Option<&Path>, budget: &mut usize) -> Vec<PathBuf> {
    let (mut files, mut folders) = (Vec::new(), std::collections::VecDeque::from([folder.to_owned()]));
    while let Some(folder) = folders.pop_front().filter(|_| *budget > 0) {
        *budget -= 1;
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_known = path.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known));
                files.extend((is_known || is_kustomization(&path)).then_some(path));
            } else if Some(&*path) != except && !entry.file_name().to_string_lossy().starts_with('.') {
                folders.push_back(path);
            }
        }
    }
    files.sort();
    files
}
