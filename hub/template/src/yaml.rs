//! YAML 1.1, typed as Kubernetes types it.

use std::collections::BTreeMap;

/// Why text is not the YAML that was asked for. It holds nothing of the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct YamlError {
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1.
    pub column: usize,
    pub message: &'static str,
}

/// Reads the first document.
pub fn to_json(_text: &[u8]) -> Result<serde_json::Value, YamlError> {
    Err(YamlError { line: 1, column: 1, message: "the reader is not built yet" })
}

/// Reads the first document as a map of scalars, each turned into text.
pub fn to_string_map(_text: &[u8]) -> Result<BTreeMap<String, Vec<u8>>, YamlError> {
    Err(YamlError { line: 1, column: 1, message: "the reader is not built yet" })
}
