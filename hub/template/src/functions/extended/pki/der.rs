//! Just enough DER to take structures apart and put them together.

pub(super) use x509_parser::asn1_rs::oid;
use x509_parser::asn1_rs::{Any, FromDer};

pub(super) const BOOLEAN: u8 = 0x01;
pub(super) const INTEGER: u8 = 0x02;
pub(super) const OCTETS: u8 = 0x04;
pub(super) const OID: u8 = 0x06;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const SET: u8 = 0x31;
/// `[0]` around another value. Add `n` for `[n]`.
pub(super) const EXPLICIT: u8 = 0xa0;
/// `[0]` in place of a simple value's own tag.
pub(super) const IMPLICIT: u8 = 0x80;
pub(super) const NULL: &[u8] = &[0x05, 0];

pub(super) fn tagged(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    match without_leading_zeros(&length) {
        [short @ 0..0x80] => [&[tag, *short], content].concat(),
        [] => vec![tag, 0],
        long => [&[tag, 0x80 | long.len() as u8], long, content].concat(),
    }
}

pub(super) fn sequence(parts: &[&[u8]]) -> Vec<u8> {
    tagged(SEQUENCE, &parts.concat())
}

/// A sequence that starts with an object identifier, as algorithms, attributes and bags do.
pub(super) fn identified(oid: &[u8], rest: &[u8]) -> Vec<u8> {
    sequence(&[&tagged(OID, oid), rest])
}

pub(super) fn octets(content: &[u8]) -> Vec<u8> {
    tagged(OCTETS, content)
}

pub(super) fn bits(content: &[u8]) -> Vec<u8> {
    tagged(0x03, &[&[0], content].concat())
}

/// A PrintableString if it can be one, and a UTF8String otherwise.
pub(super) fn text(text: &[u8]) -> Vec<u8> {
    let is_printable = text.iter().all(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(byte));
    tagged(if is_printable { 0x13 } else { 0x0c }, text)
}

/// From an unsigned big-endian number.
pub(super) fn integer(number: &[u8]) -> Vec<u8> {
    match without_leading_zeros(number) {
        number @ [0..0x80, ..] => tagged(INTEGER, number),
        number => tagged(INTEGER, &[&[0], number].concat()),
    }
}

pub(super) fn without_leading_zeros(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|byte| **byte == 0).count()..]
}

/// Values one after another. A read that fails consumes nothing, which suits optional ones.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn read(&mut self, tag: u8) -> Option<&'a [u8]> {
        let (rest, value) = Any::from_der(self.0).ok().filter(|_| self.0.first() == Some(&tag))?;
        self.0 = rest;
        Some(value.data)
    }

    pub fn enter(&mut self, tag: u8) -> Option<Self> {
        self.read(tag).map(Self)
    }

    /// The reverse of [`identified`].
    pub fn identified(&mut self) -> Option<(&'a [u8], Self)> {
        let mut inner = self.enter(SEQUENCE)?;
        Some((inner.read(OID)?, inner))
    }

    /// A number that is not negative, big-endian.
    pub fn integer(&mut self) -> Option<&'a [u8]> {
        self.read(INTEGER).filter(|bytes| matches!(bytes, [0..0x80, ..])).map(without_leading_zeros)
    }

    /// A number that is not negative, capped at `u32::MAX`.
    pub fn count(&mut self) -> Option<u32> {
        Some(
            self.integer()?
                .iter()
                .fold(0, |count: u32, byte| count.saturating_mul(256).saturating_add((*byte).into())),
        )
    }
}
