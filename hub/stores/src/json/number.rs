//! Prints JSON numbers. Whole ones keep every digit and never have an exponent.

/// Beyond any float. Past it, a few bytes of input could ask for any amount of output.
const MAX_ADDED_ZEROS: usize = 400;

pub(super) fn is_number(json: &str) -> bool {
    json.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

/// As written, unless it is a whole number with an exponent.
pub(super) fn without_exponent(number: &str) -> String {
    number.contains(['e', 'E']).then(|| whole(number)).flatten().unwrap_or_else(|| number.to_owned())
}

/// The shortest plain decimal.
pub(super) fn shortest(number: &str) -> String {
    whole(number)
        .or_else(|| float(number).map(|float| float.to_string()))
        .unwrap_or_else(|| number.to_owned())
}

/// Like [`shortest`], but with an exponent for tiny fractions, as Go has within JSON.
pub(super) fn shortest_json(number: &str) -> String {
    match float(number) {
        Some(tiny) if tiny != 0.0 && tiny.abs() < 1e-6 => format!("{tiny:e}"),
        _ => shortest(number),
    }
}

fn float(number: &str) -> Option<f64> {
    number.parse().ok().filter(|float: &f64| float.is_finite())
}

fn whole(number: &str) -> Option<String> {
    let (sign, unsigned) = number.strip_prefix('-').map_or(("", number), |rest| ("-", rest));
    if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(number.to_owned());
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [integer, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(format!("{sign}0"));
    }
    let point = integer.len().checked_add_signed(exponent.parse().ok()?)?;
    let zeros = point.checked_sub(significant.len()).filter(|&zeros| zeros <= MAX_ADDED_ZEROS)?;
    Some(format!("{sign}{}{}", significant.trim_start_matches('0'), "0".repeat(zeros)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_are_exact_and_fractions_are_short() {
        for (number, expected) in [
            ("12345678", "12345678"),
            ("-18446744073709551617", "-18446744073709551617"),
            ("1.8446744073709551617e19", "18446744073709551617"),
            ("18446744073709551617.0", "18446744073709551617"),
            ("1E+3", "1000"),
            ("0.05e2", "5"),
            ("1200e-2", "12"),
            ("0.0", "0"),
            ("1.50", "1.5"),
            ("1e-7", "0.0000001"),
            ("1e999999999", "1e999999999"),
        ] {
            assert_eq!(shortest(number), expected);
        }
        assert_eq!(["1.0", "1e-7", "1e+3"].map(without_exponent), ["1.0", "1e-7", "1000"]);
        assert_eq!(["0.00000010", "0.000001"].map(shortest_json), ["1e-7", "0.000001"]);
    }
}
