//! Arithmetic. Integers wrap round, and what is no number counts as 0.

mod decimal;

use bytes::Bytes;

use self::decimal::Decimal;
use super::Table;
use crate::Budget;
use crate::env::Env;
use crate::error::Result;
use crate::function::{Argument, FromArgument, Rest};
use crate::go::format::to_text;
use crate::go::number::{parse_float, parse_integer, split_sign, truncate};
use crate::value::{List, ListType, Value};

pub(super) fn register(table: &mut Table) {
    table.with_env("atoi", atoi);
    table.pure("int", |Integer(number)| number);
    table.pure("int64", |Integer(number)| Value::Int64(number));
    table.pure("float64", |Float(number)| number);
    table.with_env("toDecimal", |env: &mut Env, value: Value| -> Result<Value> {
        let text = to_text(&value, env.budget)?;
        Ok(Value::Int64(i64::from_str_radix(digits(&text, env.budget)?, 8).unwrap_or(0)))
    });

    table.pure("add1", |Integer(number)| Value::Int64(number.wrapping_add(1)));
    table.pure("add", |terms: Rest<Integer>| fold(Integer(0), terms, i64::wrapping_add));
    table.pure("sub", |Integer(a), Integer(b)| Value::Int64(a.wrapping_sub(b)));
    table.pure("mul", |first: Integer, rest: Rest<Integer>| fold(first, rest, i64::wrapping_mul));
    table.pure("div", |Integer(a), Integer(b)| divisor(b).map(|b| Value::Int64(a.wrapping_div(b))));
    table.pure("mod", |Integer(a), Integer(b)| divisor(b).map(|b| Value::Int64(a.wrapping_rem(b))));
    table.pure("max biggest", |first: Integer, rest: Rest<Integer>| fold(first, rest, i64::max));
    table.pure("min", |first: Integer, rest: Rest<Integer>| fold(first, rest, i64::min));

    table.with_env("add1f", |env: &mut Env, a: Float| exactly(a, Rest(vec![Float(1.0)]), Decimal::plus, env));
    table
        .with_env("addf", |env: &mut Env, terms: Rest<Float>| exactly(Float(0.0), terms, Decimal::plus, env));
    table
        .with_env("subf", |env: &mut Env, a: Float, rest: Rest<Float>| exactly(a, rest, Decimal::minus, env));
    table
        .with_env("mulf", |env: &mut Env, a: Float, rest: Rest<Float>| exactly(a, rest, Decimal::times, env));
    table.with_env("divf", |env: &mut Env, a: Float, rest: Rest<Float>| exactly(a, rest, Decimal::over, env));
    table.pure("maxf", |Float(first), Rest(rest): Rest<Float>| {
        rest.iter().fold(first, |a, b| greater(a, b.0))
    });
    table.pure("minf", |Float(first), Rest(rest): Rest<Float>| {
        rest.iter().fold(first, |a, b| -greater(-a, -b.0))
    });
    table.pure("ceil", |Float(number)| number.ceil());
    table.pure("floor", |Float(number)| number.floor());
    table.pure("round", round);

    table.with_env("until", |env: &mut Env, count: i64| until(env, 0, count, if count < 0 { -1 } else { 1 }));
    table.with_env("untilStep", until);
    table.with_env("seq", sequence);
}

/// Any value, cast to an integer.
pub(super) struct Integer(pub(super) i64);

impl FromArgument for Integer {
    fn from_argument(argument: Argument, budget: &mut Budget) -> Result<Self> {
        Ok(Self(match argument.into_value() {
            Value::Bool(value) => value.into(),
            Value::Float(number) => truncate(number),
            Value::Whole(whole) => digits(whole.digits.as_bytes(), budget)?.parse().unwrap_or(i64::MIN),
            Value::String(text) => {
                let number = parse_integer(without_fraction(digits(&text, budget)?));
                number.and_then(|number| number.try_into().ok()).unwrap_or(0)
            }
            other => other.integer().unwrap_or(0) as i64,
        }))
    }
}

/// Any value, cast to a float.
struct Float(f64);

impl FromArgument for Float {
    fn from_argument(argument: Argument, budget: &mut Budget) -> Result<Self> {
        Ok(Self(match argument.into_value() {
            Value::Bool(value) => u8::from(value).into(),
            Value::String(text) => parse_float(digits(&text, budget)?).unwrap_or(0.0),
            other => other.float().unwrap_or_else(|| other.integer().unwrap_or(0) as f64),
        }))
    }
}

