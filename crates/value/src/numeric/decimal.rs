//! The little exact arithmetic that sums, averages and casts need.
//!
//! Digits stay decimal and the exponent stays apart, so that `1e100000` costs one byte and no
//! conversion between bases is ever needed.

use std::iter;

/// The number `±0.d₁d₂… × 10^point`. Equal numbers have equal fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Decimal {
    negative: bool,
    /// Neither the first nor the last is 0; zero has none.
    digits: Vec<u8>,
    point: i32,
}

impl Decimal {
    pub(crate) fn new(negative: bool, mut digits: Vec<u8>, point: i32) -> Self {
        let Some(last) = digits.iter().rposition(|&digit| digit != 0) else {
            return Self::default();
        };
        digits.truncate(last + 1);
        let zeros = digits.iter().take_while(|&&digit| digit == 0).count();
        digits.drain(..zeros);
        Self { negative, digits, point: point - zeros as i32 }
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    pub(crate) fn is_negative(&self) -> bool {
        self.negative
    }

    pub(crate) fn is_integer(&self) -> bool {
        self.lowest_power() >= 0
    }

    pub(crate) fn digits(&self) -> &[u8] {
        &self.digits
    }

    pub(crate) fn point(&self) -> i32 {
        self.point
    }

    /// The digit that counts `10^power`.
    pub(crate) fn digit(&self, power: i32) -> u8 {
        let at = usize::try_from(self.point - 1 - power).ok();
        at.and_then(|at| self.digits.get(at)).copied().unwrap_or(0)
    }

    /// The digits in base 10,000, as PostgreSQL keeps them, and the power of the first.
    pub(crate) fn groups(&self) -> (i32, Vec<u16>) {
        if self.is_zero() {
            return (0, Vec::new());
        }
        let weight = (self.point - 1).div_euclid(4);
        let group = |at: i32| {
            let powers = (4 * at..4 * at + 4).rev();
            powers.fold(0, |group, power| 10 * group + u16::from(self.digit(power)))
        };
        let groups = (self.lowest_power().div_euclid(4)..=weight).rev().map(group);
        (weight, groups.collect())
    }

    /// The integer part, if it has at most 38 digits.
    pub(crate) fn to_integer(&self) -> Option<i128> {
        let sign = if self.negative { -1 } else { 1 };
        let digits = (0..self.point).rev().map(|power| i128::from(self.digit(power)));
        (self.point <= 38).then(|| sign * digits.fold(0, |sum, digit| 10 * sum + digit))
    }

    /// Keeps `scale` digits after the point, rounding towards zero.
    pub(crate) fn truncate(mut self, scale: u16) -> Self {
        self.digits.truncate((self.point + i32::from(scale)).max(0) as usize);
        Self::new(self.negative, self.digits, self.point)
    }

    /// Keeps `scale` digits after the point, rounding halves away from zero.
    pub(crate) fn round(&self, scale: u16) -> Self {
        let half = Self::new(self.negative, vec![5], -i32::from(scale));
        self.add(&half).truncate(scale)
    }

    pub(crate) fn add(&self, other: &Self) -> Self {
        let (large, small) =
            if self.magnitude() < other.magnitude() { (other, self) } else { (self, other) };
        let sign = if large.negative == small.negative { 1 } else { -1 };
        let mut carry = 0;
        let mut digits: Vec<u8> = (large.lowest_power().min(small.lowest_power())..=large.point)
            .map(|power| {
                let sum = large.digit(power) as i8 + sign * small.digit(power) as i8 + carry;
                carry = sum.div_euclid(10);
                sum.rem_euclid(10) as u8
            })
            .collect();
        digits.reverse();
        Self::new(large.negative, digits, large.point + 1)
    }

    /// Long division by a divisor that is not zero, rounded to `scale` digits after the point.
    pub(crate) fn divide(&self, divisor: u64, scale: u16) -> Self {
        let count = (self.point + i32::from(scale) + 1).max(0) as usize;
        let mut remainder = 0;
        let quotient = self.digits.iter().chain(iter::repeat(&0)).take(count).map(|&digit| {
            let dividend = 10 * remainder + u128::from(digit);
            remainder = dividend % u128::from(divisor);
            (dividend / u128::from(divisor)) as u8
        });
        Self::new(self.negative, quotient.collect(), self.point).round(scale)
    }

    fn lowest_power(&self) -> i32 {
        self.point - self.digits.len() as i32
    }

    /// Orders as the absolute value does.
    fn magnitude(&self) -> (bool, i32, &[u8]) {
        (!self.is_zero(), self.point, &self.digits)
    }
}

impl From<i128> for Decimal {
    fn from(integer: i128) -> Self {
        let digits: Vec<u8> =
            integer.unsigned_abs().to_string().bytes().map(|digit| digit - b'0').collect();
        let point = digits.len() as i32;
        Self::new(integer < 0, digits, point)
    }
}
