use fastrand::Rng;
use serde_json::json;

use super::*;

fn set(mut object: Value, path: &str, value: Value) -> Result<Value, String> {
    Path::parse(path)?.set(&mut object, value).map(|()| object)
}

#[test]
fn missing_maps_are_created_and_lists_are_padded() {
    assert_eq!(set(json!({}), "a.b[1][0].C", json!(1)), Ok(json!({"a": {"b": [null, [{"C": 1}]]}})));
    assert_eq!(set(json!({"a": [1, 2]}), "a.[0]", json!(3)), Ok(json!({"a": [3, 2]})));
}

#[test]
fn a_top_level_field_is_replaced_and_a_deeper_map_is_merged_by_one_level() {
    let object = json!({"a": {"b": {"kept": 1, "c": {"lost": 1}}}});
    assert_eq!(set(object.clone(), "a", json!({"x": 1})), Ok(json!({"a": {"x": 1}})));
    assert_eq!(set(object.clone(), "a.b", json!({"c": {}})), Ok(json!({"a": {"b": {"kept": 1, "c": {}}}})));
    assert_eq!(set(object, "a.b", json!([1])), Ok(json!({"a": {"b": [1]}})));
}

#[test]
fn a_clash_names_where_it_is() {
    let clash = |path| set(json!({"a": [{"b": "text"}]}), path, json!(1)).unwrap_err();
    assert_eq!(clash("a[0].b.c"), r#""a[0].b" is already set to something other than a map"#);
    assert_eq!(clash("a[0][0]"), r#""a[0]" is already set to something other than a list"#);
}

#[test]
fn malformed_and_oversized_paths_are_refused() {
    let deep = ["a"; MAX_STEPS + 1].join(".");
    for path in ["", ".", "a.", "a..b", "[0].a", "a[", "a[]", "a[x]", "a[-1]", "a[0]b", "a[10001]", &deep] {
        assert!(Path::parse(path).is_err(), "{path}");
    }
    assert_eq!(Path::parse("a[10000]").unwrap().reach(), 10_002);
}

/// The text of a path, and the JSON pointer to the same place.
fn random_path(rng: &mut Rng) -> (String, String) {
    let (mut text, mut pointer) = ("spec".to_owned(), "/spec".to_owned());
    for _ in 0..rng.usize(1..5) {
        let (key, index) = (rng.char('a'..='c'), rng.usize(..3));
        let is_key = rng.usize(..4) > 0;
        text += &if is_key { format!(".{key}") } else { format!("[{index}]") };
        pointer += &if is_key { format!("/{key}") } else { format!("/{index}") };
    }
    (text, pointer)
}

#[test]
fn a_write_can_be_read_back_and_disturbs_nothing_beside_it() {
    let (mut successes, mut clashes) = (0, 0);
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut object = json!({"spec": {}});
        let mut written: Vec<(String, u32)> = Vec::new();
        for number in 0..20 {
            let (text, pointer) = random_path(&mut rng);
            let before = object.clone();
            if Path::parse(&text).unwrap().set(&mut object, number.into()).is_ok() {
                written.retain(|(earlier, _)| !earlier.starts_with(&pointer));
                written.push((pointer, number));
                successes += 1;
            } else {
                assert_eq!(object, before, "seed {seed}: {text}");
                clashes += 1;
            }
            for (pointer, number) in &written {
                assert_eq!(object.pointer(pointer), Some(&json!(number)), "seed {seed}: {text}");
            }
        }
    }
    assert!(successes > 1000 && clashes > 1000, "{successes} and {clashes}");
}

#[test]
fn any_text_is_refused_or_creates_no_more_than_its_reach() {
    fn count(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(|item| 1 + count(item)).sum(),
            Value::Object(members) => members.values().map(|member| 1 + count(member)).sum(),
            _ => 0,
        }
    }
    let pieces = ["a", "é", ".", "[", "]", "[1]", "7", "-", "\0"];
    let mut rng = Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..10_000 {
        let text: String = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        if let Ok(path) = Path::parse(&text) {
            assert_eq!(count(&set(json!({}), &text, json!(1)).unwrap()), path.reach(), "{text:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 1000, "{accepted}");
}
