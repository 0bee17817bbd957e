//! `real` and `double precision` as text.

use std::fmt::LowerExp;
use std::iter;
use std::str::FromStr;

use crate::text::trim;
use crate::{Error, Kind};

pub(crate) trait Float: Copy + PartialEq + FromStr + LowerExp + Into<f64> {
    const KIND: Kind;
    /// The bits of the significand.
    const BITS: u32;
    /// The decimal digits that always survive a trip through the type.
    const DIGITS: u32;
}

impl Float for f32 {
    const KIND: Kind = Kind::Float4;
    const BITS: u32 = Self::MANTISSA_DIGITS;
    const DIGITS: u32 = Self::DIGITS;
}

impl Float for f64 {
    const KIND: Kind = Kind::Float8;
    const BITS: u32 = Self::MANTISSA_DIGITS;
    const DIGITS: u32 = Self::DIGITS;
}

/// Refuses a number that would overflow to infinity or underflow to zero.
pub(crate) fn parse<F: Float>(text: &str) -> Result<F, Error> {
    let text = trim(text);
    let float: F = text.parse().map_err(|_| Error::Syntax(F::KIND))?;
    let mut significand = text.bytes().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let wide: f64 = float.into();
    if (wide == 0.0 || wide.is_infinite()) && significand.any(|byte| matches!(byte, b'1'..=b'9')) {
        return Err(Error::Range(F::KIND));
    }
    Ok(float)
}

/// The shortest text that reads back as the same float.
pub(crate) fn print<F: Float>(float: F) -> String {
    lay_out(float, || {
        // Rust's shortest form differs from PostgreSQL's in two corners: it breaks a tie between
        // two last digits upwards, not to even, and it may lie exactly halfway to the next float.
        let shortest = format!("{float:e}");
        let places = split(&shortest).0.len() - 1;
        let rounded = |places| format!("{float:.places$e}");
        iter::once(rounded(places))
            .chain([shortest])
            .chain((places + 1..17).map(rounded))
            .find(|text| text.parse().ok() == Some(float) && !is_halfway::<F>(text))
            .unwrap_or_else(|| rounded(16))
    })
}

/// Only the digits that the type can vouch for, which is what a cast to `numeric` keeps.
pub(crate) fn print_rounded<F: Float>(float: F) -> String {
    lay_out(float, || format!("{float:.*e}", F::DIGITS as usize - 1))
}

/// Lays out the digits of Rust's exponent form as C's `%g` would.
fn lay_out<F: Float>(float: F, exponent_form: impl FnOnce() -> String) -> String {
    let float: f64 = float.into();
    let sign = if float.is_sign_negative() { "-" } else { "" };
    if float.is_nan() {
        return "NaN".into();
    } else if float.is_infinite() {
        return format!("{sign}Infinity");
    }

    let (digits, exponent) = split(&exponent_form());
    let with_point_after = |whole: usize| {
        let digits = format!("{digits:0<whole$}");
        let fraction = format!(".{}", &digits[whole..]);
        format!("{}{}", &digits[..whole], fraction.trim_end_matches(['0', '.']))
    };
    if exponent < -4 || exponent >= F::DIGITS as i32 {
        format!("{sign}{}e{exponent:+03}", with_point_after(1))
    } else if exponent < 0 {
        let zeros = "0".repeat((-1 - exponent) as usize);
        format!("{sign}0.{zeros}{}", digits.trim_end_matches('0'))
    } else {
        format!("{sign}{}", with_point_after(exponent as usize + 1))
    }
}

/// The digits and the exponent of Rust's `{:e}` form.
fn split(text: &str) -> (String, i32) {
    let (significand, exponent) = text.split_once('e').unwrap_or((text, "0"));
    (significand.replace(['-', '.'], ""), exponent.parse().unwrap_or(0))
}

/// A decimal lies halfway between two floats if it takes exactly one bit more than they have.
fn is_halfway<F: Float>(text: &str) -> bool {
    let (digits, exponent) = split(text);
    let exponent = exponent + 1 - digits.len() as i32;
    let (Ok(digits @ 1..), Some(fives)) =
        (digits.parse::<u128>(), 5_u128.checked_pow(exponent.unsigned_abs()))
    else {
        return false;
    };
    // Powers of two only move the point, so of each ten only the five counts.
    let odd = digits >> digits.trailing_zeros();
    let odd = if exponent < 0 {
        odd.is_multiple_of(fives).then(|| odd / fives)
    } else {
        odd.checked_mul(fives)
    };
    odd.is_some_and(|odd| odd.ilog2() == F::BITS)
}
