//! What PKCS#12 does with a password: derive keys, encrypt, and seal the whole archive.

use aes::{Aes128, Aes192, Aes256};
use bytes::Bytes;
use des::TdesEde3;
use rc2::Rc2;

use crate::Budget;
use crate::env::Env;
use crate::error::Result;
use crate::functions::extended::ciphers::{decrypt, encrypt_aes256};
use crate::functions::extended::hashes::{Hash, SHA1, SHA256, SHA512};
use crate::functions::extended::pki::der::{self, OCTETS, Reader, SEQUENCE, oid};
use crate::functions::extended::{chars, cost, random};

const TRIPLE_DES: &[u8] = &oid!(raw 1.2.840.113549.1.12.1.3);
const RC2_128: &[u8] = &oid!(raw 1.2.840.113549.1.12.1.5);
const RC2_40: &[u8] = &oid!(raw 1.2.840.113549.1.12.1.6);
const PBKDF2: &[u8] = &oid!(raw 1.2.840.113549.1.5.12);
const PBES2: &[u8] = &oid!(raw 1.2.840.113549.1.5.13);
const PBMAC1: &[u8] = &oid!(raw 1.2.840.113549.1.5.14);
const AES_128: &[u8] = &oid!(raw 2.16.840.1.101.3.4.1.2);
const AES_192: &[u8] = &oid!(raw 2.16.840.1.101.3.4.1.22);
const AES_256: &[u8] = &oid!(raw 2.16.840.1.101.3.4.1.42);
const DIGEST_SHA1: &[u8] = &oid!(raw 1.3.14.3.2.26);
const DIGEST_SHA256: &[u8] = &oid!(raw 2.16.840.1.101.3.4.2.1);
const DIGEST_SHA512: &[u8] = &oid!(raw 2.16.840.1.101.3.4.2.3);
const HMAC_SHA1: &[u8] = &oid!(raw 1.2.840.113549.2.7);
const HMAC_SHA256: &[u8] = &oid!(raw 1.2.840.113549.2.9);
const HMAC_SHA512: &[u8] = &oid!(raw 1.2.840.113549.2.11);

/// For the archives that we write.
const ROUNDS: u32 = 2048;
const MAX_PASSWORD_BYTES: usize = 64 << 10;

pub(super) const MALFORMED: &str = "the input is not a PKCS#12 archive in DER; decode base64 first";
const UNSUPPORTED: &str = "the PKCS#12 archive uses an unsupported algorithm";
pub(super) const WRONG_PASSWORD: &str = "the PKCS#12 password is wrong";

type Decrypt = fn(key: &[u8], iv: &[u8], encrypted: &[u8]) -> Option<Vec<u8>>;

#[derive(Clone, Copy)]
enum Purpose {
    Key = 1,
    Iv = 2,
    Mac = 3,
}

pub(super) struct Password {
    /// For PBKDF2.
    utf8: Vec<u8>,
    /// For the older derivation, with a terminating zero.
    ucs2: Vec<u8>,
}

pub(super) fn ucs2(text: impl Iterator<Item = char>) -> Option<Vec<u8>> {
    text.map(|c| u16::try_from(c).ok().map(u16::to_be_bytes))
        .collect::<Option<Vec<_>>>()
        .map(Vec::into_flattened)
}

fn hash(oid: &[u8]) -> Result<&'static Hash> {
    match oid {
        DIGEST_SHA1 | HMAC_SHA1 => Ok(&SHA1),
        DIGEST_SHA256 | HMAC_SHA256 => Ok(&SHA256),
        DIGEST_SHA512 | HMAC_SHA512 => Ok(&SHA512),
        _ => Err(UNSUPPORTED.into()),
    }
}

fn pay(budget: &mut Budget, hash: &Hash, rounds: u32, key_bytes: usize) -> Result<()> {
    let weight = key_bytes.div_ceil(hash.output_bytes) * (hash.block_bytes / 64).pow(2);
    budget.crypto(cost::DERIVATION + (rounds as usize).saturating_mul(weight) / cost::ROUNDS_PER_POINT)
}

