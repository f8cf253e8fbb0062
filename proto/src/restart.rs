//! How `Restart.key_revisions` is written.

use crate::v1::Restart;

/// An object with more keys than this has no key revisions.
const MAX_KEYS: usize = 256;
const NAME_CHARS: usize = 4;
const VALUE_CHARS: usize = 8;

impl Restart {
    /// Each key comes as two hashes in hex: the SHA-256 of its name, and a keyed one of its value.
    pub fn set_key_revisions(&mut self, keys: impl ExactSizeIterator<Item = (String, String)>) {
        if keys.len() <= MAX_KEYS {
            self.key_revisions =
                keys.map(|(name, value)| format!("{name:.NAME_CHARS$}{value:.VALUE_CHARS$}")).collect();
        }
    }

    /// The part of a key revision, or of the SHA-256 of a key's name, that stands for the key.
    pub fn key_of(hex: &str) -> &str {
        hex.get(..NAME_CHARS).unwrap_or(hex)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_keys_are_told_apart() {
        for (count, expected) in [(MAX_KEYS, MAX_KEYS), (MAX_KEYS + 1, 0)] {
            let mut restart = Restart::default();
            restart.set_key_revisions((0..count).map(|_| ("a".repeat(64), "b".repeat(32))));
            assert_eq!(restart.key_revisions, vec!["aaaabbbbbbbb"; expected]);
        }
    }
}
