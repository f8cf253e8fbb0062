//! Go's string and character literals.

use super::unicode::{decode, is_invalid, is_printable, runes};

/// The escapes of the characters from 7 to 13.
const CONTROL_LETTERS: &[u8] = b"abtnvfr";

/// Writes a literal between two `delimiter`s.
pub(crate) fn quote(text: &[u8], delimiter: u8, is_ascii_only: bool) -> Vec<u8> {
    let mut out = vec![delimiter];
    for (c, bytes) in runes(text) {
        if is_invalid(c, bytes) {
            push_escape(&mut out, "\\x", bytes[0].into(), 2, LOWER_HEX);
        } else if c == delimiter as char || c == '\\' {
            out.extend([b'\\', c as u8]);
        } else if is_printable(c) && (c.is_ascii() || !is_ascii_only) {
            out.extend_from_slice(bytes);
        } else if matches!(c, '\x07'..='\r') {
            out.extend([b'\\', CONTROL_LETTERS[c as usize - 7]]);
        } else {
            let (prefix, width) = match c {
                ..='\x7f' => ("\\x", 2),
                '\u{80}'..='\u{ffff}' => ("\\u", 4),
                _ => ("\\U", 8),
            };
            push_escape(&mut out, prefix, c.into(), width, LOWER_HEX);
        }
    }
    out.push(delimiter);
    out
}

pub(crate) const LOWER_HEX: &[u8; 16] = b"0123456789abcdef";
pub(crate) const UPPER_HEX: &[u8; 16] = b"0123456789ABCDEF";

/// Appends `prefix` and the last `width` hexadecimal digits of `code`.
pub(crate) fn push_escape(out: &mut Vec<u8>, prefix: &str, code: u32, width: u32, digits: &[u8; 16]) {
    out.extend_from_slice(prefix.as_bytes());
    for place in (0..width).rev() {
        out.push(digits[(code >> (4 * place) & 15) as usize]);
    }
}

/// Whether the text can stand between backquotes, on one line.
pub(crate) fn can_backquote(text: &[u8]) -> bool {
    let is_refused = |c: char| matches!(c, '`' | '\u{feff}') || (c.is_ascii_control() && c != '\t');
    !runes(text).any(|(c, bytes)| is_invalid(c, bytes) || is_refused(c))
}

/// Reads what stands between the double quotes of a literal.
pub(crate) fn unquote(mut body: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(body.len());
    while !body.is_empty() {
        match next_unit(&mut body, b'"')? {
            Unit::Byte(byte) => out.push(byte),
            Unit::Char(c) => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Some(out)
}

/// Reads what stands between the single quotes of a literal.
pub(crate) fn unquote_char(mut body: &[u8]) -> Option<u32> {
    let code = match next_unit(&mut body, b'\'')? {
        Unit::Byte(byte) => byte.into(),
        Unit::Char(c) => c.into(),
    };
    body.is_empty().then_some(code)
}

enum Unit {
    Byte(u8),
    Char(char),
}

fn next_unit(text: &mut &[u8], delimiter: u8) -> Option<Unit> {
    let number = |start: usize, end: usize, radix: u32| {
        let mut digits = text.get(start..end)?.iter();
        digits.try_fold(0u32, |sum, digit| Some(sum * radix + (*digit as char).to_digit(radix)?))
    };
    let (unit, length) = match **text {
        [b'\\', b'x', ..] => (Unit::Byte(number(2, 4, 16)? as u8), 4),
        [b'\\', b'u', ..] => (Unit::Char(char::from_u32(number(2, 6, 16)?)?), 6),
        [b'\\', b'U', ..] => (Unit::Char(char::from_u32(number(2, 10, 16)?)?), 10),
        [b'\\', b'0'..=b'7', ..] => (Unit::Byte(number(1, 4, 8)?.try_into().ok()?), 4),
        [b'\\', letter, ..] if letter == delimiter || letter == b'\\' => (Unit::Byte(letter), 2),
        [b'\\', letter, ..] => (Unit::Byte(7 + memchr::memchr(letter, CONTROL_LETTERS)? as u8), 2),
        _ => decode(text).map(|(c, length)| (Unit::Char(c), length))?,
    };
    *text = &text[length..];
    Some(unit)
}
