//! `tests/recorded.jsonl` holds what the functions of ESO 2.9.0 gave, with a null `output` where they
//! failed. `tests/data.json` holds their input in base64: throwaway keys, and archives of them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bytes::Bytes;
use data_encoding::BASE64;
use x509_parser::pem::parse_x509_pem;

use super::{GoRegex, RegexError};
use crate::{Context, Error, Template, Usage};

static DATA: LazyLock<BTreeMap<String, Bytes>> = LazyLock::new(|| {
    let encoded: BTreeMap<String, String> = serde_json::from_str(include_str!("tests/data.json")).unwrap();
    encoded.into_iter().map(|(name, text)| (name, BASE64.decode(text.as_bytes()).unwrap().into())).collect()
});

fn render_with(seed: u8, data: &BTreeMap<String, Bytes>, source: &str) -> (Result<String, Error>, Usage) {
    let mut usage = Usage::default();
    let output = Template::parse(source.as_bytes()).unwrap().render(&mut Context {
        data,
        missing_key_is_error: true,
        seed: [seed; 32],
        now: "2026-01-02T03:04:05Z".parse().unwrap(),
        cluster: &Default::default(),
        usage: &mut usage,
        budget: &mut Default::default(),
    });
    (output.map(|bytes| String::from_utf8(bytes).unwrap()), usage)
}

fn render(source: &str) -> Result<String, Error> {
    render_with(7, &DATA, source).0
}

#[test]
fn results_are_those_of_eso() {
    let cases = Vec::from_iter(include_str!("tests/recorded.jsonl").lines());
    assert!(cases.len() > 400);
    for line in cases {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let source = case["template"].as_str().unwrap();
        assert_eq!(render(source).ok().as_deref(), case["output"].as_str(), "{source}");
    }
}

/// A change to any of these replaces users' passwords, keys and certificates when they upgrade.
#[test]
fn a_seed_gives_the_same_bytes_in_every_release() {
    for (action, expected) in [
        ("randAlphaNum 12", "omuIP7niRY24"),
        ("randAlpha 12", "oooONfnYvQqu"),
        ("randNumeric 12", "828895565200"),
        ("randAscii 12 | b64enc", "N3xuRltcJV1SSiVh"),
        ("randBytes 9", "9ACSeFeq9kEU"),
        ("randInt -1000000 1000000", "848308"),
        ("uuidv4", "f4009278-57aa-4641-94f5-61baacb37970"),
        ("shuffle `abcdefgh`", "fchbdage"),
        ("htpasswd `u` `pw` `bcrypt`", "u:$2a$10$7.AQcDco7iCS7UE4pJL3a.yINyDXyVQlZte21xz0pv.13E44Yudk."),
        ("encryptAES `k` `text`", "9ACSeFeq9kEU9WG6rLN5cNd2lxC0HjXwLGZ/6q71rnE="),
        ("genPrivateKey `rsa` | sha1sum", "21614568275a9d9871c206daab2de77ad3ceeae2"),
        ("genPrivateKey `dsa` | sha1sum", "6f3d7db1a4d3bdf8e8127b8d79553f2aacd5e6b5"),
        ("genPrivateKey `ecdsa` | sha1sum", "55d6e882a6a4b1d99b08b8c7135543617d6ca885"),
        ("genPrivateKey `ed25519` | sha1sum", "e4195f87b77bcf7facae499a3e710efce2359511"),
        ("print (genCA `a` 1) uuidv4 | sha1sum", "fbbecda2d0eec413a4c705f2398e879fbbd3df61"),
        ("genCAWithKey `a` 1 .sec1 | print | sha1sum", "d37b0ce09cc48cdcf7361ee39430dba6b78c39a1"),
        ("genCAWithKey `a` 1 .rootKey | print | sha1sum", "6505319711e075f9a1724ba35d2c89a6f033f2cc"),
        ("genCAWithKey `a` 1 .otherKey | print | sha1sum", "cc5538673c80a4df795ca521c1384289e5fee231"),
        (
            "genSelfSignedCertWithKey `a` (list `::1`) (list `b`) 1 .midKey | print | sha1sum",
            "95ef52ce430f0a2b60fbfd64b460e75b8c5aea81",
        ),
        (
            "fullPemToPkcs12Pass (print .leaf .mid) .key `pw` | sha1sum",
            "35b08a17e491ed82c9871009b87baf97e2968cde",
        ),
        ("pemTruststoreToPKCS12 .root | sha1sum", "f9999a72b0b43768327334aa8bf8e1e05bd967c8"),
    ] {
        assert_eq!(render(&format!("{{{{ {action} }}}}")).unwrap(), expected, "{action}");
    }
}

