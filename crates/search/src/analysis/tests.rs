//! The golden words and digests here are the stored format of version 1. If one changes, indexes
//! already built would miss rows: add a version, and leave these as they are.

use std::collections::BTreeSet;

use icu_casemap::CaseMapper;
use icu_properties::CodePointSetData;
use icu_properties::props::VariationSelector;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unicode_normalization::UnicodeNormalization;

use super::language::LANGUAGES;
use super::unicode::{Class, class};
use super::{Analyzer, AnalyzerError};

fn analyzer(language: &str, unaccent: bool) -> Analyzer {
    Analyzer::new(1, language, unaccent).unwrap()
}

fn stems(analyzer: &Analyzer, text: &str) -> Vec<String> {
    let mut stems = Vec::new();
    analyzer.words(text, |word| stems.push(analyzer.stem(word).into_owned()));
    stems
}

#[track_caller]
fn check(analyzer: &Analyzer, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(stems(analyzer, text).join(" "), *expected, "{text}");
    }
}

/// The definition of a word, applied to the whole text at once.
fn oracle(text: &str) -> Vec<String> {
    let selectors = CodePointSetData::new::<VariationSelector>();
    let fold = |text: String| CaseMapper::new().fold_string(&text).nfkd().collect::<String>();
    let folded = fold(fold(text.chars().filter(|&c| !selectors.contains(c)).nfd().collect()));
    let spaced = folded.nfc().map(|c| match class(c) {
        Class::Separator => " ".to_owned(),
        Class::Joining => c.to_string(),
        Class::Unspaced => format!(" {c} "),
    });
    spaced.collect::<String>().split_whitespace().map(str::to_owned).collect()
}

