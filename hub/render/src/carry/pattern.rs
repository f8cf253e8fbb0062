//! Matches a text that was rendered with markers in place of values against the live text.

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode;

/// Letters of both cases and digits, so that quoting leaves a marker whole and `upper` does not.
const PREFIX: &[u8] = b"kF7marK";
const DIGITS: usize = 6;
const MAX_PIECES: usize = 200;
const MAX_MATCHES: usize = 256;
const MAX_STEPS: usize = 1 << 22;

/// For each occurrence of a marker, its number and what the live text has in its place.
pub type Captures = Vec<(usize, Vec<u8>)>;

pub fn marker(number: usize) -> Vec<u8> {
    [PREFIX, format!("{number:0DIGITS$}").as_bytes()].concat()
}

enum Piece {
    Literal(Vec<u8>),
    Marker(usize),
    /// Base64 of a text that has markers.
    Encoded(Pattern),
}

pub struct Pattern(Vec<Piece>);

fn marker_at(text: &[u8]) -> Option<usize> {
    str::from_utf8(text.strip_prefix(PREFIX)?.get(..DIGITS)?).ok()?.parse().ok()
}

/// The length of the base64 at the start of a text.
fn base64_length(text: &[u8]) -> usize {
    let body = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte)).count();
    body + text[body..].iter().take(body.wrapping_neg() % 4).take_while(|byte| **byte == b'=').count()
}

impl Pattern {
    /// `None` if the text has no marker, or very many.
    pub fn new(text: &[u8]) -> Option<Self> {
        let (mut pieces, mut position, mut plain_until) = (Vec::new(), 0, 0);
        while let Some(rest @ [byte, ..]) = text.get(position..) {
            if let Some(number) = marker_at(rest) {
                pieces.push(Piece::Marker(number));
                position += PREFIX.len() + DIGITS;
                continue;
            }
            if position >= plain_until {
                let length = base64_length(rest);
                plain_until = position + length;
                if let Some(inner) = STANDARD.decode(&rest[..length]).ok().and_then(|text| Self::new(&text)) {
                    pieces.push(Piece::Encoded(inner));
                    position += length;
                    continue;
                }
            }
            match pieces.last_mut() {
                Some(Piece::Literal(literal)) => literal.push(*byte),
                _ => pieces.push(Piece::Literal(vec![*byte])),
            }
            position += 1;
        }
        let has_marker = pieces.iter().any(|piece| !matches!(piece, Piece::Literal(_)));
        (has_marker && pieces.len() <= MAX_PIECES).then_some(Self(pieces))
    }

    /// Every way in which the text fits. None if there are too many to tell which is right.
    pub fn matches(&self, text: &[u8]) -> Vec<Captures> {
        search(&self.0, text, &mut MAX_STEPS.clone()).unwrap_or_default()
    }
}

/// `None` when it gives up.
fn search(pieces: &[Piece], text: &[u8], steps: &mut usize) -> Option<Vec<Captures>> {
    *steps = steps.checked_sub(1)?;
    let Some((piece, later)) = pieces.split_first() else {
        return Some(Vec::from_iter(text.is_empty().then(Vec::new)));
    };
    let mut found = Vec::new();
    match piece {
        Piece::Literal(literal) => {
            return text.strip_prefix(&literal[..]).map_or(Some(found), |rest| search(later, rest, steps));
        }
        Piece::Marker(number) => {
            for length in if later.is_empty() { text.len() } else { 0 }..=text.len() {
                let (value, rest) = text.split_at(length);
                for tail in search(later, rest, steps)? {
                    found.push([vec![(*number, value.to_vec())], tail].concat());
                }
                if found.len() > MAX_MATCHES {
                    return None;
                }
            }
        }
        Piece::Encoded(inner) => {
            let (encoded, rest) = text.split_at(base64_length(text));
            *steps = steps.checked_sub(encoded.len())?;
            let Ok(decoded) = STANDARD.decode(encoded) else { return Some(found) };
            let tails = search(later, rest, steps)?;
            for head in search(&inner.0, &decoded, steps)? {
                found.extend(tails.iter().map(|tail| [&head[..], tail].concat()));
            }
        }
    }
    (found.len() <= MAX_MATCHES).then_some(found)
}

/// What a value may have been before a template escaped it, starting with the text itself.
pub fn readings(text: &[u8]) -> Vec<Vec<u8>> {
    let unquoted = serde_json::from_slice::<String>(&[b"\"", text, b"\""].concat()).map(String::into_bytes);
    let spaced = Vec::from_iter(text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }));
    let unescaped = [text, &spaced].map(|text| Vec::from_iter(percent_decode(text)));
    let mut readings = vec![text.to_vec()];
    for reading in unquoted.into_iter().chain(unescaped) {
        if !readings.contains(&reading) {
            readings.push(reading);
        }
    }
    readings
}
