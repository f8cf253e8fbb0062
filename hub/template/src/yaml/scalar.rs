//! What an unquoted scalar means in YAML 1.1, as Kubernetes reads it.

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};
use bytes::Bytes;

use crate::go::number::{parse_float, parse_integer, split_sign};

#[derive(Clone)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    /// Within the range of `i64` or `u64`.
    Integer(i128),
    Float(f64),
    /// The text as it was written.
    Text,
    Binary(Bytes),
}

pub(super) fn resolve(text: &str) -> Scalar {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Scalar::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Scalar::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Scalar::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Scalar::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Scalar::Float(f64::NEG_INFINITY),
        _ => match text.as_bytes()[0] {
            b'.' => parse_float(text).map_or(Scalar::Text, Scalar::Float),
            b'+' | b'-' | b'0'..=b'9' => number(&text.replace('_', "")).unwrap_or(Scalar::Text),
            _ => Scalar::Text,
        },
    }
}

fn number(text: &str) -> Option<Scalar> {
    let unsigned = split_sign(text).1;
    let fits = |number: &i128| unsigned == text || i64::try_from(*number).is_ok();
    if let Some(number) = parse_integer(text).filter(fits) {
        return Some(Scalar::Integer(number));
    }
    // Go's YAML library also takes a sign after `0b`.
    if let Some(Ok(number)) = text.strip_prefix("0b").map(|digits| i64::from_str_radix(digits, 2)) {
        return Some(Scalar::Integer(number.into()));
    }
    let is_decimal =
        unsigned.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
    is_decimal.then(|| parse_float(text))?.map(Scalar::Float)
}

/// The meaning under a tag such as `!!int`, or none if the text does not suit it.
pub(super) fn resolve_tagged(tag: &str, text: &str) -> Option<Scalar> {
    match (tag, resolve(text)) {
        ("null", scalar @ Scalar::Null)
        | ("bool", scalar @ Scalar::Bool(_))
        | ("int", scalar @ Scalar::Integer(_))
        | ("float", scalar @ Scalar::Float(_)) => Some(scalar),
        ("float", Scalar::Integer(number)) => Some(Scalar::Float(i64::try_from(number).ok()? as f64)),
        ("null" | "bool" | "int" | "float", _) => None,
        ("timestamp", _) => is_timestamp(text).then_some(Scalar::Text),
        ("binary", _) => {
            let config = general_purpose::PAD.with_decode_allow_trailing_bits(true);
            let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config)
                .decode(text.replace(['\r', '\n'], ""));
            Some(Scalar::Binary(bytes.ok()?.into()))
        }
        _ => Some(Scalar::Text),
    }
}

/// Whether some reader would take this text, unquoted, for anything but a string.
pub(super) fn is_ambiguous(text: &str) -> bool {
    !matches!(resolve(text), Scalar::Text) || is_timestamp(text) || is_base_60(text)
}

/// Such as `12:30:45.5`.
fn is_base_60(text: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let is_place = |text: &str| matches!(text.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let unsigned = split_sign(text).1;
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.split_once(':').is_some_and(|(first, rest)| is_digits(first) && rest.split(':').all(is_place))
        && is_digits(fraction)
}

/// A date, alone or followed by `T`, a time and a zone, or by spaces and a time.
fn is_timestamp(text: &str) -> bool {
    after_date(text).is_some_and(|rest| match rest.as_bytes() {
        [] => true,
        [b' ', ..] => after_time(rest.trim_start_matches(' ')) == Some(""),
        [b'T' | b't', ..] => after_time(&rest[1..]).is_some_and(is_zone),
        _ => false,
    })
}

/// Takes a number of `least` to `most` digits that is at most `max`, and then `separator`.
fn field(text: &mut &str, [least, most]: [usize; 2], max: i16, separator: &str) -> Option<i16> {
    let length = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
    let number = text[..length].parse().ok().filter(|number| length >= least && *number <= max)?;
    *text = text[length..].strip_prefix(separator)?;
    Some(number)
}

fn after_date(mut text: &str) -> Option<&str> {
    let year = field(&mut text, [4, 4], 9999, "-")?;
    let month = field(&mut text, [1, 2], 12, "-")?;
    let day = field(&mut text, [1, 2], 31, "")?;
    jiff::civil::Date::new(year, month as i8, day as i8).ok().map(|_| text)
}

fn after_time(mut text: &str) -> Option<&str> {
    field(&mut text, [1, 2], 23, ":")?;
    field(&mut text, [1, 2], 59, ":")?;
    field(&mut text, [1, 2], 59, "")?;
    match text.as_bytes() {
        [b'.' | b',', b'0'..=b'9', ..] => Some(text[1..].trim_start_matches(|c: char| c.is_ascii_digit())),
        _ => Some(text),
    }
}

fn is_zone(text: &str) -> bool {
    let Some(mut offset) = text.strip_prefix(['+', '-']) else { return text == "Z" };
    field(&mut offset, [2, 2], 24, ":").is_some()
        && field(&mut offset, [2, 2], 60, "").is_some()
        && offset.is_empty()
}
