//! Random text and numbers.
//!
//! A seed must give the same bytes in every release, or an upgrade would change passwords. So we
//! take nothing from the generator but its raw stream, and do the sampling here.

use bytes::Bytes;
use chacha20::rand_core::Rng;
use data_encoding::{BASE64, HEXLOWER};

use crate::env::Env;
use crate::error::Result;
use crate::functions::Table;

pub(super) fn register(table: &mut Table) {
    let mut text = |name, is_allowed: fn(&u8) -> bool| {
        let alphabet: Vec<u8> = (b' '..=b'~').filter(is_allowed).collect();
        table.with_env(name, move |env: &mut Env<'_>, count: i64| choose(env, &alphabet, count));
    };
    text("randAlphaNum", u8::is_ascii_alphanumeric);
    text("randAlpha", u8::is_ascii_alphabetic);
    text("randNumeric", u8::is_ascii_digit);
    text("randAscii", |_| true);
    table.with_env("randBytes", base64_bytes);
    table.with_env("randInt", integer);
    table.with_env("uuidv4", uuid);
    table.with_env("shuffle", shuffle);
}

pub(super) fn bytes<const N: usize>(env: &mut Env<'_>) -> [u8; N] {
    let mut bytes = [0; N];
    env.random().fill_bytes(&mut bytes);
    bytes
}

/// Uniform in `0..bound`: draws from the last, incomplete stretch are thrown away.
fn below(env: &mut Env<'_>, bound: u64) -> u64 {
    loop {
        let draw = u64::from_le_bytes(bytes(env));
        if draw / bound < u64::MAX / bound {
            return draw % bound;
        }
    }
}

fn choose(env: &mut Env<'_>, alphabet: &[u8], count: i64) -> Result<Vec<u8>> {
    let count = usize::try_from(count).unwrap_or(0);
    env.budget.step(count)?;
    Ok((0..count).map(|_| alphabet[below(env, alphabet.len() as u64) as usize]).collect())
}

fn base64_bytes(env: &mut Env<'_>, count: i64) -> Result<String> {
    let count = usize::try_from(count).map_err(|_| "the count is negative")?;
    env.budget.scan(count)?;
    let mut bytes = vec![0; count];
    env.random().fill_bytes(&mut bytes);
    Ok(BASE64.encode(&bytes))
}

fn integer(env: &mut Env<'_>, min: i64, max: i64) -> Result<i64> {
    if max <= min {
        return Err("the maximum must be above the minimum".into());
    }
    Ok(min.wrapping_add_unsigned(below(env, max.abs_diff(min))))
}

fn uuid(env: &mut Env<'_>) -> String {
    let mut id: [u8; 16] = bytes(env);
    id[6] = id[6] & 0x0f | 0x40;
    id[8] = id[8] & 0x3f | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| HEXLOWER.encode(&id[range])).join("-")
}

fn shuffle(env: &mut Env<'_>, text: Bytes) -> Result<String> {
    env.budget.step(text.len())?;
    let mut chars: Vec<char> = super::chars(&text).collect();
    for last in (1..chars.len()).rev() {
        chars.swap(last, below(env, last as u64 + 1) as usize);
    }
    Ok(chars.into_iter().collect())
}
