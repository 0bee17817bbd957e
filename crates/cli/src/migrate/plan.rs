//! What a migration will do, and what stands in its way.

use anyhow::{Context, Result, ensure};
use bsse_client::{ColumnLabel, Kind};
use postgres::{Client, GenericClient};
use serde_json::json;

use super::{call, query, run};
use crate::common::{identifier, printable};

const TABLE_SQL: &str = "\
SELECT c.oid, nspname::text, relname::text, pg_catalog.format('%I.%I', nspname, relname)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE c.oid = $1::text::regclass";

const COLUMNS_SQL: &str = "\
SELECT name, format_type(atttypid, atttypmod), typname::text, atttypmod <> -1,
       bsse.encrypted_kind(atttypid) IS NOT NULL,
       ARRAY(SELECT i.name::text FROM bsse.convertible_indexes(attrelid, c.name) i ORDER BY 1),
       EXISTS (SELECT FROM bsse.convertible_indexes(attrelid, c.name) WHERE is_unique)
FROM unnest($2::text[]) WITH ORDINALITY c (name, place)
JOIN pg_attribute ON attrelid = $1 AND attname = name AND attnum > 0
JOIN pg_type t ON t.oid = atttypid ORDER BY place";

const SIZE_SQL: &str = "\
SELECT coalesce(sum(greatest(reltuples, 0)), 0)::int8,
       pg_size_pretty(coalesce(sum(pg_total_relation_size(oid)), 0)),
       ARRAY(SELECT DISTINCT tgname::text FROM pg_trigger
             WHERE tgrelid = ANY (bsse.table_tree($1::oid)) AND NOT tgisinternal AND tgname !~ '^~?bsse_')
FROM pg_class WHERE oid = ANY (bsse.table_tree($1::oid)) AND relkind = 'r'";

pub struct Plan {
    pub table: Table,
    pub stage: Stage,
    pub columns: Vec<Column>,
    pub blockers: Vec<String>,
    estimated_rows: i64,
    size: String,
    triggers: Vec<String>,
}

pub struct Table {
    pub oid: u32,
    /// Qualified and quoted.
    pub sql_name: String,
    schema: String,
    name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    New,
    Copying,
    /// Only the tidying up is left.
    Switched,
    /// The columns were encrypted before.
    Done,
}

pub struct Column {
    pub name: String,
    /// `None` if its type has no encrypted counterpart.
    pub kind: Option<Kind>,
    /// Those that become its blind index.
    pub indexes: Vec<String>,
    pub is_unique: bool,
    declared: String,
    has_limits: bool,
    is_encrypted: bool,
}

pub struct ColumnDefault<'a> {
    pub column: &'a Column,
    /// The table or partition that has it.
    pub relation: u32,
    /// Its value in binary format, if that is constant and not NULL.
    pub plain: Option<Vec<u8>>,
    is_constant: bool,
}

impl Table {
    /// Looks the name up, and then takes the user's search path off the connection.
    pub fn find(sql: &mut Client, given: &str) -> Result<Self> {
        let row = query(sql, TABLE_SQL, &[&given])?.pop().context("there is no such table")?;
        let (schema, name): (String, String) = (row.try_get(1)?, row.try_get(2)?);
        // Values are sealed for these names, so the server must not choose them freely.
        let bare = |text: &str| text.to_lowercase().replace('"', "");
        ensure!(
            [bare(&name), bare(&format!("{schema}.{name}"))].contains(&bare(given)),
            "the server takes {given} to mean {schema}.{name}; if you do, write that"
        );
        run(sql, "SET search_path = pg_catalog, pg_temp")?;
        Ok(Self { oid: row.try_get(0)?, sql_name: row.try_get(3)?, schema, name })
    }

    /// Like `sql_name`, but from the names that `find` has checked.
    pub fn quoted(&self) -> String {
        format!("{}.{}", identifier(&self.schema), identifier(&self.name))
    }

    pub fn label(&self, column: &str) -> ColumnLabel {
        ColumnLabel::of(&self.schema, &self.name, column)
    }

    pub fn stage(&self, sql: &mut Client) -> Result<Stage> {
        let text = "SELECT stage = 'switched' FROM bsse.migrations WHERE source = $1::oid";
        Ok(match query(sql, text, &[&self.oid])?.pop().map(|row| row.try_get(0)).transpose()? {
            None => Stage::New,
            Some(false) => Stage::Copying,
            Some(true) => Stage::Switched,
        })
    }
}

