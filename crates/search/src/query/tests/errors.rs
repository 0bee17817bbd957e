use super::{parse_with, query, show};
use crate::query::{MAX_DEPTH, MAX_LENGTH, MAX_TERMS, QueryError};

#[track_caller]
fn error(text: &str) -> QueryError {
    parse_with(text, "simple", true).expect_err(text)
}

/// In each case, `▸` stands before the character that the error must point at.
#[track_caller]
fn check(sqlstate: &str, cases: &[(&str, &str)]) {
    for (marked, words) in cases {
        let error = error(&marked.replace('▸', ""));
        let position = marked.chars().position(|c| c == '▸').unwrap() + 1;
        assert_eq!((error.sqlstate(), error.position), (sqlstate, position), "{marked}: {error}");
        let said = format!("{} {}", error.message, error.hint.unwrap());
        assert!(said.contains(words), "{marked}: {said}");
    }
}

#[test]
fn syntax_errors_point_at_the_fault() {
    check(
        "42601",
        &[
            ("é人 ▸\"gas", "quotation"),
            ("▸\"gas\\\"", "quotation"),
            ("▸“gas\\", "quotation"),
            ("a ▸(b (c)", "not closed"),
            ("▸(", "not closed"),
            ("a▸) b", "no opening"),
            (" ▸)", "no opening"),
            ("a ▸( )", "empty"),
            ("gas▸\\", "backslash"),
            ("▸OR gas", "before it"),
            ("(▸AND gas)", "before it"),
            ("gas ▸AND ", "after it"),
            ("(gas ▸OR) a", "after it"),
            ("a ▸AND OR b", "after it"),
            ("a ▸NOT AND b", "after it"),
            ("a ▸-OR b", "after it"),
            ("▸NOT", "after it"),
            ("subject▸: gas", "no space"),
            ("size▸:", "missing"),
            ("subject:▸body:gas", "two columns"),
        ],
    );
}

#[test]
fn reserved_syntax_is_refused() {
    check(
        "42601",
        &[
            ("a ▸NEAR b", "NEAR"),
            ("a ▸NEAR/3 b", "NEAR"),
            ("▸NEAR(a b)", "NEAR"),
            ("gas▸~", "reserved"),
            ("\"a b\"▸~2", "reserved"),
            ("(a)▸^2", "reserved"),
            ("g▸?s", "reserved"),
            ("sender:a▸?", "reserved"),
            ("g▸*s", "star"),
            ("▸*as", "star"),
            ("ga▸**", "star"),
            ("▸*:*", "star"),
            ("(a b)▸*", "star"),
        ],
    );
}

#[test]
fn an_unknown_column_gets_the_nearest_name() {
    check(
        "42601",
        &[
            ("a ▸nosuch:gas", "Did you mean"),
            ("▸subjcet:gas", "mean subject?"),
            ("▸subj:gas", "mean subject?"),
            ("-▸sent-at:1", "mean sent_at?"),
            ("▸mail.body:a", "mean body?"),
            ("▸\"SIZE\":1", "mean size?"),
            ("▸unit_price:1", "mean \"Unit Price\"?"),
            ("▸grose:a", "mean Größe?"),
            ("sender:(a OR ▸sendr:b)", "mean sender?"),
            ("▸https://example.com", "double quotes"),
        ],
    );
}

#[test]
fn faulty_filters_are_refused() {
    check(
        "42601",
        &[
            ("subject:▸>5", "subject among its filters"),
            ("subject:▸[a TO b]", "filter column"),
            ("size:▸>= 5", "no space"),
            ("size:▸<>5", "NOT"),
            ("sender:▸!=a", "NOT"),
            ("sender:kim▸*", "wildcard"),
            ("size:>▸*", "wildcard"),
            ("size:[1 ▸to 5]", "TO"),
            ("size:[1▸]", "TO"),
            ("size:[▸TO 5]", "missing"),
            ("size:▸[1 TO ]", "missing"),
            ("size:▸[1 TO 5", "must end"),
            ("size:[1 TO 5▸)", "must end"),
        ],
    );
    check("22P02", &[("size:▸big", "column size"), ("size:[1 TO ▸x]", "column size")]);
    check("0A000", &[("mood:▸>a", "exactly"), ("sort:▸mood", "exactly"), ("body:▸*", "prefix")]);
}

#[test]
fn sort_is_refused_elsewhere() {
    check(
        "42601",
        &[
            ("a (▸sort:size)", "top level"),
            ("NOT ▸sort:size", "top level"),
            ("-▸sort:size", "top level"),
            ("a OR ▸sort:size", "top level"),
            ("▸sort:size OR a", "top level"),
            ("sort:size ▸sort:sender", "once"),
            ("sort:-▸sentat", "mean sort:sent_at?"),
            ("sort:▸subject", "among its filters"),
            ("▸sort:", "filter column"),
        ],
    );
}

#[test]
fn phrases_need_positions() {
    for text in ["a \"b c\"", "a o'brien", "a o'bri*", "a 人权"] {
        let error = parse_with(text, "simple", false).unwrap_err();
        assert_eq!((error.sqlstate(), error.position), ("0A000", 3), "{text}");
    }
    let words = parse_with("\"a\" b* body:c sender:\"d e\"", "simple", false).unwrap();
    assert_eq!(show(&words.root), "(and a b* body:c <sender>)");
}

#[test]
fn limits_are_exact_and_named() {
    let nested = |n: usize| "a OR b --(".repeat(n) + "c" + &")".repeat(n);
    let terms = |n: usize| "a ".repeat(n);
    let phrase = |n: usize| "a-".repeat(n);
    let filters = |n: usize| format!("size:(1{})", " OR >1".repeat(n - 1));
    let long = |n: usize| "a".repeat(n - 2) + "é";
    let cases: [(&dyn Fn(usize) -> String, usize); 5] = [
        (&nested, MAX_DEPTH),
        (&terms, MAX_TERMS),
        (&phrase, MAX_TERMS),
        (&filters, MAX_TERMS),
        (&long, MAX_LENGTH),
    ];
    for (make, limit) in cases {
        query(&make(limit));
        let error = error(&make(limit + 1));
        assert_eq!(error.sqlstate(), "54000");
        assert!(error.message.contains(&limit.to_string()), "{error}");
    }
}

#[test]
fn long_runs_of_operators_need_no_stack() {
    assert_eq!(error(&"(".repeat(MAX_LENGTH)).position, MAX_DEPTH + 1);
    assert_eq!(show(&query(&("NOT ".repeat(100_001) + "a")).root), "!a");
    assert_eq!(show(&query(&format!("size:({}1)", "-".repeat(100_000))).root), "!<size>");
}
