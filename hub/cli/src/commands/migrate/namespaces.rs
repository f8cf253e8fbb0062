//! Sets of namespaces, and the placements that reach exactly them.

use keyfleet_api::placement::{Operator, Requirement, Selector, is_pattern};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::names;

/// The API server gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const MAX_PARTS: usize = 16;

/// Those that any pattern or any selector matches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespaces {
    patterns: Vec<String>,
    selectors: Vec<Vec<Requirement>>,
}

impl Namespaces {
    pub fn new<'a>(patterns: Vec<String>, selectors: impl IntoIterator<Item = &'a Selector>) -> Self {
        let mut set = Self::default();
        patterns.iter().for_each(|pattern| set.add_pattern(pattern));
        for Selector { match_labels, match_expressions } in selectors {
            let labels =
                match_labels.iter().map(|(key, value)| requirement(key, Operator::In, vec![value.clone()]));
            set.add_selector(labels.chain(match_expressions.iter().cloned()).collect());
        }
        set
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `None` if that depends on its labels.
    pub fn includes(&self, namespace: &str) -> Option<bool> {
        let is_named = self.patterns.iter().any(|pattern| covers(pattern, namespace));
        (is_named || self.selectors.is_empty()).then_some(is_named)
    }

    fn add_pattern(&mut self, pattern: &str) {
        if !self.patterns.iter().any(|known| known == pattern) {
            self.patterns.push(pattern.to_owned());
        }
    }

    fn add_selector(&mut self, selector: Vec<Requirement>) {
        match &selector[..] {
            [] => return self.add_pattern("*"),
            [Requirement { key, operator: Operator::In, values }] if !values.is_empty() => {
                if key == NAME_LABEL && values.iter().all(|name| names::namespace(name).is_ok()) {
                    return values.iter().for_each(|name| self.add_pattern(name));
                }
                for known in &mut self.selectors {
                    if let [known] = &mut known[..]
                        && (&known.key, known.operator) == (key, Operator::In)
                    {
                        let new =
                            Vec::from_iter(values.iter().filter(|it| !known.values.contains(it)).cloned());
                        return known.values.extend(new);
                    }
                }
            }
            _ => {}
        }
        if !self.selectors.contains(&selector) {
            self.selectors.push(selector);
        }
    }

    /// Fails with the cause if patterns and selectors can't say it.
    pub fn intersection(&self, other: &Self) -> Result<Self, String> {
        for (wide, narrow) in [(self, other), (other, self)] {
            if wide.covers("*") {
                return Ok(narrow.clone());
            }
        }
        let mut shared = Self::default();
        for (side, rest) in [(self, other), (other, self)] {
            side.patterns.iter().filter(|it| rest.covers(it)).for_each(|it| shared.add_pattern(it));
            side.selectors
                .iter()
                .filter(|it| rest.selectors.contains(it))
                .for_each(|it| shared.add_selector(it.clone()));
        }
        let (ours, theirs) = (self.without(&shared), other.without(&shared));
        for pattern in &ours.patterns {
            if let Some(rival) = theirs.patterns.iter().find(|rival| may_overlap(pattern, rival)) {
                return Err(format!(
                    "no pattern is known to match just what both `{pattern}` and `{rival}` do"
                ));
            }
        }
        for (side, rest) in [(&ours, &theirs), (&theirs, &ours)] {
            for selector in rest.selectors.iter().filter(|_| !side.patterns.is_empty()) {
                shared.add_selector([selector.clone(), vec![side.by_name(Operator::In)?]].concat());
            }
        }
        for selector in &ours.selectors {
            theirs.selectors.iter().for_each(|other| shared.add_selector([&selector[..], other].concat()));
        }
        Ok(shared)
    }

    fn covers(&self, pattern: &str) -> bool {
        self.patterns.iter().any(|own| covers(own, pattern))
    }

    fn without(&self, shared: &Self) -> Self {
        Self {
            patterns: self.patterns.iter().filter(|it| !shared.covers(it)).cloned().collect(),
            selectors: self.selectors.iter().filter(|it| !shared.selectors.contains(it)).cloned().collect(),
        }
    }

    fn by_name(&self, operator: Operator) -> Result<Requirement, String> {
        match self.patterns.iter().find(|pattern| is_pattern(pattern)) {
            Some(pattern) => Err(format!("a placement can't narrow a selector by the pattern `{pattern}`")),
            None => Ok(requirement(NAME_LABEL, operator, self.patterns.clone())),
        }
    }

    /// The namespace fields of as many placements as it takes. They don't overlap, or they would conflict.
    pub fn parts(&self) -> Result<Vec<Value>, String> {
        if self.covers("*") {
            return Ok(vec![json!({"namespaces": ["*"]})]);
        }
        let mut first = json!({});
        if !self.patterns.is_empty() {
            first["namespaces"] = json!(self.patterns);
        }
        if let Some(selector) = self.selectors.first() {
            first["namespaceSelector"] = written(selector);
        }
        // A placement that names no namespace means the resource's own.
        let mut parts = Vec::from_iter((!self.is_empty()).then_some(first));
        for (index, selector) in self.selectors.iter().enumerate().skip(1) {
            let mut pieces = vec![selector.clone()];
            if !self.patterns.is_empty() {
                pieces[0].push(self.by_name(Operator::NotIn)?);
            }
            for earlier in &self.selectors[..index] {
                pieces =
                    pieces.iter().flat_map(|piece| subtract(piece, earlier)).take(MAX_PARTS + 1).collect();
                if parts.len() + pieces.len() > MAX_PARTS {
                    return Err(format!(
                        "it would take over {MAX_PARTS} placements; give the namespaces one label"
                    ));
                }
            }
            parts.extend(pieces.iter().map(|piece| json!({"namespaceSelector": written(piece)})));
        }
        Ok(parts)
    }
}

