//! Vaults, over the `postgres` crate.

mod visit;

use postgres::types::{ToSql, Type};
use postgres::{Client, GenericClient};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

pub(crate) use self::visit::Caller;
pub use self::visit::{VAULT_SQL, Visit};
use crate::{Code, Command, Error, Profile, Session, VaultShape, server_error};

/// A vault of a session's keyring. Its methods take a connection that has joined the session.
///
/// Each is a transaction of its own. Its answer is right, or else an error with code `XX001`; and
/// the trust file then has the state that it left, so that no later answer is of an older one.
#[derive(Clone, Copy)]
pub struct Vault<'a> {
    session: &'a Session,
    name: &'a str,
}

/// Requests to one vault that commit together, with whatever else is done in `sql`.
pub struct VaultTransaction<'a> {
    /// The database's transaction. Do not roll back to a savepoint that precedes a request.
    pub sql: postgres::Transaction<'a>,
    vault: Vault<'a>,
    visit: Visit,
}

/// What a search found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Found {
    /// How many documents match.
    pub total: u64,
    /// The best of them, in order.
    pub hits: Vec<VaultHit>,
}

/// A document that a search found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VaultHit {
    /// Its id.
    pub id: String,
    /// Its score.
    pub score: f64,
    /// The part of it that best shows why it matched. An oblivious vault gives none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

/// A check that found nothing missing or changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checked {
    /// The blocks that the vault has.
    pub blocks: u64,
    /// How many of them were read.
    pub samples: u64,
    /// Had more than this share of the blocks been lost, the check would have failed…
    pub loss: f64,
    /// …with at least this probability.
    pub confidence: f64,
}

impl<'a> Vault<'a> {
    /// Names a vault that exists.
    pub fn new(session: &'a Session, name: &'a str) -> Self {
        Self { session, name }
    }

    /// Creates a vault, and keeps its first checkpoint.
    pub fn create(
        session: &'a Session,
        sql: &mut Client,
        name: &'a str,
        shape: &VaultShape,
    ) -> Result<Self, Error> {
        let limits = match shape.profile {
            Profile::Standard => [None; 3],
            Profile::Oblivious { capacity, document_size, top } => {
                [capacity, document_size, top].map(|limit| Some(limit as i32))
            }
        };
        session.authorize(sql, Command::CreateVault { name: name.into(), shape: shape.clone() })?;
        let mut relay = |message: &[u8]| {
            let statement = "SELECT bsse.call_vault($1, $10, true) \
                             FROM bsse_create_vault($1, $2, $3, $4, $5, $6, $7, $8, $9)";
            let arguments = [
                (&name as _, Type::TEXT),
                (&shape.words as _, Type::TEXT_ARRAY),
                (&shape.filters as _, Type::TEXT_ARRAY),
                (&shape.profile.name() as _, Type::TEXT),
                (&limits[0] as _, Type::INT4),
                (&limits[1] as _, Type::INT4),
                (&limits[2] as _, Type::INT4),
                (&shape.language as _, Type::TEXT),
                (&shape.unaccent as _, Type::BOOL),
                (&message as _, Type::BYTEA),
            ];
            reply(sql, statement, &arguments)
        };
        let mut visit = Visit::new(session, name)?;
        visit.require_new(session, &mut relay, shape)?;
        visit.keep().map(|()| Self { session, name })
    }

    /// How much the vault hides, and its limits.
    #[doc(hidden)]
    pub fn profile(&self, sql: &mut Client) -> Result<Profile, Error> {
        let mut relay = |message: &[u8]| self.carry(sql, message, false);
        Visit::new(self.session, self.name)?.profile(self.session, &mut relay)
    }

    /// Destroys the vault and its documents.
    pub fn destroy(self, sql: &mut Client) -> Result<(), Error> {
        self.session.authorize(sql, Command::DropVault { name: self.name.into() })?;
        let arguments = [(&self.name as _, Type::TEXT)];
        sql.query_typed("SELECT FROM bsse_drop_vault($1)", &arguments)
            .map(drop)
            .map_err(server_error)
    }

