//! Proves with a certificate's key that we are a client. The SDK does that only through OpenSSL.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use ring::{
    digest::{SHA1_FOR_LEGACY_USE_ONLY, digest},
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

use crate::{Error, credentials::Credential};

const LIFETIME_SECONDS: i64 = 300;

pub(super) struct ClientCertificate {
    thumbprint: String,
    key: RsaKeyPair,
}

impl ClientCertificate {
    pub fn parse(pem: &Credential) -> Result<Self, Error> {
        let pem = pem.expose().as_bytes();
        let certificate =
            CertificateDer::from_pem_slice(pem).map_err(|_| Error::invalid("holds no certificate in PEM"))?;
        let key = match PrivateKeyDer::from_pem_slice(pem) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            _ => None,
        };
        Ok(Self {
            thumbprint: BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &certificate)),
            key: key
                .ok_or_else(|| Error::invalid("holds no unencrypted RSA key of 2048 to 4096 bits in PEM"))?,
        })
    }

    pub fn assertion(&self, client: &str, token_url: &str) -> Result<Credential, Error> {
        let now = Timestamp::now().as_second();
        let header = json!({"alg": "RS256", "typ": "JWT", "x5t": self.thumbprint});
        let claims = json!({
            "aud": token_url, "iss": client, "sub": client,
            "jti": hex::encode(rand::random::<[u8; 16]>()), "nbf": now, "exp": now + LIFETIME_SECONDS,
        });
        let signed =
            [header, claims].map(|part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        (self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature))
            .map_err(|_| Error::invalid("the certificate's key can't sign"))?;
        Credential::new(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).as_bytes())
    }
}
