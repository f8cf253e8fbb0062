//! Turns Rust functions into template functions, with Go's rules for passing arguments.
//!
//! | Go | Parameter | Result |
//! |---|---|---|
//! | `string` | `Bytes` | `Bytes`, `Vec<u8>`, `String`, `&'static str` |
//! | `int` | `i64` | `i64` |
//! | `uint32`, `float64`, `bool` | `u32`, `f64`, `bool` | `f64`, `bool` |
//! | `interface{}` | `Value` | `Value` |
//! | `[]interface{}`, `[]string` | `List` | `Vec<Value>`, `Vec<Bytes>` |
//! | `map[string]interface{}` | `Map` | `Map` |
//! | `...T` | `Rest<T>` | |
//! | A named type | Any `Object + Clone` | Any `Object` |
//! | `(T, error)` | | `Result<T>` |
//!
//! The budget pays here for reading each string parameter once and for the size of the result, unless
//! that is a `Value`. A function that works harder, or whose result can be many times its input,
//! goes to the budget itself before it starts.

use bytes::Bytes;

use crate::Budget;
use crate::env::Env;
use crate::error::{Fault, Result};
use crate::value::{List, ListType, Map, MapType, Object, Value};

/// An evaluated argument.
pub(crate) enum Argument {
    /// A number as written, which takes the type of its parameter.
    Constant(Value),
    Typed(Value),
    /// `nil`, or no value: it passes for a map, a list or an `interface{}`.
    Absent,
}

impl Argument {
    pub(crate) fn into_value(self) -> Value {
        match self {
            Self::Constant(value) | Self::Typed(value) => value,
            Self::Absent => Value::Nil,
        }
    }

    /// The error for an argument that is not of the Go type `wanted`.
    pub(crate) fn mismatch(self, wanted: &str) -> Fault {
        Fault::described(format!("expected {wanted}, got {}", self.into_value().type_name()))
    }

    fn whole_constant(&self) -> Option<i64> {
        match *self {
            Self::Constant(Value::Int(number)) => Some(number),
            Self::Constant(Value::Float(number) | Value::Complex(number, 0.0)) => {
                Some(number as i64).filter(|whole| *whole as f64 == number)
            }
            _ => None,
        }
    }
}

/// The type of one parameter.
pub(crate) trait FromArgument: Sized {
    fn from_argument(argument: Argument, budget: &mut Budget) -> Result<Self>;
}

impl FromArgument for Value {
    fn from_argument(argument: Argument, _: &mut Budget) -> Result<Self> {
        Ok(argument.into_value())
    }
}

impl FromArgument for Bytes {
    fn from_argument(argument: Argument, budget: &mut Budget) -> Result<Self> {
        match argument {
            Argument::Typed(Value::String(text)) => budget.read(text.len()).map(|()| text),
            other => Err(other.mismatch("string")),
        }
    }
}

impl FromArgument for i64 {
    fn from_argument(argument: Argument, _: &mut Budget) -> Result<Self> {
        match argument {
            Argument::Typed(Value::Int(number)) => Ok(number),
            other => other.whole_constant().ok_or_else(|| other.mismatch("int")),
        }
    }
}

impl FromArgument for u32 {
    fn from_argument(argument: Argument, _: &mut Budget) -> Result<Self> {
        // Go keeps the low bits of a constant that is too large.
        let number = argument.whole_constant().filter(|number| *number >= 0);
        number.map(|number| number as u32).ok_or_else(|| argument.mismatch("uint32"))
    }
}

impl FromArgument for f64 {
    fn from_argument(argument: Argument, _: &mut Budget) -> Result<Self> {
        let number = match &argument {
            Argument::Constant(Value::Int(number)) => Some(*number as f64),
            Argument::Constant(Value::Complex(number, 0.0)) => Some(*number),
            Argument::Constant(value) | Argument::Typed(value) => value.float(),
            Argument::Absent => None,
        };
        number.ok_or_else(|| argument.mismatch("float64"))
    }
}

impl FromArgument for bool {
    fn from_argument(argument: Argument, _: &mut Budget) -> Result<Self> {
        match argument {
            Argument::Typed(Value::Bool(value)) => Ok(value),
            other => Err(other.mismatch("bool")),
        }
    }
}

impl FromArgument for List {
    fn from_argument(argument: Argument, _: &mut Budget) -> Result<Self> {
        match argument {
            Argument::Typed(Value::List(list)) if list.list_type() == ListType::Any => Ok(list),
            Argument::Absent => Ok(List::nil(ListType::Any)),
            other => Err(other.mismatch(ListType::Any.name())),
        }
    }
}

impl FromArgument for Map {
    fn from_argument(argument: Argument, _: &mut Budget) -> Result<Self> {
        match argument {
            Argument::Typed(Value::Map(map)) if map.map_type() == MapType::Any => Ok(map),
            Argument::Absent => Ok(Map::nil()),
            other => Err(other.mismatch(MapType::Any.name())),
        }
    }
}

impl<T: Object + Clone> FromArgument for T {
    fn from_argument(argument: Argument, _: &mut Budget) -> Result<Self> {
        let value = argument.into_value();
        let wrong = || Fault::described(format!("a {} does not fit here", value.type_name()));
        value.downcast::<T>().cloned().ok_or_else(wrong)
    }
}

/// All remaining arguments.
pub(crate) struct Rest<T>(pub(crate) Vec<T>);

type Arguments = std::iter::Enumerate<std::vec::IntoIter<Argument>>;

/// One parameter, or the variadic rest.
pub(crate) trait Parameter: Sized {
    const IS_REST: bool;

