//! Checksums, password hashes and passwords derived from a master password.

use bytes::Bytes;
use data_encoding::{BASE64, HEXLOWER};
use hmac::{EagerHash, KeyInit, Mac};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{cost, random};
use crate::env::Env;
use crate::error::Result;
use crate::functions::Table;

const BCRYPT_COST: u32 = 10;

/// A hash function that is chosen at run time.
pub(super) struct Hash {
    pub block_bytes: usize,
    pub output_bytes: usize,
    pub digest: fn(&[u8]) -> Vec<u8>,
    pub hmac: fn(key: &[u8], message: &[u8]) -> Vec<u8>,
    pub pbkdf2: fn(password: &[u8], salt: &[u8], rounds: u32, key: &mut [u8]),
}

pub(super) const SHA1: Hash = Hash::new::<Sha1>(64, 20);
pub(super) const SHA256: Hash = Hash::new::<Sha256>(64, 32);
pub(super) const SHA512: Hash = Hash::new::<Sha512>(128, 64);

impl Hash {
    const fn new<D: EagerHash + Digest>(block_bytes: usize, output_bytes: usize) -> Self {
        Self {
            block_bytes,
            output_bytes,
            digest: |message| D::digest(message).to_vec(),
            hmac: |key, message| {
                // HMAC takes a key of any length.
                let mac = hmac::Hmac::<D>::new_from_slice(key);
                mac.map(|mac| mac.chain_update(message).finalize().into_bytes().to_vec()).unwrap_or_default()
            },
            pbkdf2: pbkdf2::pbkdf2_hmac::<D>,
        }
    }
}

pub(super) fn register(table: &mut Table) {
    for (name, hash) in [("sha1sum", SHA1), ("sha256sum", SHA256), ("sha512sum", SHA512)] {
        table.with_env(name, move |env: &mut Env<'_>, text: Bytes| {
            env.budget.read(256 + text.len()).map(|()| HEXLOWER.encode(&(hash.digest)(&text)))
        });
    }
    table.pure("adler32sum", |text: Bytes| adler2::adler32_slice(&text).to_string());
    table.with_env("bcrypt", bcrypt);
    table.with_env("htpasswd", htpasswd);
    table.with_env("derivePassword", derive_password);
}

// Where ESO's functions give a complaint as their result, so do these: manifests keep their bytes.

fn bcrypt(env: &mut Env<'_>, password: Bytes) -> Result<String> {
    if password.len() > 72 {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".into());
    }
    env.budget.crypto(cost::BCRYPT)?;
    let hash = bcrypt::hash_with_salt(&password, BCRYPT_COST, random::bytes(env));
    Ok(hash.map_err(|_| "the password can't be hashed")?.format_for_version(bcrypt::Version::TwoA))
}

/// Any algorithm but `sha` means bcrypt.
fn htpasswd(env: &mut Env<'_>, user: Bytes, password: Bytes, algorithm: Bytes) -> Result<Vec<u8>> {
    if user.contains(&b':') {
        return Ok([b"invalid username: ", &*user].concat());
    }
    let hash = match &*algorithm {
        b"sha" => format!("{{SHA}}{}", BASE64.encode(&(SHA1.digest)(&password))),
        _ => bcrypt(env, password)?,
    };
    Ok([&*user, b":", hash.as_bytes()].concat())
}

/// The Master Password algorithm, version 3.
fn derive_password(
    env: &mut Env<'_>,
    counter: u32,
    kind: Bytes,
    password: Bytes,
    user: Bytes,
    site: Bytes,
) -> Result<Vec<u8>> {
    let shapes: Vec<&str> = match &*kind {
        b"maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        b"long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno \
             CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno \
             CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno \
             CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        b"medium" => "CvcnoCvc CvcCvcno",
        b"short" => "Cvcn",
        b"basic" => "aaanaaan aannaaan aaannaaa",
        b"pin" => "nnnn",
        _ => return Ok([b"cannot find password template ", &*kind].concat()),
    }
    .split(' ')
    .collect();
    env.budget.crypto(cost::SCRYPT)?;
    let scoped =
        |name: &[u8]| [b"com.lyndir.masterpassword", &(name.len() as u32).to_be_bytes()[..], name].concat();
    let mut key = [0; 64];
    let derived = scrypt::Params::new(15, 8, 2)
        .ok()
        .and_then(|params| scrypt::scrypt(&password, &scoped(&user), &params, &mut key).ok());
    derived.ok_or("the key can't be derived")?;
    let seed = (SHA256.hmac)(&key, &[scoped(&site), counter.to_be_bytes().into()].concat());
    let shape = shapes[usize::from(seed[0]) % shapes.len()];
    let pick = |(class, draw): (char, &u8)| {
        let choices: &[u8] = match class {
            'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
            'c' => b"bcdfghjklmnpqrstvwxyz",
            'v' => b"aeiou",
            'n' => b"0123456789",
            'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
            'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
            _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
        };
        choices[usize::from(*draw) % choices.len()]
    };
    Ok(shape.chars().zip(&seed[1..]).map(pick).collect())
}
