//! Functions that cut, join, search and lay out text. Lengths and positions count bytes.

use std::collections::BTreeSet;

use bytes::Bytes;
use memchr::memmem;

use super::Table;
use super::lists::joined;
use crate::Budget;
use crate::buffer::Buffer;
use crate::env::Env;
use crate::error::Result;
use crate::function::Rest;
use crate::go::format::to_text;
use crate::go::quote::quote;
use crate::go::unicode::{decode, decode_last, runes};
use crate::value::{Map, MapType, Value};

pub(super) fn register(table: &mut Table) {
    table.pure("hello", || "Hello!");
    table.pure("contains", |part: Bytes, text: Bytes| memmem::find(&text, &part).is_some());
    table.pure("hasPrefix", |prefix: Bytes, text: Bytes| text.starts_with(&prefix));
    table.pure("hasSuffix", |suffix: Bytes, text: Bytes| text.ends_with(&suffix));
    table.pure("plural", |one: Bytes, many: Bytes, count: i64| if count == 1 { one } else { many });

    table.with_env("trim", |env: &mut Env, text: Bytes| trim(&text, char::is_whitespace, env.budget));
    table.with_env("trimAll trimall", |env: &mut Env, cut: Bytes, text: Bytes| {
        env.budget.step(cut.len())?;
        let cut: BTreeSet<char> = runes(&cut).map(|(c, _)| c).collect();
        trim(&text, |c| cut.contains(&c), env.budget)
    });
    table.pure("trimPrefix", |prefix: Bytes, text: Bytes| {
        text.slice_ref(text.strip_prefix(&prefix[..]).unwrap_or(&text))
    });
    table.pure("trimSuffix", |suffix: Bytes, text: Bytes| {
        text.slice_ref(text.strip_suffix(&suffix[..]).unwrap_or(&text))
    });
    table.pure("trunc", truncate);
    table.pure("substr", substring);
    table.pure("abbrev", |width: i64, text: Bytes| abbreviate(0, width, &text));
    table.pure("abbrevboth", |offset: i64, width: i64, text: Bytes| abbreviate(offset, width, &text));

    table.with_env("repeat", |env: &mut Env, count: i64, text: Bytes| repeat(&text, count, env.budget));
    table.with_env("replace", |env: &mut Env, old: Bytes, new: Bytes, text: Bytes| {
        replace(&text, &old, &new, env.budget).map(Value::String)
    });
    table.with_env("indent", |env: &mut Env, width: i64, text: Bytes| indent("", width, &text, env.budget));
    table
        .with_env("nindent", |env: &mut Env, width: i64, text: Bytes| indent("\n", width, &text, env.budget));
    table.with_env("wrap", |env: &mut Env, width: i64, text: Bytes| {
        wrap(&text, width, b"", false, env.budget)
    });
    table.with_env("wrapWith", |env: &mut Env, width: i64, newline: Bytes, text: Bytes| {
        wrap(&text, width, &newline, true, env.budget)
    });

    table.with_env("toString", |env: &mut Env, value: Value| to_text(&value, env.budget).map(Value::String));
    each_word(table, "cat", |text, _| Ok(text));
    each_word(table, "squote", |text, budget| joined(&["'".into(), text, "'".into()], b"", budget));
    each_word(table, "quote", |text, budget| {
        budget.scan(text.len()).map(|()| quote(&text, b'"', false).into())
    });

    table.with_env("splitList", |env: &mut Env, separator: Bytes, text: Bytes| {
        split(&text, &separator, -1, env.budget).map(Value::strings)
    });
    table.with_env("split", |env: &mut Env, separator: Bytes, text: Bytes| {
        split_map(env, separator, -1, text)
    });
    table.with_env("splitn", split_map);
}

fn trim(text: &Bytes, is_cut: impl Fn(char) -> bool, budget: &mut Budget) -> Result<Bytes> {
    let mut rest = &text[..];
    let mut cut = 0;
    loop {
        rest = match decode(rest) {
            Some((c, length)) if is_cut(c) => &rest[length..],
            _ => match decode_last(rest) {
                Some((c, length)) if is_cut(c) => &rest[..rest.len() - length],
                _ => return Ok(text.slice_ref(rest)),
            },
        };
        cut += 1;
        budget.step(cut % 2)?;
    }
}

fn truncate(count: i64, text: Bytes) -> Bytes {
    let kept = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX).min(text.len());
    if count < 0 { text.slice(text.len() - kept..) } else { text.slice(..kept) }
}

fn substring(start: i64, end: i64, text: Bytes) -> Result<Bytes> {
    let part = match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), end) => text.get(start..end.unwrap_or(usize::MAX).min(text.len())),
        (Err(_), end) => end.ok().and_then(|end| text.get(..end)),
    };
    Ok(text.slice_ref(part.ok_or("the bounds are out of range")?))
}

