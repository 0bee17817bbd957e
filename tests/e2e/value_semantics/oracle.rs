//! Asks stock PostgreSQL many small questions at once, and compares its answers with ours.

use std::fmt::Debug;

use bsse_tests::{Session, literal, plain_database};
use bsse_value::{Error, Kind, Settings};

/// A result as text, or a SQLSTATE.
pub type Outcome = Result<String, String>;

/// A session, and the [`Settings`] that mirror its own. The sandbox's locale is C.UTF-8, which
/// orders text by its bytes yet knows the case of letters beyond ASCII.
pub struct Oracle {
    pub sql: Session,
    pub settings: Settings,
}

impl Oracle {
    pub fn new() -> Self {
        let mut sql = plain_database().connect();
        sql.run("CREATE EXTENSION citext; CREATE DOMAIN other AS text");
        let mut settings = Settings::default();
        settings.set("server_version", &sql.value("SHOW server_version")).unwrap();
        let mut oracle = Self { sql, settings };
        oracle.set("TimeZone", "UTC");
        oracle.set("DateStyle", "ISO, MDY");
        oracle
    }

    /// Changes a setting, and tells our side what the server then shows.
    pub fn set(&mut self, name: &str, value: &str) {
        let shown = self.sql.value(&format!("SET {name} = {}; SHOW {name}", literal(value)));
        self.settings.set(name, &shown).unwrap();
    }

    /// Evaluates an expression of the text `a` for each input.
    pub fn evaluate(&mut self, expression: &str, inputs: &[String]) -> Vec<Outcome> {
        self.execute(&format!("r := {expression}"), inputs, inputs)
    }

    /// Runs a PL/pgSQL statement that computes `r` from the texts `a` and `b`, for each pair.
    pub fn execute(&mut self, statement: &str, a: &[String], b: &[String]) -> Vec<Outcome> {
        self.sql.run(&format!(
            "CREATE OR REPLACE FUNCTION attempt(a text, b text, OUT r text, OUT state text) AS $$
             BEGIN {statement}; EXCEPTION WHEN OTHERS THEN state := SQLSTATE; END $$ LANGUAGE plpgsql"
        ));
        let query =
            "SELECT r, state FROM unnest($1::text[], $2::text[]) WITH ORDINALITY u(a, b, n),
                     attempt(a, b) ORDER BY n";
        let rows = self.sql.query(query, &[&a, &b]).unwrap();
        assert_eq!(rows.len(), a.len());
        rows.iter()
            .map(|row| row.get::<_, Option<String>>(1).map_or_else(|| Ok(row.get(0)), Err))
            .collect()
    }

    /// SQL for the plaintext of `value` in hexadecimal, a space, and its text form.
    pub fn describe_sql(&mut self, kind: Kind, value: &str) -> String {
        let send = self.sql.value(&format!("SELECT typsend FROM pg_type WHERE typname = '{kind}'"));
        let text = if printable(kind) { value } else { "''" };
        format!("format('%s %s', encode({send}({value}), 'hex'), {text})")
    }

    /// Our side of [`describe_sql`](Self::describe_sql).
    pub fn describe(&self, kind: Kind, plain: Result<Vec<u8>, Error>) -> Outcome {
        outcome(plain.and_then(|plain| {
            let text =
                if printable(kind) { kind.print(&plain, &self.settings)? } else { String::new() };
            Ok(format!("{} {text}", hex::encode(plain)))
        }))
    }
}

pub fn outcome(result: Result<impl ToString, Error>) -> Outcome {
    result.map(|value| value.to_string()).map_err(|error| error.sqlstate().into())
}

/// Fails with the first few cases of input, our outcome and PostgreSQL's in which the two differ.
#[track_caller]
pub fn assert_same<I: Debug>(what: &str, cases: impl IntoIterator<Item = (I, Outcome, Outcome)>) {
    let (mut count, mut differences) = (0, Vec::new());
    for (input, ours, theirs) in cases {
        count += 1;
        if ours != theirs {
            differences.push(format!(
                "{input:.200?}: we {:.300}, PostgreSQL {:.300}",
                format!("{ours:?}"),
                format!("{theirs:?}")
            ));
        }
    }
    assert!(count > 0, "{what}: nothing was compared");
    let first = differences[..differences.len().min(20)].join("\n");
    assert!(differences.is_empty(), "{what}: {} of {count} differ\n{first}", differences.len());
}

fn printable(kind: Kind) -> bool {
    !matches!(kind, Kind::Interval | Kind::Inet)
}
