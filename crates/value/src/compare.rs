//! Comparisons between values of different kinds.

use std::cmp::Ordering;

use crate::{Error, Kind, Settings};

#[doc(hidden)]
impl Kind {
    /// The kind in which PostgreSQL compares a value of this kind with one of `other`. `None` if it
    /// does not, and between dates and times, where the answer may depend on the time zone.
    pub fn compared_as(self, other: Self) -> Option<Self> {
        use Kind::{Float8, Int2, Int4, Int8, Numeric};
        const WIDENING: [Kind; 5] = [Int2, Int4, Int8, Numeric, Float8];
        let width = |kind| WIDENING.iter().position(|&number| number == kind);
        match self == other {
            true => Some(self),
            false => Some(WIDENING[width(self)?.max(width(other)?)]),
        }
    }

    /// Orders a plaintext of this kind against one of `other`.
    pub fn compare(self, left: &[u8], other: Self, right: &[u8]) -> Result<Ordering, Error> {
        let common = self.compared_as(other).ok_or(Error::Undefined("this comparison", self))?;
        Ok(self.sort_key_as(left, common)?.cmp(&other.sort_key_as(right, common)?))
    }

    /// Bytes that two values share exactly when they are equal, even an `int4` and an `int8`.
    pub fn equality_key(self, plain: &[u8]) -> Result<Vec<u8>, Error> {
        self.sort_key_as(plain, if self == Self::Int4 { Self::Int8 } else { self })
    }

    fn sort_key_as(self, plain: &[u8], wider: Self) -> Result<Vec<u8>, Error> {
        match self == wider {
            true => self.sort_key(plain),
            false => wider.sort_key(&self.convert(plain, wider, &Settings::default())?),
        }
    }
}