/// Shortens to `width` with dots, keeping the byte at `offset` in view.
fn abbreviate(offset: i64, width: i64, text: &[u8]) -> Vec<u8> {
    if width < if offset > 0 { 7 } else { 4 } || text.len() as i64 <= width {
        return text.to_vec();
    }
    let kept = width as usize - 3;
    let offset = offset.clamp(0, (text.len() - kept) as i64) as usize;
    if offset <= 4 {
        [&text[..kept], b"..."].concat()
    } else if offset + kept < text.len() {
        [b"...", &text[offset..offset + kept - 3], b"..."].concat()
    } else {
        [b"...", &text[offset..]].concat()
    }
}

fn repeat(text: &[u8], count: i64, budget: &Budget) -> Result<Vec<u8>> {
    let count = usize::try_from(count).map_err(|_| "the count is negative")?;
    budget.afford(count.saturating_mul(text.len()))?;
    Ok(text.repeat(count))
}

/// Calls `visit` with the pieces between separators, or with each character if the separator is empty.
/// The last of `limit` pieces is all the rest.
fn for_each_piece<'t>(
    mut text: &'t [u8],
    separator: &[u8],
    limit: usize,
    mut visit: impl FnMut(&'t [u8]) -> Result<()>,
) -> Result<()> {
    let finder = memmem::Finder::new(separator);
    for _ in 1..limit {
        let found = match separator {
            [] => decode(text).map(|(_, length)| length).filter(|length| *length < text.len()),
            _ if text.starts_with(separator) => Some(0),
            _ => finder.find(text),
        };
        let Some(end) = found else { break };
        visit(&text[..end])?;
        text = &text[end + separator.len()..];
    }
    if limit == 0 || (separator.is_empty() && text.is_empty()) { Ok(()) } else { visit(text) }
}

fn replace(text: &[u8], old: &[u8], new: &[u8], budget: &mut Budget) -> Result<Bytes> {
    let mut out = Buffer::new(budget);
    let mut pieces = 0;
    for_each_piece(text, old, usize::MAX, |piece| {
        if pieces > 0 || old.is_empty() {
            out.push(new)?;
        }
        pieces += 1;
        out.budget.step(if piece.is_empty() { pieces % 2 } else { 1 })?;
        out.push(piece)
    })?;
    if old.is_empty() {
        out.push(new)?;
    }
    Ok(out.finish())
}

fn split(text: &Bytes, separator: &[u8], limit: i64, budget: &mut Budget) -> Result<Vec<Bytes>> {
    let mut pieces = Vec::new();
    for_each_piece(text, separator, usize::try_from(limit).unwrap_or(usize::MAX), |piece| {
        pieces.push(text.slice_ref(piece));
        budget.step(1).and_then(|()| budget.items(1))
    })?;
    Ok(pieces)
}

fn split_map(env: &mut Env, separator: Bytes, limit: i64, text: Bytes) -> Result<Map> {
    let pieces = split(&text, &separator, limit, env.budget)?;
    env.budget.step(2 * pieces.len())?;
    let entry = |(index, piece)| (format!("_{index}").into(), Value::String(piece));
    Ok(Map::new(MapType::String, pieces.into_iter().enumerate().map(entry)))
}

fn indent(first: &str, width: i64, text: &[u8], budget: &mut Budget) -> Result<Vec<u8>> {
    let margin = repeat(b" ", width, budget)?;
    let rest = replace(text, b"\n", &[b"\n", &margin[..]].concat(), budget)?;
    Ok([first.as_bytes(), &margin, &rest].concat())
}

/// Breaks lines at spaces, and with `cuts_words` inside a word that is longer than a line.
fn wrap(mut text: &[u8], width: i64, newline: &[u8], cuts_words: bool, budget: &mut Budget) -> Result<Value> {
    let width = usize::try_from(width).unwrap_or(0).max(1);
    let newline = if newline.is_empty() { b"\n" } else { newline };
    budget.scan(2 * text.len())?;
    let mut out = Buffer::new(budget);
    while text.len() > width {
        if text[0] == b' ' {
            text = &text[1..];
            continue;
        }
        let (end, next) = match text[..=width].iter().rposition(|byte| *byte == b' ') {
            Some(space) => (space, space + 1),
            None if cuts_words => (width, width),
            None => match memchr::memchr(b' ', text) {
                Some(space) => (space, space + 1),
                None => break,
            },
        };
        out.push(&text[..end])?;
        out.push(newline)?;
        text = &text[next..];
    }
    out.push(text)?;
    Ok(Value::String(out.finish()))
}

/// Adds a function that prints each argument but nil, dresses it, and joins them with spaces.
fn each_word(table: &mut Table, name: &'static str, dress: fn(Bytes, &mut Budget) -> Result<Bytes>) {
    table.with_env(name, move |env: &mut Env, Rest(values): Rest<Value>| {
        let present = values.iter().filter(|value| !matches!(value, Value::Nil));
        let words = present.map(|value| dress(to_text(value, env.budget)?, env.budget));
        joined(&words.collect::<Result<Vec<_>>>()?, b" ", env.budget).map(Value::String)
    });
}
