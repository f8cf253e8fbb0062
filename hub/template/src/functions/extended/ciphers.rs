//! Block ciphers in CBC mode, and `encryptAES` and `decryptAES`.

use aes::Aes256;
use bytes::Bytes;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit};
use data_encoding::BASE64;

use super::{encoding, random};
use crate::env::Env;
use crate::error::Result;
use crate::functions::Table;

pub(super) fn register(table: &mut Table) {
    table.with_env("encryptAES", encrypt_text);
    table.with_env("decryptAES", decrypt_text);
}

pub(super) fn encrypt_aes256(key: [u8; 32], iv: [u8; 16], plain: &[u8]) -> Vec<u8> {
    cbc::Encryptor::<Aes256>::new(&key.into(), &iv.into()).encrypt_padded_vec::<Pkcs7>(plain)
}

/// `None` if a length or the padding is wrong.
pub(super) fn decrypt<C: BlockCipherDecrypt + KeyInit>(
    key: &[u8],
    iv: &[u8],
    encrypted: &[u8],
) -> Option<Vec<u8>> {
    cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?.decrypt_padded_vec::<Pkcs7>(encrypted).ok()
}

/// The password itself is the key, cut or filled with zeros.
fn key(password: &[u8]) -> [u8; 32] {
    std::array::from_fn(|index| password.get(index).copied().unwrap_or(0))
}

fn encrypt_text(env: &mut Env<'_>, password: Bytes, plain: Bytes) -> Result<String> {
    if plain.is_empty() {
        return Ok(String::new());
    }
    env.budget.scan(64 + plain.len())?;
    let iv = random::bytes(env);
    Ok(BASE64.encode(&[&iv[..], &encrypt_aes256(key(&password), iv, &plain)].concat()))
}

fn decrypt_text(env: &mut Env<'_>, password: Bytes, text: Bytes) -> Result<Vec<u8>> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    env.budget.scan(64 + text.len())?;
    let bytes = encoding::decode_base64(&text).ok_or("the ciphertext is not base64")?;
    let plain = bytes
        .split_at_checked(16)
        .and_then(|(iv, encrypted)| decrypt::<Aes256>(&key(&password), iv, encrypted));
    Ok(plain.ok_or("the password is wrong or the ciphertext is damaged")?)
}
