//! Go's time layouts, which show the reference time `Mon Jan 2 15:04:05 MST 2006` by example.

use super::moment::Moment;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Month,
    Day,
    YearDay,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Clone, Copy)]
pub(super) enum Pad {
    None,
    Zero,
    Space,
}

#[derive(Clone, Copy)]
pub(super) enum Field {
    Year,
    ShortYear,
    MonthName {
        short: bool,
    },
    Weekday {
        short: bool,
    },
    Number(Unit, Pad),
    /// The words for before and after noon.
    Meridiem([&'static str; 2]),
    ZoneName,
    /// `parts` is how many of hours, minutes and seconds are shown.
    Offset {
        z_for_utc: bool,
        parts: usize,
        colons: bool,
    },
    Fraction {
        separator: u8,
        digits: usize,
        trim: bool,
    },
}

/// Where one starts with another, the longer comes first.
const FIELDS: [(&str, Field); 23] = [
    ("January", Field::MonthName { short: false }),
    ("Jan", Field::MonthName { short: true }),
    ("Monday", Field::Weekday { short: false }),
    ("Mon", Field::Weekday { short: true }),
    ("MST", Field::ZoneName),
    ("01", Field::Number(Unit::Month, Pad::Zero)),
    ("02", Field::Number(Unit::Day, Pad::Zero)),
    ("03", Field::Number(Unit::Hour12, Pad::Zero)),
    ("04", Field::Number(Unit::Minute, Pad::Zero)),
    ("05", Field::Number(Unit::Second, Pad::Zero)),
    ("06", Field::ShortYear),
    ("002", Field::Number(Unit::YearDay, Pad::Zero)),
    ("15", Field::Number(Unit::Hour, Pad::Zero)),
    ("1", Field::Number(Unit::Month, Pad::None)),
    ("2006", Field::Year),
    ("2", Field::Number(Unit::Day, Pad::None)),
    ("_2", Field::Number(Unit::Day, Pad::Space)),
    ("__2", Field::Number(Unit::YearDay, Pad::Space)),
    ("3", Field::Number(Unit::Hour12, Pad::None)),
    ("4", Field::Number(Unit::Minute, Pad::None)),
    ("5", Field::Number(Unit::Second, Pad::None)),
    ("PM", Field::Meridiem(["AM", "PM"])),
    ("pm", Field::Meridiem(["am", "pm"])),
];

fn field_at(layout: &[u8]) -> Option<(Field, usize)> {
    match layout {
        [b'_', b'2', b'0', b'0', b'6', ..] => None,
        [sign @ (b'-' | b'Z'), rest @ ..] => ["070000", "07:00:00", "0700", "07:00", "07"]
            .into_iter()
            .find(|shape| rest.starts_with(shape.as_bytes()))
            .map(|shape| {
                let parts = shape.bytes().filter(u8::is_ascii_digit).count() / 2;
                (
                    Field::Offset { z_for_utc: *sign == b'Z', parts, colons: shape.contains(':') },
                    shape.len() + 1,
                )
            }),
        [separator @ (b'.' | b','), digit @ (b'0' | b'9'), ..] => {
            let digits = layout[1..].iter().take_while(|byte| *byte == digit).count();
            let field = Field::Fraction { separator: *separator, digits, trim: *digit == b'9' };
            (!layout.get(digits + 1).is_some_and(u8::is_ascii_digit)).then_some((field, digits + 1))
        }
        _ => {
            let (text, field) = FIELDS.iter().find(|(text, _)| layout.starts_with(text.as_bytes()))?;
            let starts_a_word =
                matches!(*text, "Jan" | "Mon") && layout.get(3).is_some_and(u8::is_ascii_lowercase);
            (!starts_a_word).then_some((*field, text.len()))
        }
    }
}

/// Takes the literal text at the start of `layout`, and the field after it.
pub(super) fn next_field<'a>(layout: &mut &'a [u8]) -> (&'a [u8], Option<Field>) {
    let all = std::mem::take(layout);
    for at in 0..all.len() {
        if let Some((field, length)) = field_at(&all[at..]) {
            *layout = &all[at + length..];
            return (&all[..at], Some(field));
        }
    }
    (all, None)
}

pub(super) fn format(moment: &Moment, mut layout: &[u8]) -> Vec<u8> {
    let (year, civil) = moment.civil();
    let name = |name: &str, short| name[..if short { 3 } else { name.len() }].to_owned();
    let mut out = Vec::new();
    loop {
        let (literal, field) = next_field(&mut layout);
        out.extend(literal);
        let Some(field) = field else { return out };
        let text = match field {
            Field::Year => format!("{}{:04}", if year < 0 { "-" } else { "" }, year.abs()),
            Field::ShortYear => format!("{:02}", year.abs() % 100),
            Field::MonthName { short } => name(MONTHS[civil.month() as usize - 1], short),
            Field::Weekday { short } => {
                name(WEEKDAYS[civil.weekday().to_sunday_zero_offset() as usize], short)
            }
            Field::Number(unit, pad) => {
                let (number, width): (i16, _) = match unit {
                    Unit::Month => (civil.month().into(), 2),
                    Unit::Day => (civil.day().into(), 2),
                    Unit::YearDay => (civil.day_of_year(), 3),
                    Unit::Hour => (civil.hour().into(), 2),
                    Unit::Hour12 => (((civil.hour() + 11) % 12 + 1).into(), 2),
                    Unit::Minute => (civil.minute().into(), 2),
                    Unit::Second => (civil.second().into(), 2),
                };
                match pad {
                    Pad::None => number.to_string(),
                    Pad::Zero => format!("{number:0width$}"),
                    Pad::Space => format!("{number:width$}"),
                }
            }
            Field::Meridiem(words) => words[usize::from(civil.hour() >= 12)].into(),
            Field::ZoneName => match moment.zone.abbreviation() {
                "" => offset(moment.zone.offset(), 2, false),
                name => name.into(),
            },
            Field::Offset { z_for_utc: true, .. } if moment.zone.offset() == 0 => "Z".into(),
            Field::Offset { parts, colons, .. } => offset(moment.zone.offset(), parts, colons),
            Field::Fraction { separator, digits, trim } => {
                let all = format!("{:09}", moment.nanos);
                let shown = &all[..digits.min(9)];
                match if trim { shown.trim_end_matches('0') } else { shown } {
                    "" => String::new(),
                    shown => format!("{}{shown}", char::from(separator)),
                }
            }
        };
        out.extend(text.as_bytes());
    }
}

fn offset(seconds: i64, parts: usize, colons: bool) -> String {
    let size = seconds.abs();
    let all = [size / 3600, size / 60 % 60, size % 60].map(|part| format!("{part:02}"));
    format!("{}{}", if seconds < 0 { '-' } else { '+' }, all[..parts].join(if colons { ":" } else { "" }))
}
