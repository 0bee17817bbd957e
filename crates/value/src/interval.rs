//! `interval`: months, days and microseconds, kept apart.

use crate::calendar::DAY;

#[derive(Debug, Default)]
pub(crate) struct Interval {
    micros: i64,
    days: i32,
    months: i32,
}

impl Interval {
    pub(crate) fn decode(plain: &[u8]) -> Option<Self> {
        let (micros, rest) = plain.split_first_chunk()?;
        let (days, months) = rest.split_first_chunk()?;
        Some(Self {
            micros: i64::from_be_bytes(*micros),
            days: i32::from_be_bytes(*days),
            months: i32::from_be_bytes(months.try_into().ok()?),
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [
            &self.micros.to_be_bytes()[..],
            &self.days.to_be_bytes(),
            &self.months.to_be_bytes(),
        ]
        .concat()
    }

    /// The length by which intervals compare: a month is 30 days and a day 24 hours.
    pub(crate) fn span(&self) -> i128 {
        let days = 30 * i128::from(self.months) + i128::from(self.days);
        days * i128::from(DAY) + i128::from(self.micros)
    }
}
