//! Takes a shell pattern off one end of a text, in one pass.

use std::{ops::RangeInclusive, str::Chars};

enum Token {
    Star,
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

/// What is left of `text` without a match that is not empty. `None` if the pattern is malformed.
pub(super) fn trim<'t>(text: &'t str, pattern: &str, suffix: bool, longest: bool) -> Option<&'t str> {
    let mut tokens = tokens(pattern)?;
    Some(if suffix {
        tokens.reverse();
        &text[..text.len() - matched(text.chars().rev(), &tokens, longest)]
    } else {
        &text[matched(text.chars(), &tokens, longest)..]
    })
}

fn tokens(pattern: &str) -> Option<Vec<Token>> {
    let (mut rest, mut tokens) = (pattern.chars(), Vec::new());
    while !rest.as_str().is_empty() {
        tokens.push(if eat(&mut rest, '*') {
            Token::Star
        } else if eat(&mut rest, '?') {
            Token::Class { negated: true, ranges: Vec::new() }
        } else if eat(&mut rest, '[') {
            let (negated, mut ranges) = (eat(&mut rest, '^'), Vec::new());
            while ranges.is_empty() || !eat(&mut rest, ']') {
                let low = literal(&mut rest)?;
                ranges.push(low..=if eat(&mut rest, '-') { literal(&mut rest)? } else { low });
            }
            Token::Class { negated, ranges }
        } else {
            let only = literal(&mut rest)?;
            Token::Class { negated: false, ranges: vec![only..=only] }
        });
    }
    Some(tokens)
}

fn eat(rest: &mut Chars<'_>, wanted: char) -> bool {
    rest.as_str().starts_with(wanted) && rest.next().is_some()
}

fn literal(rest: &mut Chars<'_>) -> Option<char> {
    eat(rest, '\\');
    rest.next()
}

/// The length of the match in bytes, or 0.
fn matched(text: impl Iterator<Item = char>, tokens: &[Token], longest: bool) -> usize {
    // Whether the first so many tokens match all that was read.
    let mut matches = vec![true];
    for (index, token) in tokens.iter().enumerate() {
        matches.push(matches[index] && matches!(token, Token::Star));
    }
    let (mut read, mut found) = (0, 0);
    for c in text {
        let mut before = std::mem::replace(&mut matches[0], false);
        for (index, token) in tokens.iter().enumerate() {
            let now = match token {
                Token::Star => matches[index] || matches[index + 1],
                Token::Class { negated, ranges } => {
                    before && ranges.iter().any(|range| range.contains(&c)) != *negated
                }
            };
            before = std::mem::replace(&mut matches[index + 1], now);
        }
        read += c.len_utf8();
        if matches[tokens.len()] {
            found = read;
            if !longest {
                break;
            }
        }
    }
    found
}
