//! What `bsse migrate` needs beyond its caller's privileges. The rest is in `sql/60-migration.sql`
//! and the three files after it.

use bsse_wire::{Code, ColumnId, Failure, value};
use pgrx::{pg_extern, pg_sys::Oid};

use super::seal::{CHUNK_BYTES, is_tagged, reseal};
use crate::pg::{
    error::{OrRaise, raise, required},
    lock::{Lock, Mode},
    relation::Table,
    spi,
    transaction::{self, Snapshot},
};

/// Refuses to write beneath the triggers by which a migration follows the table.
pub fn require_none(table: Table) {
    let sql =
        "SELECT FROM pg_trigger WHERE tgrelid = $1 AND tgname IN ('bsse_migration', 'bsse_tally')";
    if !spi::select(&Snapshot::latest(), sql, &[&table.0], |_| ()).is_empty() {
        let message = format!("table \"{}\" is being migrated", table.name());
        let hint = "Let bsse migrate finish, or run it with --abandon.";
        raise(Failure::new(Code::NOT_IN_PREREQUISITE_STATE, message).hint(hint));
    }
}

#[pg_extern]
fn reseal_all(mut sealed: Vec<Option<String>>, id: &str) -> Vec<Option<String>> {
    let column: ColumnId = id.parse().or_raise();
    let mut texts = sealed.iter_mut().flatten().peekable();
    while texts.peek().is_some() {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while let Some(text) = texts.next_if(|_| bytes < CHUNK_BYTES) {
            bytes += text.len();
            chunk.push(text);
        }
        let decode = |text: &str| value::from_text(text.as_bytes()).ok_or_else(value::damaged);
        let values = chunk.iter().map(|text| (column, decode(text).or_raise().into())).collect();
        for (text, new) in chunk.into_iter().zip(reseal(values)) {
            let tagged = new.filter(|value| is_tagged(value, column));
            *text = value::to_text(&tagged.ok_or_else(untagged).or_raise());
        }
    }
    sealed
}

#[pg_extern]
fn note_migration(source: Option<Oid>, stage: Option<&str>, plan: Option<&str>) {
    let source = required(source, "source");
    Table(source).require_ownership();
    if stage.is_some() {
        require_right_to_create(Table(source));
    }
    spi::execute("SELECT bsse.record_migration($1, $2, $3::jsonb)", &[&source, &stage, &plan]);
}

/// Empties the table, converts its columns, and gives it its copies' files. That is one call, so that
/// the table cannot be left empty, or be given other rows than those that were checked.
#[pg_extern]
fn switch_files(source: Oid) {
    seize(Table(source));
    transaction::require_read_committed("a migration switches");
    let sql = "SELECT leaf::oid, coalesce(to_regclass(copy), 0)::oid FROM bsse.migration_parts($1) \
               WHERE bsse.migration_schema($1) IS NOT NULL";
    let parts = spi::select(&Snapshot::latest(), sql, &[&source], |row| {
        (row.get::<Oid>(0), row.get::<Oid>(1))
    });
    let (leaves, copies): (Vec<Oid>, Vec<Oid>) = parts.into_iter().unzip();
    let tables = [&[source], &leaves[..], &copies].concat();
    let seize_all =
        || tables.iter().filter(|&&it| it != Oid::INVALID).for_each(|&it| seize(Table(it)));
    seize_all();
    let sql = "SELECT bsse.vacate($1, $2, $3)";
    let premises =
        spi::execute_returning(sql, &[&source, &leaves, &copies], |row| row.get::<Vec<String>>(0));
    spi::execute_as_caller(&format!("SELECT bsse.convert_vacated('{}')", source.to_u32()));
    seize_all();
    let sql = "SELECT bsse.adopt_copies($1, $2, $3, $4)";
    spi::execute(sql, &[&source, &leaves, &copies, &premises[0]]);
}

/// A migration comes with a schema, which must not be a role's first place to keep objects in.
/// Nearly any role can own a temporary table.
fn require_right_to_create(table: Table) {
    let sql = "SELECT FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) $1 \
               AND relpersistence OPERATOR(pg_catalog.=) 'p' \
               AND pg_catalog.has_schema_privilege(relnamespace, 'CREATE')";
    if spi::select_as_caller(&Snapshot::latest(), sql, &[&table.0], |_| ()).is_empty() {
        let message = format!("permission denied to migrate table \"{}\"", table.name());
        let hint = "It must be a permanent table, in a schema where you may create objects.";
        raise(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message).hint(hint));
    }
}

/// With its indexes, since `ALTER INDEX` can give one another file with no lock on the table.
fn seize(table: Table) {
    table.lock_as_owner(Mode::AccessExclusive).require_not_in_use("switch");
    let sql = "SELECT indexrelid FROM pg_index WHERE indrelid = $1";
    for index in spi::select(&Snapshot::latest(), sql, &[&table.0], |row| row.get(0)) {
        Lock::Table(index, Mode::AccessExclusive).acquire();
    }
}

fn untagged() -> Failure {
    Failure::new(Code::NOT_IN_PREREQUISITE_STATE, "a value was not sealed for its blind index")
        .hint("Run bsse migrate --abandon, and start again.")
}
