//! Dates and times in the four styles of `DateStyle`.

use super::{MONTHS, WEEKDAYS};
use crate::calendar::{Civil, DAY, HOUR, MINUTE, SECOND};
use crate::settings::{DateOrder, DateStyle};
use crate::{Error, Kind, Settings};

pub(crate) fn print_date(days: i32, settings: &Settings) -> String {
    match days {
        i32::MIN => "-infinity".into(),
        i32::MAX => "infinity".into(),
        _ => {
            let (civil, era) = with_era(days.into());
            in_numbers(civil, settings) + era
        }
    }
}

pub(crate) fn print_time(micros: i64) -> String {
    let (hour, minute, second) = (micros / HOUR, micros / MINUTE % 60, micros / SECOND % 60);
    let fraction = format!(".{:06}", micros % SECOND);
    let fraction = fraction.trim_end_matches(['0', '.']);
    format!("{hour:02}:{minute:02}:{second:02}{fraction}")
}

pub(crate) fn print_timestamp(
    kind: Kind,
    micros: i64,
    settings: &Settings,
) -> Result<String, Error> {
    let (local, zone) = match micros {
        i64::MIN => return Ok("-infinity".into()),
        i64::MAX => return Ok("infinity".into()),
        _ if kind == Kind::Timestamp => (micros, String::new()),
        _ => match settings.zone.at_instant(micros)? {
            (offset, _) if settings.style == DateStyle::Iso => {
                (micros + offset, print_offset(offset))
            }
            (offset, abbreviation) => (micros + offset, format!(" {abbreviation:.10}")),
        },
    };
    let (days, time) = (local.div_euclid(DAY), print_time(local.rem_euclid(DAY)));
    let (civil, era) = with_era(days);
    if settings.style != DateStyle::Postgres {
        return Ok(format!("{} {time}{zone}{era}", in_numbers(civil, settings)));
    }

    let Civil { year, month, day } = civil;
    // Day 0 was a Saturday.
    let weekday = WEEKDAYS[(days + 6).rem_euclid(7) as usize];
    let month = MONTHS[month as usize - 1];
    Ok(match settings.order {
        DateOrder::Dmy => format!("{weekday:.3} {day:02} {month:.3} {time} {year:04}{zone}{era}"),
        _ => format!("{weekday:.3} {month:.3} {day:02} {time} {year:04}{zone}{era}"),
    })
}

/// A day with its year as people count, and the suffix that says which way.
fn with_era(days: i64) -> (Civil, &'static str) {
    match Civil::from_days(days) {
        civil @ Civil { year: 1.., .. } => (civil, ""),
        civil => (Civil { year: 1 - civil.year, ..civil }, " BC"),
    }
}

fn in_numbers(Civil { year, month, day }: Civil, settings: &Settings) -> String {
    let (first, second) =
        if settings.order == DateOrder::Dmy { (day, month) } else { (month, day) };
    match settings.style {
        DateStyle::Iso => format!("{year:04}-{month:02}-{day:02}"),
        DateStyle::Sql => format!("{first:02}/{second:02}/{year:04}"),
        DateStyle::Postgres => format!("{first:02}-{second:02}-{year:04}"),
        DateStyle::German => format!("{day:02}.{month:02}.{year:04}"),
    }
}

fn print_offset(offset: i64) -> String {
    let sign = if offset < 0 { '-' } else { '+' };
    format!("{sign}{}", print_time(offset.abs()).trim_end_matches(":00"))
}
