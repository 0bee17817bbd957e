use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Options, headline};
use crate::analysis::Analyzer;
use crate::query::{Schema, parse};

const BRACKETS: Options = Options { start: "[", stop: "]", max_words: 35, escape_html: false };

fn english() -> Analyzer {
    Analyzer::new(Analyzer::VERSION, "english", false).unwrap()
}

fn with(text: &str, query: &str, options: &Options) -> String {
    let analyzer = &english();
    let schema = Schema { analyzer, words: &["body".to_owned()], filters: &[], positions: true };
    headline(text, &parse(query, &schema).unwrap(), analyzer, options)
}

fn cut(text: &str, query: &str, max_words: usize) -> String {
    with(text, query, &Options { max_words, ..BRACKETS })
}

#[test]
fn matches_are_marked_in_their_own_spelling() {
    for (query, expected) in [
        ("price", "([Prices] rose; the [PRICE] of gas.)"),
        ("runn*", "[Running] runs a [runner]"),
        ("\"natural gas\"", "gas, natural oil, [natural] [gas], natural"),
        ("o'bri*", "brine [O]'[Brien] o"),
        ("\"a a\"", "[a] [a] [a] b a"),
        ("gas -oil NOT (coal OR NOT peat)", "[gas] oil coal peat"),
        ("body:gas OR ga*", "[gas] [gale]"),
        ("strasse fine müsli", "İ ẞ [Straße] ™ [ﬁne] [Mu\u{308}sli]!"),
        ("人权", "世界[人权]宣言，人人"),
        ("ガス", "天然[ｶﾞｽ]田"),
        ("2", "a [½] b"),
        ("ท", "ไป[ที่]นา"),
        ("*", "gas"),
        ("gas", ""),
        ("gas", "?!"),
    ] {
        assert_eq!(cut(&expected.replace(['[', ']'], ""), query, 35), expected, "{query}");
    }
}

#[test]
fn the_window_has_the_most_different_terms_in_its_middle() {
    let text = "gas gas gas one two three four oil and gas five six seven.";
    assert_eq!(cut(text, "gas oil", 5), "four [oil] and [gas] five");
    assert_eq!(cut(text, "gas", 4), "[gas] [gas] [gas] one");
    assert_eq!(cut(text, "seven", 3), "five six [seven].");
    assert_eq!(cut(text, "\"two three four oil\"", 2), "[two] [three]");
    assert_eq!(cut(text, "coal", 4), "gas gas gas one");
    assert_eq!(cut(text, "gas", 0), "");
    assert_eq!(cut(text, "coal", usize::MAX), text);
    assert_eq!(cut("ที่นาที่", "นา", 5), "[นา]");
}

#[test]
fn html_is_escaped_but_the_markers_are_not() {
    let options = Options { start: "<b>", stop: "</b>", max_words: 35, escape_html: true };
    let text = "<i a=\"b\">R&D's amp</i>";
    assert_eq!(
        with(text, "amp", &options),
        "&lt;i a=&quot;b&quot;&gt;R&amp;D&#39;s <b>amp</b>&lt;/i&gt;"
    );
    let raw = Options { escape_html: false, ..options };
    assert_eq!(with(text, "amp", &raw), "<i a=\"b\">R&D's <b>amp</b></i>");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_window_is_better(
        words in vec("[a-f]", 1..30),
        phrases in proptest::collection::btree_set(vec("[a-d]", 1..3), 1..4),
        width in 2..9_usize,
    ) {
        let score = |window: &[String]| {
            let counts = phrases.iter().map(|p| window.windows(p.len()).filter(|w| w == p).count());
            (counts.clone().filter(|&count| count > 0).count(), counts.sum::<usize>())
        };
        let query: Vec<_> = phrases.iter().map(|phrase| phrase.join("-")).collect();
        let shown = cut(&words.join(" "), &query.join(" OR "), width).replace(['[', ']'], "");
        let shown: Vec<_> = shown.split(' ').map(str::to_owned).collect();
        let width = width.min(words.len());
        prop_assert_eq!(shown.len(), width);
        prop_assert_eq!(Some(score(&shown)), words.windows(width).map(score).max());
    }

    #[test]
    fn a_headline_is_a_piece_of_the_text(
        text in "[ab <½İßﬁ人ｶﾞทำ่㍿ﷺ´\u{301}\u{338}\u{fe0f}]{0,20}",
        width in 1..8_usize,
    ) {
        let marked = cut(&text, "a* OR 2 OR 人 OR ท OR 式 OR الله", width);
        prop_assert!(text.contains(&marked.replace(['[', ']'], "")));
        let pairs: Vec<_> = marked.matches(['[', ']']).collect();
        let pairs: BTreeSet<_> = pairs.chunks(2).map(<[_]>::concat).collect();
        prop_assert!(pairs.iter().all(|pair| pair == "[]"));
        prop_assert!(!marked.contains("[]") && !marked.contains("]["));
    }
}
