//! Pushes to both services.

use keyfleet_api::push_secret::{Audience, Content, Push};
use keyfleet_stores::Saved;

use super::*;

/// `target` is `KEY[#PROPERTY]`.
fn entry(target: &str, value: &[u8], options: Value) -> Result<Push> {
    let RemoteRef { key, property, .. } = reference(target);
    let metadata = json!({"apiVersion": "keyfleet.io/v1", "kind": "PushSecretMetadata", "spec": options});
    Ok(Push {
        field: "spec.data[0]".to_owned(),
        audience: Audience::All,
        remote: serde_json::from_value(json!({"remoteKey": key, "property": property}))?,
        content: Content::Value(value.to_vec().into()),
        metadata: Some(serde_json::from_value(metadata)?),
        source: Default::default(),
        policy: None,
    })
}

async fn send(store: &Store, push: &Push) -> Result<Saved, Error> {
    let place = store.place(push, StoreKind::SecretStore)?;
    let mut draft = store.draft(&place).await?;
    draft.write(&[push])?;
    draft.save().await
}

async fn push(store: &Store, target: &str, value: &[u8], options: Value) -> Result<()> {
    ensure!(send(store, &entry(target, value, options)?).await? == Saved::Done);
    Ok(())
}

async fn withdraw(store: &Store, target: &str) -> Result<()> {
    let RemoteRef { key, property, .. } = reference(target);
    let mut draft = store.draft(&key).await?;
    draft.remove(&property);
    ensure!(draft.save().await? == Saved::Done);
    Ok(())
}

/// What both services do alike. `foreign` is a secret that no push made.
async fn only_our_own_secrets_change(aws: &Aws, store: &Store) -> Result<()> {
    let refused = send(store, &entry("foreign", b"ours", json!({}))?).await;
    assert_eq!(refused.map_err(|error| error.kind), Err(ErrorKind::Conflict));
    withdraw(store, "foreign").await?;
    assert_eq!(text(store, "foreign").await?, "theirs");

    push(store, "own", b"one", json!({"tags": {"team": "a", "tier": "1"}})).await?;
    let again =
        aws.operations(push(store, "own", b"one", json!({"tags": {"team": "a", "tier": "1"}}))).await?;
    assert!(again.iter().all(|name| ["Get", "List", "Describe"].iter().any(|verb| name.starts_with(verb))));
    push(store, "own", b"two", json!({"tags": {"team": "b"}})).await?;
    assert_eq!(text(store, "own").await?, "two");
    assert_eq!(text(store, "^own").await?, r#"{"managed-by":"keyfleet","team":"b"}"#);

    let mut late = store.draft("own").await?;
    push(store, "own", b"three", json!({})).await?;
    late.remove("");
    assert_eq!(late.save().await?, Saved::LostRace);
    withdraw(store, "own").await?;
    let withdrawn = value(store, "own").await;
    assert!(matches!(withdrawn, Ok(Found::Absent(_)) | Err(Error { kind: ErrorKind::Restorable, .. })));
    push(store, "own", b"back", json!({})).await?;
    assert_eq!(text(store, "own").await?, "back");
    Ok(())
}

#[tokio::test]
async fn pushes_to_aws_change_only_what_they_made() -> Result<()> {
    let aws = Aws::start().await?;
    SecretsManager(&aws).put("foreign", b"theirs", "prod").await?;
    ParameterStore(&aws).put("foreign", b"theirs", "prod").await?;

    let store = aws.open("SecretsManager", json!({})).await?;
    only_our_own_secrets_change(&aws, &store).await.context("Secrets Manager")?;
    push(&store, "bytes", &[0xff, 0], json!({"kmsKeyID": "alias/aws/secretsmanager"})).await?;
    assert_eq!(value(&store, "bytes").await?, Found::Value(vec![0xff, 0].into()));
    for property in ["db#user", "db#tls.key"] {
        push(&store, property, b"x", json!({"secretPushFormat": "string"})).await?;
    }
    let stored = async || {
        anyhow::Ok(aws.secrets("GetSecretValue", json!({"SecretId": "db"})).await?["SecretString"].take())
    };
    assert_eq!(stored().await?, r#"{"tls":{"key":"x"},"user":"x"}"#);
    withdraw(&store, "db#tls.key").await?;
    assert_eq!(stored().await?, r#"{"user":"x"}"#);

    let source = json!({"policySourceRef": {"kind": "ConfigMap", "name": "policy", "key": "json"}});
    let policy = json!({"Version": "2012-10-17", "Statement": []}).to_string();
    let guarded = entry("guarded", b"x", json!({"resourcePolicy": source}))?;
    send(&store, &Push { policy: Some(policy.clone().into()), ..guarded }).await?;
    assert_eq!(
        aws.secrets("GetResourcePolicy", json!({"SecretId": "guarded"})).await?["ResourcePolicy"],
        policy
    );

    let store = aws.open("ParameterStore", json!({})).await?;
    only_our_own_secrets_change(&aws, &store).await.context("Parameter Store")?;
    push(&store, "/team/db", b"one", json!({"secretType": "SecureString"})).await?;
    push(&store, "/team/db", b"two", json!({})).await?;
    let stored = aws.parameters("GetParameter", json!({"Name": "/team/db", "WithDecryption": true})).await?;
    assert_eq!([&stored["Parameter"]["Type"], &stored["Parameter"]["Value"]], ["SecureString", "two"]);
    Ok(())
}
