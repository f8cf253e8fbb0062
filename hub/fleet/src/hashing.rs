//! Keyed hashes, with which no one outside the hub can test a guess at a value.

use keyfleet_proto::v1::ResourceRef;
use ring::hmac;

pub type Hash = [u8; 16];

#[derive(Clone)]
pub struct HashKey(hmac::Key);

impl HashKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    /// Includes the owner, so that one tenant can't reproduce the hashes of another.
    fn sign<const N: usize>(&self, purpose: &str, owner: &ResourceRef, parts: &[&[u8]]) -> [u8; N] {
        let mut context = hmac::Context::with_key(&self.0);
        for part in [purpose.as_bytes(), owner.to_string().as_bytes()].iter().chain(parts) {
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part);
        }
        let tag = context.sign();
        std::array::from_fn(|index| tag.as_ref()[index])
    }

    pub fn hash(&self, purpose: &str, owner: &ResourceRef, parts: &[&[u8]]) -> Hash {
        self.sign(purpose, owner, parts)
    }

    /// Decides the random output of a resource's templates.
    pub fn seed(&self, owner: &ResourceRef) -> [u8; 32] {
        self.sign("seed", owner, &[])
    }

    pub fn hex(&self, purpose: &str, owner: &ResourceRef, parts: &[&[u8]]) -> String {
        hex::encode(self.hash(purpose, owner, parts))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hashes are marked on targets, so a change of this one would rewrite every target of every user.
    #[test]
    fn a_hash_never_changes() {
        let owner = ResourceRef::new("ExternalSecret", "apps", "db");
        assert_eq!(HashKey::new(b"key").hex("object", &owner, &[b"{}"]), "4a9f40d01dda5c4474f17f5efcd126e2");
    }
}
