//! A client of bsse that shows the server no value, query or password.
//!
//! It logs in over a channel that PostgreSQL carries and cannot read, and gets a [`Session`], which
//! seals what goes to the server and opens what comes back. The server sees ordinary SQL with
//! ciphertext in it.
//!
//! ```no_run
//! use bsse_client::{Credentials, Intent, Kind, Printed, Secret, Session, Trust};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (mut sql, database) = bsse_client::connect(None)?;
//! let trust = Trust::open(Trust::default_path()?, &database);
//! let password = Secret::new("a long passphrase");
//! let ana = Credentials { keyring: "acme".into(), member: "ana".into(), password };
//! let session = Session::login(&mut sql, &trust, &ana)?;
//! session.join(&mut sql, false)?;
//!
//! let kim = session.seal(Kind::Text, Intent::Equality, b"kim@example.com")?;
//! for row in sql.query("SELECT subject FROM mail WHERE sender = $1", &[&kim])? {
//!     let subject = session.open(row.get::<_, Printed>(0).as_ref())?;
//!     println!("{}", str::from_utf8(&subject.bytes)?);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! To log in, seal, open and manage a keyring, another driver than the `postgres` crate needs just a
//! [`Relay`], which need not be trusted, and the statements that are given here as constants.
//! `docs/sealed-channel.md` describes the protocol, and `examples/notes.rs` is a whole program.
//!
//! # What is promised
//!
//! A program that uses what this documentation shows, by these paths, keeps working with later
//! releases. A type that may grow is `#[non_exhaustive]`: start a struct of options from its `new` or
//! `default`, and then set its fields.
//!
//! These may change in any release:
//!
//! - what is `#[doc(hidden)]`, which is there for the proxy and the `bsse` command;
//! - all other crates of bsse but `bsse-device`, even where a type here comes from one of them;
//! - the errors of [`Kind`], [`Settings`] and [`Policy`], but for being a [`std::error::Error`];
//! - the wording of errors and the text of the statements, though not an error's [`Code`];
//! - what `serde` makes of a type, but for [`Found`], [`VaultHit`] and [`Checked`].

mod audit;
mod channel;
mod device;
mod epochs;
mod keyring;
mod session;
mod sql;
mod target;
mod trust;
mod vault;

pub use audit::Report;
pub use bsse_attest::Policy;
pub use bsse_crypto::{Holder, Zeroizing};
pub use bsse_value::{Kind, Settings};
pub use bsse_wire::{
    Access, Checkpoint, Code, Credentials, Failure as Error, MemberInfo, Reveal, Secret,
    audit::Verdict,
    command::{Command, HeadlineOptions, IndexShape},
    value::{ColumnLabel, Intent},
    vault::VaultShape,
};
pub use channel::{GRANT_SQL, JOIN_SQL, RELAY_SQL, Relay, check_worker, offered_key};
pub use keyring::{Applicant, create_keyring, recover};
pub use postgres;
pub use session::{Ciphertext, Plaintext, Session, provision};
pub use sql::{Hit, Printed, server_error};
pub use target::{Target, connect};
pub use trust::{Anchor, Pin, Trust, WorkerKey};
pub use vault::{Checked, Found, Vault, VaultHit, VaultTransaction};

// The worker matches on these enums without a default, so they cannot be `#[non_exhaustive]`.
#[doc(hidden)]
pub use bsse_wire::{Amendment, audit::Task, device::DeviceChange, vault::Profile};

#[doc(hidden)]
pub use self::{
    audit::Ask,
    trust::Subject,
    vault::{VAULT_SQL, Visit},
};
