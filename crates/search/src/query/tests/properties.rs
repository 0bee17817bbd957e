use std::ops::Bound::{self, Excluded, Included, Unbounded};

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{FILTERS, WORDS, filter, parse_with, query};
use crate::query::Node;

/// A tree, and one of the ways to write it.
#[derive(Clone, Debug)]
struct Written {
    node: Node,
    text: String,
}

impl Written {
    /// The text, with parentheses only if its operator binds no tighter than the one around it.
    fn within(&self, tighter_than_and: bool) -> String {
        match self.node {
            Node::Or(_) => format!("({})", self.text),
            Node::And(_) if tighter_than_and => format!("({})", self.text),
            _ => self.text.clone(),
        }
    }
}

fn words() -> impl Strategy<Value = Written> {
    let parts = (option::of(0..WORDS.len()), vec("[a-cé0-2ж]{1,3}", 1..4), any::<[bool; 2]>());
    parts.prop_map(|(column, mut stems, [quoted, star])| {
        let name = column.map_or(String::new(), |column| format!("{}:", WORDS[column]));
        let term = if quoted { format!("\"{}\"", stems.join(" ")) } else { stems.join("-") };
        let text = name + &term + if star { "*" } else { "" };
        let node = match stems.pop_if(|_| star) {
            None => Node::Phrase { column, stems },
            Some(prefix) if stems.is_empty() => Node::Prefix { column, prefix },
            Some(prefix) => Node::PhrasePrefix { column, stems, prefix },
        };
        Written { node, text }
    })
}

fn range(column: usize, values: &'static str) -> impl Strategy<Value = Written> {
    let bound =
        move || prop_oneof![values.prop_map(Included), values.prop_map(Excluded), Just(Unbounded)];
    (bound(), bound(), any::<bool>()).prop_map(move |(low, high, short)| {
        let quote =
            |value: &str| format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""));
        let spell = |bound: &Bound<String>| match bound {
            Included(value) | Excluded(value) => quote(value),
            Unbounded => "*".to_owned(),
        };
        let (from, to) = (spell(&low), spell(&high));
        let condition = match (&low, &high) {
            (Included(_), Unbounded) if short => format!(">={from}"),
            (Excluded(_), Unbounded) if short => format!(">{from}"),
            (Unbounded, Included(_)) if short => format!("<={to}"),
            (Unbounded, Excluded(_)) if short => format!("<{to}"),
            _ => {
                let open = if matches!(low, Included(_)) { '[' } else { '{' };
                let close = if matches!(high, Included(_)) { ']' } else { '}' };
                format!("{open}{from} TO {to}{close}")
            }
        };
        let node =
            filter(column, low.as_ref().map(String::as_str), high.as_ref().map(String::as_str));
        Written { node, text: format!("{}:{condition}", FILTERS[column].0) }
    })
}

fn trees() -> impl Strategy<Value = Written> {
    let all = Just(Written { node: Node::All, text: "*".to_owned() });
    let leaves = prop_oneof![6 => words(), 1 => range(0, "-?[1-9]{1,3}"), 1 => range(1, r#"[a *:"“\\)\]]{0,4}"#), 1 => all];
    leaves.prop_recursive(5, 40, 4, |tree| {
        let list = |operator: fn(Vec<Node>) -> Node, between: &'static [&'static str], tight| {
            (vec(tree.clone(), 2..5), select(between)).prop_map(move |(parts, between)| Written {
                text: parts.iter().map(|part| part.within(tight)).collect::<Vec<_>>().join(between),
                node: operator(parts.into_iter().map(|part| part.node).collect()),
            })
        };
        let not = (tree.clone(), select(&["NOT ", "-"][..])).prop_map(|(part, sign)| {
            // A run of signs is shortened to one or two.
            let nested = matches!(part.node, Node::Not(_));
            let operand = if nested { format!("({})", part.text) } else { part.within(true) };
            Written { text: sign.to_owned() + &operand, node: Node::Not(Box::new(part.node)) }
        });
        prop_oneof![
            list(Node::And, &[" ", " AND ", " +", " & "], true),
            list(Node::Or, &[" OR "], false),
            not
        ]
    })
}

/// Mostly pieces of the language, so that much of it gets past the first character.
fn noise() -> impl Strategy<Value = String> {
    let pieces = r#"[ ]{1,2}|[()"“\\*:+\-\[\]{}<>=]|( (AND|OR|NOT|TO) )|(subject|size|sender|to|sort|sent_at):|size|xyzzy|[0-9]|人|\PC"#;
    vec(pieces, 0..14).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn written_trees_parse_back(tree in trees()) {
        prop_assert_eq!(query(&tree.text).root, tree.node, "{}", tree.text);
    }

    #[test]
    fn any_text_parses_or_fails_cleanly(text in noise(), positions: bool) {
        for start in text.char_indices().map(|(start, _)| start) {
            if let Err(error) = parse_with(&text[start..], "english", positions) {
                prop_assert!((1..=text[start..].chars().count()).contains(&error.position));
                prop_assert!(error.hint.is_some());
                let said = format!("{error:?}");
                prop_assert!(!said.contains("xyzzy") && !said.contains('人'));
            }
        }
    }
}
