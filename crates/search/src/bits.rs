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

    /// An empty set with the same bound.
    pub fn emptied(mut self) -> Self {
        self.words.fill(0);
        self
    }

    pub fn insert_all(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(a, b)| *a |= b);
    }

    #[inline]
    pub fn insert(&mut self, n: u32) {
        self.words[n as usize / 64] |= 1 << (n % 64);
    }

    /// Returns whether `n` was a member.
    #[inline]
    pub fn remove(&mut self, n: u32) -> bool {
        let was_member = self.contains(n);
        self.words[n as usize / 64] &= !(1 << (n % 64));
        was_member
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

    pub fn union(mut self, other: &Self) -> Self {
        self.insert_all(other);
        self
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

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }

    fn combine(mut self, other: &Self, op: impl Fn(u64, u64) -> u64) -> Self {
        self.words.iter_mut().zip(&other.words).for_each(|(a, b)| *a = op(*a, *b));
        self
    }
}
