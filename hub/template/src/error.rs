//! Errors, which say where and why and never hold a value.

use std::borrow::Cow;

/// Why a template could not be parsed or rendered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// The cause. It may name a function, field, variable or type, and nothing else of the input.
    pub message: String,
}

/// A failure that has no position yet. Build one from a literal: `Err("the key is not PEM".into())`.
#[derive(Debug)]
pub(crate) struct Fault {
    message: Cow<'static, str>,
    is_limit: bool,
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    /// For a message made of names, types and positions. Never pass a value or a library's error.
    pub(crate) fn described(message: String) -> Self {
        Self { message: message.into(), is_limit: false }
    }

    pub(crate) fn limit(message: String) -> Self {
        Self { message: message.into(), is_limit: true }
    }

    /// Functions that hide their errors must still pass these on.
    pub(crate) fn is_limit(&self) -> bool {
        self.is_limit
    }

    /// Says where it happened, such as the name of the function.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message).into(), ..self }
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }
}

impl From<&'static str> for Fault {
    fn from(message: &'static str) -> Self {
        Self { message: message.into(), is_limit: false }
    }
}
