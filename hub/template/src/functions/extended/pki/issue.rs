//! Issues certificates: `genCA`, `genSignedCert` and their kin.

use std::net::IpAddr;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};

use super::certificate::Certificate;
use super::der::{self, BOOLEAN, EXPLICIT, IMPLICIT, OID, SEQUENCE, SET, oid};
use super::key::Key;
use super::{keygen, pem};
use crate::Budget;
use crate::env::Env;
use crate::error::Result;
use crate::functions::Table;
use crate::functions::extended::hashes::SHA256;
use crate::functions::extended::{encoding, random};
use crate::value::{List, Object, Value};

const COMMON_NAME: &[u8] = &oid!(raw 2.5.4.3);
const SUBJECT_KEY_ID: &[u8] = &oid!(raw 2.5.29.14);
const KEY_USAGE: &[u8] = &oid!(raw 2.5.29.15);
const ALTERNATIVE_NAMES: &[u8] = &oid!(raw 2.5.29.17);
const BASIC_CONSTRAINTS: &[u8] = &oid!(raw 2.5.29.19);
const AUTHORITY_KEY_ID: &[u8] = &oid!(raw 2.5.29.35);
const EXTENDED_KEY_USAGE: &[u8] = &oid!(raw 2.5.29.37);
const SERVER_AUTH: &[u8] = &oid!(raw 1.3.6.1.5.5.7.3.1);
const CLIENT_AUTH: &[u8] = &oid!(raw 1.3.6.1.5.5.7.3.2);
const TRUE: &[u8] = &[BOOLEAN, 1, 0xff];
/// The bit string for digitalSignature and keyEncipherment, and the same with keyCertSign.
const LEAF_USAGE: &[u8] = &[0x03, 2, 5, 0b1010_0000];
const CA_USAGE: &[u8] = &[0x03, 2, 2, 0b1010_0100];

pub(super) fn register(table: &mut Table) {
    table.with_env("buildCustomCert", from_base64);
    table.with_env("genCA", |env: &mut Env<'_>, name: Bytes, days: i64| {
        Request::authority(&name, days)?.issue(env, None, None)
    });
    table.with_env("genCAWithKey", |env: &mut Env<'_>, name: Bytes, days: i64, key: Bytes| {
        Request::authority(&name, days)?.issue(env, None, Some(key))
    });
    table.with_env(
        "genSelfSignedCert",
        |env: &mut Env<'_>, name: Bytes, ips: List, hosts: List, days: i64| {
            Request::leaf(env.budget, &name, &ips, &hosts, days)?.issue(env, None, None)
        },
    );
    table.with_env(
        "genSelfSignedCertWithKey",
        |env: &mut Env<'_>, name: Bytes, ips: List, hosts: List, days: i64, key: Bytes| {
            Request::leaf(env.budget, &name, &ips, &hosts, days)?.issue(env, None, Some(key))
        },
    );
    table.with_env(
        "genSignedCert",
        |env: &mut Env<'_>, name: Bytes, ips: List, hosts: List, days: i64, ca: Pair| {
            Request::leaf(env.budget, &name, &ips, &hosts, days)?.issue(env, Some(ca), None)
        },
    );
    table.with_env(
        "genSignedCertWithKey",
        |env: &mut Env<'_>, name: Bytes, ips: List, hosts: List, days: i64, ca: Pair, key: Bytes| {
            Request::leaf(env.budget, &name, &ips, &hosts, days)?.issue(env, Some(ca), Some(key))
        },
    );
}

/// A certificate and its private key, both in PEM.
#[derive(Clone)]
struct Pair {
    certificate: Bytes,
    key: Bytes,
}

impl Object for Pair {
    fn type_name(&self) -> &'static str {
        "sprig.certificate"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Cert", Value::String(self.certificate.clone())), ("Key", Value::String(self.key.clone()))]
    }
}

fn from_base64(env: &mut Env<'_>, certificate: Bytes, key: Bytes) -> Result<Pair> {
    env.budget.allocate(certificate.len() + key.len())?;
    let certificate = encoding::decode_base64(&certificate).ok_or("the certificate is not base64")?;
    let key = encoding::decode_base64(&key).ok_or("the key is not base64")?;
    Certificate::first_from_pem(env.budget, &certificate)?;
    Key::from_pem(env.budget, &key)?;
    Ok(Pair { certificate: certificate.into(), key: key.into() })
}

struct Request {
    subject: Vec<u8>,
    /// The encoded names, one after another.
    alternative_names: Vec<u8>,
    days: i64,
    is_authority: bool,
}

impl Request {
    fn authority(name: &[u8], days: i64) -> Result<Self> {
        Ok(Self { subject: subject(name)?, alternative_names: Vec::new(), days, is_authority: true })
    }

    fn leaf(budget: &mut Budget, name: &[u8], ips: &List, hosts: &List, days: i64) -> Result<Self> {
        let mut alternative_names = Vec::new();
        for host in hosts.iter() {
            let host = ascii(host).ok_or("each DNS name must be an ASCII string")?;
            budget.scan(16 + host.len())?;
            alternative_names.extend(der::tagged(IMPLICIT + 2, host.as_bytes()));
        }
        for ip in ips.iter() {
            budget.step(4)?;
            let ip: IpAddr =
                ascii(ip).and_then(|ip| ip.parse().ok()).ok_or("each IP must be a string with an address")?;
            alternative_names.extend(match ip.to_canonical() {
                IpAddr::V4(ip) => der::tagged(IMPLICIT + 7, &ip.octets()),
                IpAddr::V6(ip) => der::tagged(IMPLICIT + 7, &ip.octets()),
            });
        }
        Ok(Self { subject: subject(name)?, alternative_names, days, is_authority: false })
    }

