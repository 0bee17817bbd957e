//! `numeric` in its text and binary forms.

mod decimal;

use std::fmt;

pub(crate) use decimal::Decimal;

use crate::text::{split_digits, split_sign, trim};
use crate::{Error, Kind};

pub(crate) const MAX_INTEGER_DIGITS: i32 = 131_072;
pub(crate) const MAX_SCALE: u16 = 16_383;

// The sign field of the binary format.
const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;

/// A value that PostgreSQL's `numeric` can hold.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Numeric {
    NegativeInfinity,
    /// A number, and how many digits it shows after the point: at least as many as it has.
    Finite(Decimal, u16),
    Infinity,
    NaN,
}

impl Numeric {
    /// Fails if the number is too large for the type.
    pub(crate) fn finite(number: Decimal, scale: u16) -> Result<Self, Error> {
        if number.point() > MAX_INTEGER_DIGITS || scale > MAX_SCALE {
            return Err(Error::Range(Kind::Numeric));
        }
        Ok(Self::Finite(number, scale))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        const SYNTAX: Error = Error::Syntax(Kind::Numeric);
        const RANGE: Error = Error::Range(Kind::Numeric);

        let text = trim(text);
        let (negative, rest) = split_sign(text);
        if text.eq_ignore_ascii_case("nan") {
            return Ok(Self::NaN);
        }
        if rest.eq_ignore_ascii_case("inf") || rest.eq_ignore_ascii_case("infinity") {
            return Ok(if negative { Self::NegativeInfinity } else { Self::Infinity });
        }

        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(SYNTAX);
        }
        let exponent = match rest.strip_prefix(['e', 'E']) {
            None if rest.is_empty() => 0,
            None => return Err(SYNTAX),
            Some(rest) => match split_sign(trim(rest)) {
                (_, digits) if digits.is_empty() || !split_digits(digits).1.is_empty() => {
                    return Err(SYNTAX);
                }
                (negative, digits) => match digits.parse::<i64>() {
                    Ok(size) if size < i64::from(i32::MAX / 2) => {
                        if negative {
                            -size
                        } else {
                            size
                        }
                    }
                    _ => return Err(RANGE),
                },
            },
        };

        let scale = u16::try_from((fraction.len() as i64 - exponent).max(0)).map_err(|_| RANGE)?;
        let point = i32::try_from(whole.len() as i64 + exponent).map_err(|_| RANGE)?;
        let digits = whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0');
        Self::finite(Decimal::new(negative, digits.collect(), point), scale)
    }

    /// Reads four 16-bit fields (count, weight, sign, scale), then digits in base 10,000.
    pub(crate) fn decode(plain: &[u8]) -> Result<Self, Error> {
        const MALFORMED: Error = Error::Malformed(Kind::Numeric);

        let ([count, weight, sign, scale, groups @ ..], []) = plain.as_chunks::<2>() else {
            return Err(MALFORMED);
        };
        let [count, sign, scale] = [*count, *sign, *scale].map(u16::from_be_bytes);
        if usize::from(count) != groups.len() || scale > MAX_SCALE {
            return Err(MALFORMED);
        }
        let mut digits = Vec::with_capacity(4 * groups.len());
        for group in groups.iter().copied().map(u16::from_be_bytes) {
            if group >= 10_000 {
                return Err(MALFORMED);
            }
            digits.extend([1000, 100, 10, 1].map(|unit| (group / unit % 10) as u8));
        }
        match sign {
            POSITIVE | NEGATIVE => {
                let point = 4 * (i32::from(i16::from_be_bytes(*weight)) + 1);
                let number = Decimal::new(sign == NEGATIVE, digits, point);
                Self::finite(number.truncate(scale), scale)
            }
            NAN => Ok(Self::NaN),
            INFINITY => Ok(Self::Infinity),
            NEGATIVE_INFINITY => Ok(Self::NegativeInfinity),
            _ => Err(MALFORMED),
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        // PostgreSQL sends a scale of 32 with an infinity: a bit of its tag, read as a scale.
        let fields = match self {
            Self::NaN => vec![0, 0, NAN, 0],
            Self::Infinity => vec![0, 0, INFINITY, 32],
            Self::NegativeInfinity => vec![0, 0, NEGATIVE_INFINITY, 32],
            Self::Finite(number, scale) => {
                let (weight, groups) = number.groups();
                let sign = if number.is_negative() { NEGATIVE } else { POSITIVE };
                let header = [groups.len() as u16, weight as u16, sign, *scale];
                header.into_iter().chain(groups).collect()
            }
        };
        fields.into_iter().flat_map(u16::to_be_bytes).collect()
    }

    /// Appends a key that is no prefix of another, so that more can follow it.
    pub(crate) fn write_sort_key(&self, key: &mut Vec<u8>) {
        match self {
            Self::NegativeInfinity => key.push(0),
            Self::Finite(number, _) if number.is_zero() => key.push(2),
            Self::Finite(number, _) => {
                // Inverting the magnitude puts larger negative numbers first.
                let (class, mask) = if number.is_negative() { (1, 0xFF) } else { (3, 0) };
                let [_, point @ ..] = (number.point() + 0x80_0000).to_be_bytes();
                // Two digits a byte, each plus one; a zero half-byte ends them.
                let digits = number.digits();
                let half = |at: usize| digits.get(at).map_or(0, |digit| digit + 1);
                let pairs = (0..=digits.len()).step_by(2).map(|at| half(at) << 4 | half(at + 1));
                key.push(class);
                key.extend(point.into_iter().chain(pairs).map(|byte| byte ^ mask));
            }
            Self::Infinity => key.push(4),
            Self::NaN => key.push(5),
        }
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, scale) = match self {
            Self::NaN => return f.write_str("NaN"),
            Self::Infinity => return f.write_str("Infinity"),
            Self::NegativeInfinity => return f.write_str("-Infinity"),
            Self::Finite(number, scale) => (number, i32::from(*scale)),
        };
        let mut text = String::from(if number.is_negative() { "-" } else { "" });
        for power in (-scale..number.point().max(1)).rev() {
            if power == -1 {
                text.push('.');
            }
            text.push(char::from(b'0' + number.digit(power)));
        }
        f.write_str(&text)
    }
}
