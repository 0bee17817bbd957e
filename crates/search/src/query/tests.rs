mod errors;
mod properties;

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use bsse_value::Kind;

use super::{MAX_TERMS, Node, Query, QueryError, Schema, Sort, parse, plain};
use crate::analysis::Analyzer;

const WORDS: [&str; 4] = ["subject", "body", "Größe", "to"];
const FILTERS: [(&str, Kind); 7] = [
    ("size", Kind::Int8),
    ("sender", Kind::Text),
    ("sent_at", Kind::Timestamptz),
    ("to", Kind::Text),
    ("Unit Price", Kind::Numeric),
    ("mood", Kind::Other),
    ("sort", Kind::Int4),
];

fn parse_with(text: &str, language: &str, positions: bool) -> Result<Query, QueryError> {
    let analyzer = &Analyzer::new(Analyzer::VERSION, language, false).unwrap();
    let words = &WORDS.map(str::to_owned);
    let filters = &FILTERS.map(|(name, kind)| (name.to_owned(), kind));
    parse(text, &Schema { analyzer, words, filters, positions })
}

#[track_caller]
fn query(text: &str) -> Query {
    parse_with(text, "simple", true).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// A tree in prefix form; a filter shows only its column.
fn show(node: &Node) -> String {
    let list = |nodes: &[Node]| nodes.iter().map(show).collect::<Vec<_>>().join(" ");
    let scope = |column: &Option<usize>| column.map_or(String::new(), |c| format!("{}:", WORDS[c]));
    match node {
        Node::All => "ALL".to_owned(),
        Node::Nothing => "NOTHING".to_owned(),
        Node::Phrase { column, stems } => scope(column) + &stems.join("_"),
        Node::Prefix { column, prefix } => format!("{}{prefix}*", scope(column)),
        Node::PhrasePrefix { column, stems, prefix } => {
            format!("{}{}_{prefix}*", scope(column), stems.join("_"))
        }
        Node::Filter { filter, .. } => format!("<{}>", FILTERS[*filter].0),
        Node::And(nodes) => format!("(and {})", list(nodes)),
        Node::Or(nodes) => format!("(or {})", list(nodes)),
        Node::Not(node) => format!("!{}", show(node)),
    }
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(show(&query(text).root), *expected, "{text}");
    }
}

/// The sort key at which a literal's span begins.
fn key(filter: usize, literal: &str) -> Vec<u8> {
    match FILTERS[filter].1.filter_span(literal).unwrap().0 {
        Included(key) => key,
        other => panic!("a span begins with {other:?}"),
    }
}

fn filter(filter: usize, low: Bound<&str>, high: Bound<&str>) -> Node {
    let key = |literal| key(filter, literal);
    Node::Filter { filter, low: low.map(key), high: high.map(key) }
}

fn equal(column: usize, value: &str) -> Node {
    filter(column, Included(value), Included(value))
}

#[test]
fn operators_bind_not_then_and_then_or() {
    check(&[
        ("gas price", "(and gas price)"),
        (" gas\tAND\u{3000}price\n", "(and gas price)"),
        ("+gas +price", "(and gas price)"),
        ("a OR b c OR NOT d AND e", "(or a (and b c) (and !d e))"),
        ("a NOT b -c", "(and a !b !c)"),
        ("NOT(a OR b)AND\"c\"", "(and !(or a b) c)"),
        ("-(a b) ((c))", "(and !(and a b) c)"),
        ("NOT NOT a ---b NOT -c", "(and !!a !b !!c)"),
        ("a and b or not near TO", "(and a and b or not near to)"),
        ("ANDES ORE NOTE NEARLY \"OR\" \\AND", "(and andes ore note nearly or and)"),
        ("* NOT a", "(and ALL !a)"),
        ("-*", "!ALL"),
    ]);
}

