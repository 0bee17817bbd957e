//! Reads the keys of rows, which lie in chunks apart from the lists that name them.

use std::ops::Range;
use std::sync::Arc;

use super::runs::Runs;
use super::stored::Stored;
use super::{Matches, Order};
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::query::Query;
use crate::segment::{Fences, SortedReader};
use crate::{Index, State, Store};

impl Index<'_> {
    /// Shows `each` the key of every row that matches, in byte order. It reads and finds what
    /// [`Index::search`] does under [`Order::Key`], but allocates nothing for a row.
    pub fn keys(
        &self,
        store: &mut dyn Store,
        state: &State,
        query: &Query,
        each: impl FnMut(&[u8]),
    ) -> Result<()> {
        self.with_matches(store, state, query, Some(Order::Key), |matches| {
            let Matches { fetcher, stored, pending, mut memory, .. } = matches;
            let rows = || {
                let segments = stored.iter().enumerate();
                segments.flat_map(|(n, segment)| segment.matches.iter().map(move |row| (n, row)))
            };
            // Each segment's keys are in order.
            let mut keys = Runs::default();
            read(fetcher, &stored, rows, |key| keys.push(key))?;
            pending.matches().for_each(|(_, row)| keys.push(&row.version.key));
            // As much again for what the caller keeps of them.
            memory.grow(2 * keys.bytes());
            keys.merge(each);
            Ok(())
        })
    }
}

/// Shows `each` the keys of `rows`, which are ascending pairs of a place in `stored` and a row.
pub(super) fn read<I: Iterator<Item = (usize, u32)>>(
    fetcher: &Fetcher,
    stored: &[Stored],
    rows: impl Fn() -> I,
    mut each: impl FnMut(&[u8]),
) -> Result<()> {
    let segment = |n: usize| &stored[n].part.segment;
    let fences = (0..stored.len()).map(|n| fetcher.decoded(segment(n)));
    let fences = fences.collect::<Result<Vec<Arc<Fences<true>>>>>()?;
    let mut chunks: Vec<(usize, Range<usize>, usize)> = Vec::new();
    rows().for_each(|(n, row)| match chunks.last_mut() {
        Some((at, chunk, count)) if (*at, &*chunk) == (n, &Fences::chunk_of(row)) => *count += 1,
        _ => chunks.push((n, Fences::chunk_of(row), 1)),
    });
    for (n, chunk, _) in &chunks {
        fetcher.plan(fences[*n].span(segment(*n), chunk.clone()));
    }

    let (mut rows, mut key) = (rows(), Vec::new());
    for (n, chunk, count) in chunks {
        let mut reader = SortedReader::chunks(fetcher, segment(n), &fences[n], chunk);
        for (_, row) in rows.by_ref().take(count) {
            reader.key_of(row, &mut key)?;
            each(&key);
        }
        reader.drain()?;
    }
    Ok(())
}
