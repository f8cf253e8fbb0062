//! Reads the format string of Go's `fmt.Sprintf`. As in Go, a mistake in it is printed, not raised.

use bytes::Bytes;

use super::format::{Flags, Printer};
use super::unicode::decode;
use crate::Budget;
use crate::error::Result;
use crate::value::Value;

/// Go's own bound on widths and precisions.
const MAX_NUMBER: usize = 1_000_000;

pub(crate) fn printf(format: &[u8], arguments: &[Value], budget: &mut Budget) -> Result<Bytes> {
    budget.scan(format.len())?;
    let mut printer = Printer::new(budget);
    let mut reader = Reader { rest: format, arguments, next: 0, is_reordered: false, has_bad_index: false };
    while let Some(percent) = memchr::memchr(b'%', reader.rest) {
        printer.out.budget.step(2)?;
        printer.out.push(&reader.rest[..percent])?;
        reader.rest = &reader.rest[percent + 1..];
        reader.directive(&mut printer)?;
    }
    printer.out.push(reader.rest)?;
    if !reader.is_reordered && reader.next < arguments.len() {
        printer.flags = Flags::default();
        for (index, extra) in arguments[reader.next..].iter().enumerate() {
            printer.out.push(if index == 0 { "%!(EXTRA " } else { ", " })?;
            if !matches!(extra, Value::Nil) {
                printer.out.push(format!("{}=", extra.type_name()))?;
            }
            printer.argument(extra, 'v')?;
        }
        printer.out.push(")")?;
    }
    Ok(printer.out.finish())
}

struct Reader<'a> {
    rest: &'a [u8],
    arguments: &'a [Value],
    /// The argument that the next verb or `*` takes.
    next: usize,
    is_reordered: bool,
    has_bad_index: bool,
}

impl Reader<'_> {
    fn directive(&mut self, printer: &mut Printer<'_>) -> Result<()> {
        self.has_bad_index = false;
        let mut flags = self.flags();
        let mut follows_index = self.index(printer.out.budget)?;
        if self.eat(b'*') {
            match self.star() {
                Some(width) => {
                    flags.width = width.unsigned_abs() as usize;
                    flags.minus |= width < 0;
                }
                None => printer.out.push("%!(BADWIDTH)")?,
            }
            follows_index = false;
        } else if let Some(width) = number(&mut self.rest) {
            flags.width = width;
            self.has_bad_index |= follows_index;
        }
        if self.rest.len() > 1 && self.eat(b'.') {
            self.has_bad_index |= follows_index;
            follows_index = self.index(printer.out.budget)?;
            if self.eat(b'*') {
                flags.precision = self.star().and_then(|precision| precision.try_into().ok());
                if flags.precision.is_none() {
                    printer.out.push("%!(BADPREC)")?;
                }
                follows_index = false;
            } else {
                flags.precision = number(&mut self.rest).or(Some(0));
            }
        }
        if !follows_index {
            self.index(printer.out.budget)?;
        }
        let Some((verb, length)) = decode(self.rest) else { return printer.out.push("%!(NOVERB)") };
        self.rest = &self.rest[length..];
        match self.arguments.get(self.next) {
            _ if verb == '%' => printer.out.push("%"),
            _ if self.has_bad_index => printer.out.push(format!("%!{verb}(BADINDEX)")),
            None => printer.out.push(format!("%!{verb}(MISSING)")),
            Some(argument) => {
                self.next += 1;
                if matches!(verb, 'v' | 'w') {
                    flags.go_syntax = std::mem::take(&mut flags.sharp);
                    flags.field_names = std::mem::take(&mut flags.plus);
                }
                printer.flags = flags;
                printer.argument(argument, verb)
            }
        }
    }

    fn flags(&mut self) -> Flags {
        let mut flags = Flags::default();
        loop {
            match self.rest.first() {
                Some(b'#') => flags.sharp = true,
                Some(b'0') => flags.zero = true,
                Some(b'+') => flags.plus = true,
                Some(b'-') => flags.minus = true,
                Some(b' ') => flags.space = true,
                _ => return flags,
            }
            self.rest = &self.rest[1..];
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    /// Reads `[n]`, if it is there, and says whether it was well formed.
    fn index(&mut self, budget: &mut Budget) -> Result<bool> {
        if !self.eat(b'[') {
            return Ok(false);
        }
        self.is_reordered = true;
        let close = memchr::memchr(b']', self.rest).filter(|_| self.rest.len() > 1);
        budget.read(close.unwrap_or(self.rest.len()))?;
        let index = close.and_then(|close| {
            let mut digits = &self.rest[..close];
            self.rest = &self.rest[close + 1..];
            number(&mut digits).filter(|_| digits.is_empty())
        });
        match index {
            Some(index) if (1..=self.arguments.len()).contains(&index) => self.next = index - 1,
            _ => self.has_bad_index = true,
        }
        Ok(index.is_some())
    }

    /// Takes a width or precision from the arguments.
    fn star(&mut self) -> Option<i128> {
        let argument = self.arguments.get(self.next)?;
        self.next += 1;
        argument.integer().filter(|number| number.unsigned_abs() <= MAX_NUMBER as u128)
    }
}

/// Reads digits. Too many of them swallow the rest of the text, as in Go.
fn number(text: &mut &[u8]) -> Option<usize> {
    let mut number = None;
    while let [digit @ b'0'..=b'9', rest @ ..] = *text {
        if number > Some(MAX_NUMBER) {
            *text = &[];
            return None;
        }
        number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
        *text = rest;
    }
    number
}