    /// Without `authority` the certificate signs itself. Without `key` it gets a new one.
    fn issue(&self, env: &mut Env<'_>, authority: Option<Pair>, key: Option<Bytes>) -> Result<Pair> {
        let authority = authority.map(|pair| Authority::read(env.budget, &pair)).transpose()?;
        let validity =
            self.validity(env.issue_date()).ok_or("the certificate would end outside the years 0 to 9999")?;
        let key = match key {
            Some(text) => Key::from_pem(env.budget, &text)?,
            None => keygen::rsa_2048(env)?,
        };
        let (signer, issuer) = authority.as_ref().map_or((&key, &self.subject), |ca| (&ca.key, &ca.subject));
        let issuer_key_id = authority.as_ref().filter(|ca| ca.subject != self.subject).map(|ca| &*ca.key_id);
        let content = der::sequence(&[
            &der::tagged(EXPLICIT, &der::integer(&[2])),
            &der::integer(&random::bytes::<16>(env)),
            &signer.signature_algorithm(),
            issuer,
            &validity,
            &self.subject,
            &key.public.to_der(),
            &der::tagged(EXPLICIT + 3, &self.extensions(&key, issuer_key_id.unwrap_or_default())),
        ]);
        env.budget.scan(content.len())?;
        let signed = der::sequence(&[
            &content,
            &signer.signature_algorithm(),
            &der::bits(&signer.sign(env, &content)?),
        ]);
        let pair =
            Pair { certificate: pem::encode(pem::CERTIFICATE, &signed).into(), key: key.to_pem().into() };
        env.budget.allocate(pair.certificate.len() + pair.key.len())?;
        Ok(pair)
    }

    fn validity(&self, start: Timestamp) -> Option<Vec<u8>> {
        let end = start.checked_add(SignedDuration::from_secs(self.days.checked_mul(86_400)?)).ok()?;
        Some(der::sequence(&[&time(start)?, &time(end)?]))
    }

    fn extensions(&self, key: &Key, issuer_key_id: &[u8]) -> Vec<u8> {
        let mut all = Vec::new();
        let mut add = |oid, is_critical: bool, value: &[u8]| {
            all.extend(der::identified(
                oid,
                &[if is_critical { TRUE } else { &[] }, &der::octets(value)].concat(),
            ));
        };
        add(KEY_USAGE, true, if self.is_authority { CA_USAGE } else { LEAF_USAGE });
        add(EXTENDED_KEY_USAGE, false, &der::identified(SERVER_AUTH, &der::tagged(OID, CLIENT_AUTH)));
        add(BASIC_CONSTRAINTS, true, &der::tagged(SEQUENCE, if self.is_authority { TRUE } else { &[] }));
        if self.is_authority {
            add(SUBJECT_KEY_ID, false, &der::octets(&(SHA256.digest)(&key.public.bits)[..20]));
        }
        if !issuer_key_id.is_empty() {
            add(AUTHORITY_KEY_ID, false, &der::sequence(&[&der::tagged(IMPLICIT, issuer_key_id)]));
        }
        if !self.alternative_names.is_empty() {
            add(
                ALTERNATIVE_NAMES,
                self.subject == der::sequence(&[]),
                &der::tagged(SEQUENCE, &self.alternative_names),
            );
        }
        der::tagged(SEQUENCE, &all)
    }
}

struct Authority {
    key: Key,
    subject: Vec<u8>,
    key_id: Vec<u8>,
}

impl Authority {
    fn read(budget: &mut Budget, pair: &Pair) -> Result<Self> {
        let certificate = Certificate::first_from_pem(budget, &pair.certificate)?;
        let (parsed, key) = (certificate.parsed()?, Key::from_pem(budget, &pair.key)?);
        if *parsed.public_key().subject_public_key.data != key.public.bits {
            return Err("the CA's key does not match its certificate".into());
        }
        Ok(Self { key, subject: parsed.subject().as_raw().into(), key_id: certificate.key_id.clone() })
    }
}

fn ascii(value: &Value) -> Option<&str> {
    let Value::String(text) = value else { return None };
    str::from_utf8(text).ok().filter(|text| text.is_ascii())
}

fn subject(name: &[u8]) -> Result<Vec<u8>> {
    if str::from_utf8(name).map_err(|_| "the common name is not UTF-8")?.is_empty() {
        return Ok(der::sequence(&[]));
    }
    Ok(der::sequence(&[&der::tagged(SET, &der::identified(COMMON_NAME, &der::text(name)))]))
}

fn time(time: Timestamp) -> Option<Vec<u8>> {
    const UTC_TIME: u8 = 0x17;
    const GENERALIZED_TIME: u8 = 0x18;
    let text = time.strftime("%Y%m%d%H%M%SZ").to_string();
    match jiff::tz::Offset::UTC.to_datetime(time).year() {
        ..0 => None,
        1950..2050 => Some(der::tagged(UTC_TIME, &text.as_bytes()[2..])),
        _ => Some(der::tagged(GENERALIZED_TIME, text.as_bytes())),
    }
}
