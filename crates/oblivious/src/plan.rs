//! Decides a request from what is resident, before the server sees anything of it.

use std::collections::HashMap;

use bsse_search::Engine;
use bsse_vault::{Checked, Definition, Document, Find, Hit, Reply, Request};
use bsse_wire::{Code, Failure};

use crate::Result;
use crate::catalog::{Catalog, Changes, Place};
use crate::geometry::Geometry;
use crate::node::Block;
use crate::residents::Room;
use crate::tree::Access;
use crate::vault::Limits;

/// What a request does. The default changes nothing, which is the plan of one that is refused.
#[derive(Default)]
pub(crate) struct Plan {
    /// Its paths are only those that it needs.
    pub access: Access,
    pub changes: Changes,
    /// The definition after a put, which can give filter fields their types.
    pub definition: Option<Definition>,
}

pub(crate) struct Planner<'a> {
    pub engine: &'a Engine,
    pub room: &'a Room<'a>,
    pub catalog: &'a Catalog,
    pub definition: &'a Definition,
    pub limits: Limits,
    pub geometry: Geometry,
    /// The serial of the first document that is put.
    pub serial: u64,
}

impl Planner<'_> {
    /// The plan and the reply. A get's reply has yet to be given its document.
    pub fn plan(&self, request: &Request) -> Result<(Plan, Reply)> {
        let idle = |reply| (Plan::default(), reply);
        match request {
            Request::Put(documents) => Ok((self.put(documents)?, Reply::Stored(documents.len()))),
            Request::Get(id) => Ok((self.get(id.as_bytes()), Reply::Document(None))),
            Request::Delete(id) => self.delete(id.as_bytes()),
            Request::Find(find) => self.find(find).map(idle),
            // The access that every request makes is the sample: one path of them all.
            Request::Check(_) => Ok(idle(Reply::Checked(Checked {
                blocks: self.geometry.leaves.into(),
                samples: 1,
            }))),
            Request::Compact => Ok(idle(Reply::Compacted)),
        }
    }

    fn put(&self, documents: &[&str]) -> Result<Plan> {
        let Limits { capacity, document_size, .. } = self.limits;
        let mut last_with_id = HashMap::with_capacity(documents.len());
        for (n, json) in documents.iter().enumerate() {
            if json.len() > document_size as usize {
                return Err(past_limit("a document", "document_size", document_size));
            }
            last_with_id.insert(Document::parse(json)?.id, n);
        }
        let is_new = |id: &&String| self.catalog.place(id.as_bytes()).is_none();
        if self.catalog.documents() + last_with_id.keys().filter(is_new).count() > capacity as usize
        {
            return Err(past_limit("the number of documents", "capacity", capacity));
        }

        let (mut access, mut definition) = (Access::default(), self.definition.clone());
        let mut draft = self.catalog.draft(self.engine, |bytes| self.room.grow_to(bytes));
        let leaves = self.geometry.random_leaves(documents.len());
        for (n, (&json, leaf)) in documents.iter().zip(leaves).enumerate() {
            let document = Document::parse(json)?;
            let row = definition.row(&document, Default::default())?;
            if last_with_id.get(&document.id) != Some(&n) {
                continue;
            }
            if let Some(old) = self.catalog.place(&row.key) {
                access.paths.push(old.leaf);
                access.remove.insert(old.serial);
            }
            let serial = self.serial + access.add.len() as u64;
            draft.put(row, Place { serial, leaf })?;
            access.add.push(Block { serial, leaf, json: json.into() });
        }
        Ok(Plan { access, changes: draft.finish()?, definition: Some(definition) })
    }

    fn get(&self, id: &[u8]) -> Plan {
        let Some(Place { serial, leaf: old }) = self.catalog.place(id) else {
            return Plan::default();
        };
        let leaf = self.geometry.random_leaves(1)[0];
        Plan {
            access: Access { paths: vec![old], read: Some((serial, leaf)), ..Access::default() },
            changes: Changes::moved(self.catalog, id, Place { serial, leaf }),
            definition: None,
        }
    }

    fn delete(&self, id: &[u8]) -> Result<(Plan, Reply)> {
        let Some(Place { serial, leaf }) = self.catalog.place(id) else {
            return Ok((Plan::default(), Reply::Deleted(false)));
        };
        // A vault that is short of memory can still shrink.
        let mut draft = self.catalog.draft(self.engine, |_| Ok(()));
        draft.delete(id)?;
        let access = Access { paths: vec![leaf], remove: [serial].into(), ..Access::default() };
        Ok((Plan { access, changes: draft.finish()?, definition: None }, Reply::Deleted(true)))
    }

    fn find(&self, find: &Find) -> Result<Reply> {
        let query = self.definition.query(&self.catalog.layout, &find.query)?;
        let (total, hits) =
            self.catalog.search(self.engine, &query, find.order(&query), find.skip + find.top)?;
        let hits = hits.into_iter().skip(find.skip).map(|hit| Hit {
            id: String::from_utf8_lossy(&hit.key).into_owned(),
            score: hit.score,
            summary: None,
        });
        Ok(Reply::Found(total, hits.collect()))
    }
}

fn past_limit(what: &str, name: &str, limit: u32) -> Failure {
    let message = format!("{what} would exceed the vault's {name} of {limit}");
    Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
        .hint(format!("The limit is fixed. Create a vault with a larger {name}."))
}
