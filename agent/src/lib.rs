//! Applies what a keyfleet hub sends, keeps it that way and reports drift.
