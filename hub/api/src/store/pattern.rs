//! Regular expressions that select names.

use std::{fmt, sync::OnceLock};

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_COMPILED_BYTES: usize = 1 << 20;

/// An unanchored regular expression.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Pattern {
    text: String,
    #[serde(skip)]
    compiled: OnceLock<Result<Regex, String>>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), compiled: OnceLock::new() }
    }

    /// Why it can't be used, if so. It then matches nothing.
    pub fn flaw(&self) -> Option<&str> {
        self.compiled().as_ref().err().map(String::as_str)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.compiled().as_ref().is_ok_and(|regex| regex.is_match(name))
    }

    fn compiled(&self) -> &Result<Regex, String> {
        self.compiled.get_or_init(|| {
            RegexBuilder::new(&self.text)
                .size_limit(MAX_COMPILED_BYTES)
                .build()
                .map_err(|error| error.to_string())
        })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
