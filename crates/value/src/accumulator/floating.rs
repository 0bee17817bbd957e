//! Sums of floats, which overflow where PostgreSQL's do.

use crate::{Error, Kind};

const OVERFLOW: Error = Error::Range(Kind::Float8);

#[derive(Clone, Debug)]
pub(super) struct FloatSum {
    sum: f64,
    /// The sum of squared deviations from the mean. PostgreSQL's `avg` shares its state with
    /// `variance`, and fails when this overflows although it never uses it.
    squares: f64,
    sum_overflowed: bool,
    squares_overflowed: bool,
}

impl FloatSum {
    /// `count` values came before this one.
    pub(super) fn add(&mut self, count: u64, value: f64) {
        let finite = self.sum.is_finite() && value.is_finite();
        self.add_to_sum(value);
        if count > 0 {
            let (before, after) = (count as f64, count as f64 + 1.0);
            let deviation = value * after - self.sum;
            self.add_to_squares(deviation * deviation / (after * before), finite);
        }
    }

    pub(super) fn merge(&mut self, count: u64, other: &Self, other_count: u64) {
        let finite = self.sum.is_finite() && other.sum.is_finite();
        let mut squares = other.squares;
        if count > 0 && other_count > 0 {
            let (ours, theirs) = (count as f64, other_count as f64);
            let gap = self.sum / ours - other.sum / theirs;
            squares += ours * theirs * gap * gap / (ours + theirs);
        }
        self.add_to_sum(other.sum);
        self.add_to_squares(squares, finite);
        self.sum_overflowed |= other.sum_overflowed;
        self.squares_overflowed |= other.squares_overflowed;
    }

    pub(super) fn sum(&self) -> Result<f64, Error> {
        if self.sum_overflowed { Err(OVERFLOW) } else { Ok(self.sum) }
    }

    pub(super) fn mean(&self, count: u64) -> Result<f64, Error> {
        // Unlike `sum`, `avg` starts from a positive zero.
        if self.squares_overflowed { Err(OVERFLOW) } else { Ok((0.0 + self.sum()?) / count as f64) }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let flags = [self.sum_overflowed, self.squares_overflowed].map(u8::from);
        [&self.sum.to_be_bytes()[..], &self.squares.to_be_bytes(), &flags].concat()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[sum, squares], &[sum_flag @ ..=1, squares_flag @ ..=1]) = bytes.as_chunks() else {
            return None;
        };
        Some(Self {
            sum: f64::from_be_bytes(sum),
            squares: f64::from_be_bytes(squares),
            sum_overflowed: sum_flag == 1,
            squares_overflowed: squares_flag == 1,
        })
    }

    fn add_to_sum(&mut self, value: f64) {
        let finite = self.sum.is_finite() && value.is_finite();
        self.sum += value;
        self.sum_overflowed |= finite && self.sum.is_infinite();
    }

    fn add_to_squares(&mut self, squares: f64, from_finite_values: bool) {
        self.squares += squares;
        self.squares_overflowed |= from_finite_values && self.squares.is_infinite();
    }
}

impl Default for FloatSum {
    fn default() -> Self {
        // Only a negative zero leaves every float, itself included, unchanged when added.
        Self { sum: -0.0, squares: 0.0, sum_overflowed: false, squares_overflowed: false }
    }
}
