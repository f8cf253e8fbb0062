//! Turns the bytes of one file into values, as kubectl does.

use serde_json::Value;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, Spanned, budget::BudgetBreach, granit_parser::ErrorKind,
};

/// For YAML. serde_json allows 128.
const MAX_DEPTH: usize = 64;
/// Aliases may make a file this many times as large, or as large as the floors below.
const MAX_EXPANSION: usize = 8;
const NODES_FLOOR: usize = 100_000;
const BYTES_FLOOR: usize = 4 << 20;

/// Holds nothing of the file's text, which may be secret.
pub struct Fault {
    pub line: usize,
    pub cause: String,
}

/// Whose reading of an unquoted `yes`, `no`, `on` or `off` to follow.
#[derive(Clone, Copy, PartialEq)]
pub enum Booleans {
    /// They are booleans.
    Kubectl,
    /// They are strings.
    Kustomize,
}

/// Each document that is not empty, with the line that it starts on.
pub fn parse(bytes: &[u8], booleans: Booleans) -> Result<Vec<(usize, Value)>, Fault> {
    // This follows a byte order mark, as in the UTF-16 that PowerShell writes.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if let Some(end) = text.find(|found| found == '\0' || (malformed && found == char::REPLACEMENT_CHARACTER))
    {
        return Err(Fault { line: 1 + line_ends(&text[..end]), cause: "not UTF-8 text".to_owned() });
    }
    let mut documents = match text.trim_start().starts_with('{') {
        // The parser that gets further is the one that the file was written for.
        true => json(&text).or_else(|json| {
            yaml(&text, booleans).map_err(|yaml| if yaml.line > json.line { yaml } else { json })
        }),
        false => yaml(&text, booleans),
    }?;
    documents.iter_mut().for_each(|(_, value)| drop_zero_fractions(value));
    Ok(documents)
}

/// kubectl sends `1.0` and `1e3` as integers.
fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Object(members) => members.values_mut().for_each(drop_zero_fractions),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok()) {
                *value = whole.into();
            }
        }
        _ => {}
    }
}

fn line_ends(text: &str) -> usize {
    text.matches('\n').count()
}

fn json(text: &str) -> Result<Vec<(usize, Value)>, Fault> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut values, mut line, mut offset) = (Vec::new(), 1, 0);
    while let Some(value) = stream.next() {
        let value = value.map_err(|error| {
            let message = error.to_string();
            let cause = message.split(" at line ").next().unwrap_or_default();
            Fault { line: error.line(), cause: format!("not JSON at column {}: {cause}", error.column()) }
        })?;
        let source = &text[offset..stream.byte_offset()];
        line += line_ends(source);
        values.push((line - line_ends(source.trim_start()), value));
        offset = stream.byte_offset();
    }
    Ok(values)
}

fn yaml(text: &str, booleans: Booleans) -> Result<Vec<(usize, Value)>, Fault> {
    let nodes = text.len().max(NODES_FLOOR);
    let bytes = (text.len() * MAX_EXPANSION).max(BYTES_FLOOR);
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        strict_booleans: booleans == Booleans::Kustomize,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: nodes,
            max_total_scalar_bytes: bytes,
            // The three above bound these too.
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents: Vec<Spanned<Value>> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
            let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
            Fault { line: line as usize, cause: format!("not YAML at column {column}: {}", cause(&error)) }
        })?;
    Ok(documents.into_iter().map(|document| (document.referenced.line() as usize, document.value)).collect())
}

/// The library's own messages quote the input.
fn cause(error: &Error) -> String {
    let too_deep = || format!("nested more than {MAX_DEPTH} deep");
    let cause = match error {
        Error::AliasError { error, .. } => return cause(error),
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) => match error.kind() {
                ErrorKind::RecursionLimitExceeded => return too_deep(),
                ErrorKind::UnexpectedCharacter { .. } => "a value that starts like this needs quotes",
                _ => return error.info(),
            },
            _ => "malformed",
        },
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => return too_deep(),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => "aliases expand too far",
        Error::UnknownAnchor { .. } => "an alias has no anchor; a value that starts with `*` needs quotes",
        Error::RecursiveReferencesRequireWeakTypes { .. } => "an alias is inside its own anchor",
        Error::MergeValueNotMapOrSeqOfMaps { .. } => "`<<` takes a map or a list of maps",
        Error::NonFiniteFloat { .. } => "a number that JSON can't hold; put it in quotes",
        Error::InvalidBinaryBase64 { .. } | Error::BinaryNotUtf8 { .. } => {
            "`!!binary` needs base64 of UTF-8 text"
        }
        Error::FoldedBlockScalarMustIndentContent { .. } => "the lines after `>` must be indented",
        Error::Eof { .. } => "the document is cut off",
        _ => "a key that is not text, or a value that does not fit its tag; `{{` and `!` need quotes",
    };
    cause.to_owned()
}
