//! JSON as Go's `encoding/json` reads and writes it. Unlike `serde_json` it takes text that is not
//! UTF-8, and keeps every digit of a whole number.

mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::{Shape, Style, write};
