//! A strict subset of the dates and times that PostgreSQL reads.
//!
//! ```text
//! literal = "infinity" | "-infinity" | "epoch" | date [time] [era] [zone] [era]
//! date    = 2001-05-14 | 20010514 | 05/14/2001 | 14.05.01 | 14-May-2001 | 2001-May-14
//!         | [Mon] May 14, 2001 | [Mon,] 14 May 2001 | [Mon] May 14 time 2001
//! time    = 9:00 | 09:00:00.5 [am | pm] | T09:00:00 | T090000
//! zone    = +02 | -0700 | +05:30 | +00:53:28 | Z | PDT | Europe/Oslo
//! era     = "BC" | "AD"
//! ```

use std::ops::RangeInclusive;

use super::{Clock, Literal, MONTHS, Moment, WEEKDAYS};
use crate::calendar::{Civil, DAY, HOUR, MINUTE, SECOND};
use crate::settings::DateOrder;
use crate::text::{is_space, split_digits, trim};
use crate::zone::Zone;
use crate::{Error, Kind, Settings};

/// Safely within the buffer that PostgreSQL parses in.
const MAX_LEN: usize = 100;

impl Literal {
    /// Outside a session, a date in numbers must begin with its full year, and no zone is looked
    /// up by name: the text alone decides.
    pub(crate) fn parse(kind: Kind, text: &str, session: Option<&Settings>) -> Result<Self, Error> {
        let moment = match lower_case(kind, text)?.as_str() {
            "infinity" => return Ok(Self::Infinity),
            "-infinity" => return Ok(Self::NegativeInfinity),
            "epoch" => Parser { kind, rest: "1970-01-01 00:00z" }.moment(session),
            rest => Parser { kind, rest }.moment(session),
        };
        moment.map(Self::Finite)
    }
}

/// Reads a `time`, as microseconds since midnight.
pub(crate) fn parse_time(text: &str) -> Result<i64, Error> {
    let mut parser = Parser { kind: Kind::Time, rest: &lower_case(Kind::Time, text)? };
    let clock = parser.clock()?;
    parser.end()?;
    Ok(clock.whole + clock.fraction)
}

fn lower_case(kind: Kind, text: &str) -> Result<String, Error> {
    let text = trim(text);
    (text.len() <= MAX_LEN).then(|| text.to_ascii_lowercase()).ok_or(Error::Syntax(kind))
}

