//! Runaway templates end at a limit, and large honest ones do not.

use bytes::Bytes;
use keyfleet_template::Template;

use crate::Setup;

const MIB: usize = 1 << 20;

#[test]
fn runaway_templates_end_at_a_limit() {
    // Most steps are spent once and for all, to keep the test quick.
    let mut spent = Setup::default();
    spent.text("{{ range 1800000 }}{{ end }}");
    for source in include_str!("data/runaways.txt").lines() {
        let error = Setup { budget: spent.budget.clone(), ..Setup::default() }.error(source);
        assert!(error.message.contains("the limit of"), "{source}: {error}");
    }
}

#[test]
fn the_templates_of_a_resource_share_one_budget() {
    let mut setup = Setup::with([("big", vec![b'a'; MIB])]);
    for _ in 0..8 {
        assert_eq!(setup.render("{{ .big }}").unwrap().len(), MIB);
    }
    assert!(setup.error("x").message.contains("8 MiB of output"));
}

#[test]
fn a_mebibyte_passes_through_ordinary_functions() {
    let line = "Some text, with: a few words in it & a \"quote\" near its end.123\n";
    let text = Bytes::from(line.repeat(MIB / line.len()));
    assert_eq!(text.len(), MIB);
    for round_trip in [
        ".big | b64enc | b64dec",
        ".big | toJson | fromJson",
        r#"(dict "k" .big | toYaml | printf "%s\n" | fromYaml).k"#,
        r#".big | splitList "\n" | join "\n""#,
        r#".big | indent 2 | replace "\n  " "\n" | trimPrefix "  ""#,
        r#".big | replace "e" "%" | replace "%" "e""#,
        r#"and (.big | upper | lower | title | trim | quote | urlquery | sha256sum) .big"#,
    ] {
        let output = Setup::with([("big", text.clone())]).render(format!("{{{{ {round_trip} }}}}"));
        assert!(output.unwrap_or_else(|error| panic!("{round_trip}: {error}")) == text, "{round_trip}");
    }
}

#[test]
fn many_templates_over_many_keys_fit_the_budget() {
    let data = (0..5000).map(|n| (format!("key-{n}"), Bytes::from(n.to_string()))).collect();
    let mut setup = Setup { data, ..Setup::default() };
    for n in 0..5000 {
        assert_eq!(setup.text(&format!(r#"{{{{ index . "key-{n}" }}}}"#)), n.to_string());
    }
    let each = setup.text("{{ range $k, $v := . }}{{ $k | upper }}: {{ $v | quote }}\n{{ end }}");
    assert_eq!(each.lines().count(), 5000);
}

#[test]
fn the_source_is_bounded_in_size_and_nesting() {
    assert!(Template::parse(&vec![b'a'; MIB]).is_ok());
    for source in ["a".repeat(MIB + 1), "{{ if 1 }}".repeat(101), format!("{{{{ {} }}}}", "(".repeat(101))] {
        assert!(Setup::default().error(&source).message.contains("the limit of"));
    }
    let chain = format!("{{{{ if 0 }}}}{}{{{{ else }}}}last{{{{ end }}}}", "{{ else if 0 }}".repeat(1000));
    assert_eq!(Setup::default().text(&chain), "last");
}

#[test]
fn the_deepest_template_fits_a_small_stack() {
    let run = || {
        for function in
            ["toYaml $d | fromYaml", "toJson $d | fromJson", "deepEqual $d (deepCopy $d)", "merge $d $d"]
        {
            let source = format!(
                r#"{{{{ define "t" }}}}{{{{ if lt . 25 }}}}{{{{ template "t" add1 . }}}}{{{{ else }}}}
                {{{{ $d := dict "a" 1 }}}}{{{{ range 99 }}}}{{{{ $d = dict "a" $d }}}}{{{{ end }}}}
                {{{{ {}{function}{} }}}}{{{{ end }}}}{{{{ end }}}}{{{{ template "t" 0 }}}}"#,
                "print (".repeat(97),
                ")".repeat(97),
            );
            assert!(!Setup::default().text(&source).contains("Error"));
        }
        // Freeing a value takes no stack, however deep it is.
        Setup::default().text(r#"{{ $l := 1 }}{{ range 30000 }}{{ $l = list (dict "a" $l) }}{{ end }}"#);
    };
    std::thread::Builder::new().stack_size(2 * MIB).spawn(run).unwrap().join().unwrap();
}

#[test]
fn cycles_are_freed() {
    for cycle in [
        r#"set $d "self" $d"#,
        r#"set $d "self" (list (dict "up" $d))"#,
        r#"merge $d (dict "self" $d)"#,
        r#"set $d "self" $d | toJson"#,
        r#"set cluster.labels "up" (list cluster $d)"#,
    ] {
        let mut setup = Setup::with([("secret", vec![1; 100])]);
        drop(setup.render(format!(r#"{{{{ $d := dict "k" .secret }}}}{{{{ $_ := {cycle} }}}}"#)));
        assert!(setup.data["secret"].is_unique(), "{cycle}");
    }
}
