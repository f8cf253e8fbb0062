//! Values to JSON text.

use bytes::Bytes;

use crate::Budget;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::go::float::{self, Digits};
use crate::go::quote::{LOWER_HEX, push_escape};
use crate::go::unicode::{is_invalid, runes};
use crate::value::{List, Value};

/// What a value is to JSON, and so to YAML too.
pub(crate) enum Shape {
    /// `null`, a boolean or a whole number.
    Literal(String),
    Float(f64),
    String(Bytes),
    Array(List),
    Object(Vec<(Bytes, Value)>),
}

impl Shape {
    pub(crate) fn of(value: &Value, depth: usize, budget: &mut Budget) -> Result<Self> {
        budget.visit(depth)?;
        let null = || Self::Literal("null".into());
        Ok(match value {
            Value::Nil => null(),
            Value::List(list) if list.is_nil() => null(),
            Value::Map(map) if map.is_nil() => null(),
            Value::Bool(value) => Self::Literal(value.to_string()),
            Value::Int(number) | Value::Int64(number) => Self::Literal(number.to_string()),
            Value::Uint8(number) => Self::Literal(number.to_string()),
            Value::Uint64(number) => Self::Literal(number.to_string()),
            Value::Whole(whole) => Self::Literal(whole.digits.clone()),
            Value::Float(number) if number.is_finite() => Self::Float(*number),
            Value::Float(_) | Value::Complex(..) => return Err("JSON has no form for this number".into()),
            Value::String(text) => Self::String(text.clone()),
            Value::List(list) => Self::Array(list.clone()),
            Value::Map(map) => Self::Object(map.entries(budget)?),
            Value::Object(object) => {
                budget.step(10)?;
                match (object.json_text(), object.integer()) {
                    (Some(text), _) => Self::String(text.into()),
                    (None, Some(number)) => Self::Literal(number.to_string()),
                    _ => Self::Object(
                        object.fields().into_iter().map(|(name, field)| (name.into(), field)).collect(),
                    ),
                }
            }
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Compact,
    Indented,
    /// Compact, and with `<`, `>` and `&` left as they are.
    Raw,
}

pub(crate) fn write(value: &Value, style: Style, budget: &mut Budget) -> Result<Bytes> {
    let mut writer = Writer { out: Buffer::new(budget), style };
    writer.value(value, 0)?;
    Ok(writer.out.finish())
}

struct Writer<'a> {
    out: Buffer<'a>,
    style: Style,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        match Shape::of(value, depth, self.out.budget)? {
            Shape::Literal(text) => self.out.push(text),
            Shape::Float(number) => self.out.push(float_text(number)),
            Shape::String(text) => self.string(&text),
            Shape::Array(list) => {
                self.members(["[", "]"], &list, depth, |this, item| this.value(item, depth + 1))
            }
            Shape::Object(entries) => self.members(["{", "}"], &entries, depth, |this, (key, value)| {
                this.string(key)?;
                this.out.push(if this.style == Style::Indented { ": " } else { ":" })?;
                this.value(value, depth + 1)
            }),
        }
    }

    fn members<T>(
        &mut self,
        [open, close]: [&str; 2],
        members: &[T],
        depth: usize,
        write: impl Fn(&mut Self, &T) -> Result<()>,
    ) -> Result<()> {
        self.out.push(open)?;
        for (index, member) in members.iter().enumerate() {
            if index > 0 {
                self.out.push(",")?;
            }
            self.new_line(depth + 1)?;
            write(self, member)?;
        }
        if !members.is_empty() {
            self.new_line(depth)?;
        }
        self.out.push(close)
    }

    fn new_line(&mut self, depth: usize) -> Result<()> {
        if self.style != Style::Indented {
            return Ok(());
        }
        self.out.push("\n")?;
        self.out.fill(b' ', 2 * depth)
    }

    fn string(&mut self, text: &[u8]) -> Result<()> {
        self.out.budget.scan(text.len() + 8)?;
        let mut out = vec![b'"'];
        for (c, bytes) in runes(text) {
            let mut escape = || push_escape(&mut out, "\\u", c.into(), 4, LOWER_HEX);
            match c {
                '"' | '\\' => out.extend([b'\\', c as u8]),
                '\x08' => out.extend(b"\\b"),
                '\x0c' => out.extend(b"\\f"),
                '\n' => out.extend(b"\\n"),
                '\r' => out.extend(b"\\r"),
                '\t' => out.extend(b"\\t"),
                ..' ' | '\u{2028}' | '\u{2029}' => escape(),
                '<' | '>' | '&' if self.style != Style::Raw => escape(),
                _ if is_invalid(c, bytes) => escape(),
                _ => out.extend_from_slice(bytes),
            }
        }
        out.push(b'"');
        self.out.push(out)
    }
}

/// As JavaScript writes a number.
fn float_text(number: f64) -> String {
    if number != 0.0 && !(1e-6..1e21).contains(&number.abs()) {
        return float::format(number, 'e', None).replace("e-0", "e-");
    }
    let sign = if number.is_sign_negative() { "-" } else { "" };
    format!("{sign}{}", Digits::of(number.abs(), None).plain())
}
