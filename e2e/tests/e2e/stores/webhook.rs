//! The `webhook` provider on loopback servers.

use keyfleet_e2e::{Answer, Scheme, Shelf, StandIn};

use super::{
    contract::{self, Subject, Traits, Wire},
    rig::{Rig, ca_bundle},
    *,
};
use crate::support::with;

/// Serves `/NAME?version=NUMBER` to the bearer of `right`.
pub struct Hook {
    pub server: StandIn,
    pub shelf: Shelf,
}

impl Hook {
    pub async fn start() -> Result<Self> {
        let shelf = Shelf::default();
        let served = shelf.clone();
        let server = StandIn::start(Scheme::Https, move |call| {
            let stored = served.get(&call.path[1..]).unwrap_or_default();
            match stored.version(&call.parameter("version")) {
                _ if call.bearer() != "right" => Answer::new(401, ""),
                Some((_, Some(value))) => Answer::new(200, value.to_vec()),
                _ => Answer::new(404, ""),
            }
        });
        Ok(Self { server: server.await?, shelf })
    }
}

/// The token is the key `secret` of the Secret `given`.
pub fn provider(server: &StandIn, changes: Value) -> Value {
    let usual = json!({
        "url": server.url() + "/{{ .remoteRef.key }}?version={{ .remoteRef.version }}",
        "headers": {"Authorization": "Bearer {{ .auth.secret }}"},
        "secrets": [{"name": "auth", "secretRef": {"name": "given"}}],
        "caBundle": ca_bundle(server),
    });
    json!({"webhook": with(usual, changes)})
}

fn rig() -> Rig {
    Rig::default().with("secret", "right").marked("external-secrets.io/type", "webhook")
}

impl Subject for Hook {
    const TRAITS: Traits = Traits { many: 0, tags: false, has_own_format: false, ..Traits::ALL };

    async fn put(&self, name: &str, value: &[u8], env: &str) -> Result<String> {
        Ok(self.shelf.put(name, value, env).to_string())
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.shelf.remove(name);
        Ok(())
    }

    fn store(&self) -> (Rig, Value) {
        (rig(), provider(&self.server, json!({})))
    }

    fn wire(&self) -> Option<Wire<'_>> {
        let [denied, throttled, unavailable] = [403, 429, 503].map(|status| Answer::new(status, "hunter2"));
        Some(Wire { server: &self.server, denied, throttled, unavailable })
    }
}

#[tokio::test]
async fn a_webhook_keeps_the_contract() -> Result<()> {
    contract::check(&Hook::start().await?).await
}

#[tokio::test]
async fn a_reference_stays_text_in_a_webhooks_request_and_json_path_picks_the_value() -> Result<()> {
    let reply = json!({"result": {"password": "one", "port": 5432}});
    let server = StandIn::start(Scheme::Http, move |_| Answer::json(200, reply.clone())).await?;
    let changes = json!({
        "method": "POST",
        "body": r#"{"key": {{ toJson .remoteRef.key }}, "for": "{{ .remoteRef.namespace }}"}"#,
        "result": {"jsonPath": "$.result.{{ .remoteRef.property }}"},
    });
    let store = rig().with("secret", "\u{feff}right\r\n").open(&provider(&server, changes)).await?;
    assert_eq!(text(&store, "a b?x=\"1\"&#password").await?, "one");
    assert_eq!(text(&store, "db#port").await?, "5432");
    assert_key_fails(&store, "db#nope", ErrorKind::Invalid, "matches nothing").await?;
    assert_key_fails(&store, "../admin#port", ErrorKind::Invalid, "").await?;
    let call = &server.calls()[0];
    assert_eq!((call.method.as_str(), call.bearer()), ("POST", "right"));
    assert_eq!((call.path.as_str(), call.query.as_str()), ("/a%20b%3Fx%3D%221%22%26", "version="));
    assert_eq!(call.json(), json!({"key": "a b?x=\"1\"&", "for": "apps"}));

    let plain = provider(&server, json!({}));
    assert!(Rig::default().with("secret", "right").refusal(&plain).await?.contains("needs the label"));
    let steered = provider(&server, json!({"url": "http://127.0.0.{{ .remoteRef.key }}/"}));
    assert!(rig().refusal(&steered).await?.contains("must not depend on .remoteRef"));
    let guarded = rig().open_in(&rig().pool(AddressPolicy::Public), StoreKind::SecretStore, &plain).await;
    assert!(guarded.is_err_and(|error| error.to_string().contains("--allow-store-url")));
    let careless = provider(&server, json!({"body": "{{ .auth.secret | mustFromJson }}"}));
    let failure = error(&rig().with("secret", "hunter2").open(&careless).await?, "db").await?;
    assert!(failure.message.contains("webhook.body") && !failure.message.contains("hunter2"), "{failure}");
    Ok(())
}

#[tokio::test]
async fn a_webhook_is_held_to_its_host_its_size_and_its_deadline() -> Result<()> {
    let other = StandIn::start(Scheme::Http, |_| Answer::new(200, "lure")).await?;
    let elsewhere = other.url();
    let server = StandIn::start(Scheme::Http, move |call| match call.path.as_str() {
        "/moved" => Answer::new(307, "").header("location", "/here"),
        "/away" => Answer::new(307, "").header("location", &elsewhere),
        "/circle" => Answer::new(308, "").header("location", "/circle"),
        "/login" => Answer::new(302, "").header("location", "/here"),
        "/" => Answer::new(503, ""),
        "/huge" => Answer::new(200, vec![b'x'; (4 << 20) + 1]),
        _ => Answer::new(200, call.bearer().to_owned()),
    });
    let server = server.await?;
    let store = rig().open(&provider(&server, json!({}))).await?;
    assert_eq!(text(&store, "moved").await?, "right");
    for name in ["away", "circle", "login"] {
        assert_key_fails(&store, name, ErrorKind::Invalid, "is not followed").await?;
    }
    assert!(other.calls().is_empty());
    store.check().await?;
    assert_key_fails(&store, "huge", ErrorKind::Invalid, "4 MiB").await?;

    let proxy = Proxy::start(server.port().address()).await?;
    proxy.freeze();
    let hanging = json!({"url": format!("http://{}/", proxy.address()), "timeout": "100ms"});
    let late = error(&rig().open(&provider(&server, hanging)).await?, "db").await?;
    assert!(late.kind == ErrorKind::Unavailable && late.message.contains("within 0.1 s"), "{late:?}");
    Ok(())
}
