//! Writing and deleting a parameter.

use async_trait::async_trait;
use aws_sdk_ssm::types::{ParameterTier, ParameterType, ResourceTypeForTagging, Tag};
use base64::{Engine, prelude::BASE64_STANDARD};
use keyfleet_api::{
    Invalid, Validate,
    external_secret::StoreKind,
    push_secret::{Content, Push},
    value::SecretData,
};
use serde::Deserialize;
use serde_json::Value;

use super::ParameterStore;
use crate::{
    Error, ErrorKind, Saved,
    error::Failure,
    provider::{Entry, Marker, Tags, Writer, aws::pushing, incomplete_reply},
};

/// In the advanced tier. The standard one takes half.
const MAX_VALUE_BYTES: usize = 8192;

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Options {
    secret_type: Option<String>,
    #[serde(rename = "kmsKeyID", alias = "kmsKeyId")]
    kms_key_id: Option<String>,
    tier: Tier,
    encode_as_decoded: bool,
    tags: Tags,
    description: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Tier {
    #[serde(rename = "type")]
    name: Option<String>,
    policies: Option<Value>,
}

impl Validate for Options {
    fn validate(&self) -> Result<(), Invalid> {
        for (field, given, known) in [
            ("spec.secretType", &self.secret_type, ParameterType::values()),
            ("spec.tier.type", &self.tier.name, ParameterTier::values()),
        ] {
            if given.as_ref().is_some_and(|given| !known.contains(&given.as_str())) {
                return Err(Invalid::new(field, format!("must be one of {}", known.join(", "))));
            }
        }
        pushing::validate_tags(&self.tags)
    }
}

#[derive(PartialEq)]
struct Stored {
    arn: Option<String>,
    kind: Option<ParameterType>,
    tags: Tags,
    /// The value, under the empty name.
    members: SecretData,
}

struct ParameterEntry<'a> {
    service: &'a ParameterStore,
    name: &'a str,
    stored: Option<Stored>,
    options: Options,
}

#[async_trait]
impl Writer for ParameterStore {
    fn place(&self, push: &Push, _: StoreKind) -> Result<String, Error> {
        push.options::<Options>()?;
        pushing::place(&self.prefix, push, "/_.-")
    }

    fn has_properties(&self) -> bool {
        false
    }

    async fn inspect<'a>(&'a self, name: &'a str) -> Result<Box<dyn Entry + 'a>, Failure> {
        let stored = self.stored(name).await?;
        Ok(Box::new(ParameterEntry { service: self, name, stored, options: Options::default() }))
    }
}

