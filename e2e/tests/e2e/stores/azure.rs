//! The `azurekv` provider on a stand-in. The hub's own identities are tested with a hub.

use keyfleet_e2e::{Answer, Azure};

use super::{
    contract::{self, Subject, Traits, Wire},
    find::names,
    rig::{Rig, ca_bundle, given},
    *,
};
use crate::support::with;

/// With no login.
pub fn key_vault(azure: &Azure) -> Value {
    let (url, ca) = (azure.server.url(), ca_bundle(&azure.server));
    json!({"vaultUrl": url, "caBundle": ca, "customCloudConfig": {"activeDirectoryEndpoint": url}})
}

impl Subject for Azure {
    const TRAITS: Traits = Traits { binary: false, many: 55, ..Traits::ALL };

    async fn put(&self, name: &str, value: &[u8], env: &str) -> Result<String> {
        Ok(self.shelf.put(&format!("secrets/{name}"), value, env).to_string())
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.shelf.remove(&format!("secrets/{name}"));
        Ok(())
    }

    fn store(&self) -> (Rig, Value) {
        let refs = json!({"clientId": given("id"), "clientSecret": given("secret")});
        let provider = with(key_vault(self), json!({"tenantId": Azure::TENANT, "authSecretRef": refs}));
        (Rig::default().with("id", "app").with("secret", Azure::CLIENT_SECRET), json!({"azurekv": provider}))
    }

    fn wire(&self) -> Option<Wire<'_>> {
        Some(Wire {
            server: &self.server,
            denied: Azure::error(403, "Forbidden"),
            throttled: Azure::error(429, "Throttled"),
            unavailable: Azure::error(503, "ServiceUnavailable"),
        })
    }
}

#[tokio::test]
async fn azure_keeps_the_contract_and_reads_certificates_and_keys() -> Result<()> {
    let azure = Azure::start(&WorkDir::new()?).await?;
    contract::check(&azure).await?;
    let (rig, provider) = azure.store();
    let store = rig.open(&provider).await?;

    azure.shelf.put("certificates/web", [0x30, 0xff, 0xfe], "");
    assert_eq!(value(&store, "cert/web").await?, Found::Value(vec![0x30, 0xff, 0xfe].into()));
    let public = r#"{"kid":"k","kty":"RSA","key_ops":["verify"],"n":"_-8","e":"AQAB"}"#;
    azure.shelf.put("keys/signing", public, "");
    assert_eq!(text(&store, "key/signing").await?, public);
    assert_absent(&store, "cert/nope", "no such").await?;
    assert_absent(&store, "key/nope", "no such").await?;
    assert_eq!(text(&store, "secret/JSON#map.k").await?, "v");
    assert_eq!(text(&store, "^page-000#env").await?, "prod");

    azure.shelf.put_disabled("secrets/rotated");
    assert_key_fails(&store, "rotated", ErrorKind::Denied, "SecretDisabled").await?;
    assert_eq!(
        names(&store, json!({"name": {"regexp": "^(rotated|json)"}}), Instant::now()).await?,
        ["json"]
    );

    let pages = json!({"name": {"regexp": "^page-00[12]"}});
    assert_eq!(names(&store, pages.clone(), Instant::now()).await?.len(), 2);
    azure.shelf.put("deletedsecrets/page-001", "", "");
    azure.shelf.remove("secrets/page-001");
    assert_key_fails(&store, "page-001", ErrorKind::Restorable, "recovered").await?;
    find::assert_fails(&store, pages.clone(), ErrorKind::Restorable, "page-001").await?;
    azure.shelf.remove("deletedsecrets/page-001");
    assert_eq!(names(&store, pages, Instant::now()).await?, ["page-002"]);

    let lure = json!({"value": [], "nextLink": "https://127.0.0.2:1/secrets"});
    azure.server.fail_after(0, Answer::json(200, lure));
    find::assert_fails(&store, json!({}), ErrorKind::Invalid, "").await
}

#[tokio::test]
async fn each_login_to_azure_reads_as_whom_it_names() -> Result<()> {
    let azure = Azure::start(&WorkDir::new()?).await?;
    azure.shelf.put("secrets/db", "one", "");
    let (rig, principal) = azure.store();
    let refused = error(&rig.clone().with("secret", "wrong").open(&principal).await?, "db").await?;
    assert!(refused.kind == ErrorKind::Denied && refused.message.contains("AADSTS7000215"), "{refused:?}");

    let refs = json!({"authSecretRef": {"clientSecret": null, "clientCertificate": given("pem")}});
    let workload = json!({"authType": "WorkloadIdentity", "serviceAccountRef": {"name": "reader"}});
    let rig = (rig.with("pem", format!("{}{}", azure.certificate.key, azure.certificate.certificate)))
        .marked("azure.workload.identity/client-id", "workload")
        .marked("azure.workload.identity/tenant-id", Azure::TENANT);
    for (provider, reader) in [
        (with(principal.clone(), json!({"azurekv": refs})), "app by certificate"),
        (json!({"azurekv": with(key_vault(&azure), workload)}), "workload by apps:reader"),
    ] {
        let store = rig.open(&provider).await?;
        azure.shelf.allow(&[reader]);
        assert_eq!(text(&store, "db").await.context(reader)?, "one");
        azure.shelf.revoke_tokens();
        eventually_eq("it logs in again", "one", || text(&store, "db")).await?;
        azure.shelf.allow(&[]);
        assert_key_fails(&store, "other", ErrorKind::Denied, "Forbidden").await?;
    }
    Ok(())
}
