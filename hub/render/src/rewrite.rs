//! Gives the keys of one `dataFrom` entry their final names.

mod json;
mod merge;

use std::collections::BTreeMap;

use bytes::Bytes;
use keyfleet_api::{
    Invalid,
    external_secret::{Conversion, RegexpRewrite, Rewrite, TransformRewrite, is_key_character},
};
use keyfleet_template::GoRegex;

use crate::{
    quoted,
    runner::{Data, Runner},
};

const MAX_KEY_BYTES: usize = 253;
/// For a key on its way through rewrites, which may yet shorten it.
const MAX_INTERIM_KEY_BYTES: usize = 4096;
const MAX_REPLACEMENT_BYTES: usize = 1024;
/// What compiling a regexp is taken to cost.
const REGEXP_BYTES: usize = 16 << 10;

/// Keys being renamed. Two may share a name until the end, by when both may have been dropped.
pub(crate) struct Keys(Vec<Entry>);

struct Entry {
    original: String,
    key: String,
    value: Bytes,
}

impl Keys {
    pub fn new(data: Data) -> Self {
        Self(data.into_iter().map(|(key, value)| Entry { original: key.clone(), key, value }).collect())
    }

    pub fn convert(&mut self, strategy: Conversion) {
        for Entry { key, .. } in self.0.iter_mut().filter(|entry| entry.key.len() <= MAX_INTERIM_KEY_BYTES) {
            *key = strategy.convert(key);
        }
    }

    pub fn rewrite(self, field: &str, rewrite: &Rewrite, runner: &mut Runner) -> Result<Self, Invalid> {
        match rewrite {
            Rewrite { regexp: Some(regexp), .. } => self.replace(&format!("{field}.regexp"), regexp, runner),
            Rewrite { transform: Some(transform), .. } => {
                self.transform(&format!("{field}.transform.template"), transform, runner)
            }
            Rewrite { merge: Some(merge), .. } => {
                let field = format!("{field}.merge");
                merge::merge(&field, merge, self.distinct(&field)?, runner).map(Self::new)
            }
            _ => Err(Invalid::new(field, "needs one of regexp, transform and merge")),
        }
    }

    /// Drops the keys whose name is empty, which is how a rewrite filters, and checks the rest.
    pub fn finish(mut self, field: &str) -> Result<Data, Invalid> {
        self.0.retain(|entry| !entry.key.is_empty());
        for Entry { key, .. } in &self.0 {
            let flaw = match key.chars().find(|&c| !is_allowed(c)) {
                Some(c) => format!("holds {c:?}; after a rewrite, keys are not converted"),
                None if key.len() > MAX_KEY_BYTES => format!("is over the limit of {MAX_KEY_BYTES} bytes"),
                None => continue,
            };
            return Err(Invalid::new(field, format!("key {} {flaw}", quoted(key))));
        }
        self.distinct(field)
    }

    /// Like [`Self::finish`], for names in a store, which may hold any character.
    pub fn named(mut self, field: &str) -> Result<Data, Invalid> {
        self.0.retain(|entry| !entry.key.is_empty());
        self.distinct(field)
    }

    fn replace(self, field: &str, rewrite: &RegexpRewrite, runner: &mut Runner) -> Result<Self, Invalid> {
        if rewrite.target.len() > MAX_REPLACEMENT_BYTES {
            let cause = format!("is over the limit of {MAX_REPLACEMENT_BYTES} bytes");
            return Err(Invalid::new(format!("{field}.target"), cause));
        }
        let regexp = GoRegex::new(&rewrite.source)
            .map_err(|error| Invalid::new(format!("{field}.source"), error.to_string()))?;
        let width = width(&rewrite.source);
        runner.charge(field, REGEXP_BYTES + 16 * width)?;
        self.rename(field, runner, |key, runner| {
            // Each match starts a search that may read to the end of the key.
            let bytes_read = 1 + key.len() + key.len().pow(2) / 256;
            runner.charge(field, bytes_read.saturating_mul(width) / 2)?;
            Ok(regexp.replace_all(key.as_bytes(), rewrite.target.as_bytes()))
        })
    }

    fn transform(
        self,
        field: &str,
        rewrite: &TransformRewrite,
        runner: &mut Runner,
    ) -> Result<Self, Invalid> {
        let mut program = runner.parse(field, rewrite.template.as_bytes())?;
        program.missing_key_is_error = false;
        self.rename(field, runner, |key, runner| {
            let root = runner.root([("value".to_owned(), key.to_owned().into())].into());
            runner.execute(&program, &root)
        })
    }

    fn rename(
        mut self,
        field: &str,
        runner: &mut Runner,
        new_name: impl Fn(&str, &mut Runner) -> Result<Vec<u8>, Invalid>,
    ) -> Result<Self, Invalid> {
        for Entry { original, key, .. } in &mut self.0 {
            let invalid = |flaw: &str| Invalid::new(field, format!("key {} {flaw}", quoted(original)));
            let check_length = |length| match length {
                ..=MAX_INTERIM_KEY_BYTES => Ok(()),
                _ => Err(invalid(&format!("gets over the limit of {MAX_INTERIM_KEY_BYTES} bytes"))),
            };
            check_length(key.len())?;
            let renamed = new_name(key, runner)?;
            check_length(renamed.len())?;
            runner.charge(field, key.len() + renamed.len())?;
            *key = String::from_utf8(renamed).map_err(|_| invalid("gets a name that is not UTF-8"))?;
        }
        Ok(self)
    }

    fn distinct(self, field: &str) -> Result<Data, Invalid> {
        let mut by_key = BTreeMap::new();
        for Entry { original, key, value } in self.0 {
            if let Some((other, _)) = by_key.get(&key) {
                let [one, other, key] = [other, &original, &key].map(|name: &String| quoted(name));
                return Err(Invalid::new(field, format!("keys {one} and {other} both become {key}")));
            }
            by_key.insert(key, (original, value));
        }
        Ok(by_key.into_iter().map(|(key, (_, value))| (key, value)).collect())
    }
}

/// Wider than what a Secret takes, because templates can read such keys.
fn is_allowed(c: char) -> bool {
    is_key_character(c) || c.is_alphanumeric()
}

/// A generous guess at the states of a compiled pattern, which is what searching one byte can cost.
pub(crate) fn width(pattern: &str) -> usize {
    let unicode_classes = pattern.matches(r"\p").count() + pattern.matches(r"\P").count();
    let counts = pattern.split('{').skip(1).filter_map(|rest| {
        rest.split('}').next()?.split(',').filter_map(|count| count.parse::<usize>().ok()).max()
    });
    // RE2 allows no more than 1,000 copies, however repetitions nest.
    let copies = counts.fold(1, |copies: usize, count| copies.saturating_mul(count.max(1)).min(1000));
    (pattern.len() + 64 * unicode_classes) * copies
}