/// A date as it was written. What its year means depends on the number of digits and on the era.
struct Written<'a> {
    year: &'a str,
    month: i64,
    day: i64,
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    kind: Kind,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn moment(mut self, session: Option<&Settings>) -> Result<Moment, Error> {
        let order = session.map(|settings| settings.order);
        let (date, mut clock) = if let Some(date) = self.attempt(|p| p.date_in_numbers(order)) {
            (date, self.eat("t").then(|| self.clock_after_t()).transpose()?)
        } else if let Some(date) = self.attempt(Self::date_with_hyphens) {
            (date, None)
        } else {
            self.date_in_words()?
        };
        if clock.is_none() {
            self.boundary()?;
            clock = self.at_clock().then(|| self.clock()).transpose()?;
        }
        let era = self.era();
        let zone = self.zone(session)?;
        let before_christ = era.or_else(|| self.era()).unwrap_or(false);
        self.end()?;
        Ok(Moment { days: self.days(&date, before_christ)?, clock, zone })
    }

    fn days(&self, date: &Written, before_christ: bool) -> Result<i64, Error> {
        let range = Error::Range(self.kind);
        let year = match i64::from(date.year.parse::<i32>().map_err(|_| range)?) {
            year if date.year.len() <= 2 && !before_christ => 1970 + (year + 30) % 100,
            0 => return Err(range),
            year if before_christ => 1 - year,
            year => year,
        };
        let civil = Civil::new(year, date.month, date.day);
        civil.exists().then(|| civil.days()).ok_or(range)
    }

    fn date_in_numbers(&mut self, order: Option<DateOrder>) -> Option<Written<'a>> {
        let first = self.digits(1..=MAX_LEN)?;
        let (year, month, day) = match ["-", "/", "."].into_iter().find(|mark| self.eat(mark)) {
            None if first.len() == 8 => (&first[..4], &first[4..6], &first[6..]),
            None => return None,
            Some(mark) => {
                let second = self.digits(1..=2)?;
                self.eat(mark).then_some(())?;
                let third = self.digits(1..=MAX_LEN)?;
                match if first.len() > 2 { DateOrder::Ymd } else { order? } {
                    DateOrder::Ymd => (first, second, third),
                    DateOrder::Mdy => (third, first, second),
                    DateOrder::Dmy => (third, second, first),
                }
            }
        };
        let [month, day] = [month, day].map(|digits| digits.parse::<i32>().map(i64::from));
        Some(Written { year, month: month.ok()?, day: day.ok()? })
    }

    /// `14-may-2001` or `2001-may-14`.
    fn date_with_hyphens(&mut self) -> Option<Written<'a>> {
        let first = self.digits(1..=4)?;
        self.eat("-").then_some(())?;
        let month = self.month()?;
        self.eat("-").then_some(())?;
        let (year, day) = match first.len() {
            4 => (first, self.number(1..=2)?),
            3 => return None,
            _ => (self.digits(4..=4)?, first.parse().ok()?),
        };
        Some(Written { year, month, day })
    }

    /// The time may come before the year, as in the `Postgres` date style.
    fn date_in_words(&mut self) -> Result<(Written<'a>, Option<Clock>), Error> {
        if self.name(&WEEKDAYS).is_some() {
            self.boundary()?;
        }
        let month_first = self.month();
        if month_first.is_some() {
            self.boundary()?;
        }
        let day = self.number(1..=2).ok_or(self.syntax())?;
        self.boundary()?;
        let month = month_first.or_else(|| self.month()).ok_or(self.syntax())?;
        if month_first.is_none() {
            self.boundary()?;
        }
        let clock = self.at_clock().then(|| self.clock()).transpose()?;
        self.skip_space();
        let year = self.digits(4..=5).ok_or(self.syntax())?;
        if clock.is_some() {
            self.boundary()?;
        }
        Ok((Written { year, month, day }, clock))
    }

    fn month(&mut self) -> Option<i64> {
        self.name(&MONTHS).map(|index| index as i64 + 1)
    }

    fn at_clock(&self) -> bool {
        split_digits(self.rest).1.starts_with(':')
    }

    fn clock_after_t(&mut self) -> Result<Clock, Error> {
        match self.number(6..=6) {
            Some(all) => {
                let fraction = self.fraction()?;
                self.checked_clock(all / 10_000, all / 100 % 100, all % 100, fraction)
            }
            None => self.clock(),
        }
    }

    fn clock(&mut self) -> Result<Clock, Error> {
        let mut hour = self.number(1..=2).ok_or(self.syntax())?;
        let minute = self.after_colon()?.ok_or(self.syntax())?;
        let (second, fraction) = match self.after_colon()? {
            Some(second) => (second, self.fraction()?),
            None => (0, 0),
        };
        if let Some(afternoon) = self.choice("am", "pm") {
            if hour > 12 {
                return Err(Error::Range(self.kind));
            }
            hour = hour % 12 + 12 * i64::from(afternoon);
        }
        self.checked_clock(hour, minute, second, fraction)
    }

    /// Allows a leap second and `24:00:00`, both of which roll over.
    fn checked_clock(
        &self,
        hour: i64,
        minute: i64,
        second: i64,
        fraction: i64,
    ) -> Result<Clock, Error> {
        let whole = hour * HOUR + minute * MINUTE + second * SECOND;
        let valid = minute < 60 && second <= 60 && whole + fraction <= DAY;
        valid.then_some(Clock { whole, fraction }).ok_or(Error::Range(self.kind))
    }

    /// Goes through a float so as to round as PostgreSQL does.
    fn fraction(&mut self) -> Result<i64, Error> {
        if !self.eat(".") {
            return Ok(0);
        }
        let seconds =
            self.digits(1..=MAX_LEN).and_then(|digits| format!(".{digits}").parse::<f64>().ok());
        Ok((seconds.ok_or(self.syntax())? * 1e6).round_ties_even() as i64)
    }

    fn after_colon(&mut self) -> Result<Option<i64>, Error> {
        self.eat(":").then(|| self.number(1..=2).ok_or(self.syntax())).transpose()
    }

    fn zone(&mut self, session: Option<&Settings>) -> Result<Option<Zone>, Error> {
        self.skip_space();
        if self.eat("+") {
            return Ok(Some(Zone::fixed(self.offset()?)));
        } else if self.eat("-") {
            return Ok(Some(Zone::fixed(-self.offset()?)));
        } else if self.rest.is_empty() {
            return Ok(None);
        }
        let name = self.token();
        if name.contains('/') && name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            session.and_then(|_| Zone::named(name)).map(Some).ok_or(Error::UnknownZone)
        } else {
            let usual = Zone::abbreviated(name).ok_or(self.syntax())?;
            let session = session.filter(|session| session.prefers_own_abbreviations);
            Ok(session.and_then(|session| session.zone.own_meaning(name)).or(Some(usual)))
        }
    }

    fn offset(&mut self) -> Result<i64, Error> {
        let (hours, minutes, seconds) = match self.number(3..=4) {
            Some(both) => (both / 100, both % 100, 0),
            None => (
                self.number(1..=2).ok_or(self.syntax())?,
                self.after_colon()?.unwrap_or(0),
                self.after_colon()?.unwrap_or(0),
            ),
        };
        let valid = hours < 16 && minutes < 60 && seconds < 60;
        valid.then_some(hours * HOUR + minutes * MINUTE + seconds * SECOND).ok_or(Error::ZoneOffset)
    }

    /// Whether the era, if there is one, is BC.
    fn era(&mut self) -> Option<bool> {
        self.choice("ad", "bc")
    }

    /// Takes the next token if it is one of these two, and says whether it was the second.
    fn choice(&mut self, no: &str, yes: &str) -> Option<bool> {
        self.attempt(|parser| {
            let token = parser.token();
            (token == no || token == yes).then_some(token == yes)
        })
    }

    /// Takes one of `names`, in full or by its first three letters, and returns its index.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        self.attempt(|parser| {
            let word = parser.take_while(|c| c.is_ascii_alphabetic());
            let spells = |name: &str| word.eq_ignore_ascii_case(name);
            names.iter().position(|name| spells(name) || spells(&name[..3]))
        })
    }

    fn number(&mut self, len: RangeInclusive<usize>) -> Option<i64> {
        self.digits(len)?.parse().ok()
    }

    fn digits(&mut self, len: RangeInclusive<usize>) -> Option<&'a str> {
        self.attempt(|p| {
            Some(p.take_while(|c| c.is_ascii_digit())).filter(|d| len.contains(&d.len()))
        })
    }

    fn token(&mut self) -> &'a str {
        self.skip_space();
        self.take_while(|c| !is_space(c))
    }

    /// Steps over the space or comma that must end a field, unless the text ends there.
    fn boundary(&mut self) -> Result<(), Error> {
        let gap = self.take_while(|c| is_space(c) || c == ',');
        if gap.is_empty() { self.end() } else { Ok(()) }
    }

    fn end(&self) -> Result<(), Error> {
        self.rest.is_empty().then_some(()).ok_or(self.syntax())
    }

    fn skip_space(&mut self) {
        self.take_while(is_space);
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Runs `read`, and consumes nothing if it finds nothing.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut copy = *self;
        read(&mut copy).inspect(|_| *self = copy)
    }

    fn syntax(&self) -> Error {
        Error::Syntax(self.kind)
    }
}