    /// Stores documents, each an object with an `id`. One that has the same id is replaced.
    pub fn put(&self, sql: &mut Client, documents: &[impl Serialize]) -> Result<(), Error> {
        let documents = serde_json::to_string(documents).map_err(|_| misfit("a document"))?;
        self.request(sql, &format!(r#"{{"op":"put","docs":{documents}}}"#)).map(drop)
    }

    /// The document of this id.
    pub fn get<T: DeserializeOwned>(&self, sql: &mut Client, id: &str) -> Result<Option<T>, Error> {
        #[derive(Deserialize)]
        struct Reply<T> {
            doc: Option<T>,
        }
        self.ask(sql, json!({"op": "get", "id": id})).map(|reply: Reply<T>| reply.doc)
    }

    /// Deletes a document, and returns whether there was one.
    pub fn delete(&self, sql: &mut Client, id: &str) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct Reply {
            deleted: bool,
        }
        self.ask(sql, json!({"op": "delete", "id": id})).map(|reply: Reply| reply.deleted)
    }

    /// The best `top` matches, after the first `skip`.
    pub fn find(&self, sql: &mut Client, query: &str, top: u32, skip: u32) -> Result<Found, Error> {
        self.ask(sql, json!({"op": "find", "query": query, "top": top, "skip": skip}))
    }

    /// Has the server show this many of the vault's blocks, chosen at random.
    pub fn check(&self, sql: &mut Client, samples: u32) -> Result<Checked, Error> {
        self.ask(sql, json!({"op": "check", "samples": samples}))
    }

    /// Makes any request that `bsse_vault` takes, and returns the reply. Both are JSON.
    pub fn request(&self, sql: &mut Client, json: &str) -> Result<String, Error> {
        let mut visit = Visit::new(self.session, self.name)?;
        let outcome = self.send(sql, &mut visit, json, true)?;
        visit.keep().and(outcome)
    }

    /// Makes requests part of a transaction that has just begun.
    pub fn transaction(
        self,
        sql: postgres::Transaction<'a>,
    ) -> Result<VaultTransaction<'a>, Error> {
        Ok(VaultTransaction { sql, vault: self, visit: Visit::new(self.session, self.name)? })
    }

    fn ask<T: DeserializeOwned>(
        &self,
        sql: &mut Client,
        json: serde_json::Value,
    ) -> Result<T, Error> {
        serde_json::from_str(&self.request(sql, &json.to_string())?)
            .map_err(|_| misfit("the reply"))
    }

    fn send(
        &self,
        sql: &mut impl GenericClient,
        visit: &mut Visit,
        json: &str,
        alone: bool,
    ) -> Result<Result<String, Error>, Error> {
        visit.request(self.session, &mut |message: &[u8]| self.carry(sql, message, alone), json)
    }

    fn carry(
        &self,
        sql: &mut impl GenericClient,
        message: &[u8],
        alone: bool,
    ) -> Result<Vec<u8>, Error> {
        let arguments = [
            (&self.name as _, Type::TEXT),
            (&message as _, Type::BYTEA),
            (&alone as _, Type::BOOL),
        ];
        reply(sql, VAULT_SQL, &arguments)
    }
}

impl VaultTransaction<'_> {
    /// As [`Vault::request`]. It sees the earlier requests of this transaction.
    pub fn request(&mut self, json: &str) -> Result<String, Error> {
        self.vault.send(&mut self.sql, &mut self.visit, json, false)?
    }

    /// Commits, and then keeps the vault's checkpoint. Dropping it instead rolls back.
    pub fn commit(mut self) -> Result<(), Error> {
        // COMMIT of a failed transaction rolls back and reports no error, where this one does.
        self.sql.batch_execute("SELECT").map_err(server_error)?;
        self.sql.commit().map_err(server_error)?;
        self.visit.keep()
    }
}

/// Runs a statement that returns the worker's reply to a call.
fn reply(
    sql: &mut impl GenericClient,
    statement: &str,
    arguments: &[(&(dyn ToSql + Sync), Type)],
) -> Result<Vec<u8>, Error> {
    let rows = sql.query_typed(statement, arguments).map_err(server_error)?;
    rows.first().ok_or_else(Error::unexpected_message)?.try_get(0).map_err(server_error)
}

/// The parser's own message may quote a document.
fn misfit(what: &str) -> Error {
    Error::new(
        Code::DATATYPE_MISMATCH,
        format!("{what} does not convert between JSON and its type"),
    )
}
