//! Opens an archive that holds one key and its certificates.

use super::password::{MALFORMED, Password, WRONG_PASSWORD};
use super::{CERTIFICATE_BAG, DATA, ENCRYPTED_DATA, ENCRYPTED_KEY_BAG, KEY_BAG, X509};
use crate::Budget;
use crate::error::Result;
use crate::functions::extended::pki::certificate::Certificate;
use crate::functions::extended::pki::der::{EXPLICIT, IMPLICIT, OCTETS, Reader, SEQUENCE};
use crate::functions::extended::pki::key::Key;

pub(super) fn open(
    budget: &mut Budget,
    archive: &[u8],
    mut password: Password,
) -> Result<(Key, Vec<Certificate>)> {
    budget.step(archive.len() / 2)?;
    let (content, mac) = envelope(archive).ok_or(MALFORMED)?;
    match mac {
        Some(mac) if password.verify(budget, mac, content)? => {}
        Some(mac) if password.is_empty() && Password::absent().verify(budget, mac, content)? => {
            password = Password::absent()
        }
        None if password.is_empty() => {}
        _ => return Err(WRONG_PASSWORD.into()),
    }
    let (mut keys, mut certificates) = (Vec::new(), Vec::new());
    let mut safes = Reader(content).enter(SEQUENCE).ok_or(MALFORMED)?;
    while !safes.is_empty() {
        let safe = match typed(&mut safes).ok_or(MALFORMED)? {
            (DATA, mut value) => value.read(OCTETS).ok_or(MALFORMED)?.to_vec(),
            (ENCRYPTED_DATA, value) => {
                password.decrypt(budget, encrypted_content(value).ok_or(MALFORMED)?, IMPLICIT)?
            }
            _ => return Err("the PKCS#12 archive is not protected by a password but by a key".into()),
        };
        let mut bags = Reader(&safe).enter(SEQUENCE).ok_or(MALFORMED)?;
        while !bags.is_empty() {
            match typed(&mut bags).ok_or(MALFORMED)? {
                (CERTIFICATE_BAG, mut value) => {
                    certificates.push(Certificate::from_der(
                        typed_octets(&mut value, X509).ok_or(MALFORMED)?.into(),
                    )?);
                }
                (KEY_BAG, value) => keys.push(value.0.to_vec()),
                (ENCRYPTED_KEY_BAG, mut value) => {
                    keys.push(password.decrypt(budget, value.enter(SEQUENCE).ok_or(MALFORMED)?, OCTETS)?)
                }
                _ => {}
            }
        }
    }
    match keys.as_slice() {
        [_] if certificates.is_empty() => Err("the PKCS#12 archive holds no certificate".into()),
        [key] => Ok((Key::from_der(budget, key)?, certificates)),
        _ => Err("the PKCS#12 archive must hold exactly one private key".into()),
    }
}

/// The content, and the fields of its MacData.
fn envelope(archive: &[u8]) -> Option<(&[u8], Option<Reader<'_>>)> {
    let mut outer = Reader(archive);
    let mut fields = outer.enter(SEQUENCE).filter(|_| outer.is_empty())?;
    fields.count().filter(|version| *version == 3)?;
    Some((typed_octets(&mut fields, DATA)?, fields.enter(SEQUENCE)))
}

/// A type and a value of that type, as in a ContentInfo or a SafeBag.
fn typed<'a>(reader: &mut Reader<'a>) -> Option<(&'a [u8], Reader<'a>)> {
    let (kind, mut rest) = reader.identified()?;
    Some((kind, rest.enter(EXPLICIT)?))
}

fn typed_octets<'a>(reader: &mut Reader<'a>, wanted: &[u8]) -> Option<&'a [u8]> {
    typed(reader).filter(|(kind, _)| *kind == wanted)?.1.read(OCTETS)
}

fn encrypted_content(mut value: Reader<'_>) -> Option<Reader<'_>> {
    let mut fields = value.enter(SEQUENCE)?;
    fields.count().filter(|version| *version == 0)?;
    Some(fields.identified()?.1)
}
