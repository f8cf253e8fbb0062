//! The examples in the manual.

use crate::Setup;
use crate::cluster::cluster;

#[test]
fn the_examples_give_what_the_manual_says() {
    let manual = include_str!("../../../../docs/templates.md").replace("\\|", "|");
    let rows = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `{{")?.strip_suffix("` |")?.split_once("` | `"));
    let mut examples = 0;
    for (source, expected) in rows {
        let data =
            [("user", "app"), ("password", "p@ss/1"), ("tls.key", "KEY"), ("config", r#"{"id":12345678}"#)];
        let cluster = cluster("paris", &[("region", "eu")], &[("DOMAIN", "example.com")]);
        assert_eq!(Setup { cluster, ..Setup::with(data) }.text(&format!("{{{{{source}")), expected);
        examples += 1;
    }
    assert_eq!(examples, manual.matches("\n| `{{").count());
    assert!(examples > 0);
}
