//! What a word costs a device, beside the constructions that Muñoz et al. compare, at their
//! parameters: 128 bits, 9 hashes, and 10 words of a few tens of characters to a filter.

use std::{hint::black_box, time::Instant};

use aes::{
    Aes128Enc,
    cipher::{BlockCipherEncrypt, KeyInit},
};
use anyhow::Result;
use bsse_device::{DeviceKey, Filter, Reading, Sealed, Shape, Word};
use fastrand::Rng;
use sha2::{Digest, Sha256};

use crate::{
    count_setting,
    report::{self, Checks},
};

const SHAPE: Shape = Shape::DEFAULT;
const WORDS: usize = SHAPE.capacity();
const WORD_LEN: usize = 24;
const KEY: [u8; 16] = [7; 16];

/// Absent words that each filter is tested for.
const PROBES: usize = 100;

/// The fastest of so many rounds counts.
const ROUNDS: usize = 5;

type Nonce = [u8; 12];

/// Gives the bits that a word sets in the filter that has this nonce.
type Peer<'a> = &'a dyn Fn(&[u8], &Nonce) -> u128;

/// One construction's figures.
struct Figures {
    nanos_a_word: f64,
    false_positives: f64,
    finds_all: bool,
}

pub fn run() -> Result<()> {
    let count = count_setting("ROWS", 50_000)?;
    let mut rng = Rng::with_seed(1);
    let mut word = |_| (0..WORD_LEN).map(|_| rng.lowercase()).collect::<String>();
    let texts: Vec<_> =
        (0..count).map(|_| (0..WORDS).map(&mut word).collect::<Vec<_>>().join(" ")).collect();
    let absent: Vec<_> = (0..PROBES).map(&mut word).collect();

    let key = DeviceKey::new([1; 16], [2; 16], SHAPE, &[3; 32], &KEY);
    let aes = Aes128Enc::new(&KEY.into());
    let peer = |bits: Peer| measure_peer(bits, &texts, &absent);
    let all = [
        ("bsse: AES-CMAC, then AES-CTR", "yes", measure_bsse(&key, &texts, &absent)),
        ("SHA-256, then SHA-256", "yes", peer(&|word, nonce| sha(&keyed_sha(word), nonce))),
        ("truncated SHA-256", "no", peer(&|word, _| sha(&KEY, word))),
        ("AES, FNV, double hashing", "no", peer(&|word, _| aes_fnv(&aes, word))),
    ];

    report::heading(&format!("{} filters of {WORDS} words", report::grouped(count)));
    let rows = all.each_ref().map(|(name, unrelated, figures)| {
        [
            (*name).to_owned(),
            (*unrelated).to_owned(),
            format!("{:.0}", figures.nanos_a_word),
            format!("{:.2}", figures.nanos_a_word / all[1].2.nanos_a_word),
            format!("{:.3}%", 100.0 * figures.false_positives),
        ]
    });
    report::table(["", "unrelated filters", "ns a word", "ratio", "false positives"], &rows);

    let mut buffer = [0; Sealed::len_for(WORDS * (WORD_LEN + 1))];
    let sealing = fastest(|| {
        for text in &texts {
            let sealed = key.seal(Reading::Text(text), |bytes| rng.fill(bytes), &mut buffer);
            black_box(sealed.expect("the buffer fits"));
        }
    });
    let (len, nanos) = (texts[0].len(), sealing / count as f64);
    println!("\n   Sealing a reading of {len} bytes takes {nanos:.0} ns.\n");

    let mut checks = Checks::default();
    for (name, _, figures) in all {
        checks.check(figures.finds_all, &format!("{name} finds every word"));
    }
    checks.finish()
}

fn measure_bsse(key: &DeviceKey, texts: &[String], absent: &[String]) -> Figures {
    let (mut rng, mut filters) = (Rng::with_seed(2), vec![[0; SHAPE.filter_len()]; texts.len()]);
    let nanos = fastest(|| {
        for (text, buffer) in texts.iter().zip(&mut filters) {
            key.filter(text, |bytes| rng.fill(bytes), buffer).expect("the words fit");
        }
    });
    Figures::new(nanos, texts, absent, |place, word| {
        let trapdoor = key.trapdoor(Word::only(word.as_bytes()).expect("it has no space"));
        Filter::parse(&filters[place]).is_ok_and(|filter| filter.may_hold(&trapdoor))
    })
}

fn measure_peer(bits: Peer, texts: &[String], absent: &[String]) -> Figures {
    let (mut rng, mut filters) = (Rng::with_seed(2), vec![(Nonce::default(), 0); texts.len()]);
    let nanos = fastest(|| {
        for (text, (nonce, filter)) in texts.iter().zip(&mut filters) {
            rng.fill(nonce);
            *filter = text.split(' ').fold(0, |all, word| all | bits(word.as_bytes(), nonce));
        }
    });
    Figures::new(nanos, texts, absent, |place, word| {
        let (nonce, filter) = &filters[place];
        bits(word.as_bytes(), nonce) & !filter == 0
    })
}

impl Figures {
    fn new(
        nanos: f64,
        texts: &[String],
        absent: &[String],
        holds: impl Fn(usize, &str) -> bool,
    ) -> Self {
        let filters = 0..texts.len();
        let false_hits = |place| absent.iter().filter(|word| holds(place, word)).count();
        let hits: usize = filters.clone().map(false_hits).sum();
        Self {
            nanos_a_word: nanos / (texts.len() * WORDS) as f64,
            false_positives: hits as f64 / (texts.len() * absent.len()) as f64,
            finds_all: { filters }.all(|at| texts[at].split(' ').all(|word| holds(at, word))),
        }
    }
}

fn fastest(mut work: impl FnMut()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        black_box(&mut work)();
        start.elapsed().as_secs_f64() * 1e9
    };
    (0..ROUNDS).map(round).fold(f64::INFINITY, f64::min)
}

fn keyed_sha(word: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(KEY).chain_update(word).finalize().into()
}

/// A bit for each of the digest's first bytes.
fn sha(key: &[u8], input: &[u8]) -> u128 {
    let digest = Sha256::new().chain_update(key).chain_update(input).finalize();
    digest[..SHAPE.hashes().into()].iter().fold(0, |all, byte| all | 1 << (byte % 128))
}

/// Two FNV-1a hashes of the encrypted word, with different offsets, give all the bits.
fn aes_fnv(aes: &Aes128Enc, word: &[u8]) -> u128 {
    let mut hashes = [0x811c_9dc5_u32, 0x050c_5d1f];
    for chunk in word.chunks(16) {
        let mut block = aes::Block::default();
        block[..chunk.len()].copy_from_slice(chunk);
        aes.encrypt_block(&mut block);
        let step = |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        hashes = hashes.map(|hash| block.iter().fold(hash, step));
    }
    // FNV's low bits mix poorly, so the high ones are used.
    let [start, stride] = hashes.map(|hash| hash >> 25);
    (0..u32::from(SHAPE.hashes())).fold(0, |all, i| all | 1 << ((start + i * stride) % 128))
}
