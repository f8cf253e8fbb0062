//! Base64, base32 and hexadecimal.

use std::sync::LazyLock;

use bytes::Bytes;
use data_encoding::{BASE32, BASE64, Encoding, HEXLOWER_PERMISSIVE};

use crate::env::Env;
use crate::error::Result;
use crate::functions::Table;

static LENIENT_BASE64: LazyLock<Encoding> = LazyLock::new(|| any_trailing_bits(&BASE64));
static LENIENT_BASE32: LazyLock<Encoding> = LazyLock::new(|| any_trailing_bits(&BASE32));

pub(super) fn register(table: &mut Table) {
    table.pure("b64enc", |bytes: Bytes| BASE64.encode(&bytes));
    table.pure("b32enc", |bytes: Bytes| BASE32.encode(&bytes));
    let mut decoder = |name, decode: fn(&[u8]) -> Option<Vec<u8>>, error: &'static str| {
        table.with_env(name, move |env: &mut Env<'_>, text: Bytes| -> Result<Vec<u8>> {
            env.budget.scan(text.len() / 2)?;
            Ok(decode(&text).ok_or(error)?)
        });
    };
    decoder("b64dec", decode_base64, "the input is not padded standard base64");
    decoder("b32dec", |text| decode(&LENIENT_BASE32, text), "the input is not padded base32");
    decoder("hexdec", |text| HEXLOWER_PERMISSIVE.decode(text).ok(), "the input is not hexadecimal");
}

pub(super) fn decode_base64(text: &[u8]) -> Option<Vec<u8>> {
    decode(&LENIENT_BASE64, text)
}

fn any_trailing_bits(encoding: &Encoding) -> Encoding {
    let mut specification = encoding.specification();
    specification.check_trailing_bits = false;
    specification.encoding().unwrap_or_else(|_| encoding.clone())
}

/// As in Go, line breaks are skipped and padding may only end the text.
fn decode(encoding: &Encoding, text: &[u8]) -> Option<Vec<u8>> {
    let mut text = text.to_vec();
    text.retain(|byte| !matches!(byte, b'\r' | b'\n'));
    let padding = text.iter().rev().take_while(|byte| **byte == b'=').count();
    encoding.decode(&text).ok().filter(|_| !text[..text.len() - padding].contains(&b'='))
}
