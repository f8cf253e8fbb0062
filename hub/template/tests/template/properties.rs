//! Rules that hold for any input, tried on inputs drawn from fixed seeds.

use fastrand::Rng;
use keyfleet_template::{Cluster, yaml};

use crate::cluster::cluster;
use crate::{Setup, recorded};

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn bytes(rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(..24)).map(|_| rng.u8(..)).collect()
}

/// Text made of what is awkward in YAML and JSON.
fn awkward_text(rng: &mut Rng) -> String {
    const PIECES: &[&str] = &[
        " ",
        " ",
        "\n",
        "\t",
        "\r",
        ":",
        "#",
        "-",
        "'",
        "\"",
        "\\",
        "é",
        "😀",
        "yes",
        "1",
        "0x",
        ".",
        "~",
        "<",
        "[",
        "a rather long word or two",
    ];
    (0..rng.usize(..12)).map(|_| pick(rng, PIECES)).collect()
}

/// Cuts a piece out, or copies one in from `other`.
fn damage(rng: &mut Rng, text: &str, other: &str) -> Vec<u8> {
    let mut range = |length: usize| {
        let start = rng.usize(..=length);
        start..rng.usize(start..=length.min(start + 8))
    };
    let mut damaged = text.as_bytes().to_vec();
    damaged.splice(range(text.len()), other.as_bytes()[range(other.len())].iter().copied());
    damaged
}

#[test]
fn damaged_templates_give_the_same_result_twice_or_an_error_inside_the_source() {
    let (mut rng, cases) = (Rng::with_seed(1), recorded::cases("template"));
    let (mut rendered, mut failed) = (0, 0);
    for _ in 0..6000 {
        let [text, other] = [(); 2].map(|()| &cases[rng.usize(..cases.len())].0);
        let source = damage(&mut rng, text, other);
        let render = || Setup::with([("user", "hunter2"), ("json", "[1]")]).render(&source);
        let result = render();
        assert_eq!(result, render());
        let Err(error) = result else {
            rendered += 1;
            continue;
        };
        failed += 1;
        let line = source.split(|byte| *byte == b'\n').nth(error.line - 1).unwrap();
        assert!(
            (1..=line.len() + 1).contains(&error.column) && !error.message.contains("hunter2"),
            "{error}"
        );
    }
    assert!(rendered > 500 && failed > 500);
}

#[test]
fn damaged_yaml_that_reads_as_strings_has_the_same_keys_as_json() {
    let (mut rng, cases) = (Rng::with_seed(2), recorded::cases("yaml"));
    let mut compared = 0;
    for _ in 0..4000 {
        let [text, other] = [(); 2].map(|()| &cases[rng.usize(..cases.len())].0);
        let text = damage(&mut rng, text, other);
        if let (Ok(strings), Ok(serde_json::Value::Object(json))) =
            (yaml::to_string_map(&text), yaml::to_json(&text))
        {
            assert!(strings.keys().eq(json.keys()));
            compared += 1;
        }
    }
    assert!(compared > 400);
}

#[test]
fn any_bytes_pass_through_text_values_and_literals() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..1000 {
        let text: Vec<_> = bytes(&mut rng).into_iter().filter(|byte| *byte != b'{').collect();
        let value = [&bytes(&mut rng), pick(&mut rng, &["", "{{ .v }}", "%s"]).as_bytes()].concat();
        let mut setup = Setup::with([("v", value.clone())]);
        let source = [&text[..], b"{{ .v }}", &text].concat();
        assert_eq!(setup.render(source).unwrap(), [&text[..], &value, &text].concat());
        let literal = setup.render(r#"{{ printf "{{ %q }}" .v }}"#).unwrap();
        assert_eq!(setup.render(literal).unwrap(), value);
    }
}

#[test]
fn written_json_and_yaml_read_back_the_same() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..1000 {
        let [key, text] = [(); 2].map(|()| awkward_text(&mut rng));
        let expected = serde_json::json!({&key: [&text, {"k": &text}]});
        let mut setup = Setup::with([("json", expected.to_string())]);
        let json = setup.text("{{ fromJson .json | toPrettyJson }}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), expected);
        let written = setup.text("{{ fromJson .json | toYaml }}\n");
        // Go's library, too, writes this key so that it reads back as a merge.
        assert!(key == "<<" || yaml::to_json(written.as_bytes()).unwrap() == expected, "{written}");
    }
}

