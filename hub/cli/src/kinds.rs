//! The kinds of resource that deliver objects.

use std::sync::LazyLock;

use keyfleet_api::{
    bundle::Bundle, external_secret::ExternalSecret, push_secret::PushSecret, tsig_key::TsigKey,
};
use kube::{CustomResourceExt, api::ApiResource};

/// A kind listed here works with every command.
pub static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    vec![Kind::of::<ExternalSecret>(), Kind::of::<Bundle>(), Kind::of::<PushSecret>(), Kind::of::<TsigKey>()]
});

#[derive(Debug, PartialEq)]
pub struct Kind {
    pub api: ApiResource,
    short_names: &'static [&'static str],
}

impl Kind {
    fn of<K: CustomResourceExt>() -> Self {
        Self { api: K::api_resource(), short_names: K::shortnames() }
    }

    /// Takes what kubectl takes: singular, plural or short name, in any case, with or without the group.
    pub fn find(word: &str) -> Option<&'static Self> {
        let word = word.to_ascii_lowercase();
        KINDS.iter().find(|kind| kind.answers_to(&word))
    }

    fn answers_to(&self, word: &str) -> bool {
        let ApiResource { group, version, kind, plural, .. } = &self.api;
        let name = match word.split_once('.') {
            None => word,
            Some((name, rest)) if rest == group || rest == format!("{version}.{group}") => name,
            Some(_) => return false,
        };
        name.eq_ignore_ascii_case(kind) || name == plural || self.short_names.contains(&name)
    }
}
