//! Reads whatever an API server can store, so that one object never makes a listing or a watch unreadable.
//!
//! The API server takes 10,000 levels of nesting and times up to the year 9999. Our parsers take neither.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{
    Api, Resource,
    api::{ListParams, PartialObjectMeta},
    core::Request,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

/// Takes the place of a member such as `spec` that can't be read.
pub const UNREADABLE: &str = "keyfleet can't read this";

/// serde_json gives a key that starts so a meaning of its own, and then refuses the text or parses a string as JSON.
const PRIVATE_KEY: &str = "\"$serde_json::private::";
const DEFUSED_KEY: &str = "\"$keyfleet::unreadable::";

/// Must come before the text is parsed in any way. Within a string a quote is escaped, and so matches nothing here.
pub(crate) fn defuse(text: &str) -> Cow<'_, str> {
    if !text.contains(PRIVATE_KEY) {
        return text.into();
    }
    let replace = |text: String, before| {
        text.replace(&format!("{before}{PRIVATE_KEY}"), &format!("{before}{DEFUSED_KEY}"))
    };
    ['{', ','].into_iter().fold(text.to_owned(), replace).into()
}

fn parse<T: DeserializeOwned>(text: &str) -> Option<T> {
    (!text.contains(DEFUSED_KEY)).then(|| serde_json::from_str(text).ok())?
}

/// An object that can't be read whole loses its `managedFields`, and each member that is still in the way becomes
/// [`UNREADABLE`].
pub fn decode<T: DeserializeOwned>(text: &str) -> kube::Result<T> {
    decode_defused(&defuse(text))
}

pub(crate) fn decode_defused<T: DeserializeOwned>(text: &str) -> kube::Result<T> {
    parse(text).map_or_else(|| salvage(text).map_err(kube::Error::SerdeError), Ok)
}

fn salvage<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    type Members<'a> = BTreeMap<String, &'a RawValue>;
    let mut object = serde_json::Map::new();
    for (name, member) in serde_json::from_str::<Members>(text)? {
        let member = match name.as_str() {
            "metadata" => {
                let mut metadata: Members = serde_json::from_str(member.get())?;
                metadata.remove("managedFields");
                serde_json::to_value(metadata)?
            }
            // The brackets stand for the level that the object itself takes.
            _ => parse::<[Value; 1]>(&format!("[{member}]"))
                .map_or_else(|| UNREADABLE.into(), |[member]| member),
        };
        object.insert(name, member);
    }
    T::deserialize(Value::Object(object))
}

/// One page of a listing.
pub struct Page<T> {
    pub items: Vec<T>,
    pub resource_version: String,
    /// What `ListParams::continue_token` must be for the next page, if there is one.
    pub next: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Position {
    pub resource_version: String,
    r#continue: String,
}

impl<T: DeserializeOwned> Page<T> {
    pub(crate) fn decode(body: &str) -> kube::Result<Self> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: Position,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let body = defuse(body);
        let List { metadata, items } = serde_json::from_str(&body).map_err(kube::Error::SerdeError)?;
        Ok(Self {
            items: items
                .into_iter()
                .flatten()
                .map(|item| decode_defused(item.get()))
                .collect::<Result<_, _>>()?,
            resource_version: metadata.resource_version,
            next: Some(metadata.r#continue).filter(|token| !token.is_empty()),
        })
    }
}

/// Like `Api::get`.
pub async fn get<K: Resource + Clone + DeserializeOwned>(api: &Api<K>, name: &str) -> kube::Result<K> {
    decode(&fetch(api, Request::new(api.resource_url()).get(name, &Default::default())).await?)
}

/// Like `Api::get_metadata`.
pub async fn get_metadata<K: Resource + Clone>(
    api: &Api<K>,
    name: &str,
) -> kube::Result<PartialObjectMeta<K>> {
    decode(&fetch(api, Request::new(api.resource_url()).get_metadata(name, &Default::default())).await?)
}

/// Like `Api::list`, with each item read as a `T`.
pub async fn list<T: DeserializeOwned>(
    api: &Api<impl Resource + Clone>,
    params: &ListParams,
) -> kube::Result<Page<T>> {
    Page::decode(&fetch(api, Request::new(api.resource_url()).list(params)).await?)
}

/// Like `Api::list_metadata`.
pub async fn list_metadata<K: Resource + Clone>(
    api: &Api<K>,
    params: &ListParams,
) -> kube::Result<Page<PartialObjectMeta<K>>> {
    Page::decode(&fetch(api, Request::new(api.resource_url()).list_metadata(params)).await?)
}

async fn fetch(
    api: &Api<impl Resource + Clone>,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> kube::Result<String> {
    api.clone().into_client().request_text(request.map_err(kube::Error::BuildRequest)?).await
}
