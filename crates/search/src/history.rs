//! Shows that one stored state descends from another, at a cost that grows with the logarithm of
//! the states between.
//!
//! Each state is a leaf of an append-only Merkle tree, hashed as in RFC 9162. A state holds the
//! tree's [`History`] under its own seal. The server keeps one [`Entry`] for each state, and needs
//! no trust for it: the entries on the way from a leaf must hash to a peak of the sealed history.

use bsse_crypto::{random, sha256};
use serde::{Deserialize, Serialize};

use crate::error::{Error, MALFORMED, Result};

type Digest = [u8; 32];

/// Names one state, and so all that came before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mark {
    /// How many states came before it.
    pub number: u64,
    /// Its leaf, which no other state has, on this line of descent or another.
    pub leaf: Digest,
}

/// A state and its ancestors. The default has no state yet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "(Option<Mark>, Vec<Digest>)")]
pub struct History {
    newest: Option<Mark>,
    /// The roots of the complete subtrees, oldest first: one for each set bit of their leaves' count.
    peaks: Vec<Digest>,
}

/// What the server stores for a state, in the transaction that stores the state. It is no secret,
/// and its size follows from its number.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// As in the state's [`Mark`].
    pub number: u64,
    /// The leaf, and then each node that it completed, from the lowest up.
    pub nodes: Vec<u8>,
}

impl History {
    /// The newest state.
    pub fn mark(&self) -> Option<Mark> {
        self.newest
    }

    /// Adds a state.
    pub fn advance(&mut self) -> Entry {
        let number = self.newest.map_or(0, |newest| newest.number + 1);
        let leaf = sha256(&[&[0], &random::<32>()]);
        let (mut nodes, mut node) = (leaf.to_vec(), leaf);
        for left in self.peaks.drain(self.peaks.len() - number.trailing_ones() as usize..).rev() {
            node = parent(&left, &node);
            nodes.extend(node);
        }
        self.peaks.push(node);
        self.newest = Some(Mark { number, leaf });
        Entry { number, nodes }
    }

    /// The numbers of the entries that [`History::require`] needs. The newest state needs none.
    pub fn entries_for(&self, seen: Mark) -> Vec<u64> {
        let height = self.peak_over(seen).map_or(0, |(_, height)| height);
        // A subtree's root is in the entry of its last leaf.
        (0..height).map(|level| (seen.number ^ (1 << level)) | ((1 << level) - 1)).collect()
    }

    /// Refuses unless `seen` is the newest state or one of its ancestors. `entries` are the nodes
    /// of those that [`History::entries_for`] names, in that order, as the server gave them.
    pub fn require(&self, seen: Mark, entries: &[Option<Vec<u8>>]) -> Result<()> {
        if self.newest.is_none_or(|newest| newest.number < seen.number) {
            return Err(Error::Corrupt("it is older than a checkpoint"));
        }
        let climb = |(peak, height): (Digest, u32)| {
            let top = (0..height as usize).try_fold(seen.leaf, |node, level| {
                let sibling = entries.get(level)?.as_ref()?.as_chunks().0.get(level)?;
                let is_left = seen.number >> level & 1 == 0;
                Some(if is_left { parent(&node, sibling) } else { parent(sibling, &node) })
            })?;
            (top == peak).then_some(())
        };
        if self.newest == Some(seen) || self.peak_over(seen).and_then(climb).is_some() {
            return Ok(());
        }
        Err(Error::Corrupt("it does not descend from a checkpoint"))
    }

    /// The root and height of the complete subtree that holds a state before the newest.
    fn peak_over(&self, seen: Mark) -> Option<(Digest, u32)> {
        let leaves = self.newest.filter(|newest| seen.number < newest.number)?.number + 1;
        let height = (leaves ^ seen.number).ilog2();
        let place = (leaves >> height).count_ones() as usize - 1;
        Some((*self.peaks.get(place)?, height))
    }
}

/// A stored history must have one peak for each bit that is set in its length.
impl TryFrom<(Option<Mark>, Vec<Digest>)> for History {
    type Error = Error;

    fn try_from((newest, peaks): (Option<Mark>, Vec<Digest>)) -> Result<Self> {
        let length = newest.map_or(0, |newest| newest.number.saturating_add(1));
        let is_sound = length < 1 << 63 && length.count_ones() as usize == peaks.len();
        is_sound.then_some(Self { newest, peaks }).ok_or(MALFORMED)
    }
}

fn parent(left: &Digest, right: &Digest) -> Digest {
    sha256(&[&[1], left, right])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line of descent, with all that a server would keep of it.
    #[derive(Clone, Default)]
    struct Line {
        history: History,
        entries: Vec<Vec<u8>>,
        marks: Vec<Mark>,
    }

    impl Line {
        fn grown(mut self, states: usize) -> Self {
            for _ in 0..states {
                let entry = self.history.advance();
                assert_eq!(entry.number, self.entries.len() as u64);
                self.entries.push(entry.nodes);
                self.marks.extend(self.history.mark());
            }
            self
        }

        fn proof(&self, seen: Mark) -> Vec<Option<Vec<u8>>> {
            let numbers = self.history.entries_for(seen).into_iter();
            numbers.map(|number| Some(self.entries[number as usize].clone())).collect()
        }

        fn accepts(&self, seen: Mark) -> bool {
            self.history.require(seen, &self.proof(seen)).is_ok()
        }
    }

    #[test]
    fn a_state_descends_from_its_ancestors_and_no_others() {
        let mut trunk = Line::default();
        for _ in 0..40 {
            let (ours, theirs) = (trunk.clone().grown(9), trunk.clone().grown(18));
            for &mark in ours.marks.iter().chain(&theirs.marks) {
                for line in [&trunk, &ours, &theirs] {
                    assert_eq!(line.accepts(mark), line.marks.contains(&mark));
                }
                // The other line's entries are no help.
                let forged = theirs.history.require(mark, &ours.proof(mark));
                assert!(forged.is_err() || theirs.marks.contains(&mark));
            }
            trunk = trunk.grown(1);
        }
    }

    #[test]
    fn a_proof_is_short_and_needs_all_its_entries() {
        let line = Line::default().grown(1000);
        assert_eq!(line.proof(line.marks[999]), []);
        for &mark in line.marks.iter().step_by(37) {
            let proof = line.proof(mark);
            assert!(proof.len() < 10);
            for level in 0..proof.len() {
                for damaged in [None, Some(vec![]), Some(vec![7; 320])] {
                    let mut proof = proof.clone();
                    proof[level] = damaged;
                    assert!(line.history.require(mark, &proof).is_err());
                }
            }
        }
    }
}
