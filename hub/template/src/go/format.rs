//! Prints one value under one verb of Go's `fmt`.

use bytes::Bytes;

use super::quote::{LOWER_HEX, UPPER_HEX, can_backquote, push_escape, quote};
use super::{float, unicode};
use crate::Budget;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::value::{List, Map, Object, Value};

/// What stands between `%` and the verb.
#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub(super) plus: bool,
    pub(super) minus: bool,
    pub(super) sharp: bool,
    pub(super) space: bool,
    pub(super) zero: bool,
    /// `%+v`
    pub(super) field_names: bool,
    /// `%#v`
    pub(super) go_syntax: bool,
    pub(super) width: usize,
    pub(super) precision: Option<usize>,
}

/// The value as `%v` prints it.
pub(crate) fn to_text(value: &Value, budget: &mut Budget) -> Result<Bytes> {
    if let Value::String(text) = value {
        return Ok(text.clone());
    }
    let mut printer = Printer::new(budget);
    printer.argument(value, 'v')?;
    Ok(printer.out.finish())
}

/// `fmt.Sprint`, which puts a space between two values if neither is a string.
pub(crate) fn concatenate(values: &[Value], budget: &mut Budget) -> Result<Bytes> {
    let mut printer = Printer::new(budget);
    let mut follows_string = true;
    for value in values {
        let is_string = matches!(value, Value::String(_));
        if !is_string && !follows_string {
            printer.out.push(" ")?;
        }
        printer.argument(value, 'v')?;
        follows_string = is_string;
    }
    Ok(printer.out.finish())
}

pub(super) struct Printer<'a> {
    pub(super) out: Buffer<'a>,
    pub(super) flags: Flags,
}

impl<'a> Printer<'a> {
    pub(super) fn new(budget: &'a mut Budget) -> Self {
        Self { out: Buffer::new(budget), flags: Flags::default() }
    }

    pub(super) fn argument(&mut self, value: &Value, verb: char) -> Result<()> {
        match (value, verb) {
            (Value::Nil, 'T' | 'v') => self.pad(b"<nil>"),
            (_, 'T') => self.string(value.type_name().as_bytes(), 's').map(drop),
            // Go prints an address for `%p`, which would differ from one render to the next.
            (Value::Nil, _) | (_, 'p' | 'w') => self.bad_verb(value, verb, 0),
            _ => self.value(value, verb, 0),
        }
    }

    fn value(&mut self, value: &Value, verb: char, depth: usize) -> Result<()> {
        self.out.budget.visit(depth)?;
        let fits = match value {
            Value::Nil => {
                return self.out.push(if self.flags.go_syntax { "interface {}(nil)" } else { "<nil>" });
            }
            Value::List(list) => return self.list(list, verb, depth),
            Value::Map(map) => return self.map(map, verb, depth),
            Value::Object(object) => return self.object(value, &**object, verb, depth),
            Value::Bool(value) if matches!(verb, 't' | 'v') => return self.pad(value.to_string().as_bytes()),
            Value::Bool(_) => false,
            Value::Int(number) | Value::Int64(number) => self.integer((*number).into(), true, verb)?,
            Value::Uint8(number) => self.integer((*number).into(), false, verb)?,
            Value::Uint64(number) => self.integer((*number).into(), false, verb)?,
            Value::Float(number) => self.float(*number, verb)?,
            Value::Whole(whole) => self.whole(&whole.digits, verb)? || self.float(whole.nearest, verb)?,
            Value::Complex(real, imaginary) => self.complex(*real, *imaginary, verb)?,
            Value::String(text) => self.string(text, verb)?,
        };
        if fits { Ok(()) } else { self.bad_verb(value, verb, depth) }
    }

    fn bad_verb(&mut self, value: &Value, verb: char, depth: usize) -> Result<()> {
        self.out.push(format!("%!{verb}({}", value.type_name()))?;
        if !matches!(value, Value::Nil) {
            self.out.push("=")?;
            self.value(value, 'v', depth)?;
        }
        self.out.push(")")
    }

