//! Exact sums, and the scale that PostgreSQL gives their means.

use crate::Error;
use crate::numeric::{Decimal, MAX_INTEGER_DIGITS, MAX_SCALE, Numeric};

/// A quotient gets at least this many significant digits, so as to be no worse than a `float8`.
const QUOTIENT_DIGITS: i32 = 16;
const MAX_QUOTIENT_SCALE: i32 = 1000;

/// A sum, which on its way may be too large for `numeric`.
#[derive(Clone, Debug)]
pub(super) struct ExactSum(Numeric);

impl ExactSum {
    pub(super) fn add(&mut self, number: &Numeric) {
        self.0 = match (&self.0, number) {
            (Numeric::Finite(a, a_scale), Numeric::Finite(b, b_scale)) => {
                Numeric::Finite(a.add(b), *a_scale.max(b_scale))
            }
            (Numeric::Finite(..), special) | (special, Numeric::Finite(..)) => special.clone(),
            (a, b) if a == b => a.clone(),
            _ => Numeric::NaN,
        };
    }

    pub(super) fn unchecked(&self) -> &Numeric {
        &self.0
    }

    pub(super) fn sum(&self) -> Result<Numeric, Error> {
        match self.0.clone() {
            Numeric::Finite(number, scale) => Numeric::finite(number, scale),
            special => Ok(special),
        }
    }

    /// `count` is not zero.
    pub(super) fn mean(&self, count: u64) -> Result<Numeric, Error> {
        let Numeric::Finite(sum, scale) = self.sum()? else {
            return self.sum();
        };
        // PostgreSQL estimates the quotient's size from the leading base-10,000 digits.
        let leading = |number: &Decimal| {
            let (weight, groups) = number.groups();
            (weight, groups.first().copied().unwrap_or(0))
        };
        let (dividend, divisor) = (leading(&sum), leading(&i128::from(count).into()));
        let weight = dividend.0 - divisor.0 - i32::from(dividend.1 <= divisor.1);
        let scale = (QUOTIENT_DIGITS - 4 * weight).max(scale.into()).min(MAX_QUOTIENT_SCALE) as u16;
        Numeric::finite(sum.divide(count, scale), scale)
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        match &self.0 {
            Numeric::Finite(number, scale) => {
                let sign = [u8::from(number.is_negative())];
                [&sign[..], &scale.to_be_bytes(), &number.point().to_be_bytes(), number.digits()]
                    .concat()
            }
            Numeric::NegativeInfinity => vec![2],
            Numeric::Infinity => vec![3],
            Numeric::NaN => vec![4],
        }
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self(match bytes {
            [sign @ (0 | 1), rest @ ..] => {
                let (scale, rest) = rest.split_first_chunk()?;
                let (point, digits) = rest.split_first_chunk()?;
                let (scale, point) = (u16::from_be_bytes(*scale), i32::from_be_bytes(*point));
                // Fewer than 10²⁰ values add at most 20 digits.
                let valid = scale <= MAX_SCALE
                    && point <= MAX_INTEGER_DIGITS + 20
                    && digits.len() as i64 <= i64::from(point) + i64::from(scale)
                    && digits.iter().all(|digit| *digit < 10);
                valid.then(|| {
                    Numeric::Finite(Decimal::new(*sign == 1, digits.into(), point), scale)
                })?
            }
            [2] => Numeric::NegativeInfinity,
            [3] => Numeric::Infinity,
            [4] => Numeric::NaN,
            _ => return None,
        }))
    }
}

impl Default for ExactSum {
    fn default() -> Self {
        0.into()
    }
}

impl From<i128> for ExactSum {
    fn from(integer: i128) -> Self {
        Self(Numeric::Finite(integer.into(), 0))
    }
}