#[test]
fn another_seed_or_another_call_gives_other_bytes() {
    for action in ["randAlpha 20", "uuidv4", r#"genPrivateKey "ed25519""#, "pemToPkcs12 .mid .midKey"] {
        let source = format!("{{{{ {action} }}}}");
        assert_ne!(render_with(1, &DATA, &source).0.unwrap(), render_with(2, &DATA, &source).0.unwrap());
        assert_eq!(render(&format!("{{{{ eq ({action}) ({action}) }}}}")).unwrap(), "false");
    }
}

#[test]
fn htpasswd_verifies() {
    let line = render(r#"{{ htpasswd "ann" "secret" "bcrypt" }}"#).unwrap();
    assert!(bcrypt::verify("secret", line.strip_prefix("ann:").unwrap()).unwrap());
}

#[test]
fn only_what_reads_the_clock_records_that() {
    for (action, expected, reads_clock) in [
        ("now", "2026-01-02 03:04:05 +0000 UTC", true),
        ("ago 1767319384", "1h1m1s", true),
        (r#"htmlDate "1999-01-01""#, "2026-01-02", true),
        (r#"toDate "2006" "2023" | durationRound"#, "3y", true),
        (r#"genCAWithKey "a" 1 .midKey | empty"#, "false", true),
        ("htmlDate 0", "1970-01-01", false),
        (r#"durationRound "49h""#, "2d", false),
        ("pemToPkcs12 .mid .midKey | empty", "false", false),
    ] {
        let (output, usage) = render_with(7, &DATA, &format!("{{{{ {action} }}}}"));
        assert_eq!((&*output.unwrap(), usage.clock || usage.issue_date), (expected, reads_clock), "{action}");
    }
}

#[test]
fn the_deepest_regexp_in_a_deep_template_fits_a_thread_stack() {
    let search = format!(r#"{{{{ regexMatch "{}a{}" "a" }}}}"#, "(".repeat(82), ")+".repeat(82));
    let source = format!("{}{search}{}", "{{ if true }}".repeat(95), "{{ end }}".repeat(95));
    let thread = std::thread::Builder::new().stack_size(2 << 20).spawn(move || render(&source).unwrap());
    assert_eq!(thread.unwrap().join().unwrap(), "true");
}

#[test]
fn a_ca_with_two_certificates_and_some_passwords_fits_the_budget() {
    let output = render(
        r#"{{ $ca := genCA "ca" 10000 }}{{ $ca.Cert }}
{{- range list "server" "client" }}{{ (genSignedCert . nil (list .) 30 $ca).Cert }}{{ end }}
{{- range until 5 }}{{ htpasswd "user" "secret" "bcrypt" }}{{ end }}"#,
    )
    .unwrap();
    let (rest, ca) = parse_x509_pem(output.as_bytes()).unwrap();
    let (_, server) = parse_x509_pem(rest).unwrap();
    let (ca, server) = (ca.parse_x509().unwrap(), server.parse_x509().unwrap());
    assert!(ca.is_ca() && !server.is_ca());
    assert_eq!(server.issuer(), ca.subject());
    for (certificate, days) in [(&ca, 10_000), (&server, 30)] {
        assert_eq!(certificate.validity().not_before.timestamp(), 1_767_323_045);
        assert_eq!(certificate.validity().not_after.timestamp(), 1_767_323_045 + days * 86_400);
        ring::signature::UnparsedPublicKey::new(
            &ring::signature::RSA_PKCS1_2048_8192_SHA256,
            &ca.public_key().subject_public_key.data,
        )
        .verify(certificate.tbs_certificate.as_ref(), &certificate.signature_value.data)
        .unwrap();
    }
}

#[test]
fn expensive_work_ends_at_a_limit() {
    for source in [
        r#"{{ range until 1000 }}{{ bcrypt "x" }}{{ end }}"#,
        "{{ pkcs12key .twoMillionRounds }}",
        "{{ randAlpha 9000000000 }}",
        "{{ randBytes 9000000000 }}",
        r#"{{ regexMatch "[ab]{1000}c" (repeat 1000000 "a") }}"#,
        r#"{{ regexFindAll ".*[^A-Z]|[A-Z]" (repeat 100000 "A") -1 }}"#,
        r#"{{ regexReplaceAll "a" (repeat 10000 "a") (repeat 100000 "b") }}"#,
    ] {
        let message = render(source).unwrap_err().message;
        assert!(message.contains("limit"), "{source}: {message}");
    }
    assert!(render(r#"{{ regexMatch "\\pL{1000}" "a" }}"#).unwrap_err().message.contains("too large"));
}

#[test]
fn many_matches_in_a_large_value_fit_the_budget() {
    let source = r#"{{ regexReplaceAll "\\r?\\n" (repeat 2000 (printf "%064d\n" 0)) "" | len }}"#;
    assert_eq!(render(source).unwrap(), "128000");
}

#[test]
fn bad_input_is_an_error_that_does_not_show_it() {
    for action in [
        "b64dec $s",
        "b32dec $s",
        "hexdec $s",
        "urlParse (print `%` $s)",
        "urlJoin (dict `userinfo` (print $s `/`))",
        "semver $s",
        "semverCompare $s `1`",
        "mustToDate `2006` $s",
        "mustDateModify $s now",
        "regexFind $s ``",
        "pkcs12keyPass $s .legacy",
        "jwkPrivateKeyPem $s",
        "decryptAES $s (encryptAES `key` `text`)",
        "rsaDecrypt $s $s $s $s",
        "genSelfSignedCert `a` (list $s) nil 1",
    ] {
        let error = render(&format!("{{{{ $s := `hunter2(` }}}}{{{{ {action} }}}}")).unwrap_err();
        assert!(!error.to_string().contains("hunter"), "{error}");
    }
}

#[test]
fn damaged_keys_and_archives_never_panic() {
    let der = |name: &str| parse_x509_pem(&DATA[name]).unwrap().1.contents;
    let as_pem = r#"{{ $pem := printf "-----BEGIN X-----\n%s\n-----END X-----\n" (b64enc .input) }}"#;
    for (original, action) in [
        (DATA["plain"].to_vec(), "pkcs12cert .input"),
        (der("pkcs1"), "genCAWithKey `a` 1 $pem"),
        (der("midKey"), "genCAWithKey `a` 1 $pem"),
        (der("leaf"), "certSANs $pem"),
    ] {
        let mut refused = 0;
        for at in (0..original.len()).filter(|at| *at < 24 || at % 53 == 0) {
            let mut input = original.clone();
            input[at] ^= 0x81;
            let data = BTreeMap::from([("input".into(), input.into())]);
            refused +=
                usize::from(render_with(7, &data, &format!("{as_pem}{{{{ {action} | empty }}}}")).0.is_err());
        }
        assert!(refused > 5, "{action}");
    }
}

#[test]
fn go_regex_works_on_bytes() {
    let regex = GoRegex::new(r"(?P<word>\w+)/(.)").unwrap();
    assert!(regex.is_match(b"a/\xff"));
    assert!(!regex.is_match("é/a".as_bytes()));
    assert_eq!(regex.replace_all(b"\xfe ab/\xff!", b"$2-${word}$1x"), b"\xfe \xff-ab!");
    assert!(matches!(GoRegex::new("a(?=b)"), Err(RegexError::Syntax(_))));
    assert!(GoRegex::new(&format!("{}{}", "(".repeat(5000), ")".repeat(5000))).is_err());
    assert!(GoRegex::new(&format!("{}a{}", "(".repeat(80), ")+".repeat(80))).unwrap().is_match(b"a"));
}
