//! Each property, on its examples and on seeded mutations of them. `BSSE_ROUNDS` multiplies those.

use std::env;
use std::panic::catch_unwind;

use fastrand::Rng;

use super::*;

macro_rules! tests {
    ($($name:ident: $property:expr, $cases:expr;)*) => {
        $(#[test]
        fn $name() {
            hold(&$property, $cases);
        })*

        #[test]
        fn every_property_has_a_test() {
            let properties = TARGETS.iter().flat_map(|target| target.properties);
            assert_eq!(properties.count(), [$($cases),*].len());
        }
    };
}

tests! {
    queries: query::QUERY, 2000;
    vault_requests: query::VAULT_REQUEST, 2000;
    values_in_text: value::TEXT, 5000;
    values_in_binary: value::BINARY, 5000;
    stored_values: value::STORED, 2000;
    device_filters_and_keys: value::DEVICE, 2000;
    imported_files: import::FILE, 200;
    index_records_and_blocks: stored::INDEX, 200;
    index_audits: stored::AUDIT, 100;
    vault_heads_and_blocks: stored::VAULT, 100;
    oblivious_heads_and_nodes: stored::OBLIVIOUS, 1000;
    worker_messages: worker::MESSAGE, 2000;
    worker_operations: worker::OPERATION, 500;
    keyring_records: worker::RECORD, 500;
    sealed_calls: sealed::CALL, 300;
    sealed_calls_to_vaults: sealed::VAULT_CALL, 300;
    plaintexts_of_values: sealed::PLAINTEXT, 500;
    welcomes: client::WELCOME, 100;
    tokens_and_checkpoints: client::TOKEN, 2000;
    connection_strings: client::CONNECTION, 1000;
    proxy_framing: proxy::FRAMING, 1000;
    proxy_messages: proxy::MESSAGE, 2000;
    proxy_results: proxy::RESULT, 2000;
    proxy_startup: proxy::STARTUP, 2000;
    proxy_arrays: proxy::ARRAY, 3000;
    proxy_copy: proxy::COPY, 3000;
    sql_rewriting: sql::REWRITING, 500;
    reported_catalogs: sql::CATALOG, 200;
}

fn hold(property: &Property, cases: u64) {
    let examples = (property.examples)();
    let cases = cases * env::var("BSSE_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let takes = |input: &[u8]| {
        catch_unwind(|| (property.check)(input))
            .unwrap_or_else(|_| panic!("on b\"{}\"", input.escape_ascii()))
    };
    for example in &examples {
        assert!(takes(example), "refused b\"{}\"", example.escape_ascii());
    }
    let taken = (0..cases).filter(|&seed| takes(&mutated(&examples, seed))).count() as u64;
    assert!((1..cases).contains(&taken), "{taken} of {cases} were taken");
}

fn mutated(examples: &[Vec<u8>], seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    if examples == unchanged() {
        // Every fourth byte is a new value, and small ones are where the bounds lie.
        let length = rng.usize(..16);
        let byte = |at| if at % 4 == 3 && rng.bool() { rng.u8(..4) } else { rng.u8(..) };
        return (0..length).map(byte).collect();
    }
    let [mut input, other] = [(); 2].map(|()| examples[rng.usize(..examples.len())].clone());
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=input.len());
        let from = rng.usize(..=other.len());
        let (removed, added) = match rng.u8(..5) {
            0 => (1, vec![rng.u8(..)]),
            1 => (1, vec![*pick(&[0, 1, 0x7f, 0x80, 0xff], rng.u8(..))]),
            2 => (rng.usize(1..4), Vec::new()),
            3 => (0, (0..rng.usize(1..5)).map(|_| rng.u8(..)).collect()),
            _ => (rng.usize(..2), other.iter().skip(from).take(rng.usize(1..9)).copied().collect()),
        };
        input.splice(at..input.len().min(at + removed), added);
    }
    input
}
