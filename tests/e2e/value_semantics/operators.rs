//! Order, filters, patterns and aggregates.

use std::collections::BTreeSet;
use std::ops::Bound::Unbounded;
use std::ops::RangeBounds;

use bsse_tests::literals::{self, Rng};
use bsse_value::{Accumulator, Kind, Settings, like};

use super::oracle::{Oracle, assert_same, outcome};

fn plain(kind: Kind, literal: &str) -> Vec<u8> {
    kind.parse(literal, &Settings::default()).unwrap()
}

fn sort_key(kind: Kind, literal: &str) -> Vec<u8> {
    kind.sort_key(&plain(kind, literal)).unwrap()
}

/// Every combination, as two lists of equal length.
fn pairs(a: &[String], b: &[String]) -> (Vec<String>, Vec<String>) {
    a.iter().flat_map(|a| b.iter().map(|b| (a.clone(), b.clone()))).unzip()
}

#[test]
fn sort_keys_rank_values_as_the_server_does() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(1));
    for kind in Kind::all() {
        let literals = literals::valid(kind, 1500, &mut rng);
        let query = format!(
            "SELECT dense_rank() OVER (ORDER BY a::{kind})::text
             FROM unnest($1::text[]) WITH ORDINALITY u(a, n) ORDER BY n"
        );
        let ranks = oracle.sql.query(&query, &[&literals]).unwrap();
        let keys = BTreeSet::from_iter(literals.iter().map(|literal| sort_key(kind, literal)));
        let keys = Vec::from_iter(keys);
        let cases = literals.iter().zip(ranks).map(|(literal, theirs)| {
            let key = sort_key(kind, literal);
            assert!(key.len() <= kind.sort_key_bound(plain(kind, literal).len()), "{literal}");
            (
                literal,
                Ok(keys.partition_point(|other| *other <= key).to_string()),
                Ok(theirs.get(0)),
            )
        });
        assert_same(kind.name(), cases);
    }
}

#[test]
fn citext_folds_every_letter_that_the_server_folds() {
    let mut oracle = Oracle::new();
    // The server's C library may not know the newest letters, so skip the rare ones that it leaves.
    let letters = oracle.sql.table(
        "SELECT chr(n), lower(chr(n)) FROM generate_series(1, 131071) n
         WHERE n NOT BETWEEN 55296 AND 57343 AND (n < 2048 OR lower(chr(n)) <> chr(n))",
    );
    let cases = letters.into_iter().map(|row| {
        let [letter, lower] = [0, 1].map(|column| row[column].clone().unwrap());
        let ours = String::from_utf8(sort_key(Kind::Citext, &letter)).unwrap();
        (letter, Ok(ours), Ok(lower))
    });
    assert_same("lower case", cases);
}

#[test]
fn filters_select_what_comparisons_select() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(2));
    for kind in Kind::all() {
        let literal_kind = match kind {
            Kind::Int2 | Kind::Int4 | Kind::Int8 => Kind::Numeric,
            Kind::Date | Kind::Timestamp => Kind::Timestamptz,
            _ => kind,
        };
        let values = literals::valid(kind, 5, &mut rng);
        let mut filters = literals::valid(literal_kind, 5, &mut rng);
        // Named zones, and dates in numbers that do not begin with the year, are refused.
        filters
            .retain(|filter| literal_kind != Kind::Timestamptz || kind.filter_span(filter).is_ok());
        let (values, filters) = pairs(&values, &filters);

        let last = match kind {
            Kind::Timestamp | Kind::Timestamptz => {
                "b::timestamptz + CASE WHEN b ~ ':|T\\d|epoch' THEN '0' ELSE interval '23:59:59.999999' END".into()
            }
            _ => format!("b::{literal_kind}"),
        };
        let statement =
            format!("r := format('%s %s', a::{kind} >= b::{literal_kind}, a::{kind} <= {last})");
        let theirs = oracle.execute(&statement, &values, &filters);
        let cases = values.iter().zip(&filters).zip(theirs).map(|((value, filter), theirs)| {
            let (low, high) = kind.filter_span(filter).unwrap();
            let key = sort_key(kind, value);
            let [above, below] = [(low, Unbounded), (Unbounded, high)]
                .map(|range| if range.contains(&key) { 't' } else { 'f' });
            ((value, filter), Ok(format!("{above} {below}")), theirs)
        });
        assert_same(kind.name(), cases);
    }
}

