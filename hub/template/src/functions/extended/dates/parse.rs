//! Reads a time by a Go layout.

use super::layout::{self, Field, MONTHS, Pad, Unit, WEEKDAYS};
use super::moment::{Moment, Zone, midnight};

#[derive(Default)]
struct Parser<'a> {
    text: &'a [u8],
    year: i64,
    month: Option<i64>,
    day: Option<i64>,
    year_day: Option<i64>,
    hour: i64,
    minute: i64,
    second: i64,
    nanos: i64,
    afternoon: Option<bool>,
    utc: bool,
    offset: Option<i64>,
    zone_name: String,
}

pub(super) fn parse(mut layout: &[u8], text: &[u8]) -> Option<Moment> {
    let mut parser = Parser { text, ..Parser::default() };
    loop {
        let (literal, field) = layout::next_field(&mut layout);
        parser.literal(literal)?;
        let Some(field) = field else { return parser.finish() };
        parser.field(field)?;
        // A fraction may follow the seconds even if the layout has none.
        if matches!(field, Field::Number(Unit::Second, _))
            && !matches!(layout::next_field(&mut { layout }).1, Some(Field::Fraction { .. }))
        {
            parser.optional_fraction()?;
        }
    }
}

fn leading_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// The length and the value of a suffix such as `+3`.
fn signed_hours(text: &[u8]) -> Option<(usize, i64)> {
    let length = 1 + leading_digits(text.strip_prefix(b"+").or(text.strip_prefix(b"-"))?);
    let hours: i64 = str::from_utf8(&text[..length]).ok()?.parse().ok()?;
    (-23..=23).contains(&hours).then_some((length, hours))
}

