//! An oblivious vault with documents at each level of its tree and in its stash.
//!
//! It is written here by hand, since the worker would choose its leaves at random. Each node is
//! changed before its digest is taken.

use bsse_crypto::sha256;
use bsse_oblivious::{Residents, Vault};
use bsse_search::{Engine, Id, Unsealed};
use bsse_vault::{Definition, Head};
use bsse_wire::vault::VaultShape;

use super::change;
use super::server::Server;
use crate::encode;

/// The head, five buckets and two records.
const PARTS: usize = 8;

/// Each with a part of its reply. The put has a document for each leaf, so it reads every path
/// before chance has moved anything.
const REQUESTS: [(&str, &str); 6] = [
    (r#"{"op":"put","docs":[{"id":2},{"id":4},{"id":5},{"id":8}]}"#, r#""stored":4"#),
    (r#"{"op":"get","id":3}"#, r#""n":3"#),
    (r#"{"op":"find","query":"amber n:>1","top":4}"#, r#""total":2"#),
    (r#"{"op":"delete","id":1}"#, "true"),
    (r#"{"op":"get","id":6}"#, r#""n":6"#),
    (r#"{"op":"compact"}"#, "true"),
];

type Link = Option<[u8; 32]>;

pub fn check(changes: &[u8]) -> bool {
    let (engine, residents) = (&Engine::new(8 << 20), &Residents::new(8 << 20));
    let vault = Vault { engine, residents, id: Id::default(), sealer: &Unsealed };
    let server = &mut forge(changes);
    let is_answered = REQUESTS.map(|(request, expected)| {
        let mut head = Head::load(server, &Unsealed, true).ok()?;
        let answer = vault.answer(server, &mut head, request, Ok(())).ok()?;
        let reply = answer.outcome.ok()?;
        assert!(reply.len() <= answer.room);
        reply.contains(expected).then_some(())
    });
    !is_answered.contains(&None)
}

/// Its buckets are 1 to 7, its leaves 4 to 7, and its log starts at 8. Each node takes one row.
fn forge(changes: &[u8]) -> Server {
    let (mut server, mut places) = (Server::default(), 0..PARTS);
    let mut changed = |mut plain: Vec<u8>| {
        plain.resize(plain.len() + 64, 0);
        change(&mut plain, places.next().unwrap(), PARTS, changes);
        plain
    };
    // A document is given by its serial, which is its id too, and its leaf.
    let mut node = |position, links: [Link; 2], documents: &[(u64, u32)]| {
        let block = |&(n, leaf)| (n, leaf, format!(r#"{{"id":{n},"body":"amber w{n}","n":{n}}}"#));
        let plain = changed(encode(&(links, documents.iter().map(block).collect::<Vec<_>>())));
        let link = Some(sha256(&[&plain]));
        server.rows.insert(position, plain);
        link
    };
    let leaves = [node(4, [None; 2], &[(0, 4), (1, 4)]), node(5, [None; 2], &[(2, 5)])];
    let children = [node(2, leaves, &[(3, 4)]), node(3, [None; 2], &[(4, 7)])];
    let root = node(1, children, &[(5, 6)]);
    let older = node(8, [None; 2], &[(6, 5), (5, 6)]);
    let newest = node(9, [older, None], &[]);

    let (format, records, live, serial) = (1u8, 2u64, [1u128, 0], 7u64);
    let state = encode(&(format, root, (records, newest, live), serial));
    let shape = VaultShape::new(&["body"], &["n:int4"]).oblivious(8, 48, 4);
    let history = (Some((0u64, [7u8; 32])), vec![[7u8; 32]]);
    let head = encode(&(format, Definition::new(&shape).unwrap(), history, state));
    server.records = vec![(Id::default(), changed(head))];
    server
}
