//! Reads any bytes as YAML, in both ways. Nothing may panic, and the two must agree on the keys.

#![no_main]

use keyfleet_template::yaml::{to_json, to_string_map};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &[u8]| {
    if let (Ok(strings), Ok(serde_json::Value::Object(json))) = (to_string_map(text), to_json(text)) {
        assert!(strings.keys().eq(json.keys()));
    }
});
