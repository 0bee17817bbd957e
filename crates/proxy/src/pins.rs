//! The pinned catalog of one database: which columns are protected, whatever the server says later.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bsse_client::server_error;
use bsse_rewrite::Catalog;
use bsse_wire::{Code, Failure};
use postgres::SimpleQueryMessage;

use crate::lock;
use crate::types::Types;

const VERSION: u32 = 1;

/// How long the catalog is used before the server is asked what is new, at the least.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// A large catalog is used for this many times as long as it took to read.
const REST: u32 = 20;

/// A file beside the trust file, which several processes may share.
pub struct Pins {
    path: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    catalog: Arc<Catalog>,
    types: Arc<Types>,
    /// The inode and time of the file that `catalog` is from.
    file: Option<(u64, i64, i64)>,
    fresh_until: Option<Instant>,
}

impl Pins {
    /// The pins of `database`, for the trust file at `trust`.
    pub fn new(trust: &Path, database: &str) -> Self {
        let escape = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' => char::from(byte).to_string(),
            _ => format!("%{byte:02x}"),
        };
        let name: String = database.bytes().map(escape).collect();
        let path = trust.with_extension("catalogs").join(name).with_extension("json");
        Self { path, state: Mutex::default() }
    }

    /// Takes the server's word again for one table, or for all.
    pub fn forget(&self, table: Option<&str>) -> Result<(), Failure> {
        let Some(table) = table else { return self.update(|_| Catalog::default()).map(drop) };
        let mut was_pinned = false;
        self.update(|pinned| {
            let mut catalog = pinned.clone();
            was_pinned = catalog.forget(table);
            catalog
        })?;
        was_pinned.then_some(()).ok_or_else(|| {
            Failure::new(Code::UNDEFINED_TABLE, format!("nothing is pinned for {table}"))
                .hint("Name the same database and trust file as the client that was refused.")
        })
    }

    /// Learns what is new, for a command with a connection of its own, outside any transaction.
    pub fn refresh(&self, sql: &mut postgres::Client) -> Result<Arc<Catalog>, Failure> {
        let row = |message: &SimpleQueryMessage| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            Some((0..row.len()).filter_map(|i| Some(row.try_get(i).ok()??.to_owned())).collect())
        };
        loop {
            let (base, asked) = (self.update(Catalog::clone)?, Instant::now());
            let messages = sql.simple_query(Catalog::QUERY).map_err(server_error)?;
            let rows: Vec<_> = messages.iter().filter_map(row).collect();
            let server = Catalog::from_rows(&rows).map_err(|_| Failure::unexpected_message())?;
            if self.learn(&base, &server, Types::default(), asked)? {
                return Ok(self.current().0);
            }
        }
    }

    pub(crate) fn current(&self) -> (Arc<Catalog>, Arc<Types>) {
        let state = lock(&self.state);
        (Arc::clone(&state.catalog), Arc::clone(&state.types))
    }

    pub(crate) fn is_due(&self) -> bool {
        lock(&self.state).fresh_until.is_none_or(|until| until <= Instant::now())
    }

    /// Takes in what the server said outside any transaction, when asked at `asked`.
    ///
    /// `base` is what was pinned then. If that has changed since, the answer may hold a table that
    /// was dropped meanwhile, and must not pin it again.
    pub(crate) fn learn(
        &self,
        base: &Catalog,
        server: &Catalog,
        types: Types,
        asked: Instant,
    ) -> Result<bool, Failure> {
        let mut is_current = false;
        self.update(|pinned| {
            is_current = pinned == base;
            if is_current { pinned.refresh(server) } else { pinned.clone() }
        })?;
        if is_current {
            let mut state = lock(&self.state);
            state.types = Arc::new(types);
            state.fresh_until = Some(Instant::now() + FRESH_FOR.max(asked.elapsed() * REST));
        }
        Ok(is_current)
    }

    /// Takes in a committed transaction that turned `base` into `changed`.
    pub fn commit(&self, base: &Catalog, changed: &Catalog) -> Result<(), Failure> {
        self.update(|pinned| changed.rebase(base, pinned))?;
        lock(&self.state).fresh_until = None;
        Ok(())
    }

    /// Applies `change` to what the file now holds.
    pub(crate) fn update(
        &self,
        change: impl FnOnce(&Catalog) -> Catalog,
    ) -> Result<Arc<Catalog>, Failure> {
        let mut state = lock(&self.state);
        self.rewrite(&mut state, change).map_err(|error| {
            let message = format!("cannot keep {}: {error}", self.path.display());
            Failure::new(Code::CONFIG_FILE_ERROR, message)
        })?;
        Ok(Arc::clone(&state.catalog))
    }

    fn rewrite(
        &self,
        state: &mut State,
        change: impl FnOnce(&Catalog) -> Catalog,
    ) -> io::Result<()> {
        let directory = self.path.parent().unwrap_or(Path::new("."));
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let directory = File::open(directory)?;
        directory.lock()?;
        if directory.metadata()?.mode() & 0o077 != 0 {
            return Err(io::Error::other(
                "other users can enter its folder; run chmod 700 on that",
            ));
        }

        let file = self.identity()?;
        if file != state.file {
            let catalog = if file.is_some() { self.read()? } else { Catalog::default() };
            (state.catalog, state.file) = (Arc::new(catalog), file);
        }
        let changed = change(&state.catalog);
        if changed != *state.catalog {
            // Protect in memory first, in case the disk is full.
            state.catalog = Arc::new(changed);
            let new = self.path.with_extension("new");
            let mut file = File::create(&new)?;
            file.write_all(&serde_json::to_vec(&(VERSION, &*state.catalog))?)?;
            file.sync_all()?;
            fs::rename(new, &self.path)?;
            directory.sync_all()?;
            state.file = self.identity()?;
        }
        Ok(())
    }

    fn read(&self) -> io::Result<Catalog> {
        // A newer format's catalog may have another shape.
        match serde_json::from_slice::<(_, serde_json::Value)>(&fs::read(&self.path)?)? {
            (VERSION, catalog) => Ok(serde_json::from_value(catalog)?),
            _ => Err(io::Error::other("a newer bsse wrote it")),
        }
    }

    fn identity(&self) -> io::Result<Option<(u64, i64, i64)>> {
        match fs::metadata(&self.path) {
            Ok(file) => Ok(Some((file.ino(), file.mtime(), file.mtime_nsec()))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}
