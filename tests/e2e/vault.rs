//! Standard vaults, through the client library, the proxy and the command. `sql/vault.sql` has the
//! requests one by one.

mod answers;
mod clients;
mod damage;
mod freshness;
mod secrecy;

use bsse_client::{Error, Session, VAULT_SQL, Vault, VaultShape, Visit, server_error};
use bsse_tests::postgres::types::Type;
use bsse_tests::sealed::Login;
use bsse_tests::{Database, zipf};
use serde_json::{Value, json};

/// A connection in a sealed session of the keyring `acme`. Its trust file is the sandbox's.
struct Client {
    sql: bsse_tests::Session,
    session: Session,
}

impl Client {
    /// Creates the keyring, and in it these vaults.
    fn new(database: &Database, vaults: &[&str]) -> Self {
        let Login { sql, session } = Login::create(database, "acme");
        let mut client = Self { sql, session };
        vaults.iter().for_each(|name| client.create(name));
        client
    }

    fn log_in(database: &Database, member: &str) -> Self {
        let Login { sql, session } = Login::of_member(database, "acme", member);
        Self { sql, session }
    }

    fn create(&mut self, name: &str) {
        let shape = VaultShape::new(&["subject", "body"], &["sent_at", "sender"]);
        Vault::create(&self.session, &mut self.sql, name, &shape).unwrap();
    }

    fn try_ask(&mut self, vault: &str, request: &Value) -> Result<Value, Error> {
        let reply =
            Vault::new(&self.session, vault).request(&mut self.sql, &request.to_string())?;
        Ok(serde_json::from_str(&reply).unwrap())
    }

    #[track_caller]
    fn ask(&mut self, vault: &str, request: &Value) -> Value {
        self.try_ask(vault, request).unwrap()
    }

    /// Asks in whatever transaction is open, and keeps no checkpoint.
    fn visit(&mut self, visit: &mut Visit, vault: &str, request: &Value) -> Result<Value, Error> {
        let mut relay = |message: &[u8]| carry(&mut self.sql, vault, message);
        let reply = visit.request(&self.session, &mut relay, &request.to_string())??;
        Ok(serde_json::from_str(&reply).unwrap())
    }

    fn blocks(&mut self) -> i64 {
        self.sql.number("SELECT count(*) FROM bsse.vault_blocks")
    }
}

/// Does what an honest server does with a sealed call.
fn carry(sql: &mut bsse_tests::Session, vault: &str, message: &[u8]) -> Result<Vec<u8>, Error> {
    let arguments =
        [(&vault as _, Type::TEXT), (&message as _, Type::BYTEA), (&false as _, Type::BOOL)];
    Ok(sql.query_typed(VAULT_SQL, &arguments).map_err(server_error)?[0].get(0))
}

/// Generated mail, with ids from `m0`.
fn mail(seed: u64) -> impl Iterator<Item = Value> {
    zipf::messages(seed).zip(0..).map(|((subject, body), n): (_, u32)| {
        let sent_at = format!("2001-05-{:02}T{:02}:00:00Z", 1 + n % 28, n % 24);
        let sender = (n % 11 > 0).then(|| format!("user{}@example.com", n % 7));
        json!({"id": format!("m{n}"), "subject": subject, "body": body, "sent_at": sent_at, "sender": sender})
    })
}

fn put(documents: &[Value]) -> Value {
    json!({"op": "put", "docs": documents})
}

fn get(id: &str) -> Value {
    json!({"op": "get", "id": id})
}

fn delete(id: &str) -> Value {
    json!({"op": "delete", "id": id})
}

fn find(query: &str, top: usize) -> Value {
    json!({"op": "find", "query": query, "top": top})
}

fn check(samples: usize) -> Value {
    json!({"op": "check", "samples": samples})
}
