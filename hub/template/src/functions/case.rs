//! Functions that change the case of letters or the joints between words.

use bytes::Bytes;

use super::Table;
use crate::env::Env;
use crate::error::Result;
use crate::go::unicode::{
    is_digit, is_letter, is_lower, is_punctuation, is_title, is_upper, lossy, runes, to_lower, to_title,
    to_upper,
};

pub(super) fn register(table: &mut Table) {
    // The number is the cost, in passes over the text.
    by_character(table, "upper", 1, |text| lossy(text).chars().map(to_upper).collect::<String>().into());
    by_character(table, "lower", 1, |text| lossy(text).chars().map(to_lower).collect::<String>().into());
    by_character(table, "title", 1, |text| at_word_starts(text, ends_title_word, to_title));
    by_character(table, "untitle", 1, |text| at_word_starts(text, char::is_whitespace, to_lower));
    by_character(table, "swapcase", 1, swap_case);
    by_character(table, "nospace", 1, without_spaces);
    by_character(table, "initials", 1, initials);
    by_character(table, "camelcase", 2, pascal_case);
    by_character(table, "snakecase", 4, |text| joined_lower_case(text, b'_'));
    by_character(table, "kebabcase", 4, |text| joined_lower_case(text, b'-'));
}

fn by_character(table: &mut Table, name: &'static str, passes: usize, convert: fn(&[u8]) -> Vec<u8>) {
    table.with_env(name, move |env: &mut Env, text: Bytes| -> Result<Vec<u8>> {
        env.budget.scan(passes * text.len())?;
        Ok(convert(&text))
    });
}

fn ends_title_word(c: char) -> bool {
    if c.is_ascii() {
        !c.is_ascii_alphanumeric() && c != '_'
    } else {
        !is_letter(c) && !is_digit(c) && c.is_whitespace()
    }
}

fn at_word_starts(text: &[u8], ends_word: fn(char) -> bool, convert: fn(char) -> char) -> Vec<u8> {
    let mut is_start = true;
    let each = |c| if std::mem::replace(&mut is_start, ends_word(c)) { convert(c) } else { c };
    lossy(text).chars().map(each).collect::<String>().into()
}

fn swap_case(text: &[u8]) -> Vec<u8> {
    let mut is_start = true;
    let each = |c: char| match std::mem::replace(&mut is_start, c.is_whitespace()) {
        _ if is_upper(c) || is_title(c) => to_lower(c),
        true if is_lower(c) => to_title(c),
        false if is_lower(c) => to_upper(c),
        _ => c,
    };
    lossy(text).chars().map(each).collect::<String>().into()
}

// Sprig's `nospace` and `initials` take each byte for a Latin-1 character.

fn without_spaces(text: &[u8]) -> Vec<u8> {
    let kept: String = text.iter().map(|byte| *byte as char).filter(|c| !c.is_whitespace()).collect();
    if kept.chars().count() == text.len() { text.to_vec() } else { kept.into() }
}

fn initials(text: &[u8]) -> Vec<u8> {
    let words = text.split(|byte| (*byte as char).is_whitespace());
    words.filter_map(|word| word.first()).map(|byte| *byte as char).collect::<String>().into()
}

