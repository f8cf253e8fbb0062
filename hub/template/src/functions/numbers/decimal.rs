//! Exact decimal arithmetic on the shortest digits of floats.

use num_bigint::{BigInt, Sign};

use crate::error::Result;
use crate::go::float::Digits;

/// A quotient is rounded to this many places.
const QUOTIENT_PLACES: i64 = 16;

/// `units` times ten to the `exponent`.
pub(super) struct Decimal {
    units: BigInt,
    exponent: i64,
}

impl Decimal {
    pub(super) fn new(number: f64) -> Result<Self> {
        if !number.is_finite() {
            return Err("a number is not finite".into());
        }
        let Digits { digits, exponent } = Digits::of(number.abs(), None);
        let units = BigInt::from(digits.parse::<u64>().unwrap_or(0));
        let exponent = i64::from(exponent) + 1 - digits.len() as i64;
        Ok(Self { units: if number < 0.0 { -units } else { units }, exponent })
    }

    /// A measure of what an operation on this number costs.
    pub(super) fn size(&self) -> usize {
        (self.units.bits() / 8 + self.exponent.unsigned_abs()) as usize
    }

    pub(super) fn to_float(&self) -> f64 {
        format!("{}e{}", self.units, self.exponent).parse().unwrap_or(f64::NAN)
    }

    /// The units for an `exponent` that is no greater than this one's.
    fn units_at(&self, exponent: i64) -> BigInt {
        &self.units * BigInt::from(10).pow((self.exponent - exponent) as u32)
    }

    pub(super) fn plus(self, other: Self) -> Result<Self> {
        let exponent = self.exponent.min(other.exponent);
        Ok(Self { units: self.units_at(exponent) + other.units_at(exponent), exponent })
    }

    pub(super) fn minus(self, other: Self) -> Result<Self> {
        self.plus(Self { units: -other.units, ..other })
    }

    pub(super) fn times(self, other: Self) -> Result<Self> {
        Ok(Self { units: self.units * other.units, exponent: self.exponent + other.exponent })
    }

    /// Rounds halves away from zero.
    pub(super) fn over(mut self, other: Self) -> Result<Self> {
        if other.units.sign() == Sign::NoSign {
            return Err("division by zero".into());
        }
        self.exponent += QUOTIENT_PLACES;
        let common = self.exponent.min(other.exponent);
        let (dividend, divisor) = (self.units_at(common), other.units_at(common));
        let magnitude = (dividend.magnitude() * 2u8 + divisor.magnitude()) / (divisor.magnitude() * 2u8);
        Ok(Self {
            units: BigInt::from_biguint(dividend.sign() * divisor.sign(), magnitude),
            exponent: -QUOTIENT_PLACES,
        })
    }
}