impl Password {
    pub fn new(text: Bytes) -> Result<Self> {
        if text.len() > MAX_PASSWORD_BYTES {
            return Err("the PKCS#12 password is longer than 64 KiB".into());
        }
        let ucs2 =
            ucs2(chars(&text).chain(['\0'])).ok_or("a PKCS#12 password can't hold characters past U+FFFF")?;
        Ok(Self { utf8: String::from_iter(chars(&text)).into(), ucs2 })
    }

    pub fn is_empty(&self) -> bool {
        self.utf8.is_empty()
    }

    /// Some tools write the empty password without its terminator.
    pub fn absent() -> Self {
        Self { utf8: Vec::new(), ucs2: Vec::new() }
    }

    /// RFC 7292, appendix B.2.
    fn derive(
        &self,
        budget: &mut Budget,
        hash: &Hash,
        salt: &[u8],
        rounds: u32,
        purpose: Purpose,
        length: usize,
    ) -> Result<Vec<u8>> {
        pay(budget, hash, rounds, length)?;
        let block = hash.block_bytes;
        let fill = |bytes: &[u8]| {
            Vec::from_iter(bytes.iter().copied().cycle().take(bytes.len().next_multiple_of(block)))
        };
        let mut input = [vec![purpose as u8; block], fill(salt), fill(&self.ucs2)].concat();
        let mut key = Vec::new();
        while key.len() < length {
            let part = (1..rounds).fold((hash.digest)(&input), |last, _| (hash.digest)(&last));
            let addend = fill(&part);
            for number in input[block..].chunks_mut(block) {
                let mut carry = 1;
                for (byte, added) in number.iter_mut().zip(&addend).rev() {
                    let sum = carry + u16::from(*byte) + u16::from(*added);
                    (carry, *byte) = (sum >> 8, sum as u8);
                }
            }
            key.extend(part);
        }
        key.truncate(length);
        Ok(key)
    }

    /// Reads a PBKDF2 algorithm from `fields` and runs it. `length` overrides the one it states.
    fn pbkdf2(&self, budget: &mut Budget, fields: &mut Reader<'_>, length: Option<usize>) -> Result<Vec<u8>> {
        let (PBKDF2, mut parameters) = fields.identified().ok_or(MALFORMED)? else {
            return Err(UNSUPPORTED.into());
        };
        let (salt, rounds, mut rest) = salt_and_rounds(&mut parameters).ok_or(MALFORMED)?;
        let stated = rest.count().filter(|length| (1..=128).contains(length));
        let mut key = vec![0; length.or(stated.map(|length| length as usize)).ok_or(MALFORMED)?];
        let hash = hash(rest.identified().map_or(HMAC_SHA1, |(oid, _)| oid))?;
        pay(budget, hash, rounds, key.len())?;
        (hash.pbkdf2)(&self.utf8, salt, rounds, &mut key);
        Ok(key)
    }

    /// Reads an algorithm and then the encrypted bytes, which have the given tag.
    pub fn decrypt(&self, budget: &mut Budget, mut fields: Reader<'_>, tag: u8) -> Result<Vec<u8>> {
        let (scheme, mut parameters) = fields.identified().ok_or(MALFORMED)?;
        let encrypted = fields.read(tag).ok_or(MALFORMED)?;
        let plain = if scheme == PBES2 {
            let mut derivation = parameters.enter(SEQUENCE).ok_or(MALFORMED)?;
            let mut rest = derivation;
            let (cipher, mut iv) = rest.identified().and_then(|_| rest.identified()).ok_or(MALFORMED)?;
            let (decrypt, key_bytes): (Decrypt, _) = match cipher {
                AES_128 => (decrypt::<Aes128>, 16),
                AES_192 => (decrypt::<Aes192>, 24),
                AES_256 => (decrypt::<Aes256>, 32),
                _ => return Err(UNSUPPORTED.into()),
            };
            decrypt(
                &self.pbkdf2(budget, &mut derivation, Some(key_bytes))?,
                iv.read(OCTETS).ok_or(MALFORMED)?,
                encrypted,
            )
        } else {
            let (decrypt, key_bytes): (Decrypt, _) = match scheme {
                TRIPLE_DES => (decrypt::<TdesEde3>, 24),
                RC2_128 => (decrypt::<Rc2>, 16),
                RC2_40 => (decrypt::<Rc2>, 5),
                _ => return Err(UNSUPPORTED.into()),
            };
            let (salt, rounds, _) = salt_and_rounds(&mut parameters).ok_or(MALFORMED)?;
            let key = self.derive(budget, &SHA1, salt, rounds, Purpose::Key, key_bytes)?;
            decrypt(&key, &self.derive(budget, &SHA1, salt, rounds, Purpose::Iv, 8)?, encrypted)
        };
        Ok(plain.ok_or(WRONG_PASSWORD)?)
    }