fn requirement(key: &str, operator: Operator, values: Vec<String>) -> Requirement {
    Requirement { key: key.to_owned(), operator, values }
}

/// One selector for each requirement of `other` that can be the first to fail.
fn subtract(selector: &[Requirement], other: &[Requirement]) -> Vec<Vec<Requirement>> {
    let (mut so_far, mut pieces) = (selector.to_vec(), Vec::new());
    for needed in other.iter().filter(|needed| !selector.contains(needed)) {
        let operator = match needed.operator {
            Operator::In => Operator::NotIn,
            Operator::NotIn => Operator::In,
            Operator::Exists => Operator::DoesNotExist,
            Operator::DoesNotExist => Operator::Exists,
        };
        pieces.push([so_far.clone(), vec![Requirement { operator, ..needed.clone() }]].concat());
        so_far.push(needed.clone());
    }
    pieces
}

fn written(selector: &[Requirement]) -> Value {
    let (mut fields, mut expressions) = (json!({}), Vec::new());
    for Requirement { key, operator, values } in selector {
        match &values[..] {
            [value]
                if *operator == Operator::In
                    && fields.get("matchLabels").is_none_or(|it| it[key].is_null()) =>
            {
                fields["matchLabels"][key] = json!(value);
            }
            [] => expressions.push(json!({"key": key, "operator": operator})),
            _ => expressions.push(json!({"key": key, "operator": operator, "values": values})),
        }
    }
    if !expressions.is_empty() {
        fields["matchExpressions"] = json!(expressions);
    }
    fields
}

/// Whether `wide` surely matches all that `narrow` does. A `?` can't stand in for a `*`.
fn covers(wide: &str, narrow: &str) -> bool {
    wide == narrow || (!(wide.contains('?') && narrow.contains('*')) && WildMatch::new(wide).matches(narrow))
}

/// For patterns of which neither covers the other.
fn may_overlap(one: &str, other: &str) -> bool {
    let agree = |(a, b): (char, char)| a == b;
    let are_plain = |(a, b): &(char, char)| ![a, b].iter().any(|it| matches!(it, '*' | '?'));
    is_pattern(one)
        && is_pattern(other)
        && one.chars().zip(other.chars()).take_while(are_plain).all(agree)
        && one.chars().rev().zip(other.chars().rev()).take_while(are_plain).all(agree)
}

#[cfg(test)]
mod tests {
    use keyfleet_api::placement::{Labels, Placement};

