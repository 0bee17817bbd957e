//! What the client library reads: the worker's welcome, and text that users hand it.

use std::str::FromStr;

use bsse_client::{Checkpoint, Target, WorkerKey, offered_key};
use bsse_wire::{Token, channel};

use crate::account::relay;
use crate::{Property, flip, lines, unchanged};

/// No welcome is accepted but the worker's own. An input is a list of changes for [`flip`].
pub const WELCOME: Property = Property { check: welcome, examples: unchanged };

/// Checkpoints, tokens and workers' keys are read whole, and come back from their text.
pub const TOKEN: Property = Property {
    check: token,
    examples: || {
        let checkpoint = Checkpoint { subject: [1; 16], number: 42, leaf: [0xab; 32] };
        [checkpoint.to_string(), "0f".repeat(32), "A2".repeat(33)].map(Vec::from).into()
    },
};

/// Any name of a database comes through both forms of a connection string. Nothing connects.
pub const CONNECTION: Property = Property {
    check: connection,
    examples: || {
        let targets = r"postgresql://kim:a%40b@[::1]:5,db/x?sslmode=require&port=1
            user = kim password='a \'b' dbname=é\ x sslmode=disable";
        lines(&[], targets)
    },
};

fn welcome(changes: &[u8]) -> bool {
    let mut is_changed = false;
    let offered = offered_key(&mut |hello: &[u8]| {
        let (sound, _) = relay(channel::decode(hello)?, None)?;
        let mut welcome = sound.to_vec();
        flip(&mut welcome, changes);
        is_changed = welcome != *sound;
        Ok(welcome)
    });
    assert_eq!(offered.is_err(), is_changed);
    !is_changed
}

fn token(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    comes_back(&text, Checkpoint::to_string)
        | comes_back(&text, WorkerKey::to_string)
        | comes_back(&text, Token::expose)
}

fn comes_back<T: FromStr + PartialEq>(text: &str, print: fn(&T) -> String) -> bool {
    let Ok(parsed) = text.parse::<T>() else { return false };
    assert!(format!("{text}0").parse::<T>().is_err());
    assert!(print(&parsed).parse::<T>().ok() == Some(parsed));
    true
}

fn connection(input: &[u8]) -> bool {
    let name = String::from_utf8_lossy(input);
    let escaped: String = name.chars().flat_map(|c| ['\\', c]).collect();
    let encoded: String = name.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let targets = [
        format!("dbname={escaped} user=kim sslmode=disable"),
        format!("dbname='{escaped}'user=kim sslmode=disable"),
        format!("postgres://kim@db/{encoded}?sslmode=disable"),
    ];
    for target in targets.iter().filter(|_| !name.is_empty()) {
        assert_eq!(Target::parse(Some(target)).unwrap().database(), name);
    }
    Target::parse(Some(&name)).is_ok()
}
