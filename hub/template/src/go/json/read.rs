//! JSON text to values.

use bytes::Bytes;

use crate::Budget;
use crate::error::{Fault, Result};
use crate::go::unicode::lossy;
use crate::value::{List, ListType, Map, MapType, Value};

pub(crate) fn read(text: &[u8], budget: &mut Budget) -> Result<Value> {
    budget.scan(text.len())?;
    budget.allocate(text.len())?;
    let mut reader = Reader { text, position: 0, budget };
    let value = reader.value(0)?;
    reader.skip_space();
    if reader.position < text.len() { Err(reader.invalid()) } else { Ok(value) }
}

struct Reader<'a> {
    text: &'a [u8],
    position: usize,
    budget: &'a mut Budget,
}

impl Reader<'_> {
    fn invalid(&self) -> Fault {
        Fault::described(format!("the text is not JSON at byte {}", self.position + 1))
    }

    fn skip_while(&mut self, test: impl Fn(u8) -> bool) -> usize {
        let start = self.position;
        while self.position < self.text.len() && test(self.text[self.position]) {
            self.position += 1;
        }
        self.position - start
    }

    fn skip_space(&mut self) {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
    }

    fn eat(&mut self, word: &[u8]) -> bool {
        let is_there = self.text[self.position..].starts_with(word);
        self.position += if is_there { word.len() } else { 0 };
        is_there
    }

    fn expect(&mut self, word: &[u8]) -> Result<()> {
        self.skip_space();
        if self.eat(word) { Ok(()) } else { Err(self.invalid()) }
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        self.budget.visit(depth)?;
        self.budget.items(1)?;
        self.skip_space();
        match self.text.get(self.position) {
            Some(b'n') => self.expect(b"null").map(|()| Value::Nil),
            Some(b't') => self.expect(b"true").map(|()| Value::Bool(true)),
            Some(b'f') => self.expect(b"false").map(|()| Value::Bool(false)),
            Some(b'"') => self.string().map(Value::String),
            Some(b'[') => {
                let items = self.members(b"]", |this| this.value(depth + 1))?;
                Ok(Value::List(List::new(ListType::Any, items)))
            }
            Some(b'{') => {
                let entries = self.members(b"}", |this| {
                    this.budget.step(2)?;
                    let key = this.string()?;
                    this.expect(b":")?;
                    Ok((key, this.value(depth + 1)?))
                })?;
                self.budget.map(0)?;
                Ok(Value::Map(Map::new(MapType::Any, entries)))
            }
            _ => {
                let number = self.number().ok_or_else(|| self.invalid())?;
                if let Value::Whole(whole) = &number {
                    self.budget.scan(whole.digits.len())?;
                }
                Ok(number)
            }
        }
    }

    fn members<T>(&mut self, close: &[u8], mut member: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.position += 1;
        let mut members = Vec::new();
        loop {
            self.skip_space();
            if self.eat(close) {
                return Ok(members);
            }
            if !members.is_empty() {
                self.expect(b",")?;
            }
            members.push(member(self)?);
        }
    }

    fn number(&mut self) -> Option<Value> {
        let start = self.position;
        let digits = |this: &mut Self| (this.skip_while(|byte| byte.is_ascii_digit()) > 0).then_some(());
        self.eat(b"-");
        if !self.eat(b"0") {
            digits(self)?;
        }
        let whole_end = self.position;
        if self.eat(b".") {
            digits(self)?;
        }
        if self.eat(b"e") || self.eat(b"E") {
            let _ = self.eat(b"+") || self.eat(b"-");
            digits(self)?;
        }
        let text = str::from_utf8(&self.text[start..self.position]).ok()?;
        if self.position == whole_end {
            return Some(Value::from_digits(text));
        }
        text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::from_decoded_float)
    }

    fn string(&mut self) -> Result<Bytes> {
        self.expect(b"\"")?;
        let mut out = String::new();
        loop {
            let length = self.skip_while(|byte| byte >= b' ' && byte != b'"' && byte != b'\\');
            out += &lossy(&self.text[self.position - length..self.position]);
            if self.eat(b"\"") {
                return Ok(out.into());
            }
            out.push(self.escape().ok_or_else(|| self.invalid())?);
        }
    }

    fn escape(&mut self) -> Option<char> {
        if let Some(unit) = self.code_unit() {
            self.position += 6;
            let next = self.code_unit();
            let decoded = char::decode_utf16([unit].into_iter().chain(next)).next()?;
            let c = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
            self.position += 6 * (c.len_utf16() - 1);
            return Some(c);
        }
        let c = match self.text[self.position..] {
            [b'\\', byte @ (b'"' | b'\\' | b'/'), ..] => byte as char,
            [b'\\', b'b', ..] => '\x08',
            [b'\\', b'f', ..] => '\x0c',
            [b'\\', b'n', ..] => '\n',
            [b'\\', b'r', ..] => '\r',
            [b'\\', b't', ..] => '\t',
            _ => return None,
        };
        self.position += 2;
        Some(c)
    }

    /// Looks at `\uXXXX`.
    fn code_unit(&self) -> Option<u16> {
        let mut digits = self.text[self.position..].strip_prefix(b"\\u")?.get(..4)?.iter();
        digits.try_fold(0, |sum, digit| Some(sum << 4 | (*digit as char).to_digit(16)? as u16))
    }
}
