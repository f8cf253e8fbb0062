use std::fs;

use super::*;
use crate::input;

const BASE: &str = "{apiVersion: external-secrets.io/v1beta1, kind: ExternalSecret, metadata: {name: db}}";
const TARGET: &str = "{group: external-secrets.io, kind: ExternalSecret}";

/// The names of the resources in `given`, each with the places that refuse it.
fn refusals(given: &str, files: &[(&str, &str)]) -> String {
    let top = tempfile::tempdir().unwrap();
    let top = top.path().canonicalize().unwrap();
    let base =
        [(".git/HEAD", ""), ("base/db.yaml", BASE), ("base/kustomization.yaml", "resources: [db.yaml]")];
    for (name, text) in base.iter().chain(files) {
        fs::create_dir_all(top.join(name).parent().unwrap()).unwrap();
        fs::write(top.join(name), text.replace("TARGET", TARGET).replace("BASE", BASE)).unwrap();
    }
    let paths = [top.join(given)];
    let mut documents = input::read(&paths).unwrap();
    let overlays = Overlays::find(&paths, &mut documents);
    let describe = |document: &Document| {
        let places =
            overlays.check(document).err().into_iter().flatten().map(|fault| format!(" {}", fault.field));
        document.name().to_owned() + &String::from_iter(places).replace(&format!("{}/", top.display()), "")
    };
    Vec::from_iter(documents.iter().filter(|it| rule::is_converted(it)).map(describe)).join(", ")
}

#[test]
fn every_way_to_select_esos_type_refuses_the_base_however_it_is_given() {
    for (field, item, file) in [
        ("patches", "{target: TARGET, patch: '[]'}", ""),
        ("patches", "{target: {group: 'external-.*', name: prod-db}, path: more.yaml}", "[]"),
        ("patches", "{target: {version: v1beta1, kind: ExternalSecret}, path: more.yaml}", "BASE"),
        ("patches", "{patch: 'BASE'}", ""),
        ("patches", "{path: more.yaml}", "BASE"),
        ("patchesStrategicMerge", "more.yaml", "BASE"),
        ("patchesStrategicMerge", "'BASE'", ""),
        ("patchesJson6902", "{target: TARGET, path: more.yaml}", "[]"),
        ("replacements", "{source: {kind: ConfigMap}, targets: [{select: TARGET}]}", ""),
        ("replacements", "{path: more.yaml}", "[{targets: [{select: {name: db}, reject: [TARGET]}]}]"),
        (
            "transformers",
            "more.yaml",
            "{apiVersion: builtin, kind: PatchTransformer, patch: '[]', target: TARGET}",
        ),
        ("configurations", "more.yaml", "namePrefix: [{path: spec/target/name, group: external-secrets.io}]"),
    ] {
        let overlay = format!("{{resources: [../../base], {field}: [{item}]}}");
        let files =
            [("overlays/prod/kustomization.yaml", overlay.as_str()), ("overlays/prod/more.yaml", file)];
        for given in [".", "base", "base/db.yaml"] {
            assert_eq!(
                refusals(given, &files),
                format!("db overlays/prod/kustomization.yaml: {field}[0]"),
                "{item}"
            );
        }
    }
}

#[test]
fn components_layers_and_deployers_are_followed() {
    let patches = "patches: [{target: TARGET, patch: '[]'}]";
    let layers = [
        ("eu/kustomization.yaml", "resources: [../base]"),
        ("prod/Kustomization", "{resources: [../eu], components: [../keys]}"),
        ("keys/kustomization.yml", patches),
    ];
    assert_eq!(refusals("base", &layers), "db keys/kustomization.yml: patches[0]");
    for deployer in [
        format!(
            "{{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, spec: {{path: ./base, {patches}}}}}"
        ),
        format!(
            "{{apiVersion: argoproj.io/v1alpha1, kind: Application, spec: {{source: {{path: base, kustomize: {{{patches}}}}}}}}}"
        ),
    ] {
        assert_eq!(refusals("base", &[("clusters/app.yaml", &deployer)]), "db clusters/app.yaml: patches[0]");
    }
}

#[test]
fn what_goes_on_applying_or_never_did_refuses_nothing() {
    for overlay in [
        "{resources: [../base], patches: [{target: {kind: ExternalSecret}, path: more.yaml}]}",
        "{resources: [../base], patches: [{target: {group: keyfleet.io, version: v1}, path: more.yaml}]}",
        "{resources: [../base], patches: [{target: {group: external-secrets.io, name: web}, path: more.yaml}]}",
        "{resources: [., ../prod], patches: [{target: TARGET, path: more.yaml}]}",
    ] {
        assert_eq!(
            refusals(".", &[("prod/kustomization.yaml", overlay), ("prod/more.yaml", BASE)]),
            "db",
            "{overlay}"
        );
    }
}