#[test]
fn terms_of_several_words_are_phrases() {
    check(&[
        ("\"Natural  GAS\"", "natural_gas"),
        ("o'brien kim@example.com covid-19", "(and o_brien kim_example_com covid_19)"),
        ("10:30 2001-05-01T10:00 :a", "(and 10_30 2001_05_01t10_00 a)"),
        ("“a b” „c d“ ”e f” “g h\"", "(and a_b c_d e_f g_h)"),
        ("\"a “b” OR (c* nosuch:d?\"", "a_b_or_c_nosuch_d"),
        (r#"a\ b \-c d\* nosuch\:e \(f\? "g\"h\\""#, "(and a_b c d nosuch_e f g_h)"),
        ("[urgent] <b> c++", "(and urgent b c)"),
        ("人权 ｶﾞｽ", "(and 人_权 ガ_ス)"),
    ]);
}

#[test]
fn prefixes_are_folded_but_not_stemmed() {
    check(&[
        ("PIPE* o'bri* \"natural ga\"*", "(and pipe* o_bri* natural_ga*)"),
        ("人权* 人li*", "(and 人_权 人_li*)"),
    ]);
    let english = parse_with("running running* \"prices rising\"*", "english", true).unwrap();
    assert_eq!(show(&english.root), "(and run running* price_rising*)");
}

#[test]
fn terms_without_words_are_dropped() {
    for text in ["", "  ", "!!!", "\"\"", "-", "---", "NOT !", "-(& OR ...)", "@*", "subject:&"] {
        assert_eq!(query(text).root, Node::Nothing, "{text}");
    }
    for text in ["a - &", "a NOT !", "a OR NOT \"\"", "$ AND a", "(a +) -(.)"] {
        assert_eq!(show(&query(text).root), "a", "{text}");
    }
}

#[test]
fn a_column_scopes_a_term_or_a_group() {
    check(&[
        ("subject:gas oil", "(and subject:gas oil)"),
        ("subject:\"a b\" subject:pipe*", "(and subject:a_b subject:pipe*)"),
        ("-subject:gas subject:-oil", "(and !subject:gas !subject:oil)"),
        ("subject:(a OR -b body:c) d", "(and (or subject:a (and !subject:b body:c)) d)"),
        ("subject:(size:1) subject:10:30 subject:OR", "(and <size> subject:10_30 subject:or)"),
        ("SUBJECT:a \"body\":b “body”:c", "(and subject:a body:b body:c)"),
        ("größe:a Gro\u{308}ße:b", "(and Größe:a Größe:b)"),
        ("\"Unit Price\":1 Unit\\ Price:2 \"sort\":3", "(and <Unit Price> <Unit Price> <sort>)"),
    ]);
}

#[test]
fn a_words_and_filter_column_takes_both_forms() {
    check(&[
        ("to:kim to:\"kim lee\" to:k* to:(a & b)", "(and to:kim to:kim_lee to:k* (and to:a to:b))"),
        ("to:=kim to:>k to:[a TO b] to:* to:\"\"", "(and <to> <to> <to> <to> <to>)"),
    ]);
}

#[test]
fn filters_become_bounds() {
    let not = |node| Node::Not(Box::new(node));
    for (text, expected) in [
        ("size:5", equal(0, "5")),
        ("size:=5", equal(0, "5")),
        ("size:-5", equal(0, "-5")),
        ("size:>=-5", filter(0, Included("-5"), Unbounded)),
        ("size:>5", filter(0, Excluded("5"), Unbounded)),
        ("size:<5", filter(0, Unbounded, Excluded("5"))),
        ("size:<=\"5\"", filter(0, Unbounded, Included("5"))),
        ("size:[-1 TO 5}", filter(0, Included("-1"), Excluded("5"))),
        ("size:{ 1 TO 5 ]", filter(0, Excluded("1"), Included("5"))),
        ("size:{* TO 5]", filter(0, Unbounded, Included("5"))),
        ("size:[1 TO *}", filter(0, Included("1"), Unbounded)),
        ("size:*", filter(0, Unbounded, Unbounded)),
        ("-size:5", not(equal(0, "5"))),
        ("size:(-5 OR NOT 5)", Node::Or(vec![equal(0, "-5"), not(equal(0, "5"))])),
        ("size:(>1 -7)", Node::And(vec![filter(0, Excluded("1"), Unbounded), equal(0, "-7")])),
        ("sender:(a OR -b)", Node::Or(vec![equal(1, "a"), not(equal(1, "b"))])),
        ("sender:\"Kim@example.com\"", equal(1, "Kim@example.com")),
        ("sender:mailto:kim", equal(1, "mailto:kim")),
        ("sender:\"\"", equal(1, "")),
        ("sender:OR", equal(1, "OR")),
        ("sender:\\*", equal(1, "*")),
        (r#"sender:"a \"b\" \\ *""#, equal(1, r#"a "b" \ *"#)),
        ("sender:[\"a ]\" TO \"*\"]", filter(1, Included("a ]"), Included("*"))),
        ("mood:happy", equal(5, "happy")),
    ] {
        assert_eq!(query(text).root, expected, "{text}");
    }
}

#[test]
fn a_bare_date_is_the_whole_day() {
    let (first, second) = ("2001-05-01T00:00", "2001-05-02T00:00");
    for (text, low, high) in [
        ("sent_at:2001-05-01", Included(first), Excluded(second)),
        ("sent_at:>=2001-05-01", Included(first), Unbounded),
        ("sent_at:>2001-05-01", Included(second), Unbounded),
        ("sent_at:<2001-05-01", Unbounded, Excluded(first)),
        ("sent_at:<=2001-05-01", Unbounded, Excluded(second)),
        ("sent_at:[2001-05-01 TO 2001-05-01]", Included(first), Excluded(second)),
        ("sent_at:{2001-04-30 TO 2001-05-02}", Included(first), Excluded(second)),
        ("sent_at:>=2001-05-01T10:00", Included("2001-05-01T10:00Z"), Unbounded),
        ("sent_at:(>\"2001-05-01 02:00+02\")", Excluded(first), Unbounded),
    ] {
        assert_eq!(query(text).root, filter(2, low, high), "{text}");
    }
}

#[test]
fn sort_stands_anywhere_at_the_top_level() {
    for (text, root, filter, descending) in [
        ("gas sort:sent_at", "gas", 2, false),
        ("sort:-size AND gas", "gas", 0, true),
        ("a OR b sort:+size", "(or a b)", 0, false),
        ("sort:-\"Unit Price\"", "ALL", 4, true),
        ("sort:sort", "ALL", 6, false),
        ("!!! sort:size", "NOTHING", 0, false),
    ] {
        let query = query(text);
        assert_eq!(show(&query.root), root, "{text}");
        assert_eq!(query.sort, Some(Sort { filter, descending }), "{text}");
    }
    assert_eq!(query("sort \"sort:size\"").sort, None);
}

#[test]
fn plain_text_has_no_operators() {
    let english = Analyzer::new(Analyzer::VERSION, "english", false).unwrap();
    let shown = |text: &str| show(&plain(text, &english).root);
    assert_eq!(shown("-Prices OR (o'bri* sort:\"x?"), "(and price or o bri sort x)");
    assert_eq!(shown("gas gas"), "(and gas gas)");
    assert_eq!(shown("?!"), "NOTHING");
    assert_eq!(
        shown(&("a ".repeat(3 * MAX_TERMS) + "b")),
        format!("(and {}b)", "a ".repeat(MAX_TERMS))
    );
}

#[test]
fn real_queries_parse() {
    let Some(bytes) = bsse_tests::data::bytes("queries.txt") else { return };
    let text = String::from_utf8(bytes).unwrap();
    assert_eq!(text.lines().count(), 962);
    for line in text.lines() {
        let shown = show(&query(line).root);
        assert_eq!(shown.matches('!').count(), line.matches(" -").count(), "{line}");
        let mut words = line.split(|c: char| !c.is_alphanumeric());
        assert!(words.all(|word| shown.contains(word)), "{line}");
    }
}
