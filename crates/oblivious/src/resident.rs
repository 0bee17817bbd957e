//! What the worker holds of one vault between requests.
//!
//! The worker is not told whether a request was committed. So it keeps the request's changes
//! apart until the next one shows it a head: the new one, the old one, or one that it must load.

use bsse_search::Engine;
use bsse_search::history::Mark;
use bsse_vault::{Definition, Document};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::catalog::{Catalog, Changes, Place};
use crate::node::{Block, Digest, Nodes};
use crate::residents::Room;
use crate::stash::{Log, Stash};
use crate::tree;

/// The profile's part of the head.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Roots {
    pub tree: Option<Digest>,
    pub log: Log,
    /// The serial of the next document that is put.
    pub serial: u64,
}

pub(crate) struct Resident {
    /// The state that the catalog and the stash are of.
    mark: Mark,
    pub catalog: Catalog,
    pub stash: Stash,
    pub successor: Option<Successor>,
}

/// The state that the last request wrote.
pub(crate) struct Successor {
    pub mark: Mark,
    pub changes: Changes,
    pub stash: Stash,
}

impl Resident {
    /// Reads, and so authenticates, all of the vault.
    pub fn load(
        engine: &Engine,
        nodes: &mut Nodes,
        room: &Room,
        mark: Mark,
        definition: &Definition,
        roots: &Roots,
    ) -> Result<Self> {
        let stash = Stash::load(nodes, roots.log)?;
        let mut catalog = Catalog::new(definition.layout()?);
        let mut definition = definition.clone();
        let mut draft = catalog.draft(engine, |bytes| room.claim(bytes));
        let mut add = |Block { serial, leaf, json }| {
            let row = definition.row(&Document::parse(&json)?, Default::default())?;
            draft.put(row, Place { serial, leaf })
        };
        stash.blocks().cloned().try_for_each(&mut add)?;
        tree::scan(nodes, roots.tree, add)?;
        let changes = draft.finish()?;
        catalog.apply(changes);
        Ok(Self { mark, catalog, stash, successor: None })
    }

    /// The same vault in the state `mark`, if that is one of the two that it knows.
    pub fn at(mut self, mark: Mark) -> Option<Self> {
        if let Some(next) = self.successor.take().filter(|next| next.mark == mark) {
            self.catalog.apply(next.changes);
            (self.mark, self.stash) = (mark, next.stash);
        }
        (self.mark == mark).then_some(self)
    }

    pub fn bytes(&self) -> usize {
        let next = self.successor.as_ref();
        let next = next.map_or(0, |next| next.changes.bytes() + next.stash.bytes());
        self.catalog.bytes() + self.stash.bytes() + next
    }
}
