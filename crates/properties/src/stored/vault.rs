//! A standard vault with a merged pack and segment, and later writes beside them.

use std::sync::LazyLock;

use bsse_crypto::Key;
use bsse_search::{Engine, Unsealed};
use bsse_vault::{Head, Request, Standard};
use serde_json::{Value, json};

use super::sample::Sample;
use super::server::Server;

pub fn check(changes: &[u8]) -> bool {
    static SAMPLE: LazyLock<Sample> =
        LazyLock::new(|| Sample::read(include_bytes!("../../samples/vault")));
    read(SAMPLE.forge(changes))
}

fn read(mut server: Server) -> bool {
    let requests = [
        json!({"op": "get", "id": 1}),
        json!({"op": "find", "query": "amber n:>1"}),
        // More than it has blocks, so that chance has no part in which are read.
        json!({"op": "check", "samples": 128}),
        json!({"op": "delete", "id": 3}),
        json!({"op": "compact"}),
    ];
    ask(&mut server, &requests)
}

/// Returns whether all were answered.
fn ask(server: &mut Server, requests: &[Value]) -> bool {
    let vault = Standard { engine: &Engine::new(8 << 20), secret: &Key::from_bytes(&[7; 32]) };
    let mut answer = |json: String| {
        let (request, mut head) = (Request::parse(&json)?, Head::load(server, &Unsealed, true)?);
        vault.answer(server, &mut head, &request, json.len())?;
        if request.writes() { head.advance(server, &Unsealed) } else { Ok(()) }
    };
    requests.iter().filter(|request| answer(request.to_string()).is_err()).count() == 0
}

#[cfg(test)]
mod tests {
    use bsse_vault::Definition;
    use bsse_wire::vault::VaultShape;

    use super::super::text;
    use super::*;

    #[test]
    fn a_vault_that_is_written_today_would_serve_as_the_sample() {
        let mut server = Server::default();
        let definition = Definition::new(&VaultShape::new(&["body"], &["n"])).unwrap();
        Head::new(definition).advance(&mut server, &Unsealed).unwrap();
        let put = |numbers: &[usize]| {
            let documents = numbers.iter().map(|&n| json!({"id": n, "body": text(n), "n": n}));
            json!({"op": "put", "docs": documents.collect::<Vec<_>>()})
        };
        assert!(ask(&mut server, &[put(&[1, 2, 3, 4]), json!({"op": "compact"}), put(&[2, 5])]));
        let sample = Sample::of(server);
        assert!(read(sample.forge(&[])));
        sample.offer_as("vault");
    }
}
