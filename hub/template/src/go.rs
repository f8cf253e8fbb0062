//! The parts of Go's standard library that decide what a template prints.

pub(crate) mod float;
pub(crate) mod format;
pub(crate) mod json;
pub(crate) mod number;
pub(crate) mod printf;
pub(crate) mod quote;
pub(crate) mod unicode;
