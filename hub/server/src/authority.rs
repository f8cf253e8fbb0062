//! The hub's CA and hash key, and the certificates that it issues.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use keyfleet_agent::cluster::in_time;
use keyfleet_proto::{HUB_SERVER_NAME, v1::Credentials};
use kube::api::ObjectMeta;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKey,
    SanType,
};
use ring::rand::SystemRandom;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use time::OffsetDateTime;
use x509_parser::extensions::GeneralName;

use crate::{
    hashing::HashKey,
    management::{Management, persist},
};

const SECRET_NAME: &str = "keyfleet-hub-keys";
const FORMAT_VERSION: &[u8] = b"1";
const CA_LIFETIME: Duration = Duration::from_secs(20 * 365 * 86_400);
/// Certificates start in the past, for the sake of clocks that are behind.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const MEMBER_URI_PREFIX: &str = "keyfleet://member/";

pub struct Authority {
    pub ca_pem: String,
    pub hash_key: HashKey,
    issuer: Issuer<'static, KeyPair>,
}

/// Whom an agent's certificate names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub cluster: String,
    /// Random, so that a certificate stays void when a cluster's name is used again.
    pub membership: String,
}

pub fn random_bytes() -> Result<[u8; 32]> {
    Ok(ring::rand::generate(&SystemRandom::new())
        .map_err(|_| anyhow!("the system gave no random bytes"))?
        .expose())
}

fn params(common_name: &str, lifetime: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + lifetime);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn leaf_params(common_name: &str, lifetime: Duration, usage: ExtendedKeyUsagePurpose) -> CertificateParams {
    let mut params = params(common_name, lifetime);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![usage];
    params.use_authority_key_identifier_extension = true;
    params
}

impl Authority {
    pub async fn load_or_create(management: &Management) -> Result<Self> {
        let secrets = management.own::<Secret>();
        let fresh = Self::generate()?;
        let load_or_create = || async {
            match in_time(secrets.get_opt(SECRET_NAME)).await? {
                Some(stored) => Ok(stored),
                None => Ok(in_time(secrets.create(&Default::default(), &fresh)).await?),
            }
        };
        let stored = persist("reading or making the hub's keys in its namespace", load_or_create).await;
        Self::open(&stored)
            .with_context(|| format!("Secret {SECRET_NAME} can't be used; restore it from a backup"))
    }

    fn generate() -> Result<Secret> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut params = params("keyfleet CA", CA_LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let data = [
            ("version", FORMAT_VERSION.to_vec()),
            ("ca.crt", params.self_signed(&key)?.pem().into_bytes()),
            ("ca.key", key.serialize_pem().into_bytes()),
            ("hash.key", random_bytes()?.to_vec()),
        ];
        Ok(Secret {
            metadata: ObjectMeta { name: Some(SECRET_NAME.to_owned()), ..Default::default() },
            data: Some(data.map(|(key, value)| (key.to_owned(), ByteString(value))).into()),
            ..Default::default()
        })
    }

    fn open(secret: &Secret) -> Result<Self> {
        let bytes = |key| {
            let value =
                secret.data.as_ref().and_then(|data| data.get(key)).filter(|value| !value.0.is_empty());
            value.map(|value| value.0.as_slice()).with_context(|| format!("key {key} is missing"))
        };
        ensure!(bytes("version")? == FORMAT_VERSION, "it was written by a later hub");
        let ca_pem = String::from_utf8(bytes("ca.crt")?.to_vec())?;
        let key =
            KeyPair::from_pem(str::from_utf8(bytes("ca.key")?)?).map_err(|_| anyhow!("ca.key is damaged"))?;
        let issuer = Issuer::from_ca_cert_pem(&ca_pem, key).context("ca.crt is damaged")?;
        Ok(Self { ca_pem, hash_key: HashKey::new(bytes("hash.key")?), issuer })
    }

    /// A certificate and key for this process alone. `hosts` are for clients other than ours.
    pub fn server_identity(
        &self,
        hosts: Vec<String>,
    ) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut params = leaf_params(HUB_SERVER_NAME, CA_LIFETIME, ExtendedKeyUsagePurpose::ServerAuth);
        let names =
            [HUB_SERVER_NAME, "localhost", "127.0.0.1", "::1"].map(str::to_owned).into_iter().chain(hosts);
        params.subject_alt_names = CertificateParams::new(names.collect::<Vec<_>>())?.subject_alt_names;
        let certificate = params.signed_by(&key, &self.issuer)?;
        Ok((certificate.into(), PrivatePkcs8KeyDer::from(key.serialize_der()).into()))
    }

    pub fn issue(&self, member: &Member, key: &PublicKey, lifetime: Duration) -> Result<Credentials> {
        let mut params = leaf_params("keyfleet agent", lifetime, ExtendedKeyUsagePurpose::ClientAuth);
        let uri = format!("{MEMBER_URI_PREFIX}{}/{}", member.cluster, member.membership);
        params.subject_alt_names = vec![SanType::URI(uri.try_into()?)];
        params.serial_number = Some(random_bytes()?[..16].to_vec().into());
        Ok(Credentials {
            certificate_pem: params.signed_by(key, &self.issuer)?.pem(),
            ca_pem: self.ca_pem.clone(),
            lifetime: lifetime.try_into().ok(),
        })
    }
}

/// The key of a certificate request that is signed with it. All else that the request asks for is ignored.
pub fn requested_key(request: &[u8]) -> Option<PublicKey> {
    CertificateSigningRequestParams::from_der(&request.into()).ok().map(|request| request.public_key)
}

impl Member {
    /// Reads a certificate that TLS has verified. Also gives the end of its life.
    pub fn of(certificate: &[u8]) -> Option<(Self, SystemTime)> {
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let names = certificate.subject_alternative_name().ok()??.value;
        let (cluster, membership) = names.general_names.iter().find_map(|name| match name {
            GeneralName::URI(uri) => uri.strip_prefix(MEMBER_URI_PREFIX)?.split_once('/'),
            _ => None,
        })?;
        let member = Self { cluster: cluster.to_owned(), membership: membership.to_owned() };
        Some((member, certificate.validity().not_after.to_datetime().into()))
    }
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::pem::PemObject;

    use super::*;

    #[test]
    fn a_certificate_names_whom_the_hub_says_whatever_the_request_asks() {
        let authority = Authority::open(&Authority::generate().unwrap()).unwrap();
        let mut greedy = CertificateParams::new([HUB_SERVER_NAME.to_owned()]).unwrap();
        greedy.subject_alt_names.push(SanType::URI("keyfleet://member/other/1".try_into().unwrap()));
        let request = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap();

        let member = Member { cluster: "eu".into(), membership: "2".into() };
        let issued = authority.issue(&member, &requested_key(request.der()).unwrap(), CLOCK_SKEW).unwrap();
        let der = CertificateDer::from_pem_slice(issued.certificate_pem.as_bytes()).unwrap();
        assert_eq!(Member::of(&der).unwrap().0, member);
        assert!(!der.windows(HUB_SERVER_NAME.len()).any(|window| window == HUB_SERVER_NAME.as_bytes()));
    }

    #[test]
    fn keys_of_a_later_format_are_refused() {
        let mut secret = Authority::generate().unwrap();
        secret.data.as_mut().unwrap().insert("version".into(), ByteString(b"2".into()));
        assert!(Authority::open(&secret).is_err());
    }
}
