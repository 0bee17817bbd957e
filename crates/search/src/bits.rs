//! Sets of row numbers.

/// A set of numbers below a bound, a bit each. Sets that are combined have the same bound.
#[derive(Clone)]
pub(crate) struct Bits {
    words: Vec<u64>,
    bound: u32,
}

impl Bits {
    pub fn none(bound: u32) -> Self {
        Self { words: vec![0; bound.div_ceil(64) as usize], bound }
    }

    pub fn all(bound: u32) -> Self {
        Self::none(bound).complement()
    }

    #[inline]
    pub fn insert(&mut self, n: u32) {
        self.words[n as usize / 64] |= 1 << (n % 64);
    }

    #[inline]
    pub fn contains(&self, n: u32) -> bool {
        self.words[n as usize / 64] >> (n % 64) & 1 == 1
    }

    pub fn count(&self) -> u32 {
        self.words.iter().map(|word| word.count_ones()).sum()
    }

    pub fn complement(mut self) -> Self {
        self.words.iter_mut().for_each(|word| *word = !*word);
        if let Some(last) = self.words.last_mut() {
            *last &= u64::MAX >> (self.bound.wrapping_neg() % 64);
        }
        self
    }

    pub fn intersection(self, other: &Self) -> Self {
        self.combine(other, |a, b| a & b)
    }

    pub fn union(self, other: &Self) -> Self {
        self.combine(other, |a, b| a | b)
    }

    pub fn difference(self, other: &Self) -> Self {
        self.combine(other, |a, b| a & !b)
    }

    /// The members, ascending.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        let mut words = self.words.iter();
        let (mut word, mut passed) = (0u64, 0u32);
        std::iter::from_fn(move || {
            while word == 0 {
                word = *words.next()?;
                passed += 1;
            }
            let n = (passed - 1) * 64 + word.trailing_zeros();
            word &= word - 1;
            Some(n)
        })
    }

    /// A function that gives a member its place among the members.
    pub fn places(&self) -> impl Fn(u32) -> Option<usize> {
        let (mut before, mut count) = (vec![0; self.words.len()], 0);
        for (before, word) in before.iter_mut().zip(&self.words).filter(|(_, word)| **word != 0) {
            *before = count;
            count += word.count_ones();
        }
        move |n| {
            let at = n as usize / 64;
            let through = self.words[at] << (63 - n % 64);
            (through >> 63 == 1).then(|| (before[at] + through.count_ones() - 1) as usize)
        }
    }

    fn combine(mut self, other: &Self, op: impl Fn(u64, u64) -> u64) -> Self {
        self.words.iter_mut().zip(&other.words).for_each(|(a, b)| *a = op(*a, *b));
        self
    }
}