    use super::*;

    const NAMES: [&str; 5] = ["dev", "dev-1", "dev-eu", "prod", "prod-eu"];

    fn samples() -> Vec<(Vec<String>, Vec<Selector>)> {
        let patterns: [&[&str]; 7] =
            [&[], &["*"], &["dev", "prod"], &["dev-*"], &["dev-?"], &["*-eu"], &["dev-1", "prod*"]];
        let [a, other_a] = ["1", "2"].map(|value| json!({"matchLabels": {"a": value}}));
        let both = json!({"matchLabels": {"a": "2", "b": "1"}});
        let no_b = json!({"matchExpressions": [{"key": "b", "operator": "DoesNotExist"}]});
        let named = json!({"matchLabels": {NAME_LABEL: "prod"}});
        let selectors = [
            json!([]),
            json!([{}]),
            json!([a]),
            json!([no_b]),
            json!([a, other_a, named]),
            json!([both, no_b, a]),
        ];
        let sample = |patterns: &[&str], selectors: &Value| {
            (
                patterns.iter().map(ToString::to_string).collect(),
                serde_json::from_value(selectors.clone()).unwrap(),
            )
        };
        patterns.iter().flat_map(|patterns| selectors.iter().map(|it| sample(patterns, it))).collect()
    }

    fn reaches<'a>(
        patterns: &[String],
        selectors: impl IntoIterator<Item = &'a Selector>,
        labels: &Labels,
    ) -> bool {
        patterns.iter().any(|pattern| WildMatch::new(pattern).matches(&labels[NAME_LABEL]))
            || selectors.into_iter().any(|selector| selector.matches(labels))
    }

    #[test]
    fn each_namespace_of_an_intersection_is_in_one_placement_and_no_other_is_in_any() {
        let marks: [&[(&str, &str)]; 5] =
            [&[], &[("a", "1")], &[("b", "1")], &[("a", "2"), ("b", "1")], &[("a", "1"), ("b", "2")]];
        let labels = |name, marks: &[(&str, &str)]| -> Labels {
            marks
                .iter()
                .chain([&(NAME_LABEL, name)])
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect()
        };
        let namespaces = Vec::from_iter(NAMES.into_iter().flat_map(|name| marks.map(|it| labels(name, it))));
        let (samples, mut converted) = (samples(), 0);
        for (one, other) in samples.iter().flat_map(|one| samples.iter().map(move |other| (one, other))) {
            let [first, second] = [one, other].map(|it| Namespaces::new(it.0.clone(), &it.1));
            let Ok(parts) = first.intersection(&second).and_then(|shared| shared.parts()) else { continue };
            let parts: Vec<Placement> = serde_json::from_value(parts.into()).unwrap();
            for labels in &namespaces {
                let expected = reaches(&one.0, &one.1, labels) && reaches(&other.0, &other.1, labels);
                let found = parts.iter().filter(|it| reaches(&it.namespaces, &it.namespace_selector, labels));
                assert_eq!(found.count(), usize::from(expected), "{one:?} {other:?} {labels:?}");
            }
            converted += 1;
        }
        assert!(converted > samples.len().pow(2) / 2, "{converted}");
    }

    #[test]
    fn selectors_over_one_label_need_one_placement_and_too_many_others_are_refused() {
        let parts = |labels: Vec<Value>| {
            let selectors =
                labels.into_iter().map(|it| serde_json::from_value(json!({"matchLabels": it})).unwrap());
            Namespaces::new(Vec::new(), &Vec::<Selector>::from_iter(selectors)).parts()
        };
        let selector = json!({"matchExpressions": [{"key": "env", "operator": "In", "values": ["a", "b"]}]});
        assert_eq!(
            parts(vec![json!({"env": "a"}), json!({NAME_LABEL: "ops"}), json!({"env": "b"})]),
            Ok(vec![json!({"namespaces": ["ops"], "namespaceSelector": selector})])
        );
        assert!(
            parts((0..40).map(|n| json!({format!("a{n}"): "1", format!("b{n}"): "1"})).collect()).is_err()
        );
    }
}
