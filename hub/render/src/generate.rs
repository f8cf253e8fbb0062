//! Makes the values of generators.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};
use keyfleet_api::{
    generator::{Generator, PasswordEncoding, PasswordSpec, SshKeySpec, SshKeyType},
    value::SecretData,
};
use rand::{
    CryptoRng,
    seq::{IndexedRandom, SliceRandom},
};
use ssh_key::{Algorithm, EcdsaCurve, LineEnding, PrivateKey, private::RsaKeypair};

use crate::tsig_key::SECRET;

#[derive(Debug, thiserror::Error)]
#[error("no key could be generated: {0}")]
pub struct NotGenerated(#[from] ssh_key::Error);

/// A large RSA key takes seconds.
pub fn generate(generator: &Generator, random: &mut impl CryptoRng) -> Result<SecretData, NotGenerated> {
    let entries = match generator {
        Generator::Password(spec) => {
            let keys = spec.secret_keys.clone().unwrap_or_else(|| vec!["password".to_owned()]);
            keys.into_iter().map(|key| (key, password(spec, random))).collect()
        }
        Generator::Uuid => {
            let mut bytes = [0; 16];
            random.fill_bytes(&mut bytes);
            vec![("uuid".to_owned(), uuid::Builder::from_random_bytes(bytes).into_uuid().to_string())]
        }
        Generator::SshKey(spec) => {
            let key = ssh_key(spec, random)?;
            vec![
                ("privateKey".to_owned(), key.to_openssh(LineEnding::LF)?.to_string()),
                ("publicKey".to_owned(), key.public_key().to_openssh()? + "\n"),
            ]
        }
        Generator::TsigKey(length) => {
            let mut bytes = vec![0; *length];
            random.fill_bytes(&mut bytes);
            vec![(SECRET.to_owned(), STANDARD.encode(bytes))]
        }
    };
    Ok(entries.into_iter().map(|(key, value)| (key, value.into())).collect())
}

fn password(spec: &PasswordSpec, random: &mut impl CryptoRng) -> String {
    let mut chosen = Vec::new();
    // Symbols go first, as `symbolCharacters` may take letters and digits from the other two.
    for (class, count) in spec.classes().into_iter().rev() {
        let mut class = Vec::from_iter(class);
        if !spec.allow_repeat {
            class.shuffle(random);
            class.sort_by_key(|character| chosen.contains(character));
            chosen.extend(class.into_iter().take(count));
        } else {
            chosen.extend((0..count).filter_map(|_| class.choose(random)));
        }
    }
    chosen.shuffle(random);
    let text = String::from_iter(chosen);
    match spec.encoding {
        PasswordEncoding::Raw => text,
        PasswordEncoding::Base64 => STANDARD.encode(text),
        PasswordEncoding::Base64Url => URL_SAFE.encode(text),
        PasswordEncoding::Base32 => data_encoding::BASE32.encode(text.as_bytes()),
        PasswordEncoding::Hex => data_encoding::HEXLOWER.encode(text.as_bytes()),
    }
}

fn ssh_key(spec: &SshKeySpec, random: &mut impl CryptoRng) -> ssh_key::Result<PrivateKey> {
    let ecdsa = |curve| Algorithm::Ecdsa { curve };
    let mut key = match (spec.key_type, spec.key_size) {
        (SshKeyType::Rsa, bits) => RsaKeypair::random(random, bits.unwrap_or(2048) as usize)?.into(),
        (SshKeyType::Ecdsa, Some(521)) => PrivateKey::random(random, ecdsa(EcdsaCurve::NistP521))?,
        (SshKeyType::Ecdsa, Some(384)) => PrivateKey::random(random, ecdsa(EcdsaCurve::NistP384))?,
        (SshKeyType::Ecdsa, _) => PrivateKey::random(random, ecdsa(EcdsaCurve::NistP256))?,
        (SshKeyType::Ed25519, _) => PrivateKey::random(random, Algorithm::Ed25519)?,
    };
    key.set_comment(spec.comment.as_str());
    Ok(key)
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use rand::{SeedableRng, rngs::StdRng};
    use serde_json::{Value, json};

    use super::*;

    fn made(kind: &str, spec: Value, seed: u64) -> BTreeMap<String, String> {
        let data =
            generate(&Generator::parse(kind, &spec).unwrap(), &mut StdRng::seed_from_u64(seed)).unwrap();
        data.into_iter()
            .map(|(key, value)| (key, String::from_utf8(value.expose().to_vec()).unwrap()))
            .collect()
    }

    #[test]
    fn a_default_password_has_exact_counts_and_no_repeat() {
        for seed in 0..200 {
            let password = &made("Password", json!({}), seed)["password"];
            let count = |class: fn(&char) -> bool| password.chars().filter(class).count();
            assert_eq!([count(char::is_ascii_alphabetic), count(char::is_ascii_digit)], [12, 6]);
            assert_eq!(BTreeSet::from_iter(password.chars()).len(), 24);
            assert!(!password.contains(['\'', ';']));
        }
    }

    #[test]
    fn each_key_has_its_own_password_which_is_encoded_afterwards() {
        let spec = json!({
            "length": 40, "digits": 0, "symbols": 38, "symbolCharacters": "é", "noUpper": true,
            "allowRepeat": true, "encoding": "base64url", "secretKeys": ["a", "b"],
        });
        let passwords = made("Password", spec, 1);
        assert_ne!(passwords["a"], passwords["b"]);
        let plain = String::from_utf8(URL_SAFE.decode(&passwords["a"]).unwrap()).unwrap();
        assert_eq!(
            (plain.matches('é').count(), plain.matches(|c: char| c.is_ascii_lowercase()).count()),
            (38, 2)
        );
    }

    #[test]
    fn what_cannot_be_made_is_refused_by_field() {
        for (kind, spec, field) in [
            ("Password", json!({"length": 4, "digits": 3, "symbols": 2}), "spec.length"),
            ("Password", json!({"length": 64}), "spec.digits"),
            ("Password", json!({"length": 5000, "allowRepeat": true}), "spec.length"),
            ("Password", json!({"digits": u32::MAX, "symbols": u32::MAX}), "spec.length"),
            ("Password", json!({"secretKeys": ["a", "a"]}), "spec.secretKeys[1]"),
            ("UUID", json!({"version": 7}), "spec.version"),
            ("SSHKey", json!({"keySize": 512}), "spec.keySize"),
            ("SSHKey", json!({"comment": "a\nssh-rsa AAAA"}), "spec.comment"),
        ] {
            assert_eq!(Generator::parse(kind, &spec).unwrap_err().field, field, "{spec}");
        }
    }

    #[test]
    fn a_uuid_is_version_4() {
        let text = &made("UUID", Value::Null, 1)["uuid"];
        assert_eq!((text.len(), text.parse::<uuid::Uuid>().unwrap().get_version_num()), (36, 4));
    }

    #[test]
    fn ssh_keys_come_in_pairs_of_the_type_asked_for() {
        for (key_type, size, prefix) in [
            ("rsa", None, "ssh-rsa "),
            ("ecdsa", Some(2048), "ecdsa-sha2-nistp256 "),
            ("ecdsa", Some(384), "ecdsa-sha2-nistp384 "),
            ("ecdsa", Some(521), "ecdsa-sha2-nistp521 "),
            ("ed25519", None, "ssh-ed25519 "),
        ] {
            let pair =
                made("SSHKey", json!({"keyType": key_type, "keySize": size, "comment": "deploy key"}), 1);
            let public = &pair["publicKey"];
            assert!(public.starts_with(prefix) && public.ends_with(" deploy key\n"), "{public}");
            let private = PrivateKey::from_openssh(&pair["privateKey"]).unwrap();
            assert_eq!(private.public_key().to_openssh().unwrap(), public.trim_end());
        }
    }
}