impl Plan {
    /// With no columns given, they are those of the migration that is under way.
    /// `computed` lets defaults through that the client cannot seal.
    pub fn read(sql: &mut Client, table: Table, given: &[String], computed: bool) -> Result<Self> {
        let mut stage = table.stage(sql)?;
        let begun =
            "(SELECT ARRAY(SELECT name FROM bsse.migration_columns($1::oid) ORDER BY place)) c";
        let begun: Vec<String> = call(sql, begun, &[&table.oid])?.try_get(0)?;
        let names = if stage == Stage::New { given } else { &begun };
        ensure!(!names.is_empty(), "name the columns to encrypt with --column");
        ensure!(sorted(names).windows(2).all(|pair| pair[0] != pair[1]), "a column is named twice");
        ensure!(
            given.is_empty() || sorted(given) == sorted(names),
            "{} is being migrated for {}; let that finish first, or use --abandon",
            table.sql_name,
            begun.join(", ")
        );

        let mut columns = Vec::new();
        for row in query(sql, COLUMNS_SQL, &[&table.oid, &names])? {
            let (name, type_name): (String, &str) = (row.try_get(0)?, row.try_get(2)?);
            ensure!(names.contains(&name), "the server describes a column that was not asked for");
            columns.push(Column {
                name,
                kind: Kind::from_name(type_name)
                    .filter(|kind| Kind::ENCRYPTED.contains(kind) && type_name != "name"),
                declared: row.try_get(1)?,
                has_limits: row.try_get(3)?,
                is_encrypted: row.try_get(4)?,
                indexes: row.try_get(5)?,
                is_unique: row.try_get(6)?,
            });
        }
        if stage == Stage::New && columns.iter().filter(|c| c.is_encrypted).count() == names.len() {
            stage = Stage::Done;
        }
        let mut blockers = Vec::new();
        if matches!(stage, Stage::New | Stage::Copying) {
            let text = "SELECT bsse.migration_blockers($1::oid, $2)";
            for row in query(sql, text, &[&table.oid, &names])? {
                blockers.push(row.try_get(0)?);
            }
        }
        let size = call(sql, &format!("({SIZE_SQL}) size"), &[&table.oid])?;
        let (estimated_rows, triggers) = (size.try_get(0)?, size.try_get(2)?);
        let size = size.try_get(1)?;
        let mut plan = Self { table, stage, columns, blockers, estimated_rows, size, triggers };
        let defaults = plan.defaults(sql)?;
        let mut more: Vec<_> = defaults.iter().filter_map(|it| it.blocker(computed)).collect();
        more.sort();
        more.dedup();
        plan.blockers.extend(more);
        Ok(plan)
    }

    /// The defaults that the plain columns now have.
    pub fn defaults(&self, sql: &mut impl GenericClient) -> Result<Vec<ColumnDefault<'_>>> {
        let mut defaults = Vec::new();
        for column in self.columns.iter().filter(|column| column.kind.is_some()) {
            let text = "SELECT * FROM bsse.plain_defaults($1::oid, $2)";
            for row in query(sql, text, &[&self.table.oid, &column.name])? {
                let (relation, is_constant) = (row.try_get(0)?, row.try_get(1)?);
                defaults.push(ColumnDefault {
                    column,
                    relation,
                    is_constant,
                    plain: row.try_get(2)?,
                });
            }
        }
        Ok(defaults)
    }

    pub fn json(&self) -> serde_json::Value {
        let column = |column: &Column| {
            json!({
                "name": column.name,
                "from": column.declared,
                "to": column.new_type(),
                "blind_indexes": column.indexes,
                "unique": column.is_unique,
            })
        };
        json!({
            "table": self.table.sql_name,
            "state": self.state(),
            "estimated_rows": self.estimated_rows,
            "columns": self.columns.iter().map(column).collect::<Vec<_>>(),
            "warnings": self.warnings(),
            "blockers": self.blockers,
        })
    }

    pub fn lines(&self) -> Vec<String> {
        let (name, rows, state) = (&self.table.sql_name, self.estimated_rows, self.state());
        let mut lines = vec![format!("{name}: about {rows} rows, {}, {state}", self.size)];
        for column in &self.columns {
            let Some(new_type) = column.new_type() else { continue };
            lines.push(format!("  {}: {} becomes {new_type}", column.name, column.declared));
            let unique = if column.is_unique { "unique " } else { "" };
            if !column.indexes.is_empty() {
                let indexes = column.indexes.join(", ");
                lines.push(format!("    a {unique}blind index replaces {indexes}"));
            }
        }
        lines.extend(self.warnings().iter().map(|warning| format!("Note: {warning}")));
        lines.extend(self.blockers.iter().map(|blocker| format!("Blocked: {blocker}")));
        if self.blockers.is_empty() {
            lines.push("Nothing blocks it.".into());
        }
        lines.iter().map(|line| printable(line)).collect()
    }

    fn state(&self) -> &'static str {
        match self.stage {
            Stage::New => "not begun",
            Stage::Copying => "copying",
            Stage::Switched => "switched",
            Stage::Done => "encrypted",
        }
    }

    fn warnings(&self) -> Vec<String> {
        let limited = self.columns.iter().filter(|c| c.has_limits && c.kind.is_some());
        let limits = limited.map(|c| format!("{} loses the limits of {}", c.name, c.declared));
        let triggers = (self.triggers.iter())
            .map(|name| format!("trigger {name} stays; check what it does with these columns"));
        limits.chain(triggers).collect()
    }
}

impl Column {
    fn new_type(&self) -> Option<String> {
        self.kind.map(|kind| format!("bsse_{}", kind.name()))
    }
}

impl ColumnDefault<'_> {
    pub fn blocker(&self, may_be_computed: bool) -> Option<String> {
        (!self.is_constant && !may_be_computed).then(|| {
            format!(
                "column \"{}\" has a default that the server computes, which a sealed session cannot \
                 encrypt; drop it, or use --computed-defaults if all writers connect directly",
                self.column.name
            )
        })
    }
}

fn sorted(names: &[String]) -> Vec<&String> {
    let mut names: Vec<_> = names.iter().collect();
    names.sort();
    names
}
