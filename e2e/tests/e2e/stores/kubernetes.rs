//! The `kubernetes` provider under the contract, on a real API server.

use keyfleet_e2e::{Answer, StandIn};
use kube::{
    Api,
    api::{Patch, PatchParams},
};

use super::{
    contract::{self, Subject, Traits, Wire},
    rig::{Rig, ca_bundle, given},
    *,
};

struct Secrets {
    api: Api<k8s_openapi::api::core::v1::Secret>,
    front: StandIn,
    token: String,
}

impl Subject for Secrets {
    const TRAITS: Traits = Traits { versions: false, many: 501, ..Traits::ALL };
    const PROPERTY: &str = "#value";

    async fn put(&self, name: &str, value: &[u8], env: &str) -> Result<String> {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": {"env": env}},
            "data": {"value": BASE64_STANDARD.encode(value)},
        });
        self.api.patch(name, &PatchParams::apply("test"), &Patch::Apply(secret)).await?;
        Ok(String::new())
    }

    async fn remove(&self, name: &str) -> Result<()> {
        Ok(self.api.delete(name, &Default::default()).await.map(drop)?)
    }

    fn store(&self) -> (Rig, Value) {
        let server = json!({"url": self.front.url(), "caBundle": ca_bundle(&self.front)});
        let auth = json!({"token": {"bearerToken": given("secret")}});
        let provider = json!({"server": server, "remoteNamespace": "kube-public", "auth": auth});
        (Rig::default().with("secret", &self.token), json!({"kubernetes": provider}))
    }

    fn wire(&self) -> Option<Wire<'_>> {
        let status = |code: u16, reason| {
            Answer::json(code, json!({"kind": "Status", "status": "Failure", "reason": reason, "code": code}))
        };
        Some(Wire {
            server: &self.front,
            denied: status(403, "Forbidden"),
            throttled: status(429, "TooManyRequests"),
            unavailable: status(503, "ServiceUnavailable"),
        })
    }
}

/// On the cluster of another test, as starting one costs more than all of this.
pub async fn keeps_the_contract(cluster: &Cluster) -> Result<()> {
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig())?)?;
    let token = kubeconfig["users"][0]["user"]["token"].as_str().context("no token")?.to_owned();
    let front = StandIn::before(cluster.url(), Some(cluster.ca_pem())).await?;
    contract::check(&Secrets { api: Api::namespaced(cluster.client(), "kube-public"), front, token }).await
}
