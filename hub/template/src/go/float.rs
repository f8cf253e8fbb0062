//! Writes floats as Go's `strconv.FormatFloat` does.

/// A double has at most this many digits before or after its point that are not zero.
const MAX_DIGITS: usize = 1100;

/// `verb` is one of `b e E f g G x X`. No precision asks for the fewest digits that read back the same.
pub(crate) fn format(number: f64, verb: char, precision: Option<usize>) -> String {
    if !number.is_finite() {
        return non_finite(number).into();
    }
    let magnitude = number.abs();
    let text = match (verb.to_ascii_lowercase(), precision) {
        ('b', _) => {
            let (mantissa, exponent) = binary_parts(magnitude);
            format!("{mantissa}p{:+}", exponent - 52)
        }
        ('x', _) => hexadecimal(magnitude, precision),
        ('e', _) => Digits::of(magnitude, precision).scientific(),
        ('f', None) => magnitude.to_string(),
        ('f', Some(precision)) => {
            let exact = precision.min(MAX_DIGITS);
            format!("{magnitude:.exact$}") + &"0".repeat(precision - exact)
        }
        (_, None) => Digits::of(magnitude, None).general(6),
        (_, Some(precision)) => {
            let precision = precision.clamp(1, MAX_DIGITS);
            Digits::of(magnitude, Some(precision - 1)).general(precision)
        }
    };
    let text = if verb.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text };
    if number.is_sign_negative() { format!("-{text}") } else { text }
}

/// `%g` after narrowing to 32 bits, which is how Kubernetes turns a YAML float into a string.
pub(crate) fn format_single(number: f64) -> String {
    let number = number as f32;
    if !number.is_finite() {
        return non_finite(number.into()).into();
    }
    let sign = if number.is_sign_negative() { "-" } else { "" };
    format!("{sign}{}", Digits::parse(&format!("{:e}", number.abs())).general(6))
}

fn non_finite(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "+Inf",
        f64::NEG_INFINITY => "-Inf",
        _ => "NaN",
    }
}

/// Decimal digits with the point after the first, times ten to the `exponent`.
pub(crate) struct Digits {
    pub(crate) digits: String,
    pub(crate) exponent: i32,
}

impl Digits {
    /// `precision` counts the digits after the first.
    pub(crate) fn of(magnitude: f64, precision: Option<usize>) -> Self {
        let Some(precision) = precision else { return Self::shortest(magnitude) };
        let exact = precision.min(MAX_DIGITS);
        let mut this = Self::parse(&format!("{magnitude:.exact$e}"));
        this.digits += &"0".repeat(precision - exact);
        this
    }

    fn shortest(magnitude: f64) -> Self {
        let shortest = Self::parse(&format!("{magnitude:e}"));
        if shortest.digits.len() < 16 {
            return shortest;
        }
        // Between two equally near candidates Rust takes the greater and Go the even one.
        let rounded = format!("{magnitude:.*e}", shortest.digits.len() - 1);
        if rounded.parse() == Ok(magnitude) { Self::parse(&rounded) } else { shortest }
    }

    fn parse(scientific: &str) -> Self {
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
        Self { digits: mantissa.replace('.', ""), exponent: exponent.parse().unwrap_or(0) }
    }

    fn scientific(&self) -> String {
        let (first, rest) = self.digits.split_at(1);
        let point = if rest.is_empty() { "" } else { "." };
        format!("{first}{point}{rest}e{:+03}", self.exponent)
    }

    /// Without trailing zeros, and in exponent form below -4 and from `threshold` up.
    pub(crate) fn general(mut self, threshold: usize) -> String {
        self.digits.truncate(self.digits.trim_end_matches('0').len().max(1));
        if (-4..threshold as i32).contains(&self.exponent) { self.plain() } else { self.scientific() }
    }

    pub(crate) fn plain(&self) -> String {
        let digits = &self.digits;
        match usize::try_from(self.exponent).map(|exponent| exponent + 1) {
            Ok(whole) if whole >= digits.len() => format!("{digits:0<whole$}"),
            Ok(whole) => format!("{}.{}", &digits[..whole], &digits[whole..]),
            Err(_) => format!("0.{}{digits}", "0".repeat(self.exponent.unsigned_abs() as usize - 1)),
        }
    }
}

/// The mantissa, with its point after bit 52, and the power of two.
fn binary_parts(magnitude: f64) -> (u64, i32) {
    let bits = magnitude.to_bits();
    match (bits >> 52) as i32 {
        0 => (bits, -1022),
        biased => (bits & ((1 << 52) - 1) | 1 << 52, biased - 1023),
    }
}

fn hexadecimal(magnitude: f64, precision: Option<usize>) -> String {
    let (mut mantissa, mut exponent) = binary_parts(magnitude);
    if mantissa == 0 {
        exponent = 0;
    } else {
        let shift = mantissa.leading_zeros() - 11;
        (mantissa, exponent) = (mantissa << shift, exponent - shift as i32);
    }
    if let Some(precision @ ..13) = precision {
        let dropped = 52 - 4 * precision;
        let is_odd = mantissa >> dropped & 1;
        mantissa = (mantissa + (1 << (dropped - 1)) - 1 + is_odd) >> dropped << dropped;
        if mantissa >> 53 == 1 {
            (mantissa, exponent) = (mantissa >> 1, exponent + 1);
        }
    }
    let digits = format!("{mantissa:014x}");
    let mut fraction = digits[1..].trim_end_matches('0').to_owned();
    fraction += &"0".repeat(precision.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() { "" } else { "." };
    format!("0x{}{point}{fraction}p{exponent:+03}", &digits[..1])
}