    fn take(arguments: &mut Arguments, budget: &mut Budget) -> Result<Self>;
}

impl<T: FromArgument> Parameter for T {
    const IS_REST: bool = false;

    fn take(arguments: &mut Arguments, budget: &mut Budget) -> Result<Self> {
        let (index, argument) = arguments.next().ok_or("too few arguments")?;
        T::from_argument(argument, budget)
            .map_err(|fault| fault.within(format_args!("argument {}", index + 1)))
    }
}

impl<T: FromArgument> Parameter for Rest<T> {
    const IS_REST: bool = true;

    fn take(arguments: &mut Arguments, budget: &mut Budget) -> Result<Self> {
        (0..arguments.len()).map(|_| T::take(arguments, budget)).collect::<Result<_>>().map(Rest)
    }
}

/// The type of a result.
pub(crate) trait IntoValue {
    fn into_value(self, budget: &mut Budget) -> Result<Value>;
}

macro_rules! results {
    ($($type:ty: |$this:ident, $budget:pat_param| $body:expr;)*) => {$(
        impl IntoValue for $type {
            fn into_value(self, $budget: &mut Budget) -> Result<Value> {
                let $this = self;
                $body
            }
        }
    )*};
}

results! {
    Value: |value, _| Ok(value);
    bool: |value, _| Ok(Value::Bool(value));
    i64: |number, _| Ok(Value::Int(number));
    f64: |number, _| Ok(Value::Float(number));
    &'static str: |text, _| Ok(Value::string(text));
    Bytes: |text, budget| budget.allocate(text.len()).map(|()| Value::String(text));
    Vec<u8>: |text, budget| Bytes::from(text.into_boxed_slice()).into_value(budget);
    String: |text, budget| text.into_bytes().into_value(budget);
    Vec<Value>: |items, budget| budget.items(items.len() + 1).map(|()| Value::List(List::new(ListType::Any, items)));
    Vec<Bytes>: |items, budget| budget.items(items.len() + 1).map(|()| Value::strings(items));
    Map: |map, budget| budget.map(map.len()).map(|()| Value::Map(map));
}

impl<T: Object> IntoValue for T {
    fn into_value(self, budget: &mut Budget) -> Result<Value> {
        budget.items(1).map(|()| Value::object(self))
    }
}

impl<T: IntoValue> IntoValue for Result<T> {
    fn into_value(self, budget: &mut Budget) -> Result<Value> {
        self?.into_value(budget)
    }
}

type Body = dyn Fn(&mut Env<'_>, Vec<Argument>) -> Result<Value> + Send + Sync;

/// A template function or a bound method.
pub(crate) struct Function(Box<Body>);

impl Function {
    /// From a function of its arguments alone.
    pub(crate) fn pure<P>(function: impl Pure<P>) -> Self {
        Self(Box::new(move |env, arguments| function.call(env, arguments)))
    }

    /// From a function that takes `&mut Env` first.
    pub(crate) fn with_env<P>(function: impl WithEnv<P>) -> Self {
        Self(Box::new(move |env, arguments| function.call(env, arguments)))
    }

    pub(crate) fn call(&self, env: &mut Env<'_>, arguments: Vec<Argument>) -> Result<Value> {
        (self.0)(env, arguments)
    }
}

pub(crate) trait Pure<P>: Send + Sync + 'static {
    fn call(&self, env: &mut Env<'_>, arguments: Vec<Argument>) -> Result<Value>;
}

pub(crate) trait WithEnv<P>: Send + Sync + 'static {
    fn call(&self, env: &mut Env<'_>, arguments: Vec<Argument>) -> Result<Value>;
}

fn counted(arguments: Vec<Argument>, is_rest: &[bool]) -> Result<Arguments> {
    let is_variadic = is_rest.last() == Some(&true);
    let (wanted, given) = (is_rest.len() - usize::from(is_variadic), arguments.len());
    if given == wanted || (is_variadic && given > wanted) {
        return Ok(arguments.into_iter().enumerate());
    }
    let at_least = if is_variadic { "at least " } else { "" };
    Err(Fault::described(format!("wrong number of arguments: expected {at_least}{wanted}, got {given}")))
}

macro_rules! arities {
    ($(($($name:ident: $type:ident),*))*) => {$(
        impl<Func, Out, $($type),*> Pure<($($type,)*)> for Func
        where
            Func: Fn($($type),*) -> Out + Send + Sync + 'static,
            Out: IntoValue,
            $($type: Parameter,)*
        {
            fn call(&self, env: &mut Env<'_>, arguments: Vec<Argument>) -> Result<Value> {
                let _arguments = &mut counted(arguments, &[$($type::IS_REST),*])?;
                $(let $name = $type::take(_arguments, env.budget)?;)*
                self($($name),*).into_value(env.budget)
            }
        }

        impl<Func, Out, $($type),*> WithEnv<($($type,)*)> for Func
        where
            Func: Fn(&mut Env<'_>, $($type),*) -> Out + Send + Sync + 'static,
            Out: IntoValue,
            $($type: Parameter,)*
        {
            fn call(&self, env: &mut Env<'_>, arguments: Vec<Argument>) -> Result<Value> {
                let _arguments = &mut counted(arguments, &[$($type::IS_REST),*])?;
                $(let $name = $type::take(_arguments, env.budget)?;)*
                self(env, $($name),*).into_value(env.budget)
            }
        }
    )*};
}

arities! {
    ()
    (a: A)
    (a: A, b: B)
    (a: A, b: B, c: C)
    (a: A, b: B, c: C, d: D)
    (a: A, b: B, c: C, d: D, e: E)
    (a: A, b: B, c: C, d: D, e: E, f: F)
}
