//! Go values with fields and methods, such as times, versions and certificates.

use std::any::Any;

use super::Value;
use crate::function::Function;

/// An immutable value of a named Go type.
pub(crate) trait Object: Any {
    /// As `%T` prints it: `time.Time`, `*semver.Version`.
    fn type_name(&self) -> &'static str;

    /// As `kindOf` prints it: `struct`, `ptr`, or `int` and `int64` for named integers.
    fn kind(&self) -> &'static str {
        "struct"
    }

    /// What the Go method `String` returns, if there is one. Otherwise the fields are printed.
    fn text(&self) -> Option<Vec<u8>> {
        None
    }

    /// The exported fields, in order.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// A method, bound to this value: `Function::pure(move |layout: Bytes| this.format(&layout))`.
    fn method(&self, _name: &str) -> Option<Function> {
        None
    }

    /// The number behind a named integer such as `time.Month` or `time.Duration`.
    fn integer(&self) -> Option<i64> {
        None
    }

    /// The string that the Go method `MarshalJSON` encodes, if there is one.
    fn json_text(&self) -> Option<Vec<u8>> {
        None
    }
}
