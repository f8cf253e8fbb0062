//! JSONPath, as RFC 9535 has it.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};
use serde_json_path::JsonPath;

use super::without_bom;
use crate::Error;

const MAX_BYTES: usize = 512;
const MAX_GROUPS: usize = 6;

pub(crate) struct StandardPath(JsonPath);

impl StandardPath {
    /// Refuses the forms whose cost can grow faster than the document.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let bare = without_strings(text);
        let count = |part: &str| bare.matches(part).count();
        if text.len() > MAX_BYTES
            || count("..") > 1
            || count("$") > 1
            || count(",") > 0
            || count("(") + count("?") > MAX_GROUPS
        {
            return Err(Error::invalid(format!(
                "may have at most {MAX_BYTES} bytes, one `$`, one `..`, {MAX_GROUPS} of `?` and `(`, and no `,`"
            )));
        }
        let malformed = |at| Error::invalid(format!("is not a JSONPath: see position {at}"));
        JsonPath::parse(text.trim()).map(Self).map_err(|error| malformed(error.position()))
    }

    /// The first match as it is written, so that no number passes through a float.
    pub fn first<'a>(&self, document: &'a [u8]) -> Result<Option<&'a RawValue>, Error> {
        let document = without_bom(document);
        let not_json = |_| Error::invalid("the reply is not JSON");
        let root: Value = serde_json::from_slice(document).map_err(not_json)?;
        let Some(steps) = self.0.query(&root).first().and_then(|found| steps_from(found, &root)) else {
            return Ok(None);
        };
        let raw: &RawValue = serde_json::from_slice(document).map_err(not_json)?;
        Ok(steps.into_iter().rev().try_fold(raw, |raw, step| match step {
            Step::Item(index) => serde_json::from_str::<Vec<_>>(raw.get()).ok()?.into_iter().nth(index),
            Step::Member(name) => serde_json::from_str::<BTreeMap<String, _>>(raw.get()).ok()?.remove(name),
        }))
    }
}

enum Step<'a> {
    Item(usize),
    Member(&'a str),
}

/// From `target` up to `value`. The library can tell this too, but only for all matches at once.
fn steps_from<'a>(target: &Value, value: &'a Value) -> Option<Vec<Step<'a>>> {
    if std::ptr::eq(target, value) {
        return Some(Vec::new());
    }
    let items =
        value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (Step::Item(index), item));
    let members = value.as_object().into_iter().flatten().map(|(name, member)| (Step::Member(name), member));
    items.chain(members).find_map(|(step, inner)| {
        let mut steps = steps_from(target, inner)?;
        steps.push(step);
        Some(steps)
    })
}

fn without_strings(path: &str) -> String {
    let (mut bare, mut quote, mut chars) = (String::new(), None, path.chars());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (None, _) => bare.push(c),
            (Some(_), '\\') => drop(chars.next()),
            (Some(open), _) => quote = quote.filter(|_| c != open),
        }
    }
    bare
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_match_comes_as_it_is_written() {
        let document =
            br#"{"a": [{"k": "x", "v": 1.50}, {"k": "y,$", "v": 18446744073709551617}], "b-c": [1, 2]}"#;
        let first = |path| StandardPath::parse(path).unwrap().first(document).unwrap().map(RawValue::get);
        assert_eq!(first("$.a[*].v"), Some("1.50"));
        assert_eq!(first(r#"$.a[?(@.k=="y,$")].v"#), Some("18446744073709551617"));
        assert_eq!(first("$['b-c']"), Some("[1, 2]"));
        assert_eq!(first("$..nope"), None);
    }

    #[test]
    fn costly_and_malformed_paths_are_refused() {
        for path in ["$..*..*", "$[0,0][0,0]", "$[?@.a==$.b]", "$[?((((((@.a))))))]", "a.b", "$['a"] {
            assert!(StandardPath::parse(path).is_err(), "{path}");
        }
    }
}
