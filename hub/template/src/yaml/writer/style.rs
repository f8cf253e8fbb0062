//! Chooses how a string is written.

use crate::yaml::scalar::is_ambiguous;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    /// After `|`.
    Block,
}

impl Style {
    pub(super) fn of(text: &str) -> Self {
        let (mut has_break, mut space_before_break, mut space_after_break) = (false, false, false);
        let mut previous = '\0';
        for c in text.chars() {
            if !is_printable(c) {
                return Self::DoubleQuoted;
            }
            has_break |= is_break(c);
            space_before_break |= previous == ' ' && is_break(c);
            space_after_break |= c == ' ' && is_break(previous);
            previous = c;
        }
        if text.contains('\n') {
            if space_before_break || text.ends_with(' ') { Self::DoubleQuoted } else { Self::Block }
        } else if space_before_break || space_after_break || is_ambiguous(text) {
            Self::DoubleQuoted
        } else if has_break || looks_like_syntax(text) {
            Self::SingleQuoted
        } else {
            Self::Plain
        }
    }
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || text.ends_with([' ', ':'])
        || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.contains(": ")
        || text.contains(" #")
}

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Go's library escapes all else, tabs and emoji included.
pub(super) fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}
