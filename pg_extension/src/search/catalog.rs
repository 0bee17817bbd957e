//! A search index, as `bsse.search_indexes` describes it.

use bsse_wire::{Checkpoint, Code, Failure, FilterColumn, Id, IndexDefinition, value::Content};
use pgrx::{Uuid, pg_sys::Oid};

use super::{key::PrimaryKey, storage::Storage};
use crate::pg::{
    error::raise,
    lock::{Lock, Mode},
    lookup::{Key, Lookup},
    relation::{Column, Table},
    settings, spi,
    transaction::{self, Snapshot},
};

pub struct SearchIndex {
    pub source: Table,
    /// The source and all its partitions.
    pub relations: Vec<Table>,
    pub storage: Storage,
    /// Why the index cannot be searched.
    pub stale: Option<String>,
    /// False once it needs a rebuild. While a partition is being detached it is stale, but may
    /// come out of that whole.
    pub follows_writes: bool,
    key: Vec<String>,
    filters: Vec<String>,
    /// Without the filters, whose types are the table's to tell.
    definition: IndexDefinition,
}

/// The indexed columns of the source or of one partition.
pub struct Columns {
    pub key: PrimaryKey,
    pub words: Vec<Column>,
    pub filters: Vec<(Column, FilterColumn)>,
}

impl SearchIndex {
    /// The index of `table`, or of the table that it is a partition of.
    pub fn covering(table: Table, snapshot: &Snapshot) -> Option<Self> {
        let by_way_of = |sql| {
            let source = spi::select(snapshot, sql, &[&table.0], |row| Table(row.get(0))).pop();
            Self::find(source?, snapshot)
        };
        // A partition that is being detached has no root, and only the slowest way finds its index.
        Self::find(table, snapshot)
            .or_else(|| by_way_of("SELECT coalesce(pg_partition_root($1), $1)::oid"))
            .or_else(|| {
                by_way_of("SELECT source::oid FROM bsse.search_indexes WHERE $1 = ANY (relations)")
            })
    }

    fn find(source: Table, snapshot: &Snapshot) -> Option<Self> {
        let read = |row: spi::Row| {
            let stale = row.nullable::<String>(12);
            Self {
                storage: Storage::new(row.get(0)),
                source,
                relations: vec![source],
                key: row.get(4),
                filters: row.get(6),
                follows_writes: stale.is_none(),
                stale,
                definition: IndexDefinition {
                    id: *row.get::<Uuid>(1).as_bytes(),
                    words: row.get(5),
                    filters: Vec::new(),
                    language: row.get(7),
                    unaccent: row.get(8),
                    positions: row.get(9),
                    analyzer_version: row.get::<i32>(10) as u16,
                },
            }
        };
        let key = [(2, Key::Table(source.0))];
        let mut index = Lookup::open("search_indexes").rows(snapshot, key, read).pop()?;
        if !source.stores_rows() {
            let sql = "SELECT relations::oid[], bsse.staleness(i) \
                       FROM bsse.search_indexes i WHERE source = $1";
            let read = |row: spi::Row| {
                (row.get::<Vec<Oid>>(0).into_iter().map(Table).collect(), row.nullable(1))
            };
            (index.relations, index.stale) =
                spi::select(snapshot, sql, &[&source.0], read).pop()?;
        }
        Some(index)
    }

    /// The index of `source`, which must have one.
    pub fn of(source: Table, snapshot: &Snapshot) -> Self {
        let undefined = |hint| {
            let message = format!("table \"{}\" has no search index", source.name());
            raise(Failure::new(Code::UNDEFINED_OBJECT, message).hint(hint))
        };
        match Self::covering(source, snapshot) {
            Some(index) if index.source == source => index,
            Some(index) => {
                undefined(format!("It is a partition: use {}.", index.source.sql_name()))
            }
            None => undefined("Create one with bsse_create_search_index().".to_owned()),
        }
    }