fn digest(text: &str) -> String {
    bsse_crypto::sha256(&[text.as_bytes()])[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn words_are_folded_runs_of_letters_marks_and_digits() {
    check(
        &analyzer("simple", false),
        &[
            ("", ""),
            (" \t-- \0!", ""),
            ("The Gas-price ROSE, to $3.50", "the gas price rose to 3 50"),
            ("o'Brien o’Brien kim@example.com a_b B2B", "o brien o brien kim example com a b b2b"),
            ("M\u{fc}sli Mu\u{308}sli", "müsli müsli"),
            ("Straße STRASSE STRAẞE", "strasse strasse strasse"),
            ("ΟΔΌΣ οδός ᾳ", "οδόσ οδόσ αι"),
            ("İz Iz ız", "i\u{307}z iz ız"),
            ("ﬁne ＧＡＳ x² ½ Ⅳ Acme™ 𝐁old", "fine gas x2 1 2 iv acmetm bold"),
            ("a≠b a=\u{338}b a\u{a0}b a—b", "a b a b a b a b"),
            ("I❤\u{fe0f}gas🙂oil", "i gas oil"),
            ("हिन्दी भाषा", "हिन्दी भाषा"),
            ("שָׁלוֹם ﻻ ١٢٣", "שָׁלוֹם لا ١٢٣"),
            ("한국어 \u{1112}\u{1161}\u{11ab}", "한국어 한"),
        ],
    );
    let long = "Ab".repeat(500);
    assert_eq!(stems(&analyzer("english", false), &long), [long.to_lowercase()]);
}

#[test]
fn every_character_of_an_unspaced_script_is_a_word() {
    check(
        &analyzer("english", false),
        &[
            ("2024年Linux内核。", "2024 年 linux 内 核"),
            ("コーヒー5杯、人々", "コ ー ヒ ー 5 杯 人 々"),
            ("ｶﾞｽ か\u{3099} 葛\u{e0100}城", "ガ ス が 葛 城"),
            ("น้ำ", "น \u{e49} \u{e4d} า"),
            ("ລາວ ខ្មែរ မြန်", "ລ າ ວ ខ \u{17d2} ម \u{17c2} រ မ \u{103c} န \u{103a}"),
        ],
    );
}

#[test]
fn unaccent_strips_accents_and_spares_vowel_signs() {
    check(
        &analyzer("simple", true),
        &[
            ("Café cafe\u{301} ØRE Łódź Đường", "cafe cafe ore lodz duong"),
            ("Æsir œuvre Þórð ǿ q\u{303}", "aesir oeuvre thord o q"),
            ("İstanbul ışık IŞIK", "istanbul isik isik"),
            ("άνθρωπος ΑΝΘΡΩΠΟΣ ΐ", "ανθρωποσ ανθρωποσ ι"),
            ("Ёлка мой їх за\u{301}мок", "елка мой їх замок"),
            ("हिन्दी ที่ がパ 한", "हिन्दी ท \u{e35} \u{e48} が パ 한"),
            ("\u{301}", ""),
        ],
    );
}

#[test]
fn languages_stem() {
    for (language, text, expected) in [
        ("simple", "Running prices", "running prices"),
        ("English", "Running prices generously", "run price generous"),
        ("german", "Häuser HÄUSERN", "haus haus"),
        ("french", "continuellement chevaux", "continuel cheval"),
        ("spanish", "canciones canción", "cancion cancion"),
        ("russian", "книгами КНИГА", "книг книг"),
        ("greek", "άνθρωπος ΑΝΘΡΩΠΟΣ ανθρώπους", "ανθρωπ ανθρωπ ανθρωπ"),
        ("greek", "είτε ΕΙΤΕ", "ειτε ειτε"),
        ("turkish", "kitapları KİTAPLARI KI\u{307}TAPLARI", "kitap kitap kitap"),
        ("turkish", "KIR kır KİR kir ki\u{307}r", "kır kır kir kir kir"),
    ] {
        check(&analyzer(language, false), &[(text, expected)]);
    }
    assert!(analyzer("english", false).stems() && !analyzer("simple", true).stems());
}

#[test]
fn unknown_settings_are_refused() {
    assert_eq!(Analyzer::new(2, "simple", false).unwrap_err(), AnalyzerError::Version(2));
    let message = Analyzer::new(1, "klingon", false).unwrap_err().to_string();
    assert!(message.contains("simple, arabic,") && message.ends_with("yiddish"), "{message}");
}

#[test]
fn every_character_analyses_stably_and_as_it_always_has() {
    // The other planes are empty or private.
    let assigned = ('\0'..'\u{40000}').chain('\u{e0000}'..'\u{e1000}');
    let text: String = assigned.flat_map(|c| ['x', c, ' ']).collect();
    let all = [("simple", false), ("turkish", false), ("simple", true)].map(|(name, unaccent)| {
        let words = |text: &str| {
            let mut words = String::new();
            analyzer(name, unaccent).words(text, |word| words.extend([word, " "]));
            words
        };
        let all = words(&text);
        assert!(words(&all) == all, "analysing twice changed a word");
        all
    });
    assert!(all[0].split_whitespace().eq(oracle(&text)), "a word differs from its definition");
    assert_eq!(
        all.map(|words| digest(&words)),
        ["8755bde5232b427a", "96a603654a2bc449", "0f5e0bd3b6927602"]
    );
}

#[test]
fn stemmers_are_as_they_always_were() {
    let alphabets = [
        "aeinorstu",
        "adeghiklmnsy",
        "aeăâçéıöșüłąčėõ",
        "аеийклмнотыяі",
        "αεηικμνοστω",
        "التنهويمب",
        "ािीेोंकतनर",
        "աեիկնորւ",
        "அகடமளை்ு",
        "אגטינער",
    ];
    let mut state = 1_u64;
    let mut below = |n: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % n
    };
    let mut text = String::new();
    for alphabet in alphabets.map(|letters| letters.chars().collect::<Vec<_>>()) {
        for _ in 0..500 {
            text.extend((0..=below(9)).map(|_| alphabet[below(alphabet.len())]).chain([' ']));
        }
    }
    let all: BTreeSet<_> =
        LANGUAGES.iter().map(|(name, _)| stems(&analyzer(name, false), &text)).collect();
    assert_eq!(all.len(), LANGUAGES.len(), "each language has its own stemmer");
    let all: Vec<_> = all.into_iter().flatten().collect();
    assert!(!all.contains(&String::new()));
    assert_eq!(digest(&all.join(" ")), "bc47492f9bbab607");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn scanning_agrees_with_the_definition(
        text in "([aIZ0 =<.]|[\u{300}-\u{345}]|[ßİıΣᾳΐ½™´가ㄱㅏｶﾞかำุ่中\u{fe0f}\u{3099}\u{1100}\u{1161}\u{11a8}\u{9c7}\u{9be}\u{f73}]|\\PC){0,12}"
    ) {
        let simple = analyzer("simple", false);
        let words = stems(&simple, &text);
        prop_assert_eq!(&words, &oracle(&text));
        prop_assert_eq!(&words, &stems(&simple, &text.nfd().collect::<String>()));
        prop_assert_eq!(&words, &stems(&simple, &words.join(" ")));
        simple.spans(&text, |word, bytes| assert!(oracle(&text[bytes]).iter().any(|w| w == word)));
    }
}

#[test]
fn fifteen_languages_analyse_alike_in_any_form_and_case() {
    let Some(articles) = bsse_tests::data::records("udhr.csv.gz") else { return };
    assert_eq!(articles.iter().map(|row| &row["lang"]).collect::<BTreeSet<_>>().len(), 15);
    let case = CaseMapper::new();
    for row in &articles {
        let (code, body) = (row["lang"].as_str(), row["body"].as_str());
        assert_eq!(stems(&analyzer("simple", false), body), oracle(body));

        let alike = |analyzer: Analyzer, upper: &str, lower: &str| {
            let expected = stems(&analyzer, body);
            assert!(!expected.is_empty());
            for text in [body, upper, lower] {
                for form in [text.nfc().collect::<String>(), text.nfd().collect()] {
                    let found = stems(&analyzer, &form);
                    assert_eq!(found.len(), expected.len(), "row {}", row["id"]);
                    for (found, expected) in found.iter().zip(&expected) {
                        assert_eq!(found, expected, "row {}", row["id"]);
                    }
                }
            }
        };
        // Case as software that knows no language changes it. That turns `ı` into `I`, which only
        // unaccent or Turkish rules can undo.
        let (upper, lower) = (body.to_uppercase(), body.to_lowercase());
        alike(analyzer("simple", false), if code == "tr" { body } else { &upper }, &lower);
        alike(analyzer("simple", true), &upper, &lower);

        // Case as the language's writers change it: Greek capitals also lose their accents.
        let locale = code.parse().unwrap();
        let upper = case.uppercase_to_string(body, &locale);
        let lower = case.lowercase_to_string(body, &locale);
        let language = match code {
            "en" => "english",
            "de" => "german",
            "fr" => "french",
            "es" => "spanish",
            "tr" => "turkish",
            "ru" => "russian",
            "el" => "greek",
            "ar" => "arabic",
            "hi" => "hindi",
            _ => "simple",
        };
        alike(analyzer(language, false), &upper, &lower);
        alike(analyzer("simple", true), &upper, &lower);
    }
}

#[test]
fn any_substring_of_unspaced_text_is_a_phrase_in_it() {
    let Some(articles) = bsse_tests::data::records("udhr.csv.gz") else { return };
    let simple = analyzer("simple", false);
    let mut tried = 0;
    for row in articles.iter().filter(|row| ["zh", "ja", "th"].contains(&row["lang"].as_str())) {
        let whole = format!(" {} ", stems(&simple, &row["body"]).join(" "));
        let chars: Vec<_> = row["body"].chars().collect();
        for part in
            chars.windows(3).filter(|part| part.iter().all(|&c| class(c) == Class::Unspaced))
        {
            let phrase = stems(&simple, &String::from_iter(part)).join(" ");
            assert!(whole.contains(&format!(" {phrase} ")), "row {}: {phrase}", row["id"]);
            tried += 1;
        }
    }
    assert!(tried > 10_000);
}
