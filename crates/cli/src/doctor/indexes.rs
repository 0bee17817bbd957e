//! Whether indexes follow their tables, and whether blind tags have a fitting width.

use std::collections::{HashMap, HashSet};

use bsse_client::{Code, Error, server_error};
use bsse_wire::value::{Header, MAX_HEADER_LEN, Scope};
use postgres::fallible_iterator::FallibleIterator;

use super::{Finding, Patient};
use crate::common::identifier;

/// One keyring's values in a column with a blind index.
#[derive(Default)]
struct Tally {
    rows: u64,
    tags: HashSet<Vec<u8>>,
}

pub(super) fn states(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    let indexes = patient.ask(&format!(
        "SELECT source, column_name, state, CASE
             WHEN kind = 'search' THEN format('SELECT bsse_reindex(%L);', source)
             WHEN is_unique THEN
                 format('SELECT bsse_create_blind_index(%L, %L, is_unique => true);', source, column_name)
             ELSE format('SELECT bsse_create_blind_index(%L, %L, bits => %s);', source, column_name, bits) END
         FROM {}.bsse_indexes ORDER BY source::text, column_name",
        patient.home
    ))?;
    let finding = |[table, column, state, rebuild]: &[String; 4]| {
        let fix = format!("Logged in to each keyring that has rows there: {rebuild}");
        match (column.as_str(), state.as_str()) {
            (_, "ready") => None,
            ("", "partial") => Some(Finding::problem(
                format!("some keyring has not built its part of the search index on {table}"),
                fix,
            )),
            ("", _) => {
                Some(Finding::problem(format!("the search index on {table} is {state}"), fix))
            }
            _ => Some(Finding::warning(
                format!("values of {table}.{column} lack their blind tags, so lookups are slow"),
                fix,
            )),
        }
    };
    let detail = format!("all are ready ({} on tables that this role can read)", indexes.len());
    Ok(Finding::or_ok(indexes.iter().filter_map(finding).collect(), detail))
}

/// Tags are in the values' headers, so counting them takes no key.
pub(super) fn widths(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    // So that seeing only some rows is an error.
    patient.ask::<0>("SET row_security = off")?;
    let indexes = patient.ask(&format!(
        "SELECT source, column_name, bits, bsse.encrypted_kind(type), format('%L, %L', source, column_name)
         FROM {}.bsse_indexes, bsse.column_types(source) c
         WHERE kind = 'blind' AND NOT is_unique AND c.name = column_name ORDER BY source::text, 2",
        patient.home
    ))?;
    let mut findings = Vec::new();
    for [table, column, bits, kind, arguments] in indexes {
        let bits: i32 = bits.parse().map_err(|_| Error::unexpected_message())?;
        let (advice, detail) = match largest_tally(patient, &table, &column, &kind) {
            Ok(tally) => judge(bits, tally.tags.len() as f64, tally.rows as f64),
            Err(error) if error.code == Code::new("42501") => {
                findings.push(Finding::skipped(format!("{table}.{column}: {}", error.message)));
                continue;
            }
            Err(mut error) => {
                error.message = format!("{table}.{column}: {}", error.message);
                findings.push(error.into());
                continue;
            }
        };
        let detail = format!("{table}.{column}, {bits} bits: {detail}");
        let drop = format!("Logged in: SELECT bsse_drop_blind_index({arguments});");
        findings.push(match advice {
            None => Finding::ok(detail),
            Some(..1) => Finding::warning(detail, drop),
            Some(bits) => Finding::warning(
                detail,
                format!("{drop} SELECT bsse_create_blind_index({arguments}, bits => {bits});"),
            ),
        });
    }
    Ok(Finding::or_ok(findings, "none has a width to choose"))
}

/// Keyrings' tags are unrelated, so each has its own tally.
fn largest_tally(
    patient: &mut Patient,
    table: &str,
    column: &str,
    kind: &str,
) -> Result<Tally, Error> {
    let (send, column) = (identifier(&format!("{kind}_send")), identifier(column));
    let query = format!(
        "SELECT substr(bsse.{send}({column}), 1, {MAX_HEADER_LEN}) FROM {table} WHERE {column} IS NOT NULL"
    );
    let mut rows = patient.sql.query_raw(&query, [0; 0]).map_err(server_error)?;
    let mut tallies = HashMap::<_, Tally>::new();
    while let Some(row) = rows.next().map_err(server_error)? {
        let (header, _) = Header::parse(row.try_get(0).map_err(server_error)?)?;
        if let Scope::Column { tag: tag @ [_, ..], .. } = header.scope {
            let tally = tallies.entry(header.keyring).or_default();
            tally.rows += 1;
            tally.tags.insert(tag.to_vec());
        }
    }
    Ok(tallies.into_values().max_by_key(|tally| (tally.tags.len(), tally.rows)).unwrap_or_default())
}

/// A better width if there is one, and why. r distinct values should give 2 to √r values a tag.
///
/// Hashed to m tags, r values are expected to use m·(1 − e^(−r/m)) of them, which gives r from the
/// number in use. Once all are in use, only the number of rows bounds r.
fn judge(bits: i32, used: f64, rows: f64) -> (Option<i32>, String) {
    let possible = 2f64.powi(bits);
    let distinct = (-possible * (-used / possible).ln_1p()).min(rows).round();
    if rows == 0.0 {
        (None, "no value has a tag yet".into())
    } else if distinct < 2.0 * possible {
        let detail = format!(
            "about {distinct} distinct values give fewer than 2 a tag, so tags show which are equal"
        );
        (Some(distinct.log2() as i32 - 1), detail)
    } else if distinct > possible * possible {
        let detail = format!(
            "all {possible} tags are in use; if over {} of the {rows} values are distinct, \
             lookups check too many rows",
            possible * possible
        );
        (Some((distinct.log2() / 2.0).ceil() as i32), detail)
    } else {
        (None, format!("{rows} rows share {used} tags"))
    }
}
