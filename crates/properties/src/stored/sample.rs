//! The plaintext of an index or a vault. Those are written under random keys, so the properties
//! start from one that is kept in a file: the same input then always forges the same bytes.

use bsse_crypto::{Gcm, Key};
use bsse_search::{BLOCK_SIZE, Id, Label};
use serde::{Deserialize, Serialize};

use super::change;
use super::server::Server;

#[derive(Serialize, Deserialize)]
pub struct Sample {
    records: Vec<(Id, Vec<u8>)>,
    groups: Vec<Group>,
}

/// A segment or a run.
#[derive(Serialize, Deserialize)]
struct Group {
    id: Id,
    key: [u8; 32],
    /// Without the zeros at their ends.
    blocks: Vec<(Label, Vec<u8>)>,
}

impl Sample {
    pub fn read(file: &[u8]) -> Self {
        postcard::from_bytes(file).unwrap()
    }

    /// A server that holds it with the changes. Blocks of nothing but zeros take none.
    pub fn forge(&self, changes: &[u8]) -> Server {
        let blocks = self.groups.iter().flat_map(|group| &group.blocks);
        let count = self.records.len() + blocks.filter(|block| !block.1.is_empty()).count();
        let mut places = 0..count;
        let mut change = |plain: &mut _| change(plain, places.next().unwrap(), count, changes);
        let mut server = Server { records: self.records.clone(), ..Server::default() };
        server.records.iter_mut().for_each(|(_, plain)| change(plain));
        for Group { id, key, blocks } in &self.groups {
            let mut cipher = Gcm::new(&Key::from_bytes(key));
            for (label, sound) in blocks {
                let mut plain = sound.clone();
                plain.resize(BLOCK_SIZE - Gcm::OVERHEAD, 0);
                if !sound.is_empty() {
                    change(&mut plain);
                }
                server.blocks.insert(*label, (*id, cipher.seal(nonce(label), label, &plain)));
            }
        }
        server
    }

    /// A group is named by its key's fingerprint, which picks that key out of the records or of other
    /// blocks, wherever the format has put it.
    #[cfg(test)]
    pub fn of(Server { records, blocks: mut sealed, .. }: Server) -> Self {
        let mut unread: Vec<_> = records.iter().map(|record| record.1.clone()).collect();
        let mut groups = Vec::new();
        while let Some(plain) = unread.pop().filter(|_| !sealed.is_empty()) {
            for key in plain[..super::used(&plain)].windows(32).filter_map(Key::from_slice) {
                let (id, key) =
                    (key.fingerprint(), key.derive(bsse_crypto::Purpose::BlockValues, &[]));
                let mut blocks = Vec::new();
                for (label, (_, block)) in sealed.extract_if(.., |_, (group, _)| *group == id) {
                    let plain = Gcm::new(&key).open(nonce(&label), &label, &block).unwrap();
                    let length =
                        plain.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                    blocks.push((label, plain[..length].to_vec()));
                    unread.insert(0, plain);
                }
                groups.extend((!blocks.is_empty()).then(|| Group {
                    id,
                    key: *key.expose(),
                    blocks,
                }));
            }
        }
        assert!(sealed.is_empty(), "the key of a block was not found");
        Self { records, groups }
    }

    /// Replaces the file of this name, if `BSSE_RENEW_SAMPLES` is set. A new format calls for that.
    #[cfg(test)]
    pub fn offer_as(&self, name: &str) {
        if std::env::var_os("BSSE_RENEW_SAMPLES").is_some() {
            let path = format!("{}/samples/{name}", env!("CARGO_MANIFEST_DIR"));
            std::fs::write(path, crate::encode(self)).unwrap();
        }
    }
}

fn nonce(label: &Label) -> &[u8; 12] {
    label.first_chunk().unwrap()
}
