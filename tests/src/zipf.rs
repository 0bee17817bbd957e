//! Generated mail, for when no real corpus is at hand. As in real text, the r-th commonest word
//! occurs about 1/r as often as the commonest.

use fastrand::Rng;

/// The words that the benchmark searches for. Here they are as common as they are in English mail.
pub const FREQUENT_WORDS: [&str; 12] = [
    "time", "person", "year", "way", "day", "thing", "man", "world", "life", "hand", "part",
    "child",
];

const VOCABULARY: f64 = 100_000.0;

/// Endless subjects and bodies, the same for the same seed. A body averages 250 words.
pub fn messages(seed: u64) -> impl Iterator<Item = (String, String)> {
    let mut rng = Rng::with_seed(seed);
    std::iter::repeat_with(move || {
        let subject_words = rng.usize(0..10);
        // Many short bodies and a few long ones.
        let body_words = (10.0 * 120f64.powf(rng.f64())) as usize;
        (text(&mut rng, subject_words), text(&mut rng, body_words))
    })
}

/// Appends the word of this rank, from 1. No two ranks have the same word.
pub fn push_word(text: &mut String, rank: usize) {
    if rank.is_multiple_of(50)
        && let Some(frequent) = FREQUENT_WORDS.get(rank / 50 - 1)
    {
        return text.push_str(frequent);
    }
    // The rank in base 64, a syllable a digit. No frequent word is made of these syllables.
    let mut rest = rank;
    while rest > 0 {
        text.push(b"bcdfghjklmnprsvz"[rest % 16].into());
        text.push(b"aiou"[rest / 16 % 4].into());
        rest /= 64;
    }
}

fn text(rng: &mut Rng, words: usize) -> String {
    let mut text = String::new();
    for _ in 0..words {
        push_word(&mut text, VOCABULARY.powf(rng.f64()) as usize);
        text.push(' ');
    }
    text.pop();
    text
}
