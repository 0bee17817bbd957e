//! A connection whose methods panic on surprises, so that tests read as SQL and its results.

use std::io::Write;
use std::ops::{Deref, DerefMut};

use postgres::error::DbError;
use postgres::{Client, SimpleQueryMessage};

/// The owner of every keyring that [`Session::create_keyring`] makes.
pub const MEMBER: &str = "ana";

/// That member's password.
pub const PASSWORD: &str = "quince-marmalade-on-thursdays";

/// A connection. It dereferences to [`Client`], for parameters and the binary format.
pub struct Session(Client);

impl Session {
    /// Runs statements that must succeed.
    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.table(sql);
    }

    /// The rows that `sql` returns, in text format, or its error.
    pub fn try_table(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>, postgres::Error> {
        let messages = self.0.simple_query(sql)?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        Ok(rows.map(|row| (0..row.len()).map(|i| row.get(i).map(Into::into)).collect()).collect())
    }

    /// The rows that `sql` returns, in text format.
    #[track_caller]
    pub fn table(&mut self, sql: &str) -> Vec<Vec<Option<String>>> {
        match self.try_table(sql) {
            Ok(rows) => rows,
            Err(error) => match error.as_db_error() {
                Some(error) => panic!("{sql}\n{} {error}", error.code().code()),
                None => panic!("{sql}\n{error:?}"),
            },
        }
    }

    /// Each row as its values joined by `|`, with `NULL` for a null.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        let line = |row: &Vec<Option<String>>| {
            let values: Vec<_> = row.iter().map(|v| v.as_deref().unwrap_or("NULL")).collect();
            values.join("|")
        };
        self.table(sql).iter().map(line).collect()
    }

    /// The only row, written as [`rows`](Self::rows) writes it.
    #[track_caller]
    pub fn value(&mut self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql}\nshould return one row");
        rows.remove(0)
    }

    /// The only value, which is an integer.
    #[track_caller]
    pub fn number(&mut self, sql: &str) -> i64 {
        self.value(sql).parse().expect("an integer")
    }

    /// Runs statements that must fail with `sqlstate`, and returns the error.
    #[track_caller]
    pub fn fails(&mut self, sql: &str, sqlstate: &str) -> DbError {
        let error = match self.try_table(sql) {
            Ok(rows) => panic!("{sql}\nshould raise {sqlstate}, but returned {rows:?}"),
            Err(error) => error,
        };
        let Some(error) = error.as_db_error() else {
            panic!("{sql}\nshould raise {sqlstate}, but: {error:?}");
        };
        assert_eq!(error.code().code(), sqlstate, "{sql}\n{error}");
        error.clone()
    }

    /// Runs a `COPY ... FROM STDIN` on `data`, and returns the number of rows.
    #[track_caller]
    pub fn copy(&mut self, sql: &str, data: &[u8]) -> u64 {
        let mut writer = self.0.copy_in(sql).expect("COPY starts");
        for chunk in data.chunks(1 << 16) {
            writer.write_all(chunk).expect("COPY takes the data");
        }
        writer.finish().expect("COPY succeeds")
    }

    /// Creates a keyring owned by [`MEMBER`], and returns its recovery key.
    #[track_caller]
    pub fn create_keyring(&mut self, keyring: &str) -> String {
        self.value(&as_owner("bsse_create_keyring", keyring))
    }

    /// Logs in as [`MEMBER`], and returns the session's token.
    #[track_caller]
    pub fn login(&mut self, keyring: &str) -> String {
        self.value(&Self::login_sql(keyring))
    }

    /// The statement that [`login`](Self::login) runs.
    pub fn login_sql(keyring: &str) -> String {
        as_owner("bsse_login", keyring)
    }

    /// The ids of the rows that match `query` in the only search index, in key order.
    #[track_caller]
    pub fn search(&mut self, query: &str) -> Vec<i64> {
        let ids = self.rows(&format!("SELECT id FROM bsse_search({})", literal(query)));
        ids.iter().map(|id| id.parse().expect("an id")).collect()
    }
}

impl From<Client> for Session {
    fn from(client: Client) -> Self {
        Self(client)
    }
}

impl Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.0
    }
}

/// Quotes text as an SQL string, under the default `standard_conforming_strings`.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Quotes a name as an SQL identifier.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn as_owner(function: &str, keyring: &str) -> String {
    let keyring = literal(keyring);
    format!("SELECT {function}({keyring}, '{MEMBER}', '{PASSWORD}')")
}
