//! Writes JSON anew as Go does, compact and sorted, except that whole numbers keep every digit.
//!
//! Errors complete a sentence about the value.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

const MAX_DEPTH: usize = 64;
const MAX_OUTPUT_BYTES: usize = 8 << 20;

pub(super) type Members<'a> = BTreeMap<String, &'a RawValue>;

/// `null` counts as an object without members.
pub(super) fn members(json: &[u8]) -> Option<Members<'_>> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    serde_json::from_slice::<Option<Members<'_>>>(json).ok().map(Option::unwrap_or_default)
}

/// A member as the value of a key: a string without its quotes, nothing for null, and JSON for the rest.
pub(super) fn text(member: &RawValue) -> Result<String, &'static str> {
    match member.get() {
        "null" => Ok(String::new()),
        json if json.starts_with('"') => parse(json),
        json if is_number(json) => plain_decimal(json),
        _ => {
            let mut writer = Writer { out: String::new(), escape_html: true };
            writer.value(member, 0).map(|()| writer.out)
        }
    }
}

pub(super) fn object(members: &Members<'_>) -> Result<String, &'static str> {
    let mut writer = Writer { out: String::new(), escape_html: false };
    writer.object(members, 0).map(|()| writer.out)
}

struct Writer {
    out: String,
    escape_html: bool,
}

impl Writer {
    fn value(&mut self, value: &RawValue, depth: usize) -> Result<(), &'static str> {
        if depth > MAX_DEPTH {
            return Err("is nested more than 64 deep");
        }
        if self.out.len() > MAX_OUTPUT_BYTES {
            return Err("comes to over 8 MiB");
        }
        match value.get() {
            json if json.starts_with('{') => self.object(&parse(json)?, depth)?,
            json if json.starts_with('[') => {
                self.out.push('[');
                for (index, item) in parse::<Vec<&RawValue>>(json)?.into_iter().enumerate() {
                    self.out.extend((index > 0).then_some(','));
                    self.value(item, depth + 1)?;
                }
                self.out.push(']');
            }
            json if json.starts_with('"') => self.string(&parse::<String>(json)?),
            json if is_number(json) => match json.parse::<f64>() {
                Ok(tiny) if tiny != 0.0 && tiny.abs() < 1e-6 => self.out.push_str(&format!("{tiny:e}")),
                _ => self.out.push_str(&plain_decimal(json)?),
            },
            word => self.out.push_str(word),
        }
        Ok(())
    }

    fn object(&mut self, members: &Members<'_>, depth: usize) -> Result<(), &'static str> {
        self.out.push('{');
        for (index, (name, member)) in members.iter().enumerate() {
            self.out.extend((index > 0).then_some(','));
            self.string(name);
            self.out.push(':');
            self.value(member, depth + 1)?;
        }
        self.out.push('}');
        Ok(())
    }

    fn string(&mut self, text: &str) {
        for c in Value::from(text).to_string().chars() {
            if matches!(c, '\u{2028}' | '\u{2029}') || (self.escape_html && matches!(c, '<' | '>' | '&')) {
                self.out.push_str(&format!("\\u{:04x}", u32::from(c)));
            } else {
                self.out.push(c);
            }
        }
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, &'static str> {
    serde_json::from_str(json).map_err(|_| "holds a string that is not Unicode")
}

fn is_number(json: &str) -> bool {
    json.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

fn plain_decimal(number: &str) -> Result<String, &'static str> {
    if !number.contains(['.', 'e', 'E']) {
        return Ok(number.to_owned());
    }
    let float =
        number.parse().ok().filter(|float: &f64| float.is_finite()).ok_or("holds a number out of range")?;
    // From 2^53 on a float drops digits. Being finite, it bounds the exponent.
    Ok((float.abs() >= 2f64.powi(53)).then(|| whole(number)).flatten().unwrap_or_else(|| float.to_string()))
}

fn whole(number: &str) -> Option<String> {
    let (sign, unsigned) = number.split_at(usize::from(number.starts_with('-')));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [integer, fraction].concat();
    let digits = digits.trim_end_matches('0');
    let zeros = integer.len().checked_add_signed(exponent.parse().ok()?)?.checked_sub(digits.len())?;
    Some(format!("{sign}{}{}", digits.trim_start_matches('0'), "0".repeat(zeros)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(json: &str) -> Result<String, &'static str> {
        text(serde_json::from_str(json).unwrap())
    }

    #[test]
    fn members_are_printed_as_go_prints_them_but_whole_numbers_are_exact() {
        for (json, expected) in [
            (r#""<a\n""#, "<a\n"),
            ("null", ""),
            ("true", "true"),
            ("1.50", "1.5"),
            ("1e3", "1000"),
            ("1e-7", "0.0000001"),
            ("18446744073709551617", "18446744073709551617"),
            ("-1.8446744073709551617E+20", "-184467440737095516170"),
            (r#"{"b": [1.0, 1e-7, null], "a": "<\u2028"}"#, r#"{"a":"\u003c\u2028","b":[1,1e-7,null]}"#),
        ] {
            assert_eq!(text_of(json).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn depth_and_growth_are_bounded() {
        let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
        assert_eq!(text_of(&deep), Err("is nested more than 64 deep"));
        assert_eq!(text_of("1e999999999"), Err("holds a number out of range"));
        assert_eq!(text_of(&format!("[{}0]", "1e300,".repeat(30_000))), Err("comes to over 8 MiB"));
    }
}
