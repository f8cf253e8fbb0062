//! Go's three ways to compare: `eq`, `lt` and `reflect.DeepEqual`.

use std::cmp::Ordering;
use std::rc::Rc;

use super::{Object, Value};
use crate::Budget;
use crate::error::{Fault, Result};

impl Value {
    /// `eq`, which takes integers of any type but no other mix of types.
    pub(crate) fn equals(&self, other: &Self, budget: &mut Budget) -> Result<bool> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Ok(a == b),
            (Self::Complex(a, i), Self::Complex(b, j)) => Ok(a == b && i == j),
            (Self::Nil, any) | (any, Self::Nil) => Ok(any.is_nil()),
            (Self::List(_), Self::List(_)) | (Self::Map(_), Self::Map(_))
                if self.is_nil() || other.is_nil() =>
            {
                Ok(self.is_nil() == other.is_nil())
            }
            (Self::Object(a), Self::Object(b)) if a.kind() == b.kind() && a.integer().is_none() => {
                if a.kind() == "ptr" { Ok(Rc::ptr_eq(a, b)) } else { objects_equal(&**a, &**b, 0, budget) }
            }
            _ => Ok(self.order(other, budget)? == Some(Ordering::Equal)),
        }
    }

    /// The order of two numbers or strings. NaN has none.
    pub(crate) fn order(&self, other: &Self, budget: &mut Budget) -> Result<Option<Ordering>> {
        if let (Self::String(a), Self::String(b)) = (self, other) {
            budget.read(a.len().min(b.len()))?;
            Ok(Some(a.cmp(b)))
        } else if let (Self::Whole(a), Self::Whole(b)) = (self, other)
            && a.nearest == b.nearest
        {
            budget.read(a.digits.len())?;
            let by_magnitude = (a.digits.len(), &a.digits).cmp(&(b.digits.len(), &b.digits));
            Ok(Some(if a.nearest < 0.0 { by_magnitude.reverse() } else { by_magnitude }))
        } else if let (Some(a), Some(b)) = (self.integer(), other.integer()) {
            Ok(Some(a.cmp(&b)))
        } else if let (Some(a), Some(b)) = (self.float(), other.float()) {
            Ok(a.partial_cmp(&b))
        } else {
            Err(Fault::described(format!("can't compare {} with {}", self.type_name(), other.type_name())))
        }
    }

    /// `reflect.DeepEqual`, for which values of different types always differ.
    pub(crate) fn deep_equals(&self, other: &Self, depth: usize, budget: &mut Budget) -> Result<bool> {
        budget.visit(depth)?;
        if self.type_name() != other.type_name() || self.is_nil() != other.is_nil() {
            return Ok(false);
        }
        match (self, other) {
            (Self::List(a), Self::List(b)) => {
                Ok(a.len() == b.len() && all_equal(a.iter().cloned().zip(b.iter().cloned()), depth, budget)?)
            }
            (Self::Map(a), Self::Map(b)) if a.is_same(b) => Ok(true),
            (Self::Map(a), Self::Map(b)) if a.len() != b.len() => Ok(false),
            (Self::Map(a), Self::Map(b)) => {
                let entries = a.entries(budget)?.into_iter().zip(b.entries(budget)?);
                let pairs = entries.flat_map(|(a, b)| [(Self::String(a.0), Self::String(b.0)), (a.1, b.1)]);
                all_equal(pairs, depth, budget)
            }
            (Self::Object(a), Self::Object(b)) => objects_equal(&**a, &**b, depth, budget),
            _ => self.equals(other, budget),
        }
    }

    fn is_nil(&self) -> bool {
        match self {
            Self::Nil => true,
            Self::List(list) => list.is_nil(),
            Self::Map(map) => map.is_nil(),
            _ => false,
        }
    }
}

fn all_equal(pairs: impl Iterator<Item = (Value, Value)>, depth: usize, budget: &mut Budget) -> Result<bool> {
    for (a, b) in pairs {
        if !a.deep_equals(&b, depth + 1, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn objects_equal(a: &dyn Object, b: &dyn Object, depth: usize, budget: &mut Budget) -> Result<bool> {
    budget.step(20)?;
    let identity = |object: &dyn Object| (object.type_name(), object.integer(), object.text());
    let fields = a.fields().into_iter().zip(b.fields()).map(|(a, b)| (a.1, b.1));
    Ok(identity(a) == identity(b) && all_equal(fields, depth, budget)?)
}
