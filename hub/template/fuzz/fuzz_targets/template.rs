//! Parses and renders any bytes. Nothing may panic, and no error may hold a value.

#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bytes::Bytes;
use keyfleet_template::{Budget, Cluster, Context, Error, Template, Usage};
use libfuzzer_sys::fuzz_target;

const SECRET: &str = "hunter2\u{2603}";

/// Has few steps left, so that a runaway does not hold up the search.
static BUDGET: LazyLock<Budget> = LazyLock::new(|| {
    let mut budget = Budget::default();
    render(b"{{ range 1950000 }}{{ end }}", &mut budget).expect("the loop is within the limit");
    budget
});

fn render(source: &[u8], budget: &mut Budget) -> Result<Vec<u8>, Error> {
    let data: BTreeMap<String, Bytes> = BTreeMap::from([
        ("password".into(), SECRET.into()),
        ("user".into(), "admin".into()),
        ("binary".into(), Bytes::from_static(b"\xff\x00a\xc3")),
        ("json".into(), r#"{"a":{"b":[1,2.5,"x",null,12345678901234567890]},"n":null,"i":7}"#.into()),
    ]);
    Template::parse(source)?.render(&mut Context {
        data: &data,
        missing_key_is_error: source.len().is_multiple_of(2),
        seed: [0; 32],
        now: jiff::Timestamp::UNIX_EPOCH,
        cluster: &Cluster { labels: [("a".into(), "b".into())].into(), ..Cluster::default() },
        usage: &mut Usage::default(),
        budget,
    })
}

fuzz_target!(|source: &[u8]| {
    if let Err(error) = render(source, &mut BUDGET.clone()) {
        assert!(!error.message.contains(SECRET));
    }
});
