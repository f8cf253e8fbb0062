//! The date functions. The local zone is UTC, and the only clock is the render's.

mod duration;
mod layout;
mod methods;
mod moment;
mod parse;

use bytes::Bytes;
use moment::{Moment, NANOS, Zone};

use crate::env::Env;
use crate::error::Result;
use crate::functions::Table;
use crate::value::Value;

const HTML_DATE: Bytes = Bytes::from_static(b"2006-01-02");
/// Reading a zone's rules out of the database.
const ZONE_STEPS: usize = 2000;

pub(super) fn register(table: &mut Table) {
    table.with_env("now", now);
    table.with_env("date", |env: &mut Env<'_>, layout: Bytes, time: Value| {
        in_zone(env, layout, time, Bytes::new())
    });
    table.with_env("dateInZone date_in_zone", in_zone);
    table.with_env("htmlDate", |env: &mut Env<'_>, time: Value| in_zone(env, HTML_DATE, time, Bytes::new()));
    table.with_env("htmlDateInZone", |env: &mut Env<'_>, time: Value, zone: Bytes| {
        in_zone(env, HTML_DATE, time, zone)
    });
    table.with_env(
        "dateModify date_modify",
        |env: &mut Env<'_>, by: Bytes, time: Moment| -> Result<Moment> {
            Ok(time.add(parse_duration(env, &by)?.unwrap_or(0)))
        },
    );
    table.with_env(
        "mustDateModify must_date_modify",
        |env: &mut Env<'_>, by: Bytes, time: Moment| -> Result<Moment> {
            Ok(time.add(parse_duration(env, &by)?.ok_or("expected a duration such as 1h30m")?))
        },
    );
    table.with_env("toDate", |env: &mut Env<'_>, layout: Bytes, text: Bytes| -> Result<Moment> {
        Ok(parse_time(env, &layout, &text)?.unwrap_or(Moment::ZERO))
    });
    table.with_env("mustToDate", |env: &mut Env<'_>, layout: Bytes, text: Bytes| -> Result<Moment> {
        Ok(parse_time(env, &layout, &text)?.ok_or("the text is not a valid time in that layout")?)
    });
    table.pure("unixEpoch", |time: Moment| time.seconds.to_string());
    table.with_env("ago", ago);
    table.pure("duration", seconds_as_duration);
    table.with_env("durationRound", round_duration);
}

fn now(env: &mut Env<'_>) -> Moment {
    let now = env.now();
    Moment::from_unix(now.as_second(), now.subsec_nanosecond().into())
}

/// Anything but a time or a whole number of seconds stands for the present, even a string.
fn moment_of(env: &mut Env<'_>, value: &Value) -> Moment {
    match value {
        Value::Int(seconds) | Value::Int64(seconds) => Moment::from_unix(*seconds, 0),
        _ => value.downcast().cloned().unwrap_or_else(|| now(env)),
    }
}

fn in_zone(env: &mut Env<'_>, layout: Bytes, time: Value, zone: Bytes) -> Result<Vec<u8>> {
    env.budget.step(layout.len() + if zone.is_empty() { 0 } else { ZONE_STEPS })?;
    let time = moment_of(env, &time);
    Ok(layout::format(&time.with_zone(Zone::named(&zone, time.seconds).unwrap_or(Zone::Utc)), &layout))
}

fn parse_time(env: &mut Env<'_>, layout: &[u8], text: &[u8]) -> Result<Option<Moment>> {
    env.budget.step(2 * layout.len())?;
    env.budget.scan(text.len())?;
    Ok(parse::parse(layout, text))
}

fn parse_duration(env: &mut Env<'_>, text: &[u8]) -> Result<Option<i64>> {
    env.budget.step(text.len() / 2)?;
    Ok(duration::parse(text))
}

fn ago(env: &mut Env<'_>, time: Value) -> String {
    let time = moment_of(env, &time);
    duration::format(duration::round(now(env).since(&time), NANOS))
}

/// A literal is an `int`, which counts as zero.
fn seconds_as_duration(seconds: Value) -> String {
    let seconds = match seconds {
        Value::Int64(seconds) => Some(seconds),
        Value::String(text) if text.len() < 64 => {
            str::from_utf8(&text).ok().and_then(|text| text.parse().ok())
        }
        _ => None,
    };
    duration::format(seconds.unwrap_or(0).wrapping_mul(NANOS))
}

fn round_duration(env: &mut Env<'_>, value: Value) -> Result<String> {
    let nanos = match &value {
        Value::String(text) => parse_duration(env, text)?,
        Value::Int64(nanos) => Some(*nanos),
        _ => value.downcast().map(|time| now(env).since(time)),
    };
    Ok(duration::roughly(nanos.unwrap_or(0)))
}
