//! Semantic versions, read loosely: a leading `v` is allowed, and `1.2` means `1.2.0`.

use std::cmp::Ordering;
use std::fmt;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Version {
    /// Major, minor and patch.
    pub numbers: [u64; 3],
    pub prerelease: String,
    pub metadata: String,
    pub original: String,
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_metadata(text: &str) -> bool {
    text.split('.')
        .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'))
}

pub(super) fn is_prerelease(text: &str) -> bool {
    is_metadata(text)
        && !text.split('.').any(|part| part.len() > 1 && part.starts_with('0') && is_number(part))
}

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_pattern(text).filter(|pattern| !pattern.has_wildcard).map(|pattern| pattern.version)
    }

    /// Also takes `x`, `X` or `*` for a number.
    pub fn parse_pattern(text: &str) -> Option<Pattern> {
        let mut rest = text.strip_prefix('v').unwrap_or(text);
        let mut suffix = |mark: char, is_valid: fn(&str) -> bool| match rest.split_once(mark) {
            Some((head, tail)) => {
                rest = head;
                is_valid(tail).then(|| tail.to_owned())
            }
            None => Some(String::new()),
        };
        let (metadata, prerelease) = (suffix('+', is_metadata)?, suffix('-', is_prerelease)?);
        let version = Self { numbers: [0; 3], prerelease, metadata, original: text.into() };
        let mut pattern = Pattern { version, given: 0, has_wildcard: false };
        for (index, part) in rest.split('.').enumerate() {
            let number = pattern.version.numbers.get_mut(index)?;
            if matches!(part, "x" | "X" | "*") {
                pattern.has_wildcard = true;
            } else if !is_number(part) {
                return None;
            } else if !pattern.has_wildcard {
                *number = part.parse().ok()?;
                pattern.given += 1;
            }
        }
        Some(pattern)
    }

    /// Precedence, in which metadata plays no part.
    pub fn compare(&self, other: &Self) -> Ordering {
        fn rank(prerelease: &str) -> impl Iterator<Item = Result<u64, &str>> {
            prerelease.split('.').map(|part| part.parse().map_err(|_| part))
        }
        self.numbers
            .cmp(&other.numbers)
            .then(self.prerelease.is_empty().cmp(&other.prerelease.is_empty()))
            .then_with(|| rank(&self.prerelease).cmp(rank(&other.prerelease)))
    }

    /// The next release at the place `index` of `numbers`.
    pub fn increment(&self, index: usize) -> Self {
        let mut numbers = self.numbers;
        if index < 2 || self.prerelease.is_empty() {
            numbers[index] = numbers[index].wrapping_add(1);
            numbers[index + 1..].fill(0);
        }
        self.with(|next| *next = Self { numbers, ..Self::default() })
    }

    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut next = self.clone();
        change(&mut next);
        next.original = format!("{}{next}", if self.original.starts_with('v') { "v" } else { "" });
        next
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}")?;
        for (mark, text) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !text.is_empty() {
                write!(f, "{mark}{text}")?;
            }
        }
        Ok(())
    }
}

/// A version in a constraint. Numbers that are left out or wildcards are zero.
pub(super) struct Pattern {
    pub version: Version,
    /// How many leading numbers are spelled out.
    pub given: usize,
    has_wildcard: bool,
}
