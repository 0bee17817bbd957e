//! Search queries, and requests to vaults.

use std::sync::LazyLock;

use bsse_search::analysis::Analyzer;
use bsse_search::headline::{Options, headline};
use bsse_search::query::{self, Schema};
use bsse_value::Kind;
use bsse_vault::{Definition, Document, Request};
use bsse_wire::vault::VaultShape;
use serde_json::Value;

use crate::{Property, lines, pick};

/// A fault is at a place in the query; a space before a query changes nothing else; and a headline
/// is a stretch of its text, with marks in pairs.
pub const QUERY: Property = Property {
    check: query,
    examples: || {
        let queries = r#"amber AND (slate OR "running kettles") NOT lan* -o'bri*
            subject:(müsli OR 人人) +body:"a b"* sort:-size
            size:[1 TO 5} sent:>=2001-05-14 tag:"a \"b\"" size:(1 OR 2.5) sent:{* TO 2002-01-01T09:00Z]"#;
        [lines(&[0], queries), lines(&[1], queries)].concat()
    },
};

/// What is read of a request is what a JSON library reads.
pub const VAULT_REQUEST: Property = Property {
    check: vault_request,
    examples: || {
        let requests = r#"{"op":"put","docs":[{"id":"a\u00e9","body":["x",1],"size":1.5,"sent":"2001-05-14"},{"id":7,"size":null}]}
            {"op":"get","id":"a","padding":"  "}
            {"op":"delete","id":-12}
            {"op":"find","query":"amber size:>1","top":3,"skip":1,"scoring":"tfidf"}
            {"op":"check","samples":5}"#;
        lines(&[], requests)
    },
};

fn query(input: &[u8]) -> bool {
    static ANALYZERS: LazyLock<[Analyzer; 3]> = LazyLock::new(|| {
        [("english", false), ("simple", true), ("turkish", true)]
            .map(|(language, unaccent)| Analyzer::new(Analyzer::VERSION, language, unaccent))
            .map(Result::unwrap)
    });
    let [choice, text @ ..] = input else { return false };
    let (analyzer, text) = (pick(&*ANALYZERS, *choice), String::from_utf8_lossy(text));
    let words = &["subject".to_owned(), "body".to_owned()];
    let filters = [("size", Kind::Int4), ("sent", Kind::Timestamptz), ("tag", Kind::Citext)];
    let filters = &filters.map(|(name, kind)| (name.to_owned(), kind));
    let schema = Schema { analyzer, words, filters, positions: *choice < 200 };
    let [parsed, shifted] = [&*text, &format!(" {text}")].map(|text| query::parse(text, &schema));
    match (&parsed, shifted) {
        (Ok(query), Ok(shifted)) => assert_eq!(*query, shifted),
        (Err(error), Err(shifted)) => {
            assert!((1..=text.chars().count()).contains(&error.position));
            assert_eq!(error.position + 1, shifted.position);
        }
        _ => panic!("a space decides whether it parses"),
    }

    let text = text.replace(['\u{1}', '\u{2}'], "");
    let max_words = 1 + usize::from(*choice) / 8;
    let options = Options { start: "\u{1}", stop: "\u{2}", max_words, escape_html: false };
    for query in parsed.iter().chain([&query::plain(&text, analyzer)]) {
        let shown = headline(&text, query, analyzer, &options);
        let (marks, rest): (String, String) =
            shown.chars().partition(|c| matches!(c, '\u{1}' | '\u{2}'));
        assert_eq!(marks, "\u{1}\u{2}".repeat(marks.len() / 2));
        assert!(text.contains(&rest));
    }
    parsed.is_ok()
}

fn vault_request(input: &[u8]) -> bool {
    let Ok(json) = str::from_utf8(input) else { return false };
    let Ok(request) = Request::parse(json) else { return false };
    // The library refuses numbers that are too large for a float, which stay text in a vault.
    let Ok(whole) = serde_json::from_str::<Value>(json) else { return true };
    let is_id = |id: &str, value: &Value| value.as_str().map_or(value.is_number(), |it| it == id);
    let shape = VaultShape::new(&["body"], &["size", "sent:timestamptz"]);
    let mut definition = Definition::new(&shape).unwrap();
    match request {
        Request::Put(documents) => {
            let expected = whole["docs"].as_array().unwrap();
            assert_eq!(documents.len(), expected.len());
            for (json, expected) in documents.iter().zip(expected) {
                assert_eq!(serde_json::from_str::<Value>(json).unwrap(), *expected);
                let row = Document::parse(json).and_then(|it| definition.row(&it, [0; 16]));
                let Ok(row) = row else { continue };
                assert!(is_id(str::from_utf8(&row.key).unwrap(), &expected["id"]));
                assert_eq!(row.words[0].is_none(), expected["body"].is_null());
            }
        }
        Request::Get(id) | Request::Delete(id) => assert!(is_id(&id, &whole["id"])),
        Request::Find(find) => {
            assert_eq!(whole["query"], find.query);
            assert_eq!(whole["top"].as_u64().unwrap_or(10), find.top as u64);
            drop(definition.query(&definition.layout().unwrap(), &find.query));
        }
        Request::Check(samples) => {
            assert_eq!(whole["samples"].as_u64().unwrap_or(128), samples as u64);
        }
        Request::Compact => assert_eq!(whole["op"], "compact"),
    }
    true
}
