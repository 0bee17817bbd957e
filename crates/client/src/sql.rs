//! The client over the `postgres` crate.

use postgres::{
    GenericClient,
    types::{FromSql, IsNull, ToSql, Type, private::BytesMut, to_sql_checked},
};

use crate::{Ciphertext, Code, Error, GRANT_SQL, JOIN_SQL, Kind, Pin, RELAY_SQL, Relay, Session};

type ConversionError = Box<dyn std::error::Error + Sync + Send>;

/// A row that a search found.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// Its primary key, if that is an integer.
    pub id: Option<i64>,
    /// Its primary key as text.
    pub key: String,
    /// Its place, from 1, if the search was ranked or sorted.
    pub rank: Option<i32>,
    /// Its score, if the search was ranked.
    pub score: Option<f64>,
}

/// A result of any encrypted type, for [`Session::open`].
#[derive(Debug, Clone)]
pub struct Printed(Vec<u8>);

/// An error of the `postgres` crate, with the server's SQLSTATE and hint if it came from there.
pub fn server_error(error: postgres::Error) -> Error {
    match error.as_db_error() {
        Some(report) => Error::reported(
            report.code().code(),
            report.message().to_owned(),
            report.hint().map(Into::into),
        ),
        None => {
            let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
            Error::new(Code::CONNECTION_FAILURE, format!("{error}{}", cause.unwrap_or_default()))
        }
    }
}

impl Session {
    /// Puts a connection in this session; if `local`, until its transaction ends.
    pub fn join(&self, sql: &mut impl GenericClient, local: bool) -> Result<(), Error> {
        let token = self.token();
        let arguments = [(&token as _, Type::TEXT), (&local as _, Type::BOOL)];
        sql.query_typed(JOIN_SQL, &arguments).map(drop).map_err(server_error)
    }

    /// Moves to the keyring's newest epoch, as opening any value does too. A client that only writes
    /// should call this now and then, on a connection that has joined this session.
    pub fn catch_up(&self, sql: &mut impl GenericClient) -> Result<(), Error> {
        let rows = sql.query_typed(GRANT_SQL, &[]).map_err(server_error)?;
        let row = rows.first().ok_or_else(Error::unexpected_message)?;
        let grant: Option<&str> = row.try_get(0).map_err(server_error)?;
        grant.map_or(Ok(()), |grant| self.take_grant(grant))
    }

    /// Runs `bsse_search` on a connection that has joined this session.
    pub fn search(
        &self,
        sql: &mut impl GenericClient,
        query: &str,
        source: Option<&str>,
        top: Option<i32>,
    ) -> Result<Vec<Hit>, Error> {
        let query = self.seal_query(query)?.text();
        // Built-in result types only. `query_typed` looks up any other before it reads the rows,
        // and the lookup's answer waits behind them for ever.
        let statement =
            "SELECT id, key, rank, bsse.float8_send(score) FROM bsse_search($1, $2::regclass, $3)";
        let arguments =
            [(&query as _, Type::TEXT), (&source as _, Type::TEXT), (&top as _, Type::INT4)];
        let rows = sql.query_typed(statement, &arguments).map_err(server_error)?;
        let hit = |row: &postgres::Row| {
            let score: Option<&[u8]> = row.try_get(3).map_err(server_error)?;
            Ok(Hit {
                id: row.try_get(0).map_err(server_error)?,
                key: row.try_get(1).map_err(server_error)?,
                rank: row.try_get(2).map_err(server_error)?,
                score: score.map(|score| self.open_score(score)).transpose()?,
            })
        };
        rows.iter().map(hit).collect()
    }

    fn open_score(&self, printed: &[u8]) -> Result<f64, Error> {
        let score = self.open(printed)?;
        match (score.kind, score.bytes[..].try_into()) {
            (Kind::Float8, Ok(bytes)) => Ok(f64::from_be_bytes(bytes)),
            _ => Err(Error::unexpected_message()),
        }
    }
}

/// For autocommit. In a transaction block, use a [`postgres::Transaction`].
impl Relay for postgres::Client {
    fn relay(&mut self, message: &[u8]) -> Result<Vec<u8>, Error> {
        relay(self, message)
    }
}

impl Relay for postgres::Transaction<'_> {
    fn relay(&mut self, message: &[u8]) -> Result<Vec<u8>, Error> {
        relay(self, message)
    }

    /// It may yet be rolled back, so pinning is left to the next login outside a transaction.
    fn pin(&mut self, _: Pin) -> Result<(), Error> {
        Ok(())
    }
}

/// One round trip with no named statement, which a transaction pooler would lose.
fn relay(sql: &mut impl GenericClient, message: &[u8]) -> Result<Vec<u8>, Error> {
    let rows = sql.query_typed(RELAY_SQL, &[(&message, Type::BYTEA)]).map_err(server_error)?;
    rows.first().ok_or_else(Error::unexpected_message)?.try_get(0).map_err(server_error)
}

/// Whatever type the server says that a parameter has, what it gets is ciphertext.
impl ToSql for Ciphertext {
    fn to_sql(&self, ty: &Type, out: &mut BytesMut) -> Result<IsNull, ConversionError> {
        if <&str as ToSql>::accepts(ty) {
            out.extend_from_slice(self.text().as_bytes());
        } else {
            out.extend_from_slice(self.bytes());
        }
        Ok(IsNull::No)
    }

    fn accepts(ty: &Type) -> bool {
        is_encrypted(ty) || <&str as ToSql>::accepts(ty)
    }

    to_sql_checked!();
}

impl FromSql<'_> for Printed {
    fn from_sql(_: &Type, bytes: &[u8]) -> Result<Self, ConversionError> {
        Ok(Self(bytes.to_vec()))
    }

    fn accepts(ty: &Type) -> bool {
        is_encrypted(ty)
    }
}

impl AsRef<[u8]> for Printed {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn is_encrypted(ty: &Type) -> bool {
    match ty.kind() {
        postgres::types::Kind::Domain(base) => is_encrypted(base),
        _ => ty.name().starts_with("bsse_") && ty.name() != "bsse_bloom",
    }
}
