//! Splits a template into tokens. Comments and trim markers go no further than this.

use bytes::Bytes;
use memchr::memmem;

use super::Number;
use super::literal::{number_length, parse_number};
use crate::error::{Locate, Located};
use crate::go::quote::{unquote, unquote_char};
use crate::go::unicode::{is_digit, is_letter, prefix_length};

pub(super) struct Token<'a> {
    pub(super) at: usize,
    pub(super) follows_space: bool,
    pub(super) kind: Kind<'a>,
}

pub(super) enum Kind<'a> {
    Text(Bytes),
    /// `{{`
    Open,
    /// `}}`
    Close,
    /// A keyword or the name of a function.
    Word(&'a str),
    /// Without its dot.
    Field(&'a str),
    /// With its `$`.
    Variable(&'a str),
    String(Bytes),
    Number(Number),
    Dot,
    Declare,
    Assign,
    Comma,
    Pipe,
    LeftParen,
    RightParen,
    End,
}

pub(super) fn tokens(source: &Bytes) -> Result<Vec<Token<'_>>, Located> {
    let mut lexer = Lexer { source, position: 0, tokens: Vec::new() };
    let open = memmem::Finder::new("{{");
    while let Some(length) = open.find(lexer.rest()) {
        let at = lexer.position + length;
        let trims = matches!(source[at + 2..], [b'-', next, ..] if is_space(next));
        let trimmed =
            lexer.rest()[..length].iter().rev().take_while(|byte| trims && is_space(**byte)).count();
        lexer.text(at - trimmed);
        lexer.position = at + if trims { 4 } else { 2 };
        if lexer.rest().starts_with(b"/*") { lexer.comment(at)? } else { lexer.action(at)? }
    }
    lexer.text(source.len());
    Ok(lexer.tokens)
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn name_length(text: &[u8]) -> usize {
    prefix_length(text, |c| c == '_' || is_letter(c) || is_digit(c))
}

struct Lexer<'a> {
    source: &'a Bytes,
    position: usize,
    tokens: Vec<Token<'a>>,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.source[self.position..]
    }

    /// Takes `length` bytes that are known to be UTF-8.
    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.rest()[..length];
        self.position += length;
        str::from_utf8(taken).unwrap_or_default()
    }

    fn text(&mut self, end: usize) {
        if end > self.position {
            let kind = Kind::Text(self.source.slice(self.position..end));
            self.tokens.push(Token { at: self.position, follows_space: false, kind });
        }
    }

    /// Passes `}}` or ` -}}`, if it is next.
    fn close(&mut self) -> bool {
        self.position += match self.rest() {
            [b'}', b'}', ..] => 2,
            [space, b'-', b'}', b'}', text @ ..] if is_space(*space) => {
                4 + text.iter().take_while(|byte| is_space(**byte)).count()
            }
            _ => return false,
        };
        true
    }

    fn comment(&mut self, at: usize) -> Result<(), Located> {
        self.position += 4 + memmem::find(&self.rest()[2..], b"*/").ok_or("unclosed comment").at(at)?;
        if self.close() { Ok(()) } else { Err("a comment must end just before the }}").at(self.position) }
    }

    fn action(&mut self, start: usize) -> Result<(), Located> {
        self.tokens.push(Token { at: start, follows_space: false, kind: Kind::Open });
        let mut follows_space = false;
        loop {
            let at = self.position;
            if self.close() {
                self.tokens.push(Token { at, follows_space, kind: Kind::Close });
                return Ok(());
            }
            let is_space = is_space(*self.rest().first().ok_or("unclosed action").at(start)?);
            if is_space {
                self.position += 1;
            } else {
                let kind = self.token().at(at)?;
                self.tokens.push(Token { at, follows_space, kind });
            }
            follows_space = is_space;
        }
    }

    fn token(&mut self) -> Result<Kind<'a>, &'static str> {
        let (kind, length) = match self.rest() {
            [b':', b'=', ..] => (Kind::Declare, 2),
            [b'=', ..] => (Kind::Assign, 1),
            [b',', ..] => (Kind::Comma, 1),
            [b'|', ..] => (Kind::Pipe, 1),
            [b'(', ..] => (Kind::LeftParen, 1),
            [b')', ..] => (Kind::RightParen, 1),
            [b'`', rest @ ..] => {
                let length = memchr::memchr(b'`', rest).ok_or("unclosed raw string")?;
                let text = rest[..length].iter().copied().filter(|byte| *byte != b'\r');
                (Kind::String(text.collect()), length + 2)
            }
            [b'"', rest @ ..] => {
                let body = quoted(rest, b'"').ok_or("unclosed string")?;
                (Kind::String(unquote(body).ok_or("invalid escape in a string")?.into()), body.len() + 2)
            }
            [b'\'', rest @ ..] => {
                let body = quoted(rest, b'\'').ok_or("unclosed character constant")?;
                let code =
                    unquote_char(body).ok_or("invalid character constant; strings take double quotes")?;
                (Kind::Number(Number::Int(code.into())), body.len() + 2)
            }
            [b'+' | b'-' | b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => return self.number(),
            [b'$', ..] => return self.name(1).map(Kind::Variable),
            [b'.', ..] => {
                return self
                    .name(1)
                    .map(|name| if name == "." { Kind::Dot } else { Kind::Field(&name[1..]) });
            }
            rest if name_length(rest) > 0 => return self.name(0).map(Kind::Word),
            _ => return Err("unexpected character"),
        };
        self.position += length;
        Ok(kind)
    }

    fn name(&mut self, prefix: usize) -> Result<&'a str, &'static str> {
        let name = self.take(prefix + name_length(&self.rest()[prefix..]));
        match self.rest() {
            [] | [b'.' | b',' | b'|' | b':' | b'(' | b')', ..] | [b'}', b'}', ..] => Ok(name),
            [next, ..] if is_space(*next) => Ok(name),
            [b'-' | b'/', ..] if name.starts_with('.') => {
                Err("unexpected character in a name; write such a key as `index . \"a-b\"`")
            }
            _ => Err("unexpected character after a name"),
        }
    }

    fn number(&mut self) -> Result<Kind<'a>, &'static str> {
        let first = self.take(number_length(self.rest()));
        let is_complex = matches!(self.rest(), [b'+' | b'-', ..]);
        let second = if is_complex { self.take(number_length(self.rest())) } else { "" };
        let number = parse_number(first, second).filter(|_| name_length(self.rest()) == 0);
        number.map(Kind::Number).ok_or("invalid number")
    }
}

/// The text up to the closing `delimiter`, which must be on the same line.
fn quoted(text: &[u8], delimiter: u8) -> Option<&[u8]> {
    let mut end = 0;
    loop {
        match *text.get(end..)? {
            [] | [b'\n', ..] | [b'\\', b'\n', ..] => return None,
            [b'\\', ..] => end += 2,
            [byte, ..] if byte == delimiter => return Some(&text[..end]),
            _ => end += 1,
        }
    }
}
