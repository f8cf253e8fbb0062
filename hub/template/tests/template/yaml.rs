//! Reading YAML, where the recorded cases do not reach.

use keyfleet_template::yaml::{to_json, to_string_map};
use serde_json::json;

#[test]
fn keys_that_look_like_booleans_stay_as_written() {
    let text = b"n: 1\ny: no\non: {Off: on}";
    assert_eq!(to_json(text).unwrap(), json!({"n": 1, "y": false, "on": {"Off": true}}));
    let keys: Vec<_> = to_string_map(b"n: 1\ny: 2\nyes: 3").unwrap().into_keys().collect();
    assert_eq!(keys, ["n", "y", "yes"]);
}

#[test]
fn binary_values_keep_their_bytes() {
    assert_eq!(to_string_map(b"a: !!binary /wA=").unwrap()["a"], b"\xff\x00");
}

#[test]
fn errors_give_a_position_and_no_text() {
    let cases: [(&[u8], _); 6] = [
        (b"a: 1\nhunter2: [hunter2]", (2, 10)),
        (b"a: 1\nb: hunter2: x", (2, 11)),
        (b"a: !!int hunter2", (1, 10)),
        (b"a: *hunter2", (1, 4)),
        (b"a: 1\nb: hunter2\xff", (2, 11)),
        (b"hunter2", (1, 1)),
    ];
    for (text, position) in cases {
        let error = to_string_map(text).unwrap_err();
        assert_eq!((error.line, error.column), position, "{error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let doubling: String = (1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let deepening: String = (1..500).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    for text in [format!("a0: &a0 x\n{doubling}"), format!("a0: &a0 x\n{deepening}"), "- ".repeat(200)] {
        assert!(to_json(text.as_bytes()).unwrap_err().message.contains("too large"));
    }
    assert!(to_json("[".repeat(100_000).as_bytes()).is_err());
}