    /// The reverse of `decrypt`, with PBKDF2, SHA-256 and AES-256.
    pub fn encrypt(&self, env: &mut Env<'_>, plain: &[u8], tag: u8) -> Result<Vec<u8>> {
        let (salt, iv, mut key) = (random::bytes::<16>(env), random::bytes(env), [0; 32]);
        pay(env.budget, &SHA256, ROUNDS, key.len())?;
        (SHA256.pbkdf2)(&self.utf8, &salt, ROUNDS, &mut key);
        let derivation = der::sequence(&[
            &der::octets(&salt),
            &der::integer(&ROUNDS.to_be_bytes()),
            &der::identified(HMAC_SHA256, &[]),
        ]);
        let parameters = der::sequence(&[
            &der::identified(PBKDF2, &derivation),
            &der::identified(AES_256, &der::octets(&iv)),
        ]);
        Ok([der::identified(PBES2, &parameters), der::tagged(tag, &encrypt_aes256(key, iv, plain))].concat())
    }

    /// Whether the fields of a MacData fit `content`.
    pub fn verify(&self, budget: &mut Budget, mut fields: Reader<'_>, content: &[u8]) -> Result<bool> {
        let mut digest_info = fields.enter(SEQUENCE).ok_or(MALFORMED)?;
        let (algorithm, mut parameters) = digest_info.identified().ok_or(MALFORMED)?;
        let (key, hash) = if algorithm == PBMAC1 {
            let mut parameters = parameters.enter(SEQUENCE).ok_or(MALFORMED)?;
            (self.pbkdf2(budget, &mut parameters, None)?, hash(parameters.identified().ok_or(MALFORMED)?.0)?)
        } else {
            let (hash, salt) = (hash(algorithm)?, fields.read(OCTETS).ok_or(MALFORMED)?);
            (
                self.derive(
                    budget,
                    hash,
                    salt,
                    fields.count().unwrap_or(1),
                    Purpose::Mac,
                    hash.output_bytes,
                )?,
                hash,
            )
        };
        Ok((hash.hmac)(&key, content) == digest_info.read(OCTETS).ok_or(MALFORMED)?)
    }

    /// The MacData for `content`.
    pub fn seal(&self, env: &mut Env<'_>, content: &[u8]) -> Result<Vec<u8>> {
        let salt = random::bytes::<16>(env);
        let key = self.derive(env.budget, &SHA256, &salt, ROUNDS, Purpose::Mac, SHA256.output_bytes)?;
        let digest_info = der::sequence(&[
            &der::identified(DIGEST_SHA256, &[]),
            &der::octets(&(SHA256.hmac)(&key, content)),
        ]);
        Ok(der::sequence(&[&digest_info, &der::octets(&salt), &der::integer(&ROUNDS.to_be_bytes())]))
    }
}

fn salt_and_rounds<'a>(parameters: &mut Reader<'a>) -> Option<(&'a [u8], u32, Reader<'a>)> {
    let mut fields = parameters.enter(SEQUENCE)?;
    Some((fields.read(OCTETS)?, fields.count()?, fields))
}
