//! `keyfleet crds`

use anyhow::Result;
use serde_json::json;

use crate::output;

pub fn run() -> Result<()> {
    output::write(&yaml()).map(drop)
}

fn yaml() -> String {
    output::yaml::documents(&keyfleet_api::crds().iter().map(|crd| json!(crd)).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn the_documents_read_back_unchanged() {
        let read: Vec<Value> = serde_saphyr::from_multiple(&super::yaml()).unwrap();
        assert_eq!(json!(read), json!(keyfleet_api::crds()));
    }
}
