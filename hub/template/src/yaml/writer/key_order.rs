//! The order of keys: numbers inside them by value, and other characters before letters.

use crate::go::unicode::{is_digit, is_letter};

/// A merge sort, because the order is not transitive for all keys and the standard sorts may then panic.
pub(super) fn sorted<T>(mut entries: Vec<(String, T)>) -> Vec<(String, T)> {
    if entries.len() < 2 {
        return entries;
    }
    let mut right = sorted(entries.split_off(entries.len() / 2)).into_iter().peekable();
    let mut merged = Vec::new();
    for left in sorted(entries) {
        merged.extend(std::iter::from_fn(|| right.next_if(|(key, _)| is_before(key, &left.0))));
        merged.push(left);
    }
    merged.extend(right);
    merged
}

fn is_before(a: &str, b: &str) -> bool {
    let Some(((at, x), y)) = a.char_indices().zip(b.chars()).find(|((_, x), y)| x != y) else {
        return a.len() < b.len();
    };
    match (is_letter(x), is_letter(y)) {
        (true, true) => x < y,
        (false, false) => {
            // A zero counts only after another digit.
            let mut shared_digits = a[..at].chars().rev().take_while(|c| is_digit(*c));
            let carry = i64::from((x == '0' || y == '0') && shared_digits.any(|c| c != '0'));
            (number(carry, &a[at..]), x) < (number(carry, &b[at..]), y)
        }
        (_, is_letter) => is_letter,
    }
}

/// The value and count of the leading digits.
fn number(start: i64, text: &str) -> (i64, usize) {
    text.chars().take_while(|c| is_digit(*c)).fold((start, 0), |(value, count), digit| {
        (value.wrapping_mul(10).wrapping_add(digit as i64 - '0' as i64), count + 1)
    })
}
