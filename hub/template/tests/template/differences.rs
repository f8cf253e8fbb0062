//! Where results differ from ESO's on purpose.

use crate::Setup;

#[test]
fn whole_numbers_keep_every_digit() {
    let huge = "9".repeat(400);
    for digits in ["1000000", "-12345678", "9007199254740993", "123456789012345678901234567890", &huge] {
        let mut setup = Setup::with([("json", format!(r#"{{"id": {digits}}}"#))]);
        for print in ["print", "toString", "toJson", "toYaml", r#"printf "%v""#, r#"printf "%.0f""#] {
            assert_eq!(setup.text(&format!("{{{{ (fromJson .json).id | {print} }}}}")), digits, "{print}");
        }
        assert_eq!(setup.text("{{ fromJson .json }}"), format!("map[id:{digits}]"));
    }
    let mut setup = Setup::default();
    assert_eq!(setup.text(r#"{{ fromJson "[1e21, 2000000.0]" }}"#), "[1000000000000000000000 2000000]");
    assert_eq!(
        setup.text(r#"{{ fromYaml "a: 98765432109876543210987" }}"#),
        "map[a:98765432109876543210987]"
    );
}

#[test]
fn whole_numbers_are_floats_that_compare_and_convert_exactly() {
    let source = r#"{{ $l := fromJson "[9007199254740992, 9007199254740993]" -}}
        {{ typeOf (last $l) }} {{ int64 (last $l) }} {{ lt (first $l) (last $l) }} {{ uniq $l | len }} {{ gt (first $l) 1.5 }}"#;
    assert_eq!(Setup::default().text(source), "float64 9007199254740993 true 2 true");
}

#[test]
fn keys_and_values_are_sorted() {
    let source = r#"{{ $d := dict "c" 1 "a" 3 }}{{ keys $d (dict "b" 0) }} {{ values $d }}"#;
    assert_eq!(Setup::default().text(source), "[a b c] [3 1]");
}
