//! Values that were handed over to a sealed session's client in a batch, ahead of being printed.
//!
//! Printing still decides everything. A value that is not here, because it failed or was not
//! foreseen, goes to the worker alone and raises its error then.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
};

use bsse_wire::{Bytes, MAX_BATCH, Operation, Reply, value::Header};

use super::Session;
use crate::{
    pg::{error::OrRaise, output, transaction},
    worker::unexpected,
};

/// Stored values in the order in which they will be printed, each with what the worker made of it.
type Queue = VecDeque<(Bytes, Option<Bytes>)>;

thread_local! {
    static READY: RefCell<Option<Queue>> = const { RefCell::new(None) };
    /// The last statement in which reading stored rows ahead found no value, and so was given up.
    static EXHAUSTED: Cell<Option<i64>> = const { Cell::new(None) };
}

impl Session {
    /// Says that these values are the next to be printed.
    pub fn hand_over_ahead(self, values: Vec<Bytes>) {
        let client = self.client().or_raise();
        let needs_worker = |value: &Bytes| {
            Header::parse(value).is_ok_and(|(header, _)| !client.has_key_of(&header))
        };
        let needs: Vec<_> = values.iter().map(needs_worker).collect();
        let mut asked = values.iter().zip(&needs).filter(|(_, needs)| **needs).peekable();
        let mut printed = Vec::new();
        while asked.peek().is_some() {
            let batch = asked.by_ref().take(MAX_BATCH).map(|(value, _)| value.clone()).collect();
            match self.call(Operation::PrintEach(batch)) {
                Reply::Printed(batch) => printed.extend(batch),
                _ => unexpected(),
            }
        }
        let mut printed = printed.into_iter();
        let printed = needs.into_iter().map(|needs| if needs { printed.next()? } else { None });
        if READY.replace(Some(values.into_iter().zip(printed).collect())).is_none() {
            transaction::when_generation_ends(|| READY.set(None));
        }
    }

    /// `FETCH`, `EXECUTE` and `RETURNING` store their rows before the first is printed.
    pub(super) fn hand_over_stored_rows(self) {
        let statement = Some(transaction::statement_start());
        let is_used_up = READY.with_borrow(|ready| ready.as_ref().is_none_or(VecDeque::is_empty));
        if !is_used_up || EXHAUSTED.get() == statement {
            return;
        }
        match output::next_stored_values() {
            Some(values) if values.is_empty() => EXHAUSTED.set(statement),
            Some(values) => self.hand_over_ahead(values),
            None => {}
        }
    }
}

/// What the worker made of `stored`, if that is the value whose turn it is.
pub fn take(stored: &[u8]) -> Option<Vec<u8>> {
    let next = READY.with_borrow_mut(|ready| ready.as_mut()?.pop_front_if(|next| next.0 == stored));
    next?.1.map(Bytes::into_vec)
}
