//! A connection that expects to fail, and the logins that connections share.

use std::error::Error;
use std::sync::Mutex;

use bsse_tests::postgres::error::Severity;
use bsse_tests::postgres::types::private::BytesMut;
use bsse_tests::postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};
use bsse_tests::postgres::{self, Config, NoTls};
use bsse_tests::{MEMBER, PASSWORD, literal};

use super::model::Statement;

/// Stands for the SQLSTATE of a connection that was lost without one.
pub const LOST: &str = "lost";

/// PostgreSQL says this with XX000, when a full disk keeps a new backend from saving its cache of relations.
pub const NO_ROOM_TO_START: &str = "could not write init file";

/// The server or the proxy. Clients share a login there, since hashing a password is slow.
#[derive(Default)]
pub struct Door {
    /// `None` while nothing of ours listens, and the port may be anyone's.
    pub address: Mutex<Option<Config>>,
    token: Mutex<Option<String>>,
}

pub struct Link {
    sql: postgres::Client,
    token: String,
}

#[derive(Debug)]
pub struct Failure {
    pub code: String,
    pub message: String,
    /// The connection has ended, so a commit that was under way may or may not have happened.
    pub is_fatal: bool,
}

impl Link {
    /// Connects, and waits until the last backend of client `number` has gone: until then, that may
    /// yet commit.
    pub fn open(address: &Config, number: u32) -> Result<Self, Failure> {
        let mut address = address.clone();
        let sql = address.application_name("client").connect(NoTls)?;
        let mut link = Self { sql, token: String::new() };
        link.run(&format!("SELECT pg_advisory_lock({number})"))?;
        Ok(link)
    }

    /// Joins the door's login, and makes that if there is none.
    pub fn join(&mut self, door: &Door) -> Result<(), Failure> {
        let mut shared = door.token.lock().unwrap();
        if shared.is_none() {
            let login = "SELECT bsse_login('acme', $1, $2)".into();
            let rows = self.query(&(login, vec![MEMBER.into(), PASSWORD.into()]))?;
            *shared = Some(rows[0][0].clone());
        }
        let token = shared.clone().unwrap();
        if token != self.token {
            let outcome = self.run(&format!("SET bsse.session = {}", literal(&token)));
            if outcome.as_ref().is_err_and(|failure| failure.code == "28000") {
                *shared = None;
            }
            outcome?;
            self.token = token;
        }
        Ok(())
    }

    /// Takes note that this connection's login has ended.
    pub fn forget(&self, door: &Door) {
        door.token.lock().unwrap().take_if(|token| *token == self.token);
    }

    pub fn run(&mut self, sql: &str) -> Result<(), Failure> {
        Ok(self.sql.batch_execute(sql)?)
    }

    /// Values go as parameters, since PostgreSQL logs the text of a statement that fails.
    pub fn query(&mut self, (sql, values): &Statement) -> Result<Vec<Vec<String>>, Failure> {
        let values: Vec<_> = values.iter().cloned().map(Text).collect();
        let values: Vec<_> = values.iter().map(|value| value as _).collect();
        let rows = self.sql.query(sql, &values)?;
        let texts = |row: &postgres::Row| (0..row.len()).map(|i| row.get::<_, Text>(i).0).collect();
        Ok(rows.iter().map(texts).collect())
    }
}

impl From<postgres::Error> for Failure {
    fn from(error: postgres::Error) -> Self {
        let said = error.as_db_error();
        let code = match said {
            None => LOST,
            Some(said) if said.message() == NO_ROOM_TO_START => "53100",
            Some(said) => said.code().code(),
        };
        Self {
            code: code.into(),
            message: said.map_or_else(|| format!("{error:?}"), ToString::to_string),
            is_fatal: said.is_none_or(|said| said.parsed_severity() != Some(Severity::Error)),
        }
    }
}

/// A value of any type, encrypted or plain, as text.
#[derive(Debug)]
struct Text(String);

type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

impl ToSql for Text {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

impl FromSql<'_> for Text {
    fn from_sql(kind: &Type, bytes: &[u8]) -> Converted<Self> {
        Ok(Self(match kind.name().trim_start_matches("bsse_") {
            "int4" => i32::from_sql(kind, bytes)?.to_string(),
            "float8" => f64::from_sql(kind, bytes)?.to_string(),
            "jsonb" => String::from_sql(kind, &bytes[1..])?,
            _ => String::from_sql(kind, bytes)?,
        }))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