impl Parser<'_> {
    fn eat(&mut self, prefix: &[u8]) -> bool {
        self.text.strip_prefix(prefix).map(|rest| self.text = rest).is_some()
    }

    /// A run of spaces matches any run of spaces, or the end of the text.
    fn literal(&mut self, literal: &[u8]) -> Option<()> {
        for run in literal.chunk_by(|a, b| (*a == b' ') == (*b == b' ')) {
            if run.starts_with(b" ") {
                (self.text.is_empty() || self.eat(b" ")).then_some(())?;
                while self.eat(b" ") {}
            } else {
                self.eat(run).then_some(())?;
            }
        }
        Some(())
    }

    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<i64> {
        let length = leading_digits(&self.text[..max_digits.min(self.text.len())]);
        let digits = self.text.split_off(..length).filter(|_| length >= min_digits)?;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    fn name(&mut self, names: &[&str], short: bool) -> Option<i64> {
        (1..).zip(names).find_map(|(number, name)| {
            let name = &name.as_bytes()[..if short { 3 } else { name.len() }];
            let (head, rest) = self.text.split_at_checked(name.len())?;
            head.eq_ignore_ascii_case(name).then(|| self.text = rest)?;
            Some(number)
        })
    }

    fn fraction(&mut self, digits: usize) -> Option<()> {
        (self.eat(b".") || self.eat(b",")).then_some(())?;
        let kept = digits.min(9);
        self.nanos = self.number(kept, kept)? * 10_i64.pow(9 - kept as u32);
        self.text = self.text.get(digits - kept..)?;
        Some(())
    }

    fn optional_fraction(&mut self) -> Option<()> {
        match self.text {
            [b'.' | b',', b'0'..=b'9', ..] => self.fraction(leading_digits(&self.text[1..])),
            _ => Some(()),
        }
    }

    fn field(&mut self, field: Field) -> Option<()> {
        match field {
            Field::Year => self.year = self.number(4, 4)?,
            Field::ShortYear => {
                self.year = self.number(2, 2).map(|year| year + if year >= 69 { 1900 } else { 2000 })?
            }
            Field::MonthName { short } => self.month = Some(self.name(&MONTHS, short)?),
            Field::Weekday { short } => _ = self.name(&WEEKDAYS, short)?,
            Field::Number(unit, pad) => self.unit(unit, pad)?,
            Field::Meridiem(words) => {
                self.afternoon = Some(words.iter().position(|word| self.eat(word.as_bytes()))? == 1)
            }
            Field::ZoneName if self.eat(b"UTC") => self.utc = true,
            Field::ZoneName => {
                let length = self.zone_name_length()?;
                self.zone_name = str::from_utf8(self.text.split_off(..length)?).ok()?.into();
            }
            Field::Offset { z_for_utc: true, .. } if self.eat(b"Z") => self.utc = true,
            Field::Offset { parts, colons, .. } => {
                let sign = if self.eat(b"-") { -1 } else { self.eat(b"+").then_some(1)? };
                let mut offset = 0;
                for (scale, max) in [(3600, 24), (60, 60), (1, 60)].into_iter().take(parts) {
                    (scale == 3600 || !colons || self.eat(b":")).then_some(())?;
                    offset += scale * self.number(2, 2).filter(|part| *part <= max)?;
                }
                self.offset = Some(sign * offset);
            }
            Field::Fraction { trim: true, .. } => self.optional_fraction()?,
            Field::Fraction { digits, .. } => self.fraction(digits)?,
        }
        Some(())
    }

    fn unit(&mut self, unit: Unit, pad: Pad) -> Option<()> {
        let width = if matches!(unit, Unit::YearDay) { 3 } else { 2 };
        let min_digits = match (unit, pad) {
            (Unit::Hour, _) | (_, Pad::None) => 1,
            (_, Pad::Zero) => width,
            (_, Pad::Space) => {
                (1..width).for_each(|_| _ = self.eat(b" "));
                1
            }
        };
        let number = self.number(min_digits, width)?;
        let within = |min, max| (min..=max).contains(&number).then_some(number);
        match unit {
            Unit::Month => self.month = Some(within(1, 12)?),
            Unit::Day => self.day = Some(number),
            Unit::YearDay => self.year_day = Some(number),
            Unit::Hour => self.hour = within(0, 23)?,
            Unit::Hour12 => self.hour = within(0, 12)?,
            Unit::Minute => self.minute = within(0, 59)?,
            Unit::Second => self.second = within(0, 59)?,
        }
        Some(())
    }

    fn zone_name_length(&self) -> Option<usize> {
        let text = Some(self.text).filter(|text| text.len() >= 3)?;
        if let Some(rest) = text.strip_prefix(b"GMT") {
            return Some(3 + signed_hours(rest).map_or(0, |(length, _)| length));
        }
        if text.starts_with(b"ChST") || text.starts_with(b"MeST") {
            return Some(4);
        }
        match &text[..text.iter().take(6).take_while(|byte| byte.is_ascii_uppercase()).count()] {
            name @ ([_, _, _] | [_, _, _, b'T'] | [_, _, _, _, b'T'] | b"WITA") => Some(name.len()),
            _ => signed_hours(text).map(|(length, _)| length),
        }
    }

    fn finish(self) -> Option<Moment> {
        let start = match self.year_day {
            Some(day) => midnight(self.year, 1, day),
            None => midnight(self.year, self.month.unwrap_or(1), self.day.unwrap_or(1)),
        };
        let (year, date) = Moment::from_unix(start, 0).civil();
        let date_exists = year == self.year
            && self.month.is_none_or(|month| month == i64::from(date.month()))
            && self.day.is_none_or(|day| day == i64::from(date.day()));
        if !date_exists || !self.text.is_empty() {
            return None;
        }
        let hour = match (self.afternoon, self.hour) {
            (Some(true), hour @ ..12) => hour + 12,
            (Some(false), 12) => 0,
            (_, hour) => hour,
        };
        let wall = start + hour * 3600 + self.minute * 60 + self.second;
        let name = self.zone_name;
        let (seconds, zone) = match self.offset {
            _ if self.utc => (wall, Zone::Utc),
            None | Some(0) if name.is_empty() => (wall, Zone::Utc),
            Some(offset) => (wall - offset, Zone::Fixed { name, offset }),
            // An abbreviation alone never moves the instant, not even `GMT+3`.
            None => {
                let hours = name.strip_prefix("GMT").and_then(|rest| signed_hours(rest.as_bytes()));
                (wall, Zone::Fixed { offset: hours.map_or(0, |(_, hours)| hours * 3600), name })
            }
        };
        Some(Moment { seconds, nanos: self.nanos, zone })
    }
}