    /// Writes the brackets and separators round `items`, or Go's syntax for them.
    fn collection<T>(
        &mut self,
        type_name: &str,
        [open, close]: [&str; 2],
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let [prefix, open, separator, close] =
            if self.flags.go_syntax { [type_name, "{", ", ", "}"] } else { ["", open, " ", close] };
        self.out.push(prefix)?;
        self.out.push(open)?;
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.out.push(separator)?;
            }
            print(self, item)?;
        }
        self.out.push(close)
    }

    fn list(&mut self, list: &List, verb: char, depth: usize) -> Result<()> {
        let name = list.list_type().name();
        if self.flags.go_syntax && list.is_nil() {
            return self.out.push(format!("{name}(nil)"));
        }
        self.collection(name, ["[", "]"], list.iter(), |this, item| this.value(item, verb, depth + 1))
    }

    fn map(&mut self, map: &Map, verb: char, depth: usize) -> Result<()> {
        let name = map.map_type().name();
        if self.flags.go_syntax && map.is_nil() {
            return self.out.push(format!("{name}(nil)"));
        }
        let entries = map.entries(self.out.budget)?;
        self.collection(name, ["map[", "]"], entries, |this, (key, value)| {
            this.value(&Value::String(key), verb, depth + 1)?;
            this.out.push(":")?;
            this.value(&value, verb, depth + 1)
        })
    }

    fn object(&mut self, value: &Value, object: &dyn Object, verb: char, depth: usize) -> Result<()> {
        let is_go_integer = self.flags.go_syntax && object.integer().is_some();
        if let Some(text) = object.text().filter(|_| !is_go_integer) {
            self.out.budget.step(10)?;
            if self.string(&text, verb)? {
                return Ok(());
            }
            if object.integer().is_none() {
                return self.bad_verb(value, verb, depth);
            }
        }
        if let Some(number) = object.integer() {
            return self.value(&Value::Int64(number), verb, depth);
        }
        self.collection(object.type_name(), ["{", "}"], object.fields(), |this, (name, field)| {
            if this.flags.field_names || this.flags.go_syntax {
                this.out.push(format!("{name}:"))?;
            }
            this.value(&field, verb, depth + 1)
        })
    }

    fn pad(&mut self, text: &[u8]) -> Result<()> {
        self.pad_with(text, if self.flags.zero { b'0' } else { b' ' })
    }

    fn pad_with(&mut self, text: &[u8], filler: u8) -> Result<()> {
        let Flags { width, minus, .. } = self.flags;
        if width == 0 {
            return self.out.push(text);
        }
        self.out.budget.scan(width.min(text.len()))?;
        let padding = width - unicode::runes(text).take(width).count();
        self.out.fill(filler, if minus { 0 } else { padding })?;
        self.out.push(text)?;
        self.out.fill(b' ', if minus { padding } else { 0 })
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match self.flags {
            _ if is_negative => "-",
            Flags { plus: true, .. } => "+",
            Flags { space: true, .. } => " ",
            _ => "",
        }
    }

    // Each of the following returns whether the verb suits the type.

    fn integer(&mut self, number: i128, is_signed: bool, verb: char) -> Result<bool> {
        let Flags { sharp, go_syntax, width, precision, zero, minus, .. } = self.flags;
        let magnitude = number.unsigned_abs();
        let marked = |prefix| if sharp { prefix } else { "" };
        let (prefix, digits) = match verb {
            'v' if go_syntax && !is_signed => ("0x", format!("{magnitude:x}")),
            'v' | 'd' => ("", magnitude.to_string()),
            'b' => (marked("0b"), format!("{magnitude:b}")),
            'o' => ("", format!("{magnitude:o}")),
            'O' => ("0o", format!("{magnitude:o}")),
            'x' => (marked("0x"), format!("{magnitude:x}")),
            'X' => (marked("0X"), format!("{magnitude:X}")),
            'c' | 'q' | 'U' => return self.character(number as u64, verb).map(|()| true),
            _ => return Ok(false),
        };
        let sign = self.sign(number < 0);
        let least_digits = match precision {
            Some(0) if number == 0 => return self.out.fill(b' ', width).map(|()| true),
            Some(precision) => precision,
            None if zero && !minus => width.saturating_sub(sign.len()),
            None => 0,
        };
        let marks_octal = sharp && matches!(verb, 'o' | 'O') && number != 0;
        let zeros = "0".repeat(least_digits.saturating_sub(digits.len()).max(marks_octal.into()));
        self.pad_with([sign, prefix, &zeros, &digits].concat().as_bytes(), b' ').map(|()| true)
    }

    fn character(&mut self, code: u64, verb: char) -> Result<()> {
        let valid = u32::try_from(code).ok().and_then(char::from_u32);
        let text = valid.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        match verb {
            'c' => self.pad(text.as_bytes()),
            'q' => self.pad(&quote(text.as_bytes(), b'\'', self.flags.plus)),
            _ => {
                let digits = format!("{code:04X}");
                let zeros = "0".repeat(self.flags.precision.unwrap_or(0).saturating_sub(digits.len()));
                let is_shown = self.flags.sharp && valid.is_some_and(unicode::is_printable);
                let shown = if is_shown { format!(" '{text}'") } else { String::new() };
                self.pad_with(format!("U+{zeros}{digits}{shown}").as_bytes(), b' ')
            }
        }
    }

    fn float(&mut self, number: f64, verb: char) -> Result<bool> {
        let given = self.flags.precision;
        let (verb, precision) = match verb {
            'v' => ('g', given),
            'b' | 'g' | 'G' | 'x' | 'X' => (verb, given),
            'e' | 'E' | 'f' => (verb, given.or(Some(6))),
            'F' => ('f', given.or(Some(6))),
            _ => return Ok(false),
        };
        // Exact digits come from long arithmetic.
        self.out.budget.step(4 + precision.map_or(0, |digits| 20 + digits.min(1100)))?;
        if !number.is_finite() {
            let sign = match self.sign(number < 0.0) {
                "" if number.is_infinite() => "+",
                sign => sign,
            };
            let name = if number.is_nan() { "NaN" } else { "Inf" };
            return self.pad_with([sign, name].concat().as_bytes(), b' ').map(|()| true);
        }
        let mut digits = float::format(number.abs(), verb, precision);
        if self.flags.sharp && verb != 'b' {
            digits = with_point_and_zeros(&digits, verb, precision);
        }
        self.signed(number.is_sign_negative(), &digits).map(|()| true)
    }

    /// Prints every digit of a whole number, under the verbs that need no exponent.
    fn whole(&mut self, digits: &str, verb: char) -> Result<bool> {
        let decimals = match (verb, self.flags.precision) {
            ('v', None) => 0,
            ('f' | 'F', precision) => precision.unwrap_or(6),
            _ => return Ok(false),
        };
        let point = if decimals > 0 || self.flags.sharp { "." } else { "" };
        let text = [digits.trim_start_matches('-'), point, &"0".repeat(decimals)].concat();
        self.signed(digits.starts_with('-'), &text).map(|()| true)
    }

    fn signed(&mut self, is_negative: bool, digits: &str) -> Result<()> {
        let sign = self.sign(is_negative);
        if !self.flags.zero || self.flags.minus {
            return self.pad([sign, digits].concat().as_bytes());
        }
        self.out.push(sign)?;
        self.out.fill(b'0', self.flags.width.saturating_sub(sign.len() + digits.len()))?;
        self.out.push(digits)
    }

    fn complex(&mut self, real: f64, imaginary: f64, verb: char) -> Result<bool> {
        if !"vbgGxXeEfF".contains(verb) {
            return Ok(false);
        }
        self.out.push("(")?;
        self.float(real, verb)?;
        let plus = std::mem::replace(&mut self.flags.plus, true);
        self.float(imaginary, verb)?;
        self.flags.plus = plus;
        self.out.push("i)").map(|()| true)
    }

    fn string(&mut self, text: &[u8], verb: char) -> Result<bool> {
        let Flags { sharp, plus, go_syntax, precision, .. } = self.flags;
        let is_quoted = match verb {
            'v' => go_syntax,
            's' => false,
            'q' => true,
            'x' | 'X' => return self.hexadecimal(text, verb).map(|()| true),
            _ => return Ok(false),
        };
        let mut text = text;
        if let Some(precision) = precision {
            self.out.budget.scan(precision.min(text.len()))?;
            text = &text[..unicode::runes(text).take(precision).map(|(_, bytes)| bytes.len()).sum()];
        }
        if !is_quoted {
            return self.pad(text).map(|()| true);
        }
        self.out.budget.scan(text.len())?;
        let quoted =
            if sharp && can_backquote(text) { [b"`", text, b"`"].concat() } else { quote(text, b'"', plus) };
        self.pad(&quoted).map(|()| true)
    }

    fn hexadecimal(&mut self, text: &[u8], verb: char) -> Result<()> {
        let Flags { sharp, space, precision, .. } = self.flags;
        let text = &text[..precision.unwrap_or(usize::MAX).min(text.len())];
        self.out.budget.scan(text.len())?;
        let (marker, digits) = if verb == 'x' { ("0x", LOWER_HEX) } else { ("0X", UPPER_HEX) };
        let mut out = Vec::new();
        for (index, byte) in text.iter().enumerate() {
            if space && index > 0 {
                out.push(b' ');
            }
            let prefix = if sharp && (space || index == 0) { marker } else { "" };
            push_escape(&mut out, prefix, (*byte).into(), 2, digits);
        }
        self.pad(&out)
    }
}

/// What the flag `#` does to a float: it keeps the point, and for some verbs the trailing zeros.
fn with_point_and_zeros(number: &str, verb: char, precision: Option<usize>) -> String {
    let markers = if matches!(verb, 'x' | 'X') { ['p', 'P'] } else { ['e', 'E'] };
    let (mantissa, exponent) = number.split_at(number.find(markers).unwrap_or(number.len()));
    let wanted = if matches!(verb, 'g' | 'G' | 'x') { precision.unwrap_or(6) } else { 0 };
    let has_point = mantissa.contains('.');
    let significant = mantissa.replace('.', "").trim_start_matches('0').len() + usize::from(mantissa == "0");
    let zeros = "0".repeat(wanted.saturating_sub(significant));
    [mantissa, if has_point { "" } else { "." }, &zeros, exponent].concat()
}
