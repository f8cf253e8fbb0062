//! `semver` and `semverCompare`. The `semver` crate follows Cargo's rules, which differ from Helm's.

mod constraint;
mod version;

use std::cmp::Ordering;

use bytes::Bytes;
use version::Version;

use super::getter;
use crate::error::Result;
use crate::function::Function;
use crate::functions::Table;
use crate::value::{Object, Value};

/// Keeps every operation on a version cheap.
const MAX_BYTES: usize = 1024;

pub(super) fn register(table: &mut Table) {
    table.pure("semver", |text: Bytes| parse(&text));
    table.with_env(
        "semverCompare",
        |env: &mut crate::env::Env<'_>, wanted: Bytes, version: Bytes| -> Result<bool> {
            env.budget.step(wanted.len())?;
            let satisfied = constraint::satisfies(&parse(&version)?, short_text(&wanted)?);
            Ok(satisfied.ok_or("the version constraint is not valid")?)
        },
    );
}

fn short_text(text: &[u8]) -> Result<&str> {
    let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_BYTES);
    Ok(text.ok_or("a version or constraint must be text of at most 1024 bytes")?)
}

fn parse(text: &[u8]) -> Result<Version> {
    Ok(Version::parse(short_text(text)?).ok_or("not a semantic version")?)
}

impl Object for Version {
    fn type_name(&self) -> &'static str {
        "*semver.Version"
    }

    fn kind(&self) -> &'static str {
        "ptr"
    }

    fn text(&self) -> Option<Vec<u8>> {
        Some(self.to_string().into())
    }

    fn json_text(&self) -> Option<Vec<u8>> {
        self.text()
    }

    fn method(&self, name: &str) -> Option<Function> {
        let number = |number: u64| getter(move || Value::Uint64(number));
        let text = |text: String| getter(move || text.clone());
        let version = |version: Self| getter(move || version.clone());
        let order = |test: fn(Ordering) -> bool| {
            let this = self.clone();
            Function::pure(move |other: Self| test(this.compare(&other)))
        };
        let setter = |is_valid: fn(&str) -> bool, field: fn(&mut Self) -> &mut String| {
            let this = self.clone();
            Function::pure(move |text: Bytes| -> Result<Self> {
                let text = Some(short_text(&text)?).filter(|text| text.is_empty() || is_valid(text));
                let text = text.ok_or("not a valid part of a semantic version")?;
                Ok(this.with(|next| *field(next) = text.into()))
            })
        };
        Some(match name {
            "Major" => number(self.numbers[0]),
            "Minor" => number(self.numbers[1]),
            "Patch" => number(self.numbers[2]),
            "Prerelease" => text(self.prerelease.clone()),
            "Metadata" => text(self.metadata.clone()),
            "Original" => text(self.original.clone()),
            "String" => text(self.to_string()),
            "IncMajor" => version(self.increment(0)),
            "IncMinor" => version(self.increment(1)),
            "IncPatch" => version(self.increment(2)),
            "SetPrerelease" => setter(version::is_prerelease, |version| &mut version.prerelease),
            "SetMetadata" => setter(version::is_metadata, |version| &mut version.metadata),
            "LessThan" => order(Ordering::is_lt),
            "LessThanEqual" => order(Ordering::is_le),
            "GreaterThan" => order(Ordering::is_gt),
            "GreaterThanEqual" => order(Ordering::is_ge),
            "Equal" => order(Ordering::is_eq),
            "Compare" => {
                let this = self.clone();
                Function::pure(move |other: Self| this.compare(&other) as i64)
            }
            _ => return None,
        })
    }
}
