//! Random rows and queries over one small, skewed vocabulary.

use bsse_oracle::Generator;
use bsse_search::{Layout, Row};
use bsse_value::Kind;
use fastrand::Rng;

/// Words that share stems and prefixes, the most frequent first.
const WORDS: [&str; 16] = [
    "the", "run", "gas", "running", "price", "prices", "runs", "then", "priced", "pipe", "runner",
    "pipeline", "müsli", "these", "42", "gases",
];

const VALUES: [&str; 7] = ["", "a", "ab", "b", "kim@example.com", "say \"so\"", "z"];

pub struct Corpus {
    pub rng: Rng,
    layout: Layout,
}

impl Corpus {
    pub fn new(seed: u64, layout: &Layout) -> Self {
        Self { rng: Rng::with_seed(seed), layout: layout.clone() }
    }

    /// A new version of the row numbered `n`. Keys differ in length and are not in order.
    pub fn row(&mut self, n: u32) -> Row {
        let rng = &mut self.rng;
        let value = |rng: &mut Rng| {
            Kind::Text.sort_key(VALUES[rng.usize(..VALUES.len())].as_bytes()).unwrap()
        };
        Row {
            key: (n.wrapping_mul(2_654_435_761) % 1_000_003).to_string().into_bytes(),
            version: rng.u128(..).to_be_bytes(),
            words: (0..self.layout.words).map(|_| (rng.u8(..10) > 0).then(|| text(rng))).collect(),
            filters: (0..self.layout.filters)
                .map(|_| (rng.u8(..5) > 0).then(|| value(rng)))
                .collect(),
        }
    }

    pub fn rows(&mut self, numbers: std::ops::Range<u32>) -> Vec<Row> {
        numbers.map(|n| self.row(n)).collect()
    }

    pub fn queries(&mut self) -> Generator {
        let rng = &mut self.rng;
        let words = (0..60).map(|_| word(rng)).chain(["absent".into()]).collect();
        let mut queries = Generator::new(rng.u64(..), words);
        if self.layout.positions {
            let phrase = |_| (0..rng.u8(2..=3)).map(|_| word(rng)).collect::<Vec<_>>().join(" ");
            queries.phrases = (0..60).map(phrase).chain(["the absent".into()]).collect();
        }
        queries.columns = (0..self.layout.words).map(|n| format!("w{n}")).collect();
        let literals = || VALUES.iter().chain(&["aa"]).map(|value| value.to_string()).collect();
        queries.filters = (0..self.layout.filters).map(|n| (format!("f{n}"), literals())).collect();
        queries
    }
}

fn text(rng: &mut Rng) -> String {
    let most = if rng.u8(..50) == 0 { 400 } else { 12 };
    (0..rng.usize(..most)).map(|_| word(rng)).collect::<Vec<_>>().join(" ")
}

fn word(rng: &mut Rng) -> String {
    match rng.u8(..8) {
        0 => format!("rare{}", rng.u16(..600)),
        _ => WORDS[rng.usize(..WORDS.len()).min(rng.usize(..WORDS.len()))].into(),
    }
}
