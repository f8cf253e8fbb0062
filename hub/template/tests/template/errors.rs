//! What errors say, and what they never say.

use crate::Setup;

#[test]
fn errors_give_the_position_and_the_cause() {
    for (source, expected) in [
        ("a\né {{ .absent }}", r#"line 2, column 6: map has no entry for key "absent""#),
        ("{{ 1 | nosuch }}", "line 1, column 8: function nosuch is not defined"),
        ("{{ $x }}", "line 1, column 4: variable $x is not defined"),
        ("\n\n {{ if 1 }}", "line 3, column 2: this has no {{ end }}"),
        ("a {{ 1", "line 1, column 3: unclosed action"),
        ("{{ upper }}", "line 1, column 4: upper: wrong number of arguments: expected 1, got 0"),
        (r#"{{ "a" | repeat (add 1 1) }}"#, "line 1, column 10: repeat: argument 1: expected int, got int64"),
        ("{{ print (div 1 0) }}", "line 1, column 11: div: division by zero"),
    ] {
        assert_eq!(Setup::default().error(source).to_string(), expected);
    }
}

#[test]
fn errors_never_hold_a_value() {
    let setup = || Setup::with([("secret", "hunter2"), ("number", "7654321")]);
    for source in [
        "{{ fail .secret }}",
        r#"{{ fail "hunter2" }}"#,
        "{{ mustFromJson .secret }}",
        "{{ .secret.field }}",
        "{{ range .secret }}{{ end }}",
        "{{ index (list) .secret }}",
        "{{ index (list) (atoi .number) }}",
        "{{ index (dict) .secret .secret }}",
        "{{ substr (atoi .number) 1 .secret }}",
        "{{ slice (list 1) .number }}",
        "{{ eq (list .secret) (list .secret) }}",
        "{{ lt .secret 1 }}",
        "{{ dig .secret .secret 1 (dict .secret .secret) }}",
        "{{ call .secret }}",
        "{{ until (atoi .number) }}",
    ] {
        let error = format!("{:?}", setup().error(source));
        assert!(!error.contains("hunter2") && !error.contains("7654321"), "{error}");
    }
    assert!(!setup().text(r#"{{ printf "a: *%s" .secret | fromYaml }}"#).contains("hunter2"));
}

#[test]
fn a_key_computed_from_a_value_is_not_shown_in_the_usage() {
    let mut setup = Setup::with([("secret", "h")]);
    setup.text("{{ get cluster.labels .secret }}");
    assert!(format!("{:?}", setup.usage).contains("keys: 1 }"));
}

#[test]
fn a_long_name_is_cut() {
    assert!(Setup::default().error(&format!("{{{{ .{} }}}}", "é".repeat(10_000))).message.len() < 200);
}
