//! What a render records of the cluster that it read.

use keyfleet_template::{Cluster, ClusterReads};

use crate::Setup;

pub(crate) fn cluster(name: &str, labels: &[(&str, &str)], variables: &[(&str, &str)]) -> Cluster {
    let map = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    };
    Cluster { name: name.into(), labels: map(labels), variables: map(variables) }
}

fn base() -> Cluster {
    cluster("one", &[("region", "eu"), ("tier", "a")], &[("DOMAIN", "x")])
}

fn reads(source: &str) -> ClusterReads {
    let mut setup = Setup { cluster: base(), ..Setup::default() };
    drop(setup.render(source));
    setup.usage.cluster
}

/// The changes to the cluster that would call for another render.
fn depends_on(source: &str) -> Vec<&'static str> {
    let changes = [
        ("name", Cluster { name: "two".into(), ..base() }),
        ("region", cluster("one", &[("region", "us"), ("tier", "a")], &[("DOMAIN", "x")])),
        ("tier", cluster("one", &[("region", "eu"), ("tier", "b")], &[("DOMAIN", "x")])),
        ("zone", cluster("one", &[("region", "eu"), ("tier", "a"), ("zone", "")], &[("DOMAIN", "x")])),
        ("DOMAIN", cluster("one", &[("region", "eu"), ("tier", "a")], &[("DOMAIN", "y")])),
    ];
    let reads = reads(source);
    let differs = |cluster: &Cluster| reads.fingerprint(cluster) != reads.fingerprint(&base());
    changes.iter().filter(|(_, cluster)| differs(cluster)).map(|(change, _)| *change).collect()
}

#[test]
fn looking_up_one_label_records_only_that() {
    for source in [
        "{{ cluster.labels.region }}",
        "{{ (cluster).labels.region }}",
        r#"{{ index cluster.labels "region" }}"#,
        r#"{{ index cluster "labels" "region" }}"#,
        r#"{{ get cluster.labels "region" }}"#,
        r#"{{ hasKey cluster.labels "region" }}"#,
        r#"{{ dig "labels" "region" "none" cluster }}"#,
        r#"{{ cluster.labels | dig "region" "none" }}"#,
        r#"{{ pick cluster.labels "region" }}{{ pluck "region" cluster.labels }}"#,
        "{{ $c := cluster }}{{ $l := $c.labels }}{{ $l.region }}",
        "{{ with cluster }}{{ with .labels }}{{ .region }}{{ end }}{{ end }}",
        r#"{{ define "t" }}{{ .labels.region }}{{ end }}{{ template "t" cluster }}"#,
        "{{ cluster.labels.region }}{{ if false }}{{ cluster.name }}{{ end }}",
    ] {
        assert_eq!(depends_on(source), ["region"], "{source}");
    }
    assert_eq!(depends_on("{{ cluster.name }}{{ cluster.variables.DOMAIN }}"), ["name", "DOMAIN"]);
}

#[test]
fn seeing_a_whole_map_records_all_of_it() {
    for function in
        ["print", "len", "keys", "toJson", "toYaml", "deepCopy", "merge (dict)", "list | print", "omit"]
    {
        let source = format!("{{{{ $_ := cluster.labels | {function} }}}}");
        assert_eq!(depends_on(&source), ["region", "tier", "zone"], "{source}");
    }
    assert_eq!(depends_on("{{ range cluster.variables }}{{ end }}"), ["DOMAIN"]);
    assert_eq!(depends_on("{{ cluster }}"), ["name", "region", "tier", "zone", "DOMAIN"]);
}

#[test]
fn a_missing_label_is_recorded_though_the_render_fails() {
    assert_eq!(depends_on("{{ cluster.labels.zone }}{{ cluster.name }}"), ["zone"]);
}

#[test]
fn with_tells_a_cluster_without_labels_from_one_with_others() {
    let reads = reads(r#"{{ with cluster.labels }}{{ get . "zone" }}{{ else }}none{{ end }}"#);
    assert_ne!(reads.fingerprint(&base()), reads.fingerprint(&cluster("one", &[], &[])));
}

#[test]
fn reads_add_up_over_templates() {
    let mut setup = Setup { cluster: base(), ..Setup::default() };
    setup.text("{{ $_ := cluster }}");
    assert!(setup.usage.cluster.is_empty());
    setup.text("{{ cluster.name }}");
    setup.text("{{ cluster.labels.tier }}");
    assert_eq!(setup.usage.cluster, reads("{{ cluster.labels.tier }}{{ cluster.name }}"));
}

#[test]
fn text_can_not_move_between_the_parts_of_a_fingerprint() {
    let reads = reads("{{ cluster }}");
    let fingerprint = |labels, variables| reads.fingerprint(&cluster("", labels, variables));
    assert_ne!(fingerprint(&[("a", "bc")], &[]), fingerprint(&[("ab", "c")], &[]));
    assert_ne!(fingerprint(&[("a", "b")], &[]), fingerprint(&[], &[("a", "b")]));
}
