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
        bsse_client::create_keyring(
            &mut *database.connect(),
            &trust(database),
            &credentials(keyring, MEMBER),
        )
        .expect("the keyring is new");
        Self::open(database, keyring)
    }

    /// Logs in to a keyring that exists.
    pub fn open(database: &Database, keyring: &str) -> Self {
        Self::of_member(database, keyring, MEMBER)
    }

    /// The same, as another member whose password is [`PASSWORD`].
    pub fn of_member(database: &Database, keyring: &str, member: &str) -> Self {
        let (mut sql, who) = (database.connect(), credentials(keyring, member));
        let session = bsse_client::Session::login(&mut *sql, &trust(database), &who)
            .expect("the member can log in");
        session.join(&mut *sql, false).expect("the connection joins");
        Self { sql, session }
    }
}

/// The sandbox's pins for this database.
pub fn trust(database: &Database) -> Trust {
    Trust::open(database.cluster().dir().join("trust.toml"), database.name())
}

fn credentials(keyring: &str, member: &str) -> Credentials {
    Credentials { keyring: keyring.into(), member: member.into(), password: Secret::new(PASSWORD) }
}
