//! What reflector's annotations say.

use keyfleet_api::{
    Invalid,
    placement::{Labels, Operator, Requirement, Selector},
};

use crate::{commands::migrate::namespaces::Namespaces, input::Document};

pub const PREFIX: &str = "reflector.v1.k8s.emberstack.com/";

/// On a mirror, names its source.
pub const REFLECTS: &str = "reflector.v1.k8s.emberstack.com/reflects";

pub struct Annotations(Labels);

impl Annotations {
    pub fn of(document: &Document) -> Result<Self, Invalid> {
        document.check_metadata()?;
        document.strings("metadata.annotations").map(Self)
    }

    pub fn fault(cause: String) -> Invalid {
        Invalid::new("metadata.annotations", cause)
    }

    /// The namespace and name of its source, if it is a mirror.
    pub fn reflects(&self) -> Option<(&str, &str)> {
        self.text("reflects").split_once('/').map(|(namespace, name)| (namespace.trim(), name.trim()))
    }

    pub fn is_made_by_reflector(&self) -> bool {
        self.is_on("auto-reflects")
    }

    pub fn is_automatic(&self) -> bool {
        self.is_on("reflection-allowed") && self.is_on("reflection-auto-enabled")
    }

    /// Where it may have mirrors.
    pub fn allowed(&self) -> Result<Namespaces, Invalid> {
        if !self.is_on("reflection-allowed") {
            return Ok(Namespaces::default());
        }
        self.namespaces("reflection-allowed-namespaces")
    }

    /// Where reflector makes mirrors of it.
    pub fn automatic(&self) -> Result<Namespaces, Invalid> {
        if !self.is_automatic() {
            return Ok(Namespaces::default());
        }
        let shared = self.namespaces("reflection-auto-namespaces")?.intersection(&self.allowed()?);
        shared
            .map_err(|cause| Self::fault(format!("the allowed and the auto namespaces differ, and {cause}")))
    }

    fn text(&self, name: &str) -> &str {
        self.0.get(&format!("{PREFIX}{name}")).map_or("", String::as_str)
    }

    fn is_on(&self, name: &str) -> bool {
        self.text(name).trim().eq_ignore_ascii_case("true")
    }

    /// The list and its selector add up. With neither, it is all namespaces.
    fn namespaces(&self, name: &str) -> Result<Namespaces, Invalid> {
        let field = format!("metadata.annotations.{PREFIX}{name}");
        let (list, labels) = (self.text(name), self.text(&format!("{name}-selector")));
        let mut patterns = Vec::new();
        for expression in list.split(',').map(str::trim).filter(|expression| !expression.is_empty()) {
            let cause = format!("`{expression}` can't be carried over, as no glob is known to mean the same");
            patterns.extend(globs(expression).ok_or_else(|| Invalid::new(&field, cause))?);
        }
        let selector =
            selector(labels).ok_or_else(|| Invalid::new(field + "-selector", "is no label selector"))?;
        Ok(Namespaces::new(patterns, (list.is_empty() || !labels.is_empty()).then_some(&selector)))
    }
}

/// Reflector takes an expression's first match, which must be the whole name.
fn globs(expression: &str) -> Option<Vec<String>> {
    let bare = expression.strip_prefix('^').unwrap_or(expression);
    let bare = bare.strip_suffix('$').unwrap_or(bare);
    let bare = bare.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(bare);
    let choices: Vec<String> = bare.split('|').map(glob).collect::<Option<_>>()?;
    // In `dev|dev-2` the first choice hides the second.
    let hides = |(index, earlier): (usize, &String)| {
        let start = earlier.split(['*', '?']).next().unwrap_or_default();
        choices[index + 1..].iter().any(|later| {
            let later = later.split(['*', '?']).next().unwrap_or_default();
            later.starts_with(start) || start.starts_with(later)
        })
    };
    (!choices.iter().enumerate().any(hides)).then_some(choices)
}

fn glob(mut expression: &str) -> Option<String> {
    let mut glob = String::new();
    while let Some(next) = expression.chars().next() {
        let known = [(".*", "*"), (".+", "?*"), (".", "?"), (r"\-", "-")];
        let (read, written) =
            known.into_iter().find(|(read, _)| expression.starts_with(read)).or_else(|| {
                matches!(next, 'a'..='z' | '0'..='9' | '-').then(|| (&expression[..1], &expression[..1]))
            })?;
        glob.push_str(written);
        expression = &expression[read.len()..];
    }
    (!glob.is_empty()).then_some(glob)
}

