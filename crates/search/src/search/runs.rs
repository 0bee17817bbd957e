//! Puts keys in order that come as a few ascending runs, with four bytes' overhead for each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

/// Keys, end to end. A key that is less than the one before starts a run.
#[derive(Default)]
pub(super) struct Runs {
    bytes: Vec<u8>,
    lengths: Vec<u32>,
    /// Where each run starts, in `bytes` and in `lengths`.
    starts: Vec<(usize, usize)>,
}

/// What is left of a run. It is ordered by its next key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Run<'a> {
    next: &'a [u8],
    bytes: &'a [u8],
    lengths: &'a [u32],
}

impl Runs {
    /// A key was part of a message, so its length fits.
    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        let last = self.lengths.last().map(|&len| &self.bytes[self.bytes.len() - len as usize..]);
        if last.is_none_or(|last| key < last) {
            self.starts.push((self.bytes.len(), self.lengths.len()));
        }
        self.bytes.extend_from_slice(key);
        self.lengths.push(key.len() as u32);
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.lengths[..])
    }

    /// Shows `each` the keys in byte order.
    pub fn merge(&self, mut each: impl FnMut(&[u8])) {
        let (mut bytes, mut lengths) = (&self.bytes[..], &self.lengths[..]);
        let mut runs = BinaryHeap::with_capacity(self.starts.len());
        for &(byte, key) in self.starts.iter().rev() {
            runs.extend(Run::start(&bytes[byte..], &lengths[key..]).map(Reverse));
            (bytes, lengths) = (&bytes[..byte], &lengths[..key]);
        }
        while let Some(mut least) = runs.peek_mut() {
            let Reverse(Run { next, bytes, lengths }) = *least;
            each(next);
            match Run::start(bytes, lengths) {
                Some(rest) => least.0 = rest,
                None => drop(PeekMut::pop(least)),
            }
        }
    }
}

impl<'a> Run<'a> {
    #[inline]
    fn start(bytes: &'a [u8], lengths: &'a [u32]) -> Option<Self> {
        let (&len, lengths) = lengths.split_first()?;
        let (next, bytes) = bytes.split_at(len as usize);
        Some(Self { next, bytes, lengths })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_gives_what_sorting_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in 0..200 {
            let key = |_| (0..rng.usize(..4)).map(|_| rng.u8(..3)).collect();
            let mut keys: Vec<Vec<u8>> = (0..count).map(key).collect();
            keys.chunks_mut(rng.usize(1..80)).for_each(<[_]>::sort);
            let (mut runs, mut merged) = (Runs::default(), Vec::new());
            keys.iter().for_each(|key| runs.push(key));
            runs.merge(|key| merged.push(key.to_vec()));
            keys.sort();
            assert_eq!(merged, keys);
        }
    }
}
