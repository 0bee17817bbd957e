//! Dates and times as text.

mod parser;
mod print;

pub(crate) use parser::parse_time;
pub(crate) use print::{print_date, print_time, print_timestamp};

use crate::calendar::DAY;
use crate::value::Value;
use crate::zone::Zone;
use crate::{Error, Kind, Settings};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// What a date or timestamp literal says, before a type gives it meaning.
pub(crate) enum Literal {
    NegativeInfinity,
    Finite(Moment),
    Infinity,
}

/// A day, with the time and the zone if they were given.
pub(crate) struct Moment {
    pub(crate) days: i64,
    pub(crate) clock: Option<Clock>,
    pub(crate) zone: Option<Zone>,
}

/// A time of day, in microseconds. The fraction may have been rounded up to a whole second, which
/// must not carry the time across a change of offset.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    whole: i64,
    fraction: i64,
}

impl Moment {
    /// Microseconds since 2000 in UTC, reading the time in `default` if it has no zone of its own.
    pub(crate) fn instant(&self, default: &Zone) -> Result<i128, Error> {
        let Clock { whole, fraction } = self.clock.unwrap_or_default();
        let local = i128::from(self.days) * i128::from(DAY) + i128::from(whole);
        Ok(self.zone.as_ref().unwrap_or(default).to_utc(local)? + i128::from(fraction))
    }
}

/// Reads a `date`, `timestamp` or `timestamptz`, ignoring the parts that the type has no use for.
pub(crate) fn parse(kind: Kind, text: &str, settings: &Settings) -> Result<Value<'static>, Error> {
    match (Literal::parse(kind, text, Some(settings))?, kind) {
        (Literal::NegativeInfinity, Kind::Date) => Ok(Value::Date(i32::MIN)),
        (Literal::Infinity, Kind::Date) => Ok(Value::Date(i32::MAX)),
        (Literal::NegativeInfinity, _) => Ok(Value::Timestamp(i64::MIN)),
        (Literal::Infinity, _) => Ok(Value::Timestamp(i64::MAX)),
        (Literal::Finite(moment), Kind::Date) => Value::date(moment.days),
        (Literal::Finite(moment), Kind::Timestamp) => {
            Value::timestamp(kind, Moment { zone: None, ..moment }.instant(&Zone::fixed(0))?)
        }
        (Literal::Finite(moment), _) => Value::timestamp(kind, moment.instant(&settings.zone)?),
    }
}
