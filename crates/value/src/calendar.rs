//! The proleptic Gregorian calendar, counted from 2000-01-01 as PostgreSQL counts it.

use std::ops::Range;

/// Microseconds in each unit.
pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// The calendar repeats, weekdays included, every 400 years.
pub(crate) const DAYS_PER_CYCLE: i64 = 146_097;

/// The finite values of `date`, in days. The extremes of `i32` are the infinities.
pub(crate) const DATES: Range<i64> =
    Civil::new(-4713, 11, 24).days()..Civil::new(5_874_898, 1, 1).days();

/// The finite values of `timestamp`, in microseconds. The extremes of `i64` are the infinities.
pub(crate) const TIMESTAMPS: Range<i64> = DATES.start * DAY..Civil::new(294_277, 1, 1).days() * DAY;

/// A day by its name. Year 0 is 1 BC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Civil {
    pub(crate) year: i64,
    pub(crate) month: i64,
    pub(crate) day: i64,
}

// Both directions count years from 1 March, so that a leap day is the last of its year.
const MARCH_2000: i64 = 31 + 29;

impl Civil {
    pub(crate) const fn new(year: i64, month: i64, day: i64) -> Self {
        Self { year, month, day }
    }

    pub(crate) const fn days(self) -> i64 {
        let years = self.year - 2000 - (self.month < 3) as i64;
        let months = (self.month + 9) % 12;
        MARCH_2000 + days_in_years(years) + days_in_months(months) + self.day - 1
    }

    pub(crate) fn from_days(days: i64) -> Self {
        let days = days - MARCH_2000;
        // By the mean length of a year, this is right or one too many.
        let mut years = (400 * (days + 2)).div_euclid(DAYS_PER_CYCLE);
        if days_in_years(years) > days {
            years -= 1;
        }
        let days = days - days_in_years(years);
        let months = (5 * days + 2) / 153;
        let year = 2000 + years + i64::from(months >= 10);
        Self::new(year, (months + 2) % 12 + 1, days - days_in_months(months) + 1)
    }

    /// Whether there is such a day.
    pub(crate) fn exists(self) -> bool {
        Self::from_days(self.days()) == self
    }
}

const fn days_in_years(years: i64) -> i64 {
    365 * years + years.div_euclid(4) - years.div_euclid(100) + years.div_euclid(400)
}

/// From March on, every five months have 153 days.
const fn days_in_months(months: i64) -> i64 {
    (153 * months + 2) / 5
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_counting_days_one_by_one() {
        let mut days = -2 * DAYS_PER_CYCLE;
        for year in 1200..2800 {
            let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
            let lengths = [31, 28 + i64::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
            for (month, length) in (1..).zip(lengths) {
                for day in 1..=length {
                    assert_eq!(Civil::new(year, month, day).days(), days);
                    assert_eq!(Civil::from_days(days), Civil::new(year, month, day));
                    days += 1;
                }
                assert!(!Civil::new(year, month, length + 1).exists());
            }
        }
    }
}