impl ParameterStore {
    async fn stored(&self, name: &str) -> Result<Option<Stored>, Failure> {
        let parameter = match self.get(name).await {
            Err(failure) if failure.is(ErrorKind::Absent) => return Ok(None),
            parameter => parameter?,
        };
        let members = [(String::new(), parameter.value.ok_or_else(incomplete_reply)?.into())].into();
        Ok(Some(Stored { arn: parameter.arn, kind: parameter.r#type, tags: self.tags(name).await?, members }))
    }
}

impl ParameterEntry<'_> {
    /// Without an option, a SecureString stays one.
    fn kind(&self) -> ParameterType {
        let kept = self.stored.as_ref().and_then(|stored| stored.kind.clone());
        self.options.secret_type.as_deref().map(ParameterType::from).or(kept).unwrap_or(ParameterType::String)
    }

    fn has_other_kind(&self, stored: &Stored) -> bool {
        stored.kind != Some(self.kind())
    }

    /// A new parameter comes with its marker, so that no crash leaves one of ours unmarked.
    async fn put(&self, members: &SecretData) -> Result<Saved, Failure> {
        let (ParameterStore { client, keys, .. }, options) = (self.service, &self.options);
        let value = members.values().next().and_then(|value| str::from_utf8(value.expose()).ok());
        let call = (client.put_parameter().name(self.name).set_value(value.map(str::to_owned)))
            .r#type(self.kind())
            .set_key_id(options.kms_key_id.clone().filter(|_| self.kind() == ParameterType::SecureString))
            .set_tier(options.tier.name.as_deref().map(ParameterTier::from))
            .set_policies(options.tier.policies.as_ref().map(Value::to_string))
            .set_description(options.description.clone())
            .overwrite(self.stored.is_some())
            .set_tags(self.stored.is_none().then(|| tag_list(pushing::marked(&options.tags))));
        match call.send().await.map_err(keys.refusal("PutParameter")) {
            Err(refusal) if refusal.code == "ParameterAlreadyExists" => Ok(Saved::LostRace),
            reply => Ok(reply.map(|_| Saved::Done)?),
        }
    }

    async fn update(&self, stored: &Stored, members: &SecretData) -> Result<(), Failure> {
        let ParameterStore { client, keys, .. } = self.service;
        if *members != stored.members || self.has_other_kind(stored) {
            self.put(members).await?;
        }
        let (set, removed) = pushing::tag_changes(&stored.tags, &self.options.tags);
        if !removed.is_empty() {
            let call = client.remove_tags_from_resource().resource_type(ResourceTypeForTagging::Parameter);
            let call = call.resource_id(self.name).set_tag_keys(Some(removed));
            call.send().await.map_err(keys.refusal("RemoveTagsFromResource"))?;
        }
        if !set.is_empty() {
            let call = client.add_tags_to_resource().resource_type(ResourceTypeForTagging::Parameter);
            let call = call.resource_id(self.name).set_tags(Some(tag_list(set)));
            call.send().await.map_err(keys.refusal("AddTagsToResource"))?;
        }
        Ok(())
    }
}

#[async_trait]
impl Entry for ParameterEntry<'_> {
    fn members(&self) -> Option<&SecretData> {
        self.stored.as_ref().map(|stored| &stored.members)
    }

    fn marker(&self) -> Marker {
        self.stored.as_ref().map_or(Marker::None, |stored| pushing::marker(&stored.tags))
    }

    fn write(&mut self, pushes: &[&Push], members: &mut SecretData) -> Result<bool, Error> {
        let [push] = pushes else {
            return Err(Error::invalid("a parameter has no properties, so only one push can go to it"));
        };
        self.options = push.options()?;
        let value = match &push.content {
            Content::Whole(data) if !self.options.encode_as_decoded => {
                let encoded = data.iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value.expose())));
                encoded.collect::<Value>().to_string().into()
            }
            _ => push.value()?,
        };
        if !str::from_utf8(value.expose()).is_ok_and(|text| (1..=MAX_VALUE_BYTES).contains(&text.len())) {
            let cause = format!("Parameter Store takes 1 to {MAX_VALUE_BYTES} bytes of UTF-8");
            return Err(Error::invalid(format!("{}: {cause}", push.field)));
        }
        *members = [(String::new(), value)].into();
        Ok(self.stored.as_ref().is_some_and(|stored| {
            self.has_other_kind(stored)
                || pushing::tag_changes(&stored.tags, &self.options.tags) != Default::default()
        }))
    }

    async fn save(&self, members: Option<&SecretData>) -> Result<Saved, Failure> {
        let ParameterStore { client, keys, .. } = self.service;
        match (&self.stored, members) {
            (None, None) => {}
            (None, Some(members)) => return self.put(members).await,
            // AWS has no conditional write.
            _ if self.service.stored(self.name).await? != self.stored => return Ok(Saved::LostRace),
            (Some(stored), Some(members)) => self.update(stored, members).await?,
            (Some(_), None) => {
                client
                    .delete_parameter()
                    .name(self.name)
                    .send()
                    .await
                    .map_err(keys.refusal("DeleteParameter"))?;
            }
        }
        Ok(Saved::Done)
    }

    async fn identity(&self) -> Result<Option<String>, Failure> {
        Ok(self.stored.as_ref().and_then(|stored| stored.arn.clone()))
    }
}

fn tag_list(tags: Tags) -> Vec<Tag> {
    tags.into_iter().filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok()).collect()
}
