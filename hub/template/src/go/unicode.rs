//! Characters in byte strings, classed and cased as Go does.

use unicode_general_category::{GeneralCategory as Category, get_general_category as category};

/// The first character and its length. A byte that is not UTF-8 is one U+FFFD.
pub(crate) fn decode(text: &[u8]) -> Option<(char, usize)> {
    let length = match *text.first()? {
        byte @ ..0x80 => return Some((byte as char, 1)),
        ..0xe0 => 2,
        0xe0..0xf0 => 3,
        _ => 4,
    };
    let valid = text.get(..length).and_then(|bytes| str::from_utf8(bytes).ok()?.chars().next());
    Some(valid.map_or((char::REPLACEMENT_CHARACTER, 1), |c| (c, length)))
}

/// Each character with the bytes that it came from.
pub(crate) fn runes(mut text: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    std::iter::from_fn(move || {
        let (c, length) = decode(text)?;
        let bytes;
        (bytes, text) = text.split_at(length);
        Some((c, bytes))
    })
}

/// Whether an item of [`runes`] stands for a byte that is not UTF-8.
pub(crate) fn is_invalid(c: char, bytes: &[u8]) -> bool {
    c == char::REPLACEMENT_CHARACTER && bytes.len() == 1
}

/// Go's `string([]rune(text))`: every byte that is not UTF-8 becomes U+FFFD.
pub(crate) fn lossy(text: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(text).map_or_else(|_| runes(text).map(|(c, _)| c).collect(), Into::into)
}

/// The length of the longest prefix whose characters all pass `test`.
pub(crate) fn prefix_length(text: &[u8], test: impl Fn(char) -> bool) -> usize {
    let mut end = 0;
    while let Some((c, length)) = decode(&text[end..])
        && test(c)
    {
        end += length;
    }
    end
}

/// The last character and its length.
pub(crate) fn decode_last(text: &[u8]) -> Option<(char, usize)> {
    let start = text.iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80).map(|index| index + 1);
    let length = start.unwrap_or(1).min(text.len());
    let (c, decoded) = decode(&text[text.len() - length..])?;
    Some(if decoded == length { (c, length) } else { (char::REPLACEMENT_CHARACTER, 1) })
}

pub(crate) fn is_upper(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_uppercase() } else { category(c) == Category::UppercaseLetter }
}

pub(crate) fn is_lower(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_lowercase() } else { category(c) == Category::LowercaseLetter }
}

pub(crate) fn is_title(c: char) -> bool {
    !c.is_ascii() && category(c) == Category::TitlecaseLetter
}

pub(crate) fn is_digit(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_digit() } else { category(c) == Category::DecimalNumber }
}

pub(crate) fn is_letter(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_alphabetic() } else { class(c) == b'L' }
}

pub(crate) fn is_punctuation(c: char) -> bool {
    class(c) == b'P'
}

/// Whether Go leaves it unescaped in a quoted string.
pub(crate) fn is_printable(c: char) -> bool {
    if c.is_ascii() { matches!(c, ' '..='~') } else { !matches!(class(c), b'C' | b'Z') }
}

/// The first letter of the general category.
fn class(c: char) -> u8 {
    category(c).abbreviation().as_bytes()[0]
}

// Go maps one character to one. Rust's mappings may give several; where they do, the single mapping
// is the character itself, but for those listed.

pub(crate) fn to_upper(c: char) -> char {
    match c {
        ..='\x7f' => c.to_ascii_uppercase(),
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => char::from_u32(c as u32 + 8).unwrap_or(c),
        'ᾳ' | 'ῃ' | 'ῳ' => char::from_u32(c as u32 + 9).unwrap_or(c),
        _ => only(c.to_uppercase()).unwrap_or(c),
    }
}

pub(crate) fn to_lower(c: char) -> char {
    match c {
        ..='\x7f' => c.to_ascii_lowercase(),
        'İ' => 'i',
        _ => only(c.to_lowercase()).unwrap_or(c),
    }
}

pub(crate) fn to_title(c: char) -> char {
    match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals but does not start words with them.
        'ა'..='ჿ' => c,
        _ => to_upper(c),
    }
}

fn only(mut chars: impl ExactSizeIterator<Item = char>) -> Option<char> {
    if chars.len() == 1 { chars.next() } else { None }
}
