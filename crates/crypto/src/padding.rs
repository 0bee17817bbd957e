//! Size classes, so that a length reveals only its rough magnitude.

/// The smallest class that holds `n`. There are eight classes to each doubling, so padding adds at
/// most an eighth.
pub fn size_class(n: usize) -> usize {
    let step = (n.next_power_of_two() / 16).max(1);
    n.next_multiple_of(step)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn classes_are_few_and_tight() {
        for n in 0..5000 {
            assert!((n..=n + n / 8).contains(&size_class(n)));
            assert_eq!(size_class(size_class(n)), size_class(n));
        }
        let classes: BTreeSet<_> = (1025..=2048).map(size_class).collect();
        assert_eq!(classes.len(), 8);
    }
}
