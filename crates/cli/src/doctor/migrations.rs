//! Migrations that have begun and not ended. Each keeps a copy of its table, and slows its writes.

use bsse_client::Error;

use super::{Finding, Patient};

/// A dropped table leaves its migration's row and schema behind.
const QUERY: &str = "
    SELECT c.oid::regclass, stage, bsse.migration_schema(source),
           stage <> 'switched' AND plan ->> 'shape' <> bsse.migration_shape(source)
    FROM bsse.migrations LEFT JOIN pg_class c ON c.oid = source
    WHERE c.oid IS NOT NULL OR to_regnamespace(bsse.migration_schema(source)) IS NOT NULL ORDER BY number";

pub(super) fn check(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    let finding = |[table, stage, schema, is_broken]: [String; 4]| {
        if table.is_empty() {
            let detail =
                format!("a table was dropped during its migration, and {schema} has its copy");
            Finding::warning(detail, format!("As its owner: DROP SCHEMA {schema} CASCADE;"))
        } else if is_broken == "t" {
            Finding::problem(
                format!("{table} was altered, truncated or rewritten during its migration"),
                "Run bsse migrate --abandon on it, and start again.",
            )
        } else if stage == "switched" {
            Finding::warning(
                format!("{table} is encrypted, but its migration has yet to tidy up"),
                "Unless bsse migrate is still at work on it, run that again.",
            )
        } else {
            Finding::warning(
                format!("the migration of {table} is unfinished, so its columns are still plain"),
                "Unless bsse migrate is still at work on it, run that again, or with --abandon.",
            )
        }
    };
    Ok(Finding::or_ok(patient.ask(QUERY)?.into_iter().map(finding).collect(), "none is under way"))
}
