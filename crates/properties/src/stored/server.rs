//! A server in memory, for one index or vault.

use std::collections::BTreeMap;

use bsse_oblivious::Position;
use bsse_search::{Id, Label, StoreError, history::Entry};
use bsse_vault::Values;
use bsse_wire::Failure;

#[derive(Default)]
pub struct Server {
    /// In the clear: an index's manifest and then its batches, or a vault's head.
    pub records: Vec<(Id, Vec<u8>)>,
    /// Each with its segment or run.
    pub blocks: BTreeMap<Label, (Id, Vec<u8>)>,
    pub rows: BTreeMap<Position, Vec<u8>>,
}

impl Server {
    fn get(&self, labels: &[Label]) -> Values {
        labels.iter().map(|label| Some(self.blocks.get(label)?.1.clone())).collect()
    }

    fn put(&mut self, group: Id, blocks: Vec<(Label, Vec<u8>)>) {
        self.blocks.extend(blocks.into_iter().map(|(label, block)| (label, (group, block))));
    }
}

impl bsse_search::Store for Server {
    fn manifest(&mut self, id: Id) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.records.iter().find(|record| record.0 == id).map(|record| record.1.clone()))
    }

    fn batches(&mut self, ids: &[Id]) -> Result<Values, StoreError> {
        ids.iter().map(|&id| self.manifest(id)).collect()
    }

    fn blocks(&mut self, labels: &[Label]) -> Result<Values, StoreError> {
        Ok(self.get(labels))
    }

    fn write(&mut self, segment: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), StoreError> {
        self.put(segment, blocks);
        Ok(())
    }
}

impl bsse_vault::Store for Server {
    fn head(&mut self, _: bool) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.records.first().map(|record| record.1.clone()))
    }

    fn history(&mut self, numbers: &[u64]) -> Result<Values, Failure> {
        Ok(vec![None; numbers.len()])
    }

    fn blocks(&mut self, labels: &[Label]) -> Result<Values, Failure> {
        Ok(self.get(labels))
    }

    fn write(&mut self, group: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), Failure> {
        self.put(group, blocks);
        Ok(())
    }

    fn discard(&mut self, groups: &[Id]) -> Result<(), Failure> {
        self.blocks.retain(|_, (group, _)| !groups.contains(group));
        Ok(())
    }

    fn advance(&mut self, head: Vec<u8>, _: Entry) -> Result<(), Failure> {
        self.records = vec![(Id::default(), head)];
        Ok(())
    }
}

impl bsse_oblivious::Store for Server {
    fn rows(&mut self, positions: &[Position]) -> Result<Values, Failure> {
        Ok(positions.iter().map(|position| self.rows.get(position).cloned()).collect())
    }

    fn set_rows(&mut self, rows: Vec<(Position, Vec<u8>)>) -> Result<(), Failure> {
        self.rows.extend(rows);
        Ok(())
    }
}