/// A template of nested blocks, and the output that it must give when dot is `dot`.
fn program(rng: &mut Rng, depth: usize) -> (String, Box<dyn Fn(u32) -> String>) {
    if depth == 0 {
        return match rng.bool() {
            true => ("x {{- /* gone */ -}} \n".repeat(2).trim_end().into(), Box::new(|_| "xx".into())),
            false => ("{{ . }}".into(), Box::new(|dot| dot.to_string())),
        };
    }
    let ((a, first), (b, second), n) = (program(rng, depth - 1), program(rng, depth - 1), rng.u32(..4));
    match rng.u8(..5) {
        0 => (format!("{a}{b}"), Box::new(move |dot| first(dot) + &second(dot))),
        1 => (
            format!("{{{{ if lt . {n} }}}}{a}{{{{ else }}}}{b}{{{{ end }}}}"),
            Box::new(move |dot| if dot < n { first(dot) } else { second(dot) }),
        ),
        2 => (
            format!("{{{{ with {n} }}}}{a}{{{{ else }}}}{b}{{{{ end }}}}"),
            Box::new(move |dot| if n > 0 { first(n) } else { second(dot) }),
        ),
        3 => (
            format!("{{{{ range 9 }}}}{{{{ if eq . {n} }}}}{{{{ break }}}}{{{{ end }}}}{a}{{{{ end }}}}"),
            Box::new(move |_| (0..n).map(&first).collect()),
        ),
        _ => {
            (
                format!("{{{{ range $i := {n} }}}}{a}{{{{ $i }}}}{{{{ else }}}}{b}{{{{ end }}}}"),
                Box::new(move |dot| {
                    if n > 0 { (0..n).map(|i| first(i) + &i.to_string()).collect() } else { second(dot) }
                }),
            )
        }
    }
}

#[test]
fn nested_blocks_follow_a_simple_model() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..400 {
        let (body, expected) = program(&mut rng, 4);
        let source = format!(r#"{{{{ block "b" 2 }}}}{body}{{{{ end }}}}"#);
        assert_eq!(Setup::default().text(&source), expected(2), "{source}");
    }
}

#[test]
fn clusters_with_equal_fingerprints_get_equal_results() {
    const MAPS: &[&str] = &["cluster.labels", "cluster.variables", "cluster", "$m", "(dict \"a\" \"1\")"];
    const ACTIONS: &[&str] = &[
        "A.a",
        "get A \"b\"",
        "get A (get B \"a\" | toString)",
        "len A",
        "empty A",
        "A",
        "keys A B",
        "$m = A",
        "$m = default A B",
        "$m = or A B",
        "$m = merge A B",
        "$m = mergeOverwrite A B",
        "$m = unset A \"a\"",
        "$m = set A \"a\" B",
        "$m = pick A \"a\"",
        "deepEqual A B",
        "uniq (list A B) | len",
        "hasKey A \"a\"",
        "compact (list A B) | len",
        "dig \"labels\" \"a\" 0 A",
        "not $m",
        "cluster.name",
    ];
    let labels: [&[(&str, &str)]; 5] =
        [&[], &[("a", "1")], &[("a", "b")], &[("b", "")], &[("a", "1"), ("b", "2")]];
    let clusters: Vec<Cluster> =
        (0..20).map(|n| cluster(["one", "two"][n / 10], labels[n % 5], labels[n / 5 % 2])).collect();
    let mut rng = Rng::with_seed(6);
    for _ in 0..400 {
        let mut source = String::from("{{ $m := cluster.labels }}");
        for _ in 0..rng.usize(1..4) {
            let action =
                pick(&mut rng, ACTIONS).replace('A', pick(&mut rng, MAPS)).replace('B', pick(&mut rng, MAPS));
            source += &format!("{{{{ {action} }}}}");
        }
        let run = |cluster: &Cluster| {
            let mut setup = Setup { cluster: cluster.clone(), ..Setup::default() };
            (setup.render(&source), setup.usage.cluster)
        };
        let runs: Vec<_> = clusters.iter().map(run).collect();
        for (first, (result, reads)) in clusters.iter().zip(&runs) {
            for (second, (other_result, _)) in clusters.iter().zip(&runs) {
                if reads.fingerprint(first) == reads.fingerprint(second) {
                    assert_eq!(result, other_result, "{source} on {first:?} and {second:?}");
                }
            }
        }
    }
}
