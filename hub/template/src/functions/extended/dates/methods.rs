//! The Go types that templates meet through a time, and their methods.

use bytes::Bytes;

use super::duration::{self, HOUR, MINUTE};
use super::layout::{self, MONTHS, WEEKDAYS};
use super::moment::{Moment, NANOS, Zone};
use crate::Budget;
use crate::env::Env;
use crate::error::Result;
use crate::function::{Argument, FromArgument, Function};
use crate::functions::extended::getter;
use crate::value::{Object, Value};

impl Object for Moment {
    fn type_name(&self) -> &'static str {
        "time.Time"
    }

    fn text(&self) -> Option<Vec<u8>> {
        Some(layout::format(self, b"2006-01-02 15:04:05.999999999 -0700 MST"))
    }

    fn json_text(&self) -> Option<Vec<u8>> {
        Some(layout::format(self, b"2006-01-02T15:04:05.999999999Z07:00"))
    }

    fn method(&self, name: &str) -> Option<Function> {
        let this = self.clone();
        let (year, civil) = self.civil();
        let int = |number: i64| getter(move || Value::Int(number));
        let unix = |unit: i128| {
            let count = self.unix_nanos().div_euclid(unit) as i64;
            getter(move || Value::Int64(count))
        };
        Some(match name {
            "Year" => int(year),
            "Month" => getter(move || Named::Month(civil.month())),
            "Day" => int(civil.day().into()),
            "YearDay" => int(civil.day_of_year().into()),
            "Weekday" => getter(move || Named::Weekday(civil.weekday().to_sunday_zero_offset())),
            "Hour" => int(civil.hour().into()),
            "Minute" => int(civil.minute().into()),
            "Second" => int(civil.second().into()),
            "Nanosecond" => int(self.nanos),
            "Unix" => unix(1_000_000_000),
            "UnixMilli" => unix(1_000_000),
            "UnixMicro" => unix(1_000),
            "UnixNano" => unix(1),
            "UTC" | "Local" => getter(move || this.with_zone(Zone::Utc)),
            "Location" => getter(move || this.zone.clone()),
            "In" => Function::pure(move |zone: Zone| this.with_zone(zone)),
            "IsZero" => getter(move || this.since(&Moment::ZERO) == 0),
            "IsDST" => getter(|| false),
            "String" => getter(move || this.text().unwrap_or_default()),
            "Format" => Function::with_env(move |env: &mut Env<'_>, text: Bytes| {
                env.budget.step(text.len()).map(|()| layout::format(&this, &text))
            }),
            "Add" => Function::pure(move |Nanos(by): Nanos| this.add(by)),
            "AddDate" => {
                Function::pure(move |years: i64, months: i64, days: i64| this.add_date(years, months, days))
            }
            "Sub" => Function::pure(move |other: Moment| Duration(this.since(&other))),
            "Before" => Function::pure(move |other: Moment| this.since(&other) < 0),
            "After" => Function::pure(move |other: Moment| this.since(&other) > 0),
            "Equal" => Function::pure(move |other: Moment| this.since(&other) == 0),
            "Compare" => Function::pure(move |other: Moment| this.since(&other).signum()),
            "Truncate" => Function::pure(move |Nanos(unit): Nanos| this.add(-this.remainder(unit))),
            "Round" => Function::pure(move |Nanos(unit): Nanos| {
                let past = this.remainder(unit);
                this.add(duration::round(past, unit) - past)
            }),
            _ => return None,
        })
    }
}

fn string_method(object: &dyn Object, name: &str) -> Option<Function> {
    let text = object.text().filter(|_| name == "String")?;
    Some(getter(move || text.clone()))
}

impl Object for Zone {
    fn type_name(&self) -> &'static str {
        "*time.Location"
    }

    fn kind(&self) -> &'static str {
        "ptr"
    }

    fn text(&self) -> Option<Vec<u8>> {
        Some(self.abbreviation().into())
    }

    fn method(&self, name: &str) -> Option<Function> {
        string_method(self, name)
    }
}

/// A number that prints as a name.
enum Named {
    Month(i8),
    Weekday(i8),
}

impl Object for Named {
    fn type_name(&self) -> &'static str {
        match self {
            Self::Month(_) => "time.Month",
            Self::Weekday(_) => "time.Weekday",
        }
    }

    fn kind(&self) -> &'static str {
        "int"
    }

    fn text(&self) -> Option<Vec<u8>> {
        Some(match *self {
            Self::Month(month) => MONTHS[month as usize - 1].into(),
            Self::Weekday(day) => WEEKDAYS[day as usize].into(),
        })
    }

    fn integer(&self) -> Option<i64> {
        let (Self::Month(number) | Self::Weekday(number)) = *self;
        Some(number.into())
    }

    fn method(&self, name: &str) -> Option<Function> {
        string_method(self, name)
    }
}

struct Duration(i64);

impl Object for Duration {
    fn type_name(&self) -> &'static str {
        "time.Duration"
    }

    fn kind(&self) -> &'static str {
        "int64"
    }

    fn text(&self) -> Option<Vec<u8>> {
        Some(duration::format(self.0).into())
    }

    fn integer(&self) -> Option<i64> {
        Some(self.0)
    }

    fn method(&self, name: &str) -> Option<Function> {
        let nanos = self.0;
        let fractional =
            |unit: i64| getter(move || (nanos / unit) as f64 + (nanos % unit) as f64 / unit as f64);
        let whole = |unit: i64| getter(move || Value::Int64(nanos / unit));
        Some(match name {
            "Hours" => fractional(HOUR),
            "Minutes" => fractional(MINUTE),
            "Seconds" => fractional(NANOS),
            "Milliseconds" => whole(1_000_000),
            "Microseconds" => whole(1_000),
            "Nanoseconds" => whole(1),
            "Abs" => getter(move || Self(nanos.saturating_abs())),
            "Round" => Function::pure(move |Nanos(unit): Nanos| Self(duration::round(nanos, unit))),
            "Truncate" => Function::pure(move |Nanos(unit): Nanos| Self(nanos - nanos % unit.max(1))),
            _ => return string_method(self, name),
        })
    }
}

/// A `time.Duration` parameter, for which a number as written passes too.
struct Nanos(i64);

impl FromArgument for Nanos {
    fn from_argument(argument: Argument, budget: &mut Budget) -> Result<Self> {
        if let Argument::Typed(value) = &argument {
            let nanos = value.downcast::<Duration>().map(|duration| Self(duration.0));
            return nanos.ok_or_else(|| argument.mismatch("time.Duration"));
        }
        i64::from_argument(argument, budget).map(Self)
    }
}
