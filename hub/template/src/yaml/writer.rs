//! Writes YAML in the layout of Kubernetes' Go library: its key order, quoting and line folding.

mod key_order;
mod style;

use bytes::Bytes;

use self::style::{Style, is_break, is_printable};
use super::reader::is_forbidden;
use crate::Budget;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::go::float::{self, Digits};
use crate::go::json::Shape;
use crate::go::quote::{UPPER_HEX, push_escape};
use crate::go::unicode::{lossy, runes};
use crate::value::Value;

/// Past this column a value is folded at its next space.
const LINE_WIDTH: usize = 80;
/// A longer key is written after a `?`.
const MAX_INLINE_KEY: usize = 128;

/// The result has no newline at its end, even if that belongs to the last value.
pub(crate) fn write(value: &Value, budget: &mut Budget) -> Result<Bytes> {
    let mut writer = Writer { out: Buffer::new(budget), column: 0, is_in_margin: true };
    writer.value(value, Place::Root, 0)?;
    let text = writer.out.finish();
    Ok(text.slice_ref(text.strip_suffix(b"\n").unwrap_or(&text)))
}

/// Whether the string is written without quotes, and not as a block.
pub fn is_plain(text: &str) -> bool {
    Style::of(text) == Style::Plain
}

/// Where a value stands. The number is the margin of the collection round it.
#[derive(Clone, Copy)]
enum Place {
    Root,
    /// After `-`, or after the `?` or `:` of a long key.
    Item(usize),
    /// After `key:`.
    Field(usize),
}

struct Writer<'a> {
    out: Buffer<'a>,
    column: usize,
    /// The line so far holds only spaces, `-`, `?` and `:`.
    is_in_margin: bool,
}

