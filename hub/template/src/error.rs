//! Errors, which say where and why and never hold a value.

use std::borrow::Cow;

use crate::go::unicode::runes;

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
}

impl From<&'static str> for Fault {
    fn from(message: &'static str) -> Self {
        Self { message: message.into(), is_limit: false }
    }
}

/// A fault and the byte of the source that it belongs to.
pub(crate) struct Located {
    at: usize,
    fault: Fault,
}

impl Located {
    pub(crate) fn in_source(self, source: &[u8]) -> Error {
        let (line, column) = line_and_column(&source[..self.at]);
        Error { line, column, message: self.fault.message.into_owned() }
    }
}

pub(crate) trait Locate<T> {
    fn at(self, at: usize) -> Result<T, Located>;
}

impl<T, E: Into<Fault>> Locate<T> for Result<T, E> {
    fn at(self, at: usize) -> Result<T, Located> {
        match self {
            Ok(value) => Ok(value),
            Err(fault) => Err(Located { at, fault: fault.into() }),
        }
    }
}

/// The position of the character that follows `before`.
pub(crate) fn line_and_column(before: &[u8]) -> (usize, usize) {
    let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
    (memchr::memchr_iter(b'\n', before).count() + 1, runes(&before[line_start..]).count() + 1)
}

/// A name from the template, cut to a length that suits a status.
pub(crate) fn brief(name: &str) -> Cow<'_, str> {
    name.char_indices().nth(64).map_or(name.into(), |(end, _)| format!("{}...", &name[..end]).into())
}
