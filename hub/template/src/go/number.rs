//! Reads numbers as Go's `strconv` does.

/// `ParseInt(text, 0, _)` for any magnitude below 2^64: prefixes, a leading zero for octal, underscores.
pub(crate) fn parse_integer(text: &str) -> Option<i128> {
    let (is_negative, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', _, ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', _, ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', _, ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        [b'1'..=b'9', ..] => (10, unsigned),
        _ => return None,
    };
    let mut magnitude = 0u64;
    for c in digits.chars().filter(|c| *c != '_') {
        magnitude = magnitude.checked_mul(radix.into())?.checked_add(c.to_digit(radix)?.into())?;
    }
    if digits.ends_with('_') || digits.contains("__") {
        return None;
    }
    Some(if is_negative { -i128::from(magnitude) } else { magnitude.into() })
}

/// `ParseFloat(text, 64)`. A number too large for a float is refused.
pub(crate) fn parse_float(text: &str) -> Option<f64> {
    let (is_negative, unsigned) = split_sign(text);
    if unsigned.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return text.parse().ok().filter(|number: &f64| !number.is_nan() || text == unsigned);
    }
    let magnitude = match unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")) {
        Some(hex) => parse_hex_float(&without_underscores(hex.strip_prefix('_').unwrap_or(hex), 16)?)
            .filter(|_| !hex.starts_with("_."))?,
        None if unsigned.starts_with(['+', '-']) => return None,
        None => without_underscores(unsigned, 10)?.parse().ok()?,
    };
    magnitude.is_finite().then_some(if is_negative { -magnitude } else { magnitude })
}

pub(crate) fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// Underscores may stand only between digits.
fn without_underscores(text: &str, radix: u32) -> Option<String> {
    let is_digit = |c: char| c.is_digit(radix);
    let is_between =
        |(index, _)| text[..index].ends_with(is_digit) && text[index + 1..].starts_with(is_digit);
    text.match_indices('_').all(is_between).then(|| text.replace('_', ""))
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut bits = 0u128;
    for c in whole.chars().chain(fraction.chars()) {
        let digit = u128::from(c.to_digit(16)?);
        if bits >> 120 == 0 {
            bits = bits << 4 | digit;
        } else {
            // Digits past the precision matter only for rounding.
            bits |= u128::from(digit != 0);
            exponent += 4;
        }
    }
    // In two parts, since the power alone may be out of range.
    let exponent = exponent.clamp(-2000, 2000) as i32;
    Some(bits as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// Go's conversion on amd64, where a float out of range becomes the least integer.
pub(crate) fn truncate(number: f64) -> i64 {
    if number.abs() < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}
