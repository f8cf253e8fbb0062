//! Number literals.

use super::Number;
use crate::go::number::{parse_float, parse_integer};

/// The length of what looks like a number at the start of `text`, which may still be malformed.
pub(super) fn number_length(text: &[u8]) -> usize {
    const DECIMAL: &[u8] = b"0123456789_";
    let one = |at: usize, set: &[u8]| usize::from(text.get(at).is_some_and(|byte| set.contains(byte)));
    let run = |at: usize, set: &[u8]| text[at..].iter().take_while(|byte| set.contains(byte)).count();
    let mut end = one(0, b"+-");
    let (prefix, digits, exponent): (usize, &[u8], &[u8]) = match text[end..] {
        [b'0', b'x' | b'X', ..] => (2, b"0123456789abcdefABCDEF_", b"pP"),
        [b'0', b'o' | b'O', ..] => (2, b"01234567_", b""),
        [b'0', b'b' | b'B', ..] => (2, b"01_", b""),
        _ => (0, DECIMAL, b"eE"),
    };
    end += prefix;
    end += run(end, digits);
    if one(end, b".") == 1 {
        end += 1 + run(end + 1, digits);
    }
    if one(end, exponent) == 1 {
        end += 1 + one(end + 1, b"+-");
        end += run(end, DECIMAL);
    }
    end + one(end, b"i")
}

/// `imaginary` is the second half of a literal such as `1+2i`, or empty.
pub(super) fn parse_number(text: &str, imaginary: &str) -> Option<Number> {
    if !imaginary.is_empty() {
        return Some(Number::Complex(parse_float(text)?, parse_float(imaginary.strip_suffix('i')?)?));
    }
    if let Some(imaginary) = text.strip_suffix('i') {
        return Some(Number::Complex(0.0, parse_float(imaginary)?));
    }
    let looks_like_float = text.contains(['.', 'e', 'E', 'p', 'P']);
    let is_signed = text.starts_with(['+', '-']);
    match parse_integer(text).map(i64::try_from) {
        // Go takes the `e` of a signed hexadecimal number for an exponent.
        Some(Ok(number)) if is_signed && looks_like_float => Some(Number::Float(number as f64)),
        Some(Ok(number)) => Some(Number::Int(number)),
        Some(Err(_)) if !is_signed => Some(Number::TooLarge),
        _ => parse_float(text).filter(|_| looks_like_float).map(Number::Float),
    }
}
