//! `interval`: months, days and microseconds, kept apart.

use crate::calendar::{DAY, HOUR, MINUTE, SECOND};
use crate::text::{is_space, split_digits, split_sign, trim};
use crate::{Error, Kind};

const SYNTAX: Error = Error::Syntax(Kind::Interval);
const RANGE: Error = Error::Range(Kind::Interval);

/// The units from largest to smallest, each with its months, days and microseconds.
const UNITS: [(&[&str], [i64; 3]); 7] = [
    (&["y", "yr", "yrs", "year", "years"], [12, 0, 0]),
    (&["mon", "mons", "month", "months"], [1, 0, 0]),
    (&["w", "week", "weeks"], [0, 7, 0]),
    (&["d", "day", "days"], [0, 1, 0]),
    (&["h", "hr", "hrs", "hour", "hours"], [0, 0, HOUR]),
    (&["m", "min", "mins", "minute", "minutes"], [0, 0, MINUTE]),
    (&["s", "sec", "secs", "second", "seconds"], [0, 0, SECOND]),
];
const HOURS: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Interval {
    micros: i64,
    days: i32,
    months: i32,
}

impl Interval {
    /// Reads amounts in falling units, such as `1 year -2 mons 3d 1.5 hours`. The units below a
    /// day may be written as `-04:05:06.5` instead, and only they may have fractions.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let text = trim(text).to_ascii_lowercase();
        let mut tokens = text.split(is_space).filter(|token| !token.is_empty());
        let mut interval = Self::default();
        let mut next_unit = 0;
        while let Some(token) = tokens.next() {
            let (negative, token) = split_sign(token);
            if token.contains(':') && next_unit <= HOURS {
                interval.add_clock(negative, token)?;
                next_unit = UNITS.len();
                continue;
            }
            let (amount, name) = match token.find(|c: char| c.is_ascii_alphabetic()) {
                Some(at) => token.split_at(at),
                None => (token, tokens.next().ok_or(SYNTAX)?),
            };
            let unit = (next_unit..UNITS.len())
                .find(|&unit| UNITS[unit].0.contains(&name))
                .ok_or(SYNTAX)?;
            interval.add(negative, amount, unit)?;
            next_unit = unit + 1;
        }
        if next_unit == 0 { Err(SYNTAX) } else { Ok(interval) }
    }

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
        [&self.micros.to_be_bytes()[..], &self.days.to_be_bytes(), &self.months.to_be_bytes()]
            .concat()
    }

    /// The length by which intervals compare: a month is 30 days and a day 24 hours.
    pub(crate) fn span(&self) -> i128 {
        let days = 30 * i128::from(self.months) + i128::from(self.days);
        days * i128::from(DAY) + i128::from(self.micros)
    }

    fn add_clock(&mut self, negative: bool, clock: &str) -> Result<(), Error> {
        for (field, unit) in clock.split(':').zip(HOURS..) {
            let (whole, fraction) = split_digits(field);
            if unit == UNITS.len() || (unit < UNITS.len() - 1 && !fraction.is_empty()) {
                return Err(SYNTAX);
            } else if unit > HOURS && whole.parse().is_ok_and(|count: u128| count >= 60) {
                return Err(RANGE);
            }
            self.add(negative, field, unit)?;
        }
        Ok(())
    }

    fn add(&mut self, negative: bool, amount: &str, unit: usize) -> Result<(), Error> {
        let (whole, fraction) = amount.split_once('.').unwrap_or((amount, "0"));
        let is_number = |text: &str| !text.is_empty() && split_digits(text).1.is_empty();
        // Six digits of any of these units are a whole number of microseconds.
        if !is_number(whole)
            || !is_number(fraction)
            || fraction.len() > 6
            || (unit < HOURS && amount != whole)
        {
            return Err(SYNTAX);
        }
        let size = i128::from(whole.parse::<i64>().map_err(|_| RANGE)?) * 1_000_000
            + format!("{fraction:0<6}").parse::<i128>().map_err(|_| SYNTAX)?;
        let millionths = if negative { -size } else { size };
        let [months, days, micros] =
            UNITS[unit].1.map(|each| i128::from(each) * millionths / 1_000_000);
        self.months = (i128::from(self.months) + months).try_into().map_err(|_| RANGE)?;
        self.days = (i128::from(self.days) + days).try_into().map_err(|_| RANGE)?;
        self.micros = (i128::from(self.micros) + micros).try_into().map_err(|_| RANGE)?;
        Ok(())
    }
}
