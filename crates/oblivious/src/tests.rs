//! A server in memory, and the tests that run against it.

mod oram;
mod requests;

use std::collections::BTreeMap;

use bsse_crypto::Key;
use bsse_search::history::Entry;
use bsse_search::{Id, Label, Sealer};
use bsse_vault::Values;
use bsse_wire::{Code, Failure};

use crate::{Position, Result, Store};

/// What a server stores. A copy of it stands for a savepoint.
#[derive(Clone, Default)]
struct Server {
    head: Option<Vec<u8>>,
    rows: BTreeMap<Position, Vec<u8>>,
    /// The calls that it will serve before it fails.
    calls_left: Option<usize>,
    seen: Vec<Call>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Call {
    Read(Vec<Position>),
    /// Each row's position and length.
    Write(Vec<(Position, usize)>),
    Advance,
}

impl Server {
    fn serve(&mut self, call: Call) -> Result<()> {
        if let Some(left) = &mut self.calls_left {
            let gone = || Failure::new(Code::CONNECTION_FAILURE, "the server has gone");
            *left = left.checked_sub(1).ok_or_else(gone)?;
        }
        self.seen.push(call);
        Ok(())
    }
}

impl Store for Server {
    fn rows(&mut self, positions: &[Position]) -> Result<Values> {
        assert!(positions.is_sorted());
        self.serve(Call::Read(positions.to_vec()))?;
        Ok(positions.iter().map(|position| self.rows.get(position).cloned()).collect())
    }

    fn set_rows(&mut self, rows: Vec<(Position, Vec<u8>)>) -> Result<()> {
        assert!(rows.is_sorted_by(|a, b| a.0 < b.0));
        self.serve(Call::Write(rows.iter().map(|(at, row)| (*at, row.len())).collect()))?;
        self.rows.extend(rows);
        Ok(())
    }
}

impl bsse_vault::Store for Server {
    fn head(&mut self, _: bool) -> Result<Option<Vec<u8>>> {
        Ok(self.head.clone())
    }

    fn advance(&mut self, head: Vec<u8>, _: Entry) -> Result<()> {
        self.serve(Call::Advance)?;
        self.head = Some(head);
        Ok(())
    }

    fn history(&mut self, _: &[u64]) -> Result<Values> {
        unreachable!("the caller checks descent")
    }

    fn blocks(&mut self, _: &[Label]) -> Result<Values> {
        unreachable!("an oblivious vault has no labelled blocks")
    }

    fn write(&mut self, _: Id, _: Vec<(Label, Vec<u8>)>) -> Result<()> {
        unreachable!("an oblivious vault has no labelled blocks")
    }

    fn discard(&mut self, _: &[Id]) -> Result<()> {
        unreachable!("an oblivious vault has no labelled blocks")
    }
}

struct OneKey(Key);

impl Sealer for OneKey {
    fn seal(&self, context: &[u8], plain: &[u8]) -> Vec<u8> {
        self.0.seal(context, plain)
    }

    fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        self.0.open(context, sealed).ok().map(|plain| plain.to_vec())
    }
}
