//! Each cluster's own keys, so that no token or certificate is good in another.

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, PKCS_ECDSA_P256_SHA256};
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::{Value, json};

pub(super) struct Credentials {
    cluster: String,
    pub ca_pem: String,
    pub admin_token: String,
    /// File contents, by the kube-apiserver flag that names the file.
    pub server_files: [(&'static str, String); 5],
}

impl Credentials {
    pub fn generate(cluster: &str) -> Result<Self> {
        let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
        let (ca_key, serving_key, signing_key) = (new_key()?, new_key()?, new_key()?);

        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, format!("{cluster} CA"));
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca_pem = ca.self_signed(&ca_key)?.pem();
        let serving = CertificateParams::new(["127.0.0.1".to_owned()])?
            .signed_by(&serving_key, &Issuer::new(ca, ca_key))?;

        let mut random = [0; 24];
        SystemRandom::new().fill(&mut random).map_err(|_| anyhow!("the system gave no random bytes"))?;
        let admin_token = hex::encode(random);

        let server_files = [
            ("tls-cert-file", serving.pem()),
            ("tls-private-key-file", serving_key.serialize_pem()),
            ("service-account-key-file", signing_key.public_key_pem()),
            ("service-account-signing-key-file", signing_key.serialize_pem()),
            ("token-auth-file", format!("{admin_token},admin,admin,system:masters\n")),
        ];
        Ok(Self { cluster: cluster.to_owned(), ca_pem, admin_token, server_files })
    }

    pub fn kubeconfig(&self, server: SocketAddr, token: &str) -> String {
        self.kubeconfig_of(server, json!({"token": token}))
    }

    pub fn kubeconfig_of(&self, server: SocketAddr, user: Value) -> String {
        let name = &self.cluster;
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {
                "server": format!("https://{server}"),
                "certificate-authority-data": BASE64_STANDARD.encode(&self.ca_pem),
            }}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        format!("{kubeconfig:#}\n")
    }
}
