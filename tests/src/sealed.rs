//! Sealed sessions of the client library, with the sandbox's trust file.

use bsse_client::{Credentials, Secret, Trust};

use crate::{Database, MEMBER, PASSWORD, Session};

/// A connection that has joined a sealed session of [`MEMBER`].
pub struct Login {
    /// The connection.
    pub sql: Session,
    /// The session.
    pub session: bsse_client::Session,
}

impl Login {
    /// Creates a sealed keyring, and logs in to it.
    pub fn create(database: &Database, keyring: &str) -> Self {
        bsse_client::create_keyring(&mut *database.connect(), &trust(database), &owner(keyring))
            .expect("the keyring is new");
        Self::open(database, keyring)
    }

    /// Logs in to a keyring that exists.
    pub fn open(database: &Database, keyring: &str) -> Self {
        let mut sql = database.connect();
        let session = bsse_client::Session::login(&mut *sql, &trust(database), &owner(keyring))
            .expect("the owner can log in");
        session.join(&mut *sql, false).expect("the connection joins");
        Self { sql, session }
    }
}

fn trust(database: &Database) -> Trust {
    Trust::open(database.cluster().dir().join("trust.toml"), database.name())
}

fn owner(keyring: &str) -> Credentials {
    Credentials { keyring: keyring.into(), member: MEMBER.into(), password: Secret::new(PASSWORD) }
}