    /// The index that a query means: that of `source`, else of `bsse.search_table`, else the only
    /// one. Its table is locked against DDL.
    pub fn for_query(source: Option<Oid>, snapshot: &Snapshot) -> Self {
        let source = source
            .map(Table)
            .or_else(|| settings::search_table().map(|name| Table::named(&name)))
            .unwrap_or_else(|| only_source(snapshot));
        Lock::Table(source.0, Mode::AccessShare).acquire();
        let mut index = Self::of(source, snapshot);
        // Names are looked up in PostgreSQL's catalog as it now stands, which an older snapshot
        // may not have seen renamed.
        if !index.names().all(|name| source.has_column(name)) {
            let now = Self::of(source, &Snapshot::latest());
            if now.definition.id == index.definition.id {
                index = Self { stale: index.stale, ..now };
            }
        }
        index
    }

    pub fn columns(&self, table: Table) -> Columns {
        let look_up = |names: &[String]| names.iter().map(|name| table.column(name)).collect();
        let filter = |column: Column| {
            let (kind, encrypted) = match column.ty.encrypted() {
                Some(Content::Value(kind)) => (kind, true),
                _ => (column.ty.kind(), false),
            };
            let name = column.name.clone();
            (column, FilterColumn { name, kind, encrypted })
        };
        let filters: Vec<_> = look_up(&self.filters);
        Columns {
            key: PrimaryKey::new(look_up(&self.key)),
            words: look_up(&self.definition.words),
            filters: filters.into_iter().map(filter).collect(),
        }
    }

    pub fn definition(&self, columns: &Columns) -> IndexDefinition {
        let filters = columns.filters.iter().map(|(_, filter)| filter.clone()).collect();
        IndexDefinition { filters, ..self.definition.clone() }
    }

    pub fn require_fresh(&self) {
        if let Some(reason) = &self.stale {
            raise(self.needs_build(&format!("is stale: {reason}")));
        }
    }

    pub fn unbuilt(&self) -> Failure {
        self.needs_build("is not built for this keyring")
    }

    /// A snapshot from before a checkpoint fails it too, and that is no damage.
    pub fn blame_snapshot(&self, keyring: Id, snapshot: &Snapshot, failure: Failure) -> Failure {
        let manifest = |snapshot: &Snapshot| self.storage.manifest(keyring, snapshot);
        if !Checkpoint::is_refusal(&failure)
            || transaction::is_read_committed()
            || manifest(snapshot) == manifest(&Snapshot::latest())
        {
            return failure;
        }
        Failure::new(
            Code::SERIALIZATION_FAILURE,
            "the transaction's snapshot precedes a checkpoint",
        )
        .hint("Retry the transaction.")
    }

    fn needs_build(&self, why: &str) -> Failure {
        let message = format!("the search index of table \"{}\" {why}", self.source.name());
        let name = pgrx::spi::quote_literal(self.source.sql_name());
        Failure::new(Code::NOT_IN_PREREQUISITE_STATE, message)
            .hint(format!("Build it with SELECT bsse_reindex({name})."))
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.key.iter().chain(&self.definition.words).chain(&self.filters)
    }
}

impl Columns {
    pub fn all(&self) -> impl Iterator<Item = &Column> {
        let filters = self.filters.iter().map(|(column, _)| column);
        self.key.columns().iter().chain(&self.words).chain(filters)
    }
}

fn only_source(snapshot: &Snapshot) -> Table {
    let sql = "SELECT source::oid FROM bsse.search_indexes ORDER BY number";
    let sources = spi::select(snapshot, sql, &[], |row| Table(row.get(0)));
    match sources[..] {
        [only] => only,
        [] => raise(
            Failure::new(Code::UNDEFINED_OBJECT, "there is no search index")
                .hint("Create one with bsse_create_search_index()."),
        ),
        _ => {
            let names: Vec<_> = sources.iter().map(|source| source.sql_name()).collect();
            let message = format!("several tables have a search index: {}", names.join(", "));
            raise(
                Failure::new(Code::AMBIGUOUS_PARAMETER, message)
                    .hint("Name one with source => '...', or set bsse.search_table."),
            )
        }
    }
}
