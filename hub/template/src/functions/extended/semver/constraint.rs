//! Version constraints as Helm reads them: `>=1.2, <2 || ~3.1 || 4.0 - 4.5`.

use super::version::{Pattern, Version};

/// Where one starts with another, the longer comes first.
const OPERATORS: [&str; 12] = ["!=", ">=", "=>", "<=", "=<", "~>", "=", ">", "<", "~", "^", ""];
const SPACES: [char; 5] = [' ', '\t', '\n', '\x0c', '\r'];

/// `None` if the constraint is malformed.
pub(super) fn satisfies(version: &Version, constraint: &str) -> Option<bool> {
    let mut satisfied = false;
    for alternative in constraint.split("||") {
        let terms = terms(alternative)?;
        let comparable = version.prerelease.is_empty()
            || terms.iter().any(|(_, bound)| !bound.version.prerelease.is_empty());
        satisfied |= comparable && terms.iter().all(|(operator, bound)| holds(version, operator, bound));
    }
    Some(satisfied)
}

fn terms(mut text: &str) -> Option<Vec<(&'static str, Pattern)>> {
    fn bound(text: &str) -> Option<(Pattern, &str)> {
        let text = text.trim_start_matches(SPACES);
        let (word, rest) =
            text.split_at(text.find(|c| c == ',' || SPACES.contains(&c)).unwrap_or(text.len()));
        Some((Version::parse_pattern(word)?, rest.trim_start_matches(SPACES)))
    }
    let mut terms = Vec::new();
    loop {
        text = text.trim_start_matches(SPACES);
        let operator = OPERATORS.into_iter().find(|operator| text.starts_with(operator))?;
        let (first, mut rest) = bound(&text[operator.len()..])?;
        match rest.strip_prefix('-').filter(|after| operator.is_empty() && after.starts_with(SPACES)) {
            Some(after) => {
                let (last, after) = bound(after)?;
                terms.extend([(">=", first), ("<=", last)]);
                rest = after;
            }
            None => terms.push((operator, first)),
        }
        if rest.is_empty() {
            return Some(terms);
        }
        text = rest.strip_prefix(',').unwrap_or(rest);
    }
}

fn holds(version: &Version, operator: &str, bound: &Pattern) -> bool {
    let (limit, given) = (&bound.version, bound.given);
    let order = version.compare(limit);
    let leading = |count: usize| version.numbers[..count].cmp(&limit.numbers[..count]);
    let partial = matches!(given, 1 | 2);
    match operator {
        "!=" if partial => leading(given).is_ne() || given == 2 && version.prerelease != limit.prerelease,
        "!=" => order.is_ne(),
        ">" if partial => leading(given).is_gt(),
        ">" => order.is_gt(),
        "<" => order.is_lt(),
        ">=" | "=>" => order.is_ge(),
        "<=" | "=<" if given == 3 => order.is_le(),
        "<=" | "=<" => leading(if given == 1 { 1 } else { 2 }).is_le(),
        "" | "=" if given == 3 => order.is_eq(),
        "^" => {
            let first_nonzero = limit.numbers.iter().position(|number| *number > 0).map(|index| index + 1);
            order.is_ge() && leading(first_nonzero.unwrap_or(if partial { given } else { 3 })).is_eq()
        }
        _ if !partial && limit.numbers == [0; 3] => order.is_ge(),
        _ => order.is_ge() && leading(given.min(2)).is_eq(),
    }
}
