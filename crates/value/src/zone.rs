//! Time zones. Offsets are in microseconds east of UTC, and times in microseconds since 2000.

#[cfg(feature = "zones")]
mod database;

use crate::Error;
use crate::calendar::{HOUR, MINUTE, SECOND};
use crate::text::{split_digits, split_sign};

/// The common entries of PostgreSQL's default `timezone_abbreviations`, in minutes east.
const ABBREVIATIONS: &[(&[&str], i64)] = &[
    (&["hst"], -600),
    (&["akst"], -540),
    (&["akdt", "pst"], -480),
    (&["pdt", "mst"], -420),
    (&["mdt", "cst"], -360),
    (&["cdt", "est"], -300),
    (&["edt", "ast"], -240),
    (&["adt"], -180),
    (&["z", "zulu", "ut", "utc", "gmt", "wet"], 0),
    (&["bst", "cet"], 60),
    (&["cest", "eet", "sast"], 120),
    (&["eest"], 180),
    (&["awst", "hkt"], 480),
    (&["jst", "kst"], 540),
    (&["acst"], 570),
    (&["aest"], 600),
    (&["acdt"], 630),
    (&["aedt"], 660),
    (&["nzst"], 720),
    (&["nzdt"], 780),
];

#[derive(Clone, Debug)]
pub(crate) enum Zone {
    /// An offset and its abbreviation.
    Fixed(i64, String),
    #[cfg(feature = "zones")]
    Named(database::Rules),
    /// What a zone meant by an abbreviation, which can have changed over the years.
    #[cfg(feature = "zones")]
    Abbreviation(database::Rules, String),
    /// Every use of it is an error.
    Unknown,
}

impl Default for Zone {
    fn default() -> Self {
        Self::Fixed(0, "UTC".into())
    }
}

impl Zone {
    pub(crate) fn fixed(offset: i64) -> Self {
        Self::Fixed(offset, String::new())
    }

    /// The zone that a value of the `TimeZone` setting names.
    pub(crate) fn from_setting(value: &str) -> Self {
        let value = value.to_ascii_uppercase();
        match value.strip_prefix("ETC/").unwrap_or(&value) {
            name @ ("UTC" | "GMT") => Self::Fixed(0, name.into()),
            _ => Self::named(&value).or_else(|| Self::posix(&value)).unwrap_or(Self::Unknown),
        }
    }

    /// Takes the abbreviation in lower case.
    pub(crate) fn abbreviated(name: &str) -> Option<Self> {
        let entry = ABBREVIATIONS.iter().find(|(names, _)| names.contains(&name));
        entry.map(|(_, minutes)| Self::fixed(minutes * MINUTE))
    }

    /// What this zone means by an abbreviation, if it has ever used it.
    pub(crate) fn own_meaning(&self, name: &str) -> Option<Self> {
        match self {
            Self::Fixed(_, own) => own.eq_ignore_ascii_case(name).then(|| self.clone()),
            // The commonest by far, and no place's.
            _ if name == "z" => None,
            #[cfg(feature = "zones")]
            Self::Named(rules) => {
                rules.has_used(name).then(|| Self::Abbreviation(rules.clone(), name.into()))
            }
            _ => Some(Self::Unknown),
        }
    }

    /// A zone of the IANA database.
    pub(crate) fn named(_name: &str) -> Option<Self> {
        cfg_select! {
            feature = "zones" => database::Rules::find(_name).map(Self::Named),
            _ => None,
        }
    }

    /// A POSIX zone without daylight saving, such as `<+02>-02` or `GMT-02:00`. These count west.
    fn posix(value: &str) -> Option<Self> {
        let (name, offset) = match value.strip_prefix('<') {
            Some(quoted) => quoted.split_once('>')?,
            // To `SET`, a bare number is not POSIX: it counts east.
            None if value.parse::<f64>().is_ok() => return None,
            None => value.split_at(value.find(|c: char| !c.is_ascii_alphabetic())?),
        };
        let (east, clock) = split_sign(offset);
        let mut units = [(HOUR, 167), (MINUTE, 59), (SECOND, 59)].into_iter();
        let size = clock.split(':').try_fold(0, |size, field| {
            let ((unit, max), (digits, "")) = (units.next()?, split_digits(field)) else {
                return None;
            };
            Some(size + unit * digits.parse::<i64>().ok().filter(|count| *count <= max)?)
        })?;
        Some(Self::Fixed(if east { size } else { -size }, name.into()))
    }

    /// The offset and the abbreviation in force at an instant.
    pub(crate) fn at_instant(&self, _utc: i64) -> Result<(i64, String), Error> {
        match self {
            Self::Fixed(offset, abbreviation) => Ok((*offset, abbreviation.clone())),
            #[cfg(feature = "zones")]
            Self::Named(rules) => rules.at_instant(_utc).ok_or(Error::UnknownZone),
            _ => Err(Error::UnknownZone),
        }
    }

    /// The instant at which this zone's clocks show `local`.
    pub(crate) fn to_utc(&self, local: i128) -> Result<i128, Error> {
        let offset = match self {
            Self::Fixed(offset, _) => *offset,
            #[cfg(feature = "zones")]
            Self::Named(rules) => rules.at_local(local).ok_or(Error::UnknownZone)?,
            #[cfg(feature = "zones")]
            Self::Abbreviation(rules, name) => {
                rules.meaning(name, local).ok_or(Error::UnknownZone)?
            }
            Self::Unknown => return Err(Error::UnknownZone),
        };
        Ok(local - i128::from(offset))
    }
}
