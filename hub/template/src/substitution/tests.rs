use super::*;

struct Fixed;

impl Variables for Fixed {
    fn get(&mut self, name: &str) -> Result<Option<Rc<str>>> {
        Ok(match name {
            "A" => Some("hunter2".into()),
            "P" => Some("a/b/é.txt".into()),
            "E" => Some("".into()),
            "BIG" => Some("x".repeat(1 << 20).into()),
            _ => None,
        })
    }
}

fn expand(text: &str) -> Result<String> {
    Substitution::default().expand(text, &mut Fixed).map(|expansion| expansion.text)
}

#[test]
fn each_form_gives_its_result() {
    for (text, wanted) in [
        ("$A $$ $${A} $$${A} \\${A} $", "$A $ ${A} $hunter2 \\hunter2 $"),
        ("${#P} ${A^} ${P^^}", "10 Hunter2 A/B/É.TXT"),
        ("${A:1:2} ${A: -2} ${A:1:-1} [${A:5:-5}${A:99}]", "un r2 unter []"),
        (
            "${P#*/} ${P##*/} ${P%/*} ${P%%/*} ${P%?.txt} ${A%[0-9]} ${A##*[^0-9]}",
            "b/é.txt é.txt a/b a a/b/ hunter 2",
        ),
        ("${P//\\//$$} ${A/#hun/} ${A/%2/${#A}} ${A/#/x}", "a$b$é.txt ter2 hunter7 xhunter2"),
        ("${E=a} ${U:-$$} ${A:=${U}} ${U:=${E:=b}c}", "a $$ hunter2 bc"),
    ] {
        assert_eq!(expand(text).as_deref(), Ok(wanted));
    }
}

#[test]
fn an_error_names_the_variable_and_no_value() {
    for (text, wanted) in [
        ("${A}${U^^}", "variable U is not set"),
        ("${A:${A}}", "variable A needs whole numbers"),
        ("${P:5}", "variable P is cut inside"),
        ("${P#[${A}}", "variable P has a malformed pattern"),
        ("${A:+x}", "variable A uses `:+`"),
        ("${A/x}", "variable A needs a `/`"),
        ("${A:=x", "variable A lacks its closing"),
    ] {
        let message = expand(text).unwrap_err().to_string();
        assert!(message.starts_with(wanted) && !message.contains("hunter"), "{message}");
    }
}

#[test]
fn nesting_size_and_work_are_bounded() {
    for (text, wanted) in [
        ("${U:=".repeat(100_000), "nested more than 16"),
        ("${BIG}".repeat(3), "over the limit of 2 MiB"),
        ("${BIG//x/${BIG}}".to_owned(), "over the limit of 2 MiB"),
        ("${BIG#${BIG}}".to_owned(), "limit on work"),
        ("${#BIG}".repeat(100), "limit on work"),
    ] {
        assert!(expand(&text).unwrap_err().to_string().contains(wanted), "{wanted}");
    }
}

#[test]
fn no_text_panics() {
    let pieces: Vec<_> = "${P ${A ${ } } $ : - 1 5 = # % / \\ [ ] ^ , * ? é".split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert!(!expand(&text).is_err_and(|error| error.to_string().contains("hunter")), "{text}");
    }
}
