//! Filters against probability theory. Every test is seeded, so it gives one result for good.

use bsse_device::{DeviceKey, Error, Filter, Reading, Sealed, Shape, Trapdoor, Word};
use fastrand::Rng;

/// How many standard deviations a measurement may be from its expectation.
const TOLERANCE: f64 = 5.0;

struct Device {
    key: DeviceKey,
    rng: Rng,
}

impl Device {
    fn new(bits: i32, hashes: i32) -> Self {
        let shape = Shape::new(bits, hashes).unwrap();
        Self {
            key: DeviceKey::new([1; 16], [2; 16], shape, &[3; 32], &[4; 16]),
            rng: Rng::with_seed(1),
        }
    }

    fn filter(&mut self, text: &str) -> Result<Vec<u8>, Error> {
        let mut buffer = [0; Filter::MAX_LEN];
        Ok(self.key.filter(text, |bytes| self.rng.fill(bytes), &mut buffer)?.as_bytes().to_vec())
    }

    fn bits(&mut self, text: &str) -> u128 {
        let filter = self.filter(text).unwrap();
        u128::from_be_bytes(Filter::parse(&filter).unwrap().bits().try_into().unwrap())
    }

    fn trapdoor(&self, word: &str) -> Trapdoor {
        self.key.trapdoor(Word::only(word.as_bytes()).unwrap())
    }

    fn words(&mut self, count: usize) -> Vec<String> {
        let mut word = |_| (0..self.rng.usize(1..40)).map(|_| self.rng.alphanumeric()).collect();
        (0..count).map(&mut word).collect()
    }
}

/// The mean of `f` at the share of bits that are set, when a full filter's bits fall independently.
fn expected(shape: Shape, f: impl Fn(f64) -> f64) -> f64 {
    let bits = usize::from(shape.bits());
    let share = |set: usize| set as f64 / bits as f64;
    let mut chance = vec![0.0; bits + 1];
    chance[0] = 1.0;
    for _ in 0..shape.capacity() * usize::from(shape.hashes()) {
        for set in (1..=bits).rev() {
            chance[set] = chance[set] * share(set) + chance[set - 1] * (1.0 - share(set - 1));
        }
        chance[0] = 0.0;
    }
    chance.iter().enumerate().map(|(set, chance)| chance * f(share(set))).sum()
}

#[track_caller]
fn assert_mean(samples: &[f64], expected: f64, what: &str) {
    let count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / count;
    let error = samples.iter().map(|x| (x - mean).powi(2)).sum::<f64>().sqrt() / count;
    println!("{what}: measured {mean:.6} ± {error:.6}, expected {expected:.6}");
    assert!((mean - expected).abs() < TOLERANCE * error, "{what}: {mean}, not {expected}");
    assert!(TOLERANCE * error < expected / 10.0, "{what}: too few samples to tell");
}

#[test]
fn there_are_no_false_negatives() {
    for (bits, hashes) in [(128, 9), (64, 32), (72, 1), (200, 5), (4096, 32)] {
        let mut device = Device::new(bits, hashes);
        for round in 0..300 {
            let words = device.words(round % (device.key.shape().capacity() + 1));
            let filter = device.filter(&words.join(" ")).unwrap();
            let filter = Filter::parse(&filter).unwrap();
            assert!(
                words.iter().all(|word| filter.may_hold(&device.trapdoor(&word.to_uppercase())))
            );
        }
    }
}

#[test]
fn false_positives_match_theory() {
    // The first is the paper's: 128 bits, 9 hashes, 7 real words and 3 blinding ones.
    for (bits, hashes, real, blinding) in [(128, 9, 7, 3), (64, 4, 11, 0), (1000, 7, 20, 79)] {
        let mut device = Device::new(bits, hashes);
        let shape = device.key.shape();
        assert_eq!(shape.capacity(), real + blinding);
        let theory = expected(shape, |set| set.powi(hashes));
        let absent: Vec<_> = (0..500).map(|n| device.trapdoor(&format!("absent-{n}"))).collect();
        let rate = |_| {
            let text = device.words(real).join(" ");
            let filter = device.filter(&text).unwrap();
            let filter = Filter::parse(&filter).unwrap();
            absent.iter().filter(|word| filter.may_hold(word)).count() as f64 / absent.len() as f64
        };
        let rates: Vec<_> = (0..(8.0 / theory) as usize + 400).map(rate).collect();
        assert_mean(&rates, theory, &format!("false positives at {bits} bits, {hashes} hashes"));
    }
}

/// Were any bits tied to the words, they would be set more often, and pairs would share more.
#[test]
fn records_with_the_same_words_have_unrelated_filters() {
    let mut device = Device::new(128, 9);
    let set = expected(device.key.shape(), |set| set);
    // A full filter has no blinding word to hide behind.
    for text in ["a b c d e f g", "a b c d e f g h i j"] {
        let filters: Vec<_> = (0..4000).map(|_| device.bits(text)).collect();
        let shared = filters.chunks(2).map(|pair| f64::from((pair[0] & pair[1]).count_ones()));
        assert_mean(&shared.collect::<Vec<_>>(), 128.0 * set * set, "bits that two filters share");
        for bit in 0..128 {
            let is_set = filters.iter().map(|filter| (filter >> bit & 1) as f64);
            assert_mean(&is_set.collect::<Vec<_>>(), set, &format!("bit {bit}"));
        }
    }
}

#[test]
fn the_number_of_words_does_not_show() {
    let mut device = Device::new(128, 9);
    let weight = expected(device.key.shape(), |set| 128.0 * set);
    for text in ["", "a", "a A a a a a a a a a a a", "a b c d e f g", "a b c d e f g h i j"] {
        let weights: Vec<_> = (0..1000).map(|_| device.bits(text).count_ones().into()).collect();
        assert_mean(&weights, weight, &format!("bits set by {text:?}"));
    }
}

#[test]
fn what_does_not_fit_is_refused() {
    let mut device = Device::new(128, 9);
    assert_eq!(device.filter("a b c d e f g h i j k"), Err(Error::TooManyWords { capacity: 10 }));
    let (key, zeros) = (&device.key, |bytes: &mut [u8]| bytes.fill(0));
    assert_eq!(key.filter("a", zeros, &mut [0; 47]).err(), Some(Error::Buffer { needed: 48 }));
    let seal = |text| key.seal(Reading::Text(text), zeros, &mut [0; Sealed::len_for(31)]).err();
    assert_eq!(seal("a\0"), Some(Error::Nul));
    assert_eq!(seal("thirty-two bytes are too many..."), Some(Error::Buffer { needed: 153 }));
    for (bits, hashes) in [(56, 1), (100, 1), (4104, 1), (65536 + 128, 9), (128, 0), (128, 33)] {
        assert_eq!(Shape::new(bits, hashes), Err(Error::Shape));
    }
}

#[test]
fn a_filter_of_any_other_length_is_refused() {
    let mut bytes = Device::new(128, 9).filter("a").unwrap();
    bytes.resize(600, 0);
    for len in 0..bytes.len() {
        let expected = match len {
            48 => None,
            ..32 => Some(Error::Filter),
            _ => Some(Error::FilterLength { stated: 128, found: 8 * (len - 32) }),
        };
        assert_eq!(Filter::parse(&bytes[..len]).err(), expected);
    }
}
