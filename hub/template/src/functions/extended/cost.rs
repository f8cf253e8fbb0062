//! What cryptography takes from the budget. A point is about a millisecond of an optimised build.
//!
//! Prices are fixed, not measured, so that a template passes or fails alike on every machine.

pub(super) const BCRYPT: usize = 72;
pub(super) const SCRYPT: usize = 150;
pub(super) const RSA_2048_KEY: usize = 100;
pub(super) const RSA_4096_KEY: usize = 450;
pub(super) const DSA_KEY: usize = 450;
/// Making or checking a key of any other kind.
pub(super) const SMALL_KEY: usize = 4;
/// One signature or decryption with a 2048-bit RSA key or a curve.
pub(super) const PRIVATE_OPERATION: usize = 3;
/// Deriving a key from a password, however few the rounds.
pub(super) const DERIVATION: usize = 4;
/// The rounds of a password's key derivation that cost one point.
pub(super) const ROUNDS_PER_POINT: usize = 4000;
