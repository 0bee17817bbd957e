//! What a literal in a search filter stands for.

use std::ops::Bound::{self, Excluded, Included};

use crate::calendar::DAY;
use crate::datetime::{Literal, Moment};
use crate::numeric::{Decimal, Numeric};
use crate::sort_key::signed;
use crate::value::Value;
use crate::zone::Zone;
use crate::{Error, Kind, Settings};

/// Bounds on sort keys, the lower first.
pub type Span = (Bound<Vec<u8>>, Bound<Vec<u8>>);

#[doc(hidden)]
impl Kind {
    /// The sort keys that a filter's literal stands for: one key, or a whole day's for a bare date
    /// on a timestamp column.
    ///
    /// No setting has a say. Times without a zone are UTC; a date such as `01/02/2001` and a zone
    /// such as `Europe/Oslo` are refused. A literal that lies between the column's values, such as
    /// 1.5 among integers or noon among dates, gets a key between theirs, so that every comparison
    /// comes out right.
    pub fn filter_span(self, literal: &str) -> Result<Span, Error> {
        let key = match self {
            Self::Int2 | Self::Int4 | Self::Int8 => self.integer_key(literal)?,
            Self::Date | Self::Timestamp | Self::Timestamptz => {
                match Literal::parse(self, literal, None)? {
                    Literal::Finite(moment) if self == Self::Date => date_key(&moment)?,
                    Literal::Finite(moment) => return self.timestamp_span(&moment),
                    Literal::Infinity | Literal::NegativeInfinity => self.literal_key(literal)?,
                }
            }
            _ => self.literal_key(literal)?,
        };
        Ok((Included(key.clone()), Included(key)))
    }

    fn literal_key(self, literal: &str) -> Result<Vec<u8>, Error> {
        self.sort_key(&self.parse(literal, &Settings::default())?)
    }

    fn key(self, value: Value) -> Result<Vec<u8>, Error> {
        self.sort_key(&value.encode(self)?)
    }

    fn integer_key(self, literal: &str) -> Result<Vec<u8>, Error> {
        let below_all = Vec::new();
        let above_all = vec![0xFF; size_of::<i64>() + 1];
        let number = match Numeric::parse(literal) {
            Ok(Numeric::Finite(number, _)) => number,
            Ok(Numeric::NegativeInfinity) => return Ok(below_all),
            Ok(Numeric::Infinity | Numeric::NaN) => return Ok(above_all),
            Err(Error::Range(_)) => return Err(Error::Range(self)),
            Err(_) => return Err(Error::Syntax(self)),
        };
        Ok(match floor(&number).and_then(|floor| self.key(Value::Int(floor)).ok()) {
            Some(key) if number.is_integer() => key,
            Some(key) => just_above(key),
            None if number.is_negative() => below_all,
            None => above_all,
        })
    }

    fn timestamp_span(self, moment: &Moment) -> Result<Span, Error> {
        let utc = Zone::fixed(0);
        let start = self.key(Value::timestamp(self, moment.instant(&utc)?)?)?;
        if moment.clock.is_some() {
            return Ok((Included(start.clone()), Included(start)));
        }
        // After the last day this is no timestamp, but it is still below infinity.
        let end = Moment { days: moment.days + 1, clock: None, zone: moment.zone.clone() }
            .instant(&utc)?;
        Ok((Included(start), Excluded(signed(&(end as i64).to_be_bytes()))))
    }
}

/// A date counts as its midnight in UTC.
fn date_key(moment: &Moment) -> Result<Vec<u8>, Error> {
    if moment.clock.is_none() {
        return Kind::Date.key(Value::date(moment.days)?);
    }
    let instant = moment.instant(&Zone::fixed(0))?;
    let key = Kind::Date.key(Value::date(instant.div_euclid(DAY.into()) as i64)?)?;
    Ok(if instant % i128::from(DAY) == 0 { key } else { just_above(key) })
}

fn floor(number: &Decimal) -> Option<i64> {
    let rounds_up = number.is_negative() && !number.is_integer();
    (number.to_integer()? - i128::from(rounds_up)).try_into().ok()
}

/// Among keys of one length, a longer key lies strictly between two neighbours.
fn just_above(mut key: Vec<u8>) -> Vec<u8> {
    key.push(0x80);
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_date_is_its_whole_day() {
        let key = |literal| Kind::Timestamptz.literal_key(literal).unwrap();
        let day = (Included(key("2001-05-14 00:00Z")), Excluded(key("2001-05-15 00:00Z")));
        assert_eq!(Kind::Timestamptz.filter_span("2001-05-14"), Ok(day));
    }

    #[test]
    fn nothing_depends_on_a_setting_or_on_zone_data() {
        let kind = Kind::Timestamptz;
        assert_eq!(kind.filter_span("01/02/2001"), Err(Error::Syntax(kind)));
        assert_eq!(kind.filter_span("2001-05-14 09:00 Europe/Oslo"), Err(Error::UnknownZone));
    }
}
