//! What an object's metadata may hold.

use std::collections::BTreeSet;

use keyfleet_api::{
    GROUP, Invalid,
    external_secret::{is_key_character, is_valid_name},
};
use serde_json::Value;

use super::{Checks, Object, check_size, drop_empty};
use crate::metadata::is_under;

/// The API server's limit on the keys and values of all annotations.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

impl Checks<'_> {
    pub(super) fn metadata(&self, metadata: &mut Object) -> Result<(), Invalid> {
        let is_allowed = |key: &str| matches!(key, "name" | "labels" | "annotations" | "finalizers");
        if let Some(key) = metadata.keys().find(|key| !is_allowed(key)) {
            return Err(self.flaw(
                "metadata",
                key,
                "can't be set; only labels, annotations and finalizers can",
            ));
        }
        drop_empty(metadata);

        for (key, value) in self.strings("metadata.labels", metadata.get("labels"))? {
            check_name(key).map_err(|cause| self.flaw("metadata.labels", key, cause))?;
            if !value.is_empty() && !is_word(value) {
                let cause = "the value must be up to 63 letters, digits, `-`, `.` or `_`, \
                    with a letter or digit at each end";
                return Err(self.flaw("metadata.labels", key, cause));
            }
        }

        let field = "metadata.annotations";
        let annotations = self.strings(field, metadata.get("annotations"))?;
        for (key, _) in &annotations {
            // Unlike that of a label, the prefix may be in any case.
            check_name(&key.to_ascii_lowercase()).map_err(|cause| self.flaw(field, key, cause))?;
        }
        let size = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        check_size(field, size, MAX_ANNOTATION_BYTES)?;

        metadata.get_mut("finalizers").map_or(Ok(()), |finalizers| self.finalizers(finalizers))
    }

    /// Also drops repeats, which server-side apply refuses.
    fn finalizers(&self, finalizers: &mut Value) -> Result<(), Invalid> {
        let field = "metadata.finalizers";
        let not_strings = || Invalid::new(field, "must be a list of strings");
        let finalizers = finalizers.as_array_mut().ok_or_else(not_strings)?;
        for name in finalizers.iter() {
            let name = name.as_str().ok_or_else(not_strings)?;
            check_name(name).map_err(|cause| self.flaw(field, name, cause))?;
        }
        let mut seen = BTreeSet::new();
        finalizers.retain(|name| seen.insert(name.to_string()));
        Ok(())
    }
}

fn check_name(name: &str) -> Result<(), &'static str> {
    let is_valid = match name.split_once('/') {
        Some((prefix, word)) => is_valid_name(prefix) && is_word(word),
        None => is_word(name),
    };
    if !is_valid {
        return Err("the name must be up to 63 letters, digits, `-`, `.` or `_`, with a letter or digit \
            at each end, after an optional `domain/`");
    }
    if is_under(GROUP, name) {
        return Err("names under keyfleet.io/ are reserved");
    }
    Ok(())
}

fn is_word(text: &str) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_end)
        && text.ends_with(is_end)
        && text.chars().all(is_key_character)
}
