//! The IANA time zone database, stretched over PostgreSQL's range of years.

use std::iter;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::calendar::{Civil, DAY, DAYS_PER_CYCLE, SECOND};

const UNIX_EPOCH: i64 = Civil::new(1970, 1, 1).days() * DAY;

/// One zone's offsets through history.
#[derive(Clone, Debug)]
pub(crate) struct Rules(TimeZone);

impl Rules {
    pub(crate) fn find(name: &str) -> Option<Self> {
        // `localtime` would be this machine's zone, which need not be the server's.
        if name.eq_ignore_ascii_case("localtime") {
            return None;
        }
        TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).map(Self)
    }

    pub(crate) fn at_instant(&self, utc: i64) -> Option<(i64, String)> {
        let info = self.0.to_offset_info(equivalent(utc.into())?);
        Some((micros(info.offset()), info.abbreviation().into()))
    }

    /// When clocks skip a time or show it twice, PostgreSQL picks the later instant.
    pub(crate) fn at_local(&self, local: i128) -> Option<i64> {
        let local = Offset::UTC.to_datetime(equivalent(local)?);
        match self.0.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. }
            | AmbiguousOffset::Fold { after: offset, .. } => Some(micros(offset)),
        }
    }

    pub(crate) fn has_used(&self, abbreviation: &str) -> bool {
        self.first_meaning(abbreviation).is_some()
    }

    /// The offset that an abbreviation last stood for when the clocks showed `local`, else its first.
    pub(crate) fn meaning(&self, abbreviation: &str, local: i128) -> Option<i64> {
        let instant = equivalent(local - i128::from(self.at_local(local)?))?;
        let mut earlier = self.0.preceding(instant.checked_add(SignedDuration::from_secs(1)).ok()?);
        let last = earlier.find(|change| change.abbreviation().eq_ignore_ascii_case(abbreviation));
        last.map(|change| micros(change.offset())).or_else(|| self.first_meaning(abbreviation))
    }

    fn first_meaning(&self, abbreviation: &str) -> Option<i64> {
        // Rules that repeat for ever bring no new abbreviation after this.
        const YEAR_2100: Timestamp = Timestamp::constant(4_102_444_800, 0);

        let changes = self.0.following(Timestamp::MIN).map(|change| change.timestamp());
        let periods = iter::once(Timestamp::MIN).chain(changes.take_while(|&at| at < YEAR_2100));
        let mut periods = periods.map(|start| self.0.to_offset_info(start));
        let first = periods.find(|period| period.abbreviation().eq_ignore_ascii_case(abbreviation));
        first.map(|period| micros(period.offset()))
    }
}

/// A time with the same offset among the years that jiff knows. Nothing changes before history
/// begins, and after it ends the last rules repeat with the calendar.
fn equivalent(time: i128) -> Option<Timestamp> {
    const BEGINNING: i128 = (Civil::new(1000, 1, 1).days() * DAY) as i128;
    const END: i128 = (Civil::new(2400, 1, 1).days() * DAY) as i128;
    const CYCLE: i128 = (DAYS_PER_CYCLE * DAY) as i128;

    let time = if time > END { END + (time - END) % CYCLE } else { time.max(BEGINNING) };
    Timestamp::from_second((time as i64 - UNIX_EPOCH).div_euclid(SECOND)).ok()
}

fn micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}
