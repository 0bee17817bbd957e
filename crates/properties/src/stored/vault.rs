//! A standard vault with a merged pack and segment, and later writes beside them.

use std::sync::LazyLock;

use bsse_crypto::Key;
use bsse_search::{Engine, Id, Label, history::Entry};
use bsse_vault::{Definition, Head, Request, Standard, Store, Values};
use bsse_wire::{Failure, vault::VaultShape};
use serde_json::json;

use super::{Blocks, Plaintext, Unsealed, text, values};

#[derive(Clone, Default)]
struct Server {
    head: Vec<u8>,
    blocks: Blocks,
}

pub fn check(changes: &[u8]) -> bool {
    static SOUND: LazyLock<(Server, Plaintext)> = LazyLock::new(|| {
        let mut server = Server::default();
        let definition = Definition::new(&VaultShape::new(&["body"], &["n"])).unwrap();
        Head::new(definition).advance(&mut server, &Unsealed).unwrap();
        let document = |n| json!({"id": n, "body": text(n), "n": n});
        let put = |numbers: &[usize]| json!({"op": "put", "docs": numbers.iter().copied().map(document).collect::<Vec<_>>()});
        assert!(server.ask(&[put(&[1, 2, 3, 4]), json!({"op": "compact"}), put(&[2, 5])]));
        let plaintext = Plaintext::of(vec![server.head.clone()], &server.blocks);
        (server, plaintext)
    });
    let mut server = SOUND.0.clone();
    server.head = SOUND.1.change(changes, &mut server.blocks).remove(0);
    server.ask(&[
        json!({"op": "get", "id": 1}),
        json!({"op": "find", "query": "amber n:>1"}),
        json!({"op": "check", "samples": 4}),
        json!({"op": "delete", "id": 3}),
        json!({"op": "compact"}),
    ])
}

impl Server {
    /// Returns whether all were answered.
    fn ask(&mut self, requests: &[serde_json::Value]) -> bool {
        let vault = Standard { engine: &Engine::new(8 << 20), secret: &Key::from_bytes(&[7; 32]) };
        let mut answer = |json: String| {
            let (request, mut head) = (Request::parse(&json)?, Head::load(self, &Unsealed, true)?);
            vault.answer(self, &mut head, &request, json.len())?;
            if request.writes() { head.advance(self, &Unsealed) } else { Ok(()) }
        };
        requests.iter().filter(|request| answer(request.to_string()).is_err()).count() == 0
    }
}

impl Store for Server {
    fn head(&mut self, _: bool) -> Result<Option<Vec<u8>>, Failure> {
        Ok(Some(self.head.clone()))
    }

    fn history(&mut self, numbers: &[u64]) -> Result<Values, Failure> {
        Ok(vec![None; numbers.len()])
    }

    fn blocks(&mut self, labels: &[Label]) -> Result<Values, Failure> {
        Ok(values(&self.blocks, labels))
    }

    fn write(&mut self, group: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), Failure> {
        self.blocks.extend(blocks.into_iter().map(|(label, block)| (label, (group, block))));
        Ok(())
    }

    fn discard(&mut self, groups: &[Id]) -> Result<(), Failure> {
        self.blocks.retain(|_, (group, _)| !groups.contains(group));
        Ok(())
    }

    fn advance(&mut self, head: Vec<u8>, _: Entry) -> Result<(), Failure> {
        self.head = head;
        Ok(())
    }
}
