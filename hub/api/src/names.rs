//! What the API server takes as a name or a key.

/// Whether `c` may appear in a key of a Secret or ConfigMap.
pub fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_')
}

/// Whether the API server takes `key` as a key of a Secret or ConfigMap.
pub fn is_valid_key(key: &str) -> bool {
    (1..=253).contains(&key.len())
        && key.chars().all(is_key_character)
        && key != "."
        && !key.starts_with("..")
}

/// Whether `name` is a DNS subdomain, as the names of most objects must be.
pub fn is_valid_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Whether writing a Secret of this type gains an identity in the cluster.
pub fn is_identity_type(secret_type: &str) -> bool {
    matches!(secret_type, "kubernetes.io/service-account-token" | "bootstrap.kubernetes.io/token")
}
