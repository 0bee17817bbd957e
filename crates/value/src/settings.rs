//! The session settings that change how values are read and printed.

use crate::Error;
use crate::text::{split_digits, trim};
use crate::zone::Zone;

/// A session's `TimeZone`, `DateStyle` and `bytea_output`; by default `UTC`, `ISO, MDY` and `hex`.
///
/// Literals are read as PostgreSQL 15 does, unless `server_version` names a later one. Floats always
/// print in their shortest exact form, as with a positive `extra_float_digits`.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub(crate) zone: Zone,
    pub(crate) style: DateStyle,
    pub(crate) order: DateOrder,
    pub(crate) escape_bytea: bool,
    /// From PostgreSQL 18, an abbreviation that the session's zone has used means what it did there.
    pub(crate) prefers_own_abbreviations: bool,
}

impl Settings {
    /// Takes a setting as `SHOW` or a `ParameterStatus` message gives it, and ignores those that
    /// have no bearing here.
    ///
    /// A time zone that is not known here is an error only once a value needs it.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        match name.to_ascii_lowercase().as_str() {
            "timezone" => self.zone = Zone::from_setting(value),
            "datestyle" => {
                (self.style, self.order) = date_style(value).ok_or(Error::Setting("DateStyle"))?;
            }
            "bytea_output" => match value.to_ascii_lowercase().as_str() {
                "hex" => self.escape_bytea = false,
                "escape" => self.escape_bytea = true,
                _ => return Err(Error::Setting("bytea_output")),
            },
            "server_version" => {
                self.prefers_own_abbreviations =
                    split_digits(value).0.parse().is_ok_and(|major: u32| major >= 18);
            }
            _ => {}
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum DateStyle {
    #[default]
    Iso,
    Sql,
    Postgres,
    German,
}

/// How to read a date such as `01/02/03`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum DateOrder {
    #[default]
    Mdy,
    Dmy,
    Ymd,
}

fn date_style(value: &str) -> Option<(DateStyle, DateOrder)> {
    let value = value.to_ascii_lowercase();
    let (style, order) = value.split_once(',')?;
    let style = match trim(style) {
        "iso" => DateStyle::Iso,
        "sql" => DateStyle::Sql,
        "postgres" => DateStyle::Postgres,
        "german" => DateStyle::German,
        _ => return None,
    };
    let order = match trim(order) {
        "mdy" => DateOrder::Mdy,
        "dmy" => DateOrder::Dmy,
        "ymd" => DateOrder::Ymd,
        _ => return None,
    };
    Some((style, order))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    #[test]
    fn an_unknown_zone_fails_only_the_values_that_need_it() {
        let mut settings = Settings::default();
        settings.set("TimeZone", "Mars/Olympus").unwrap();
        let parse = |literal| Kind::Timestamptz.parse(literal, &settings);
        assert_eq!(parse("2000-01-01 00:00Z"), Ok(vec![0; 8]));
        assert_eq!(parse("2000-01-01 00:00"), Err(Error::UnknownZone));
        assert_eq!(Kind::Timestamptz.print(&[0; 8], &settings), Err(Error::UnknownZone));
    }
}
