//! Tests of the template language, through the public API.
#![allow(clippy::unwrap_used, clippy::panic)]

mod cluster;
mod differences;
mod docs;
mod errors;
mod limits;
mod names;
mod properties;
mod recorded;
mod yaml;

use std::collections::BTreeMap;

use bytes::Bytes;
use keyfleet_template::{Budget, Cluster, Context, Error, Template, Usage};

/// What a `Context` borrows.
#[derive(Default)]
struct Setup {
    data: BTreeMap<String, Bytes>,
    is_lenient: bool,
    cluster: Cluster,
    usage: Usage,
    budget: Budget,
}

impl Setup {
    fn with<V: Into<Bytes>>(data: impl IntoIterator<Item = (&'static str, V)>) -> Self {
        Self {
            data: data.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            ..Self::default()
        }
    }

    fn render(&mut self, source: impl AsRef<[u8]>) -> Result<Vec<u8>, Error> {
        Template::parse(source.as_ref())?.render(&mut Context {
            data: &self.data,
            missing_key_is_error: !self.is_lenient,
            seed: [0; 32],
            now: jiff::Timestamp::UNIX_EPOCH,
            cluster: &self.cluster,
            usage: &mut self.usage,
            budget: &mut self.budget,
        })
    }

    fn text(&mut self, source: &str) -> String {
        String::from_utf8(self.render(source).unwrap_or_else(|error| panic!("{source}: {error}"))).unwrap()
    }

    fn error(&mut self, source: &str) -> Error {
        self.render(source).err().unwrap_or_else(|| panic!("{source:.200} did not fail"))
    }
}
