//! A program that was built with one release's client library talks to every later worker.
//!
//! Postcard writes neither the names of fields nor those of variants. So `messages.tsv` gives each
//! message of the sealed channel by name, in JSON, beside its bytes. Add lines; change no bytes.

use std::fs;

use bsse_tests::repository;
use bsse_wire::{audit, channel, encode_padded, vault};

#[test]
fn the_sealed_channels_messages_keep_their_bytes() {
    let table = fs::read_to_string(repository().join("tests/e2e/samples/messages.tsv")).unwrap();
    let mut changed = String::new();
    for line in table.lines() {
        let [name, json, bytes] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let found = encode(name, &with_arrays(json));
        if found != bytes {
            changed += &format!("{name}\t{json}\t{found}\n");
        }
    }
    assert!(!table.is_empty() && changed.is_empty(), "these are now:\n{changed}");
}

fn encode(name: &str, json: &str) -> String {
    macro_rules! by_name {
        ($($message:ty),*) => {
            $(if name == stringify!($message) {
                let message: $message = serde_json::from_str(json).expect(json);
                return hex::encode(&*encode_padded(&message, |len| len));
            })*
        };
    }
    by_name!(channel::Outbound, channel::Welcome, channel::Call, channel::Outcome);
    by_name!(vault::Call, vault::Outcome, audit::Challenge, audit::Response);
    panic!("{name} is no message")
}

/// `<16x7>` stands for an array of sixteen sevens.
fn with_arrays(json: &str) -> String {
    let mut parts = json.split(['<', '>']);
    let mut whole = parts.next().unwrap().to_owned();
    while let Some((array, after)) = parts.next().zip(parts.next()) {
        let (len, byte) = array.split_once('x').unwrap();
        whole += &format!("[{}]{after}", vec![byte; len.parse().unwrap()].join(","));
    }
    whole
}
