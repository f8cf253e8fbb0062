//! The values of a template, with the Go types that decide how they print, compare and convert.
//!
//! None of them implements `Debug`, since any may hold a secret.

mod collections;
mod object;

use std::rc::Rc;

use bytes::Bytes;

pub(crate) use collections::{List, ListType, Map, MapType};
pub(crate) use object::Object;

/// Cloning is cheap: text, lists, maps and objects are shared.
#[derive(Clone)]
pub(crate) enum Value {
    Nil,
    Bool(bool),
    /// Go's `int`, the type of literals. Go does not convert between it and `int64`.
    Int(i64),
    Int64(i64),
    /// What indexing a string gives.
    Uint8(u8),
    Uint64(u64),
    Float(f64),
    /// A whole number from JSON or YAML, in decimal. It is a `float64` that keeps all its digits.
    Whole(Rc<str>),
    Complex(f64, f64),
    String(Bytes),
    List(List),
    Map(Map),
    Object(Rc<dyn Object>),
}

impl Value {
    pub(crate) fn string(text: impl Into<Bytes>) -> Self {
        Self::String(text.into())
    }

    pub(crate) fn object(object: impl Object) -> Self {
        Self::Object(Rc::new(object))
    }

    /// A `[]string`.
    pub(crate) fn strings<T: Into<Bytes>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(List::new(ListType::String, items.into_iter().map(Self::string).collect()))
    }

    pub(crate) fn downcast<T: Object>(&self) -> Option<&T> {
        let Self::Object(object) = self else { return None };
        (&**object as &dyn std::any::Any).downcast_ref()
    }

    /// The value of any of Go's integer kinds.
    pub(crate) fn integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) | Self::Int64(number) => Some((*number).into()),
            Self::Uint8(number) => Some((*number).into()),
            Self::Uint64(number) => Some((*number).into()),
            Self::Object(object) => object.integer().map(Into::into),
            _ => None,
        }
    }

    /// The value of a `float64`.
    pub(crate) fn float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            Self::Whole(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    /// Whether `if` takes its first branch, which is also the opposite of `empty`.
    pub(crate) fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Float(_) | Self::Whole(_) => self.float() != Some(0.0),
            Self::Complex(real, imaginary) => *real != 0.0 || *imaginary != 0.0,
            Self::String(text) => !text.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
            _ => self.integer() != Some(0),
        }
    }

    /// What `%T` prints.
    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::List(list) => list.list_type().name(),
            Self::Map(map) => map.map_type().name(),
            Self::Object(object) => object.type_name(),
            _ => self.kind(),
        }
    }

    /// The name of Go's `reflect.Kind`.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) => "int64",
            Self::Uint8(_) => "uint8",
            Self::Uint64(_) => "uint64",
            Self::Float(_) | Self::Whole(_) => "float64",
            Self::Complex(..) => "complex128",
            Self::String(_) => "string",
            Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Object(object) => object.kind(),
        }
    }
}
