//! `keyfleet crds`

use anyhow::Result;

use crate::output;

pub fn run() -> Result<()> {
    output::write(&yaml()?).map(drop)
}

fn yaml() -> Result<String> {
    Ok(serde_saphyr::to_string_multiple(&keyfleet_api::crds())?)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn the_documents_read_back_unchanged() {
        let read: Vec<Value> = serde_saphyr::from_multiple(&super::yaml().unwrap()).unwrap();
        assert_eq!(json!(read), json!(keyfleet_api::crds()));
    }
}
