//! Functions that rest on libraries: cryptography, dates, encodings, versions and regexps.

use super::Table;

pub(super) fn register(_table: &mut Table) {}