fn is_joint(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

fn pascal_case(text: &[u8]) -> Vec<u8> {
    let text = lossy(text);
    let words = text.trim_start_matches(is_joint);
    let mut out = text[..text.len() - words.len()].to_owned();
    if words.is_empty() {
        // Sprig repeats the last joint of a text that has no word.
        out.extend(text.chars().last());
    }
    // Capitals that run on from the start of a word are lowered.
    let mut is_in_capitals = false;
    let mut joint = None;
    for (index, c) in words.char_indices() {
        if is_joint(c) {
            // Of several joints in a row only the last is dropped.
            out.extend(joint.replace(c));
        } else if joint.take().is_some() || index == 0 {
            is_in_capitals = is_upper(c);
            out.push(to_upper(c));
        } else {
            is_in_capitals &= is_upper(c);
            out.push(if is_in_capitals { to_lower(c) } else { c });
        }
    }
    out.extend(joint);
    out.into()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Joint,
    Punctuation,
    Capital,
    Letter,
    Number,
    Other,
    /// Bytes at the end that are not text.
    Garbage,
}

/// Chinese characters count as symbols, not letters.
fn is_alphabetic(c: char) -> bool {
    is_letter(c)
        && !matches!(c, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}')
}

fn class(c: char) -> Class {
    match c {
        _ if is_upper(c) => Class::Capital,
        _ if is_alphabetic(c) => Class::Letter,
        _ if c.is_numeric() => Class::Number,
        _ if is_joint(c) => Class::Joint,
        _ if is_punctuation(c) => Class::Punctuation,
        _ => Class::Other,
    }
}

/// Each character with the offset at which it ends. Bytes that are not text belong to the character after
/// them, or at the end count as the one before.
fn characters(text: &[u8]) -> impl Iterator<Item = (char, usize)> {
    let (mut end, mut previous) = (0, None);
    runes(text).filter_map(move |(c, bytes)| {
        end += bytes.len();
        if c != char::REPLACEMENT_CHARACTER {
            previous = Some(c);
        } else if end < text.len() {
            return None;
        }
        Some((previous?, end))
    })
}

/// The class and length of the first word.
fn first_word(text: &[u8]) -> (Class, usize) {
    let mut rest = characters(text).peekable();
    let Some((first, mut end)) = rest.next() else { return (Class::Garbage, text.len()) };
    let kind = class(first);
    let runs_on = match (kind, rest.peek()) {
        (Class::Capital, Some((second, _))) if !is_upper(*second) => Class::Letter,
        _ => kind,
    };
    let belongs = |c: char| class(c) == runs_on || (runs_on == Class::Punctuation && is_punctuation(c));
    let mut before_last = end;
    while let Some((_, next_end)) = rest.next_if(|(c, _)| belongs(*c)) {
        before_last = std::mem::replace(&mut end, next_end);
    }
    // In `HTTPServer` the last capital starts the next word.
    let gives_last = runs_on == Class::Capital && rest.peek().is_some_and(|(c, _)| is_alphabetic(*c));
    (kind, if gives_last { before_last } else { end })
}

fn joined_lower_case(mut text: &[u8], joint: u8) -> Vec<u8> {
    let mut words = Vec::new();
    while !text.is_empty() {
        let (kind, length) = first_word(text);
        words.push((kind, &text[..length]));
        text = &text[length..];
    }
    let mut out = Vec::new();
    let mut previous = Class::Joint;
    // Numbers and small letters after a number stay one word, as in `2x4`.
    let mut is_in_number = false;
    for (index, &(kind, word)) in words.iter().enumerate() {
        let starts_unit = kind == Class::Number && matches!(words.get(index + 1), Some((Class::Letter, _)));
        let follows_joint = matches!(previous, Class::Joint | Class::Punctuation);
        let is_apart = match kind {
            _ if follows_joint => false,
            Class::Joint | Class::Punctuation => false,
            Class::Letter | Class::Number | Class::Garbage if is_in_number => false,
            Class::Number => starts_unit,
            _ => true,
        };
        out.extend(is_apart.then_some(joint));
        is_in_number = kind == Class::Number || (is_in_number && kind == Class::Letter);
        previous = kind;
        if matches!(kind, Class::Capital | Class::Joint) {
            let lower = |c| {
                if is_joint(c) {
                    joint as char
                } else if is_upper(c) {
                    to_lower(c)
                } else {
                    c
                }
            };
            out.extend_from_slice(lossy(word).chars().map(lower).collect::<String>().as_bytes());
        } else {
            out.extend_from_slice(word);
        }
    }
    out
}