#[test]
fn like_matches_and_fails_alike() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(3));
    let operators = [
        (Kind::Text, "LIKE"),
        (Kind::Text, "ILIKE"),
        (Kind::Citext, "LIKE"),
        (Kind::Citext, "ILIKE"),
        (Kind::Bytea, "LIKE"),
        (Kind::Bytea, "ILIKE"),
    ];
    for (kind, operator) in operators {
        let texts = literals::valid(Kind::Text, 60, &mut rng);
        let patterns: Vec<_> = (0..150).map(|_| literals::pattern(&mut rng)).collect();
        let (texts, patterns) = pairs(&texts, &patterns);
        let [a, b] = ["a", "b"].map(|text| match kind {
            Kind::Bytea => format!("textsend({text})"),
            _ => format!("{text}::{kind}"),
        });
        let theirs = oracle.execute(&format!("r := ({a} {operator} {b})::text"), &texts, &patterns);
        let cases = texts.iter().zip(&patterns).zip(theirs).map(|((text, pattern), theirs)| {
            let ours = like(kind, text.as_bytes(), pattern.as_bytes(), operator == "ILIKE");
            ((text, pattern), outcome(ours), theirs)
        });
        assert_same(&format!("{kind} {operator}"), cases);
    }
}

#[test]
fn sums_and_averages_are_the_same() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(4));
    for kind in [Kind::Int4, Kind::Int8, Kind::Numeric, Kind::Float8] {
        let pool = literals::valid(kind, 60, &mut rng);
        let mut lists: Vec<String> = (0..1500)
            .map(|_| {
                Vec::from_iter((0..rng.u8(1..8)).map(|_| pool[rng.usize(..pool.len())].as_str()))
                    .join("|")
            })
            .collect();
        lists.extend(["-0".into(), "1|-1".into(), "1|".repeat(10_001) + "2"]);
        if kind == Kind::Numeric {
            lists.extend(
                ["9e131071|9e131071", "9e131071|9e131071|-9e131071", "1e-16383|1e131071"]
                    .map(String::from),
            );
        }

        for (name, result_kind) in [("sum", kind.sum_kind()), ("avg", kind.avg_kind())] {
            let result_kind = result_kind.unwrap();
            let query = format!(
                "(SELECT format('%s %s', (SELECT typname FROM pg_type WHERE oid = pg_typeof(x)), x)
                  FROM (SELECT {name}(v::{kind}) FROM unnest(string_to_array(a, '|')) v) s(x))"
            );
            let theirs = oracle.evaluate(&query, &lists);
            let cases = lists.iter().zip(theirs).map(|(list, theirs)| {
                let values: Vec<_> = list.split('|').map(|literal| plain(kind, literal)).collect();
                // Floats add up differently in another order, so only the last is merged in.
                let split = if kind == Kind::Float8 {
                    values.len() - 1
                } else {
                    rng.usize(..=values.len())
                };
                let mut total = accumulate(kind, &values[..split]);
                total.merge(&accumulate(kind, &values[split..])).unwrap();
                let result = if name == "sum" { total.sum() } else { total.avg() };
                let text =
                    result.and_then(|plain| result_kind.print(&plain.unwrap(), &oracle.settings));
                (list, outcome(text.map(|text| format!("{result_kind} {text}"))), theirs)
            });
            assert_same(&format!("{name}({kind})"), cases);
        }
    }
}

/// Goes through the serialised form, as a state does between two calls to the worker.
fn accumulate(kind: Kind, values: &[Vec<u8>]) -> Accumulator {
    let mut accumulator = Accumulator::new(kind).unwrap();
    for value in values {
        accumulator.add(value).unwrap();
    }
    Accumulator::from_bytes(&accumulator.to_bytes()).unwrap()
}
