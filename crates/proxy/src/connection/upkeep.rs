//! What the proxy asks the server between a client's statements.

use std::sync::Arc;
use std::time::Instant;

use bsse_rewrite::Catalog;
use bsse_wire::{Code, Failure};

use super::{Connection, refused};
use crate::pipeline::Status;
use crate::types::Types;

impl Connection<'_> {
    /// Brings the catalog, the settings and the login up to date for the next statement.
    ///
    /// Inside a transaction it asks only about what that transaction has changed: a query of the
    /// proxy's own would take the snapshot that `SET TRANSACTION` must precede.
    pub(super) fn upkeep(&mut self) -> Result<(), Failure> {
        if self.pipe.signs.schema_changed || self.settings_in_doubt {
            self.pipe.settle()?;
            if self.pipe.failed && self.pipe.status == Status::Aborted {
                return Ok(());
            }
        }
        if self.settings_in_doubt {
            self.read_settings()?;
        }
        self.watch_migrations()?;
        if self.pipe.signs.schema_changed || self.pipe.is_idle() && self.database.pins.is_due() {
            self.refresh()?;
        } else {
            self.adopt_pins();
        }
        if self.pipe.is_idle() {
            self.keep_logged_in()?;
        }
        Ok(())
    }

    /// Learns of new tables, columns and types. What is protected stays so.
    pub(super) fn refresh(&mut self) -> Result<(), Failure> {
        self.pipe.settle()?;
        if !self.pipe.is_idle() {
            // What a transaction sees may never be committed, so it keeps that to itself.
            let (server, types) = self.read_catalog()?;
            let state = self.scope.change();
            state.catalog = Arc::new(state.catalog.refresh(&server));
            self.pipe.codec.types = Arc::new(types);
            return Ok(());
        }
        let pins = &self.database.pins;
        loop {
            let (base, asked) = (pins.update(Catalog::clone)?, Instant::now());
            let (server, types) = self.read_catalog()?;
            if pins.learn(&base, &server, types, asked)? {
                self.adopt_pins();
                return Ok(());
            }
        }
    }

    pub(super) fn read_settings(&mut self) -> Result<(), Failure> {
        for name in ["TimeZone", "DateStyle", "bytea_output", "standard_conforming_strings"] {
            let value = self.pipe.ask_value(&format!("SHOW {name}"), &[])?;
            self.pipe.note_setting(name, &value)?;
        }
        self.settings_in_doubt = false;
        Ok(())
    }

    /// The extension's schema, as an identifier.
    pub(super) fn schema(&mut self) -> Result<String, Failure> {
        if self.pipe.codec.types.schema.is_none() {
            self.refresh()?;
        }
        self.pipe.codec.types.schema.clone().ok_or_else(|| {
            Failure::new(Code(*b"42883"), "the extension bsse is not installed in this database")
                .hint("Run CREATE EXTENSION bsse.")
        })
    }

    fn adopt_pins(&mut self) {
        if !self.scope.is_open() {
            (self.scope.now.catalog, self.pipe.codec.types) = self.database.pins.current();
        }
    }

    fn read_catalog(&mut self) -> Result<(Catalog, Types), Failure> {
        let catalog = Catalog::from_rows(&self.pipe.ask(Catalog::QUERY, &[])?).map_err(refused)?;
        let types = Types::from_rows(&self.pipe.ask(Types::QUERY, &[])?);
        self.pipe.signs.schema_changed = false;
        Ok((catalog, types))
    }
}