/// In kubectl's notation. Blank text matches all.
fn selector(text: &str) -> Option<Selector> {
    let (mut selector, mut in_list) = (Selector::default(), false);
    let terms = text.split(|character| {
        in_list = character == '(' || (in_list && character != ')');
        character == ',' && !in_list
    });
    let word = |text: &str| {
        let is_word = text.trim().chars().all(|it| it.is_ascii_alphanumeric() || "-._/".contains(it));
        is_word.then(|| text.trim().to_owned())
    };
    let key = |text: &str| word(text).filter(|key| key.starts_with(|it: char| it.is_ascii_alphanumeric()));
    for term in terms.map(str::trim).filter(|term| !term.is_empty()) {
        let (name, operator, values) = if let Some((head, list)) = term.split_once('(') {
            let (name, operator) = match head.trim_end().rsplit_once(char::is_whitespace)? {
                (name, "in") => (name, Operator::In),
                (name, "notin") => (name, Operator::NotIn),
                _ => return None,
            };
            let values = Vec::from_iter(list.strip_suffix(')')?.split(',').filter(|value| !value.is_empty()));
            (name, operator, Some(values).filter(|values| !values.is_empty())?)
        } else if let Some((name, value)) = term.split_once("!=") {
            (name, Operator::NotIn, vec![value])
        } else if let Some((name, value)) = term.split_once("==").or(term.split_once('=')) {
            selector.match_labels.insert(key(name)?, word(value)?);
            continue;
        } else if let Some(name) = term.strip_prefix('!') {
            (name, Operator::DoesNotExist, Vec::new())
        } else {
            (term, Operator::Exists, Vec::new())
        };
        let values = values.into_iter().map(word).collect::<Option<_>>()?;
        selector.match_expressions.push(Requirement { key: key(name)?, operator, values });
    }
    (text.trim().is_empty() || selector != Selector::default()).then_some(selector)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_expression_with_an_equal_glob_is_converted() {
        for (expression, expected) in [
            ("dev", "dev"),
            (r"^team\-.*$", "team-*"),
            (".*-eu-.", "*-eu-?"),
            ("pr-.+", "pr-?*"),
            ("^(dev|prod-.*)$", "dev prod-*"),
        ] {
            assert_eq!(globs(expression).map(|it| it.join(" ")).as_deref(), Some(expected));
        }
        for expression in [
            "pr-[0-9]*",
            "dev-*",
            "*",
            "devs?",
            "a.*?",
            "dev|dev-2",
            ".*a|ab",
            "(a)|(b)",
            "^$",
            "Dev",
            "é",
            r"a\.b",
        ] {
            assert_eq!(globs(expression), None, "{expression}");
        }
    }

    #[test]
    fn selectors_are_read_in_every_form_or_not_at_all() {
        let read = selector("a=1, b == 2,c!=3,d in (4, 5),e notin(6),example.com/f,!g").unwrap();
        assert_eq!(read.to_string(), "a=1,b=2,c notin (3),d in (4,5),e notin (6),example.com/f,!g");
        for text in [",", "a in ()", "a in (1", "a near (1)", "=1", "!", "a b", "a>1"] {
            assert_eq!(selector(text), None, "{text}");
        }
    }

    #[test]
    fn copies_go_where_they_are_both_allowed_and_automatic() {
        let parts = |given: &[(&str, &str)]| {
            let all = [("allowed", "True"), ("auto-enabled", "true")].iter().chain(given);
            let all = all.map(|(name, value)| (format!("{PREFIX}reflection-{name}"), value.to_string()));
            Annotations(all.collect()).automatic().map(|it| json!(it.parts().unwrap()))
        };
        assert_eq!(parts(&[]), Ok(json!([{"namespaces": ["*"]}])));
        for nowhere in [("allowed", "false"), ("auto-enabled", "yes"), ("auto-namespaces", " , ")] {
            assert_eq!(parts(&[nowhere]), Ok(json!([])));
        }
        let lists = [("allowed-namespaces", "dev-.*, ops"), ("auto-namespaces", "dev-1,prod,dev-eu-.*")];
        assert_eq!(parts(&lists), Ok(json!([{"namespaces": ["dev-1", "dev-eu-*"]}])));
        let selected = ("auto-namespaces-selector", "tls");
        let selector = json!({"matchExpressions": [{"key": "tls", "operator": "Exists"}]});
        assert_eq!(parts(&[selected]), Ok(json!([{"namespaceSelector": selector}])));
        assert!(parts(&[lists[0], selected]).unwrap_err().cause.contains("`dev-*`"));
    }
}