/// Pays for reading text as a number.
fn digits<'t>(text: &'t [u8], budget: &mut Budget) -> Result<&'t str> {
    budget.step(2 + text.len() / 2)?;
    Ok(str::from_utf8(text).unwrap_or_default())
}

fn without_fraction(text: &str) -> &str {
    let is_decimal = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    match text.split_once('.') {
        Some((whole, fraction)) if is_decimal(split_sign(whole).1) && is_decimal(fraction) => whole,
        _ => text,
    }
}

fn atoi(env: &mut Env, text: Bytes) -> Result<i64> {
    let text = digits(&text, env.budget)?;
    let (is_negative, unsigned) = split_sign(text);
    // Go gives up at the first digit that overflows 64 bits, whatever follows it.
    let leading = &unsigned[..unsigned.bytes().take_while(u8::is_ascii_digit).count()];
    let is_too_large = !leading.is_empty() && (leading == unsigned || leading.parse::<u64>().is_err());
    let extreme = if is_negative { i64::MIN } else { i64::MAX };
    Ok(text.parse().unwrap_or(if is_too_large { extreme } else { 0 }))
}

fn fold(Integer(first): Integer, Rest(rest): Rest<Integer>, combine: fn(i64, i64) -> i64) -> Value {
    Value::Int64(rest.iter().fold(first, |a, b| combine(a, b.0)))
}

fn divisor(number: i64) -> Result<i64> {
    if number == 0 { Err("division by zero".into()) } else { Ok(number) }
}

/// Works in decimal, so that 0.1 and 0.2 make 0.3.
fn exactly(
    Float(first): Float,
    Rest(rest): Rest<Float>,
    combine: fn(Decimal, Decimal) -> Result<Decimal>,
    env: &mut Env,
) -> Result<f64> {
    env.budget.step(30)?;
    let mut result = Decimal::new(first)?;
    for Float(number) in rest {
        let number = Decimal::new(number)?;
        env.budget.step(30 + result.size() + number.size())?;
        result = combine(result, number)?;
    }
    Ok(result.to_float())
}

/// Go's `math.Max`: infinity beats NaN, and NaN any other number.
fn greater(a: f64, b: f64) -> f64 {
    if a.max(b) != f64::INFINITY && (a.is_nan() || b.is_nan()) {
        f64::NAN
    } else if a == b && a.is_sign_negative() {
        b
    } else if a == b {
        a
    } else {
        a.max(b)
    }
}

fn round(Float(number): Float, places: i64, Rest(threshold): Rest<f64>) -> f64 {
    let scale = 10f64.powi(places.clamp(-400, 400) as i32);
    let scaled = number * scale;
    let rounds_up = scaled.fract() >= threshold.first().copied().unwrap_or(0.5);
    (if rounds_up { scaled.ceil() } else { scaled.floor() }) / scale
}

/// From `start` up to but not including `stop`.
fn progression(
    start: i64,
    stop: i128,
    step: i64,
    budget: &mut Budget,
) -> Result<impl Iterator<Item = i64> + use<>> {
    let distance = (stop - i128::from(start)) * i128::from(step.signum());
    let count = if distance > 0 { distance.unsigned_abs().div_ceil(step.unsigned_abs().into()) } else { 0 };
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    budget.items(count)?;
    Ok((0..count as i64).map(move |index| start.wrapping_add(index.wrapping_mul(step))))
}

fn until(env: &mut Env, start: i64, stop: i64, step: i64) -> Result<Value> {
    let numbers = progression(start, stop.into(), step, env.budget)?;
    Ok(Value::List(List::new(ListType::Int, numbers.map(Value::Int).collect())))
}

fn sequence(env: &mut Env, Rest(bounds): Rest<i64>) -> Result<String> {
    let (start, step, end) = match bounds[..] {
        [end] => (1, None, end),
        [start, end] => (start, None, end),
        [start, step, end] => (start, Some(step), end),
        _ => return Ok(String::new()),
    };
    let direction = if end < start { -1 } else { 1 };
    let numbers =
        progression(start, i128::from(end) + i128::from(direction), step.unwrap_or(direction), env.budget)?;
    env.budget.step(numbers.size_hint().0)?;
    Ok(numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(" "))
}
