//! From a key to its path in Vault's API.

use keyfleet_api::external_secret::RemoteRef;

use crate::{Error, http::segments, provider::Key};

#[derive(Hash)]
pub(super) struct Mount {
    /// `None` if each key starts with its mount.
    pub path: Option<String>,
    pub is_versioned: bool,
}

impl Mount {
    pub fn locate(&self, reference: &RemoteRef) -> Result<Key, Error> {
        let version = if self.is_versioned { reference.version.as_str() } else { "" };
        if !version.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Error::invalid("the version must be a whole number"));
        }
        let name = match &self.path {
            Some(mount) => self.below(mount, &reference.key)?,
            None => self.anywhere(&reference.key)?,
        };
        Ok(Key { name, version: version.trim_start_matches('0').to_owned() })
    }

    fn below(&self, mount: &str, key: &str) -> Result<String, Error> {
        let infix = if self.is_versioned { "data/" } else { "" };
        let key = match key.strip_prefix(mount).and_then(|rest| rest.strip_prefix('/')) {
            Some(rest) => rest.strip_prefix(infix).unwrap_or(rest),
            None => key,
        };
        match segments(key)?.join("/") {
            key if key.is_empty() => Err(Error::invalid("names no secret")),
            key => Ok(format!("{mount}/{infix}{key}")),
        }
    }

    fn anywhere(&self, key: &str) -> Result<String, Error> {
        let mut path = segments(key)?;
        match path[..] {
            [] | [_] => return Err(Error::invalid("must start with its mount, as the store has no path")),
            // These would hand the store's own token to whoever may use the store.
            ["auth" | "sys", ..] | [.., "auth", "token", "lookup" | "lookup-self"] => {
                return Err(Error::invalid("is a path of Vault itself, not of a secrets engine"));
            }
            _ => {}
        }
        if self.is_versioned && !path[1..path.len() - 1].contains(&"data") {
            path.insert(1, "data");
        }
        Ok(path.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(mount: Option<&str>, is_versioned: bool, key: &str) -> Option<String> {
        let mount = Mount { path: mount.map(str::to_owned), is_versioned };
        mount.locate(&RemoteRef { key: key.to_owned(), ..RemoteRef::default() }).ok().map(|key| key.name)
    }

    #[test]
    fn every_spelling_of_a_key_gives_one_path() {
        for key in ["a/b", "/a//b/", "kv/x/a/b", "kv/x/data/a/b"] {
            assert_eq!(path(Some("kv/x"), true, key).unwrap(), "kv/x/data/a/b");
        }
        for key in ["kv/a/b", "kv/data/a/b"] {
            assert_eq!(path(None, true, key).unwrap(), "kv/data/a/b");
        }
        assert_eq!(path(Some("kv"), true, "data/a").unwrap(), "kv/data/data/a");
        assert_eq!(path(Some("kv"), true, "kvs/a").unwrap(), "kv/data/kvs/a");
        assert_eq!(path(None, true, "kv/data").unwrap(), "kv/data/data");
        assert_eq!(path(Some("kv"), false, "kv/data/a").unwrap(), "kv/data/a");
        assert_eq!(path(None, false, "kv/a").unwrap(), "kv/a");
    }

    #[test]
    fn a_key_stays_in_its_mount() {
        for key in ["../other/a", "a/../../b", ".\t./a", "./a", "", "/", "kv/"] {
            assert_eq!(path(Some("kv"), false, key), None, "{key:?}");
        }
        for key in ["kv", "/auth/token/lookup-self", "team/auth/token/lookup-self", "sys/mounts"] {
            assert_eq!(path(None, false, key), None, "{key:?}");
        }
    }
}