impl Writer<'_> {
    /// `text` has no line break.
    fn put(&mut self, text: &str) -> Result<()> {
        self.column += text.chars().count();
        self.is_in_margin = false;
        self.out.push(text)
    }

    fn put_break(&mut self, c: char) -> Result<()> {
        (self.column, self.is_in_margin) = (0, true);
        self.out.push(c.encode_utf8(&mut [0; 4]))
    }

    /// Goes to the margin, on a new line unless it still lies ahead.
    fn start_line(&mut self, margin: usize) -> Result<()> {
        self.out.budget.step(1)?;
        if !self.is_in_margin || self.column > margin {
            self.put_break('\n')?;
        }
        self.out.fill(b' ', margin - self.column)?;
        self.column = margin;
        Ok(())
    }

    fn indicator(&mut self, margin: usize, indicator: &str) -> Result<()> {
        self.start_line(margin)?;
        self.put(indicator).map(|()| self.is_in_margin = true)
    }

    fn value(&mut self, value: &Value, place: Place, depth: usize) -> Result<()> {
        let (margin, space) = match place {
            Place::Root => (0, ""),
            Place::Item(outer) | Place::Field(outer) => (outer + 2, " "),
        };
        let word = match Shape::of(value, depth, self.out.budget)? {
            Shape::Literal(text) => text,
            Shape::Float(number) => float_text(number),
            Shape::String(text) => {
                let text = self.text(&text)?;
                return self.put(space).and_then(|()| self.string(&text, Some(margin.max(2))));
            }
            Shape::Array(items) if items.is_empty() => "[]".into(),
            Shape::Object(entries) if entries.is_empty() => "{}".into(),
            Shape::Array(items) => {
                let margin = if let Place::Field(outer) = place { outer } else { margin };
                return items.iter().try_for_each(|item| {
                    self.indicator(margin, "-")?;
                    self.value(item, Place::Item(margin), depth + 1)
                });
            }
            Shape::Object(entries) => return self.entries(&entries, margin, depth + 1),
        };
        self.put(space).and_then(|()| self.put(&word))
    }

    fn entries(&mut self, entries: &[(Bytes, Value)], margin: usize, depth: usize) -> Result<()> {
        self.out.budget.sort(entries.iter().map(|(key, _)| 16 * key.len()))?;
        let entries =
            entries.iter().map(|(key, value)| Ok((self.text(key)?, value))).collect::<Result<_>>()?;
        for (key, value) in key_order::sorted(entries) {
            if key.len() <= MAX_INLINE_KEY && !key.contains(is_break) {
                self.start_line(margin)?;
                self.string(&key, None)?;
                self.put(":")?;
                self.value(value, Place::Field(margin), depth)?;
            } else {
                self.indicator(margin, "? ")?;
                self.string(&key, Some(margin + 2))?;
                self.indicator(margin, ":")?;
                self.value(value, Place::Item(margin), depth)?;
            }
        }
        Ok(())
    }

    /// Go's library writes JSON and reads that as YAML, which fails on what JSON leaves unescaped.
    fn text(&mut self, text: &[u8]) -> Result<String> {
        self.out.budget.step(4 + text.len() / 4)?;
        let text = lossy(text).into_owned();
        if text.contains(|c| c > ' ' && is_forbidden(c)) { Err("control character".into()) } else { Ok(text) }
    }

    /// Without a margin the text stays on one line.
    fn string(&mut self, text: &str, margin: Option<usize>) -> Result<()> {
        match Style::of(text) {
            Style::Plain => self.words(text, margin, Style::Plain),
            Style::SingleQuoted => self.quoted("'", &text.replace('\'', "''"), margin, Style::SingleQuoted),
            Style::DoubleQuoted => self.quoted("\"", &escaped(text), margin, Style::DoubleQuoted),
            Style::Block => self.block(text, margin.unwrap_or(0)),
        }
    }

    fn quoted(&mut self, quote: &str, text: &str, margin: Option<usize>, style: Style) -> Result<()> {
        self.put(quote)?;
        self.words(text, margin, style)?;
        self.put(quote)
    }

    fn words(&mut self, text: &str, margin: Option<usize>, style: Style) -> Result<()> {
        let Some(margin) = margin else { return self.put(text) };
        let mut start = 0;
        for (index, gap) in text.match_indices(|c| c == ' ' || is_break(c)) {
            let word = &text[start..index];
            start = index + gap.len();
            self.out.budget.step(1)?;
            self.line(word, margin)?;
            if gap != " " {
                gap.chars().try_for_each(|c| self.put_break(c))?;
                continue;
            }
            let has_more_space = text[start..].starts_with(' ');
            let can_fold =
                !word.is_empty() && start < text.len() && (style == Style::DoubleQuoted || !has_more_space);
            if can_fold && self.column > LINE_WIDTH {
                self.start_line(margin)?;
                self.put(if has_more_space { "\\" } else { "" })?;
            } else {
                self.put(" ")?;
            }
        }
        self.line(&text[start..], margin)
    }

    /// Writes text, after the margin if it is the first on its line.
    fn line(&mut self, text: &str, margin: usize) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        if self.column == 0 && !self.out.is_empty() {
            self.start_line(margin)?;
        }
        self.put(text)
    }

    fn block(&mut self, text: &str, margin: usize) -> Result<()> {
        self.put(if text.starts_with(|c| c == ' ' || is_break(c)) { "|2" } else { "|" })?;
        self.put(match text.strip_suffix(is_break) {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+",
            Some(_) => "",
        })?;
        self.put_break('\n')?;
        let mut start = 0;
        for (index, gap) in text.match_indices(is_break) {
            self.line(&text[start..index], margin)?;
            gap.chars().try_for_each(|c| self.put_break(c))?;
            start = index + gap.len();
        }
        self.line(&text[start..], margin)
    }
}

fn escaped(text: &str) -> String {
    // Go's library escapes every character of a text that starts with a byte order mark.
    let escapes_all = text.starts_with('\u{feff}');
    let mut out = Vec::new();
    for (c, bytes) in runes(text.as_bytes()) {
        let named = match c {
            '"' | '\\' => c as u8,
            '\0' => b'0',
            '\x07'..='\r' => b"abtnvfr"[c as usize - 7],
            '\x1b' => b'e',
            '\u{85}' => b'N',
            '\u{2028}' => b'L',
            '\u{2029}' => b'P',
            '\u{a0}' if escapes_all => b'_',
            _ if is_printable(c) && !escapes_all => {
                out.extend_from_slice(bytes);
                continue;
            }
            _ => {
                let (prefix, width) = match c {
                    ..='\u{ff}' => ("\\x", 2),
                    '\u{100}'..='\u{ffff}' => ("\\u", 4),
                    _ => ("\\U", 8),
                };
                push_escape(&mut out, prefix, c.into(), width, UPPER_HEX);
                continue;
            }
        };
        out.extend_from_slice(&[b'\\', named]);
    }
    lossy(&out).into_owned()
}

/// A whole float within 64 bits is written as an integer.
fn float_text(number: f64) -> String {
    let whole = Digits::of(number.abs(), None).plain().parse::<u64>().map(i128::from);
    match whole.map(|whole| if number < 0.0 { -whole } else { whole }) {
        Ok(whole) if whole >= i64::MIN.into() => whole.to_string(),
        _ => float::format(number, 'g', None),
    }
}
