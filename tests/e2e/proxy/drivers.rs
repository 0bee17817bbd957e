//! One suite, `tests/drivers/suite.tsv`, for every driver. Each must see the plain types.

use std::error::Error;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;

use bsse_tests::postgres::types::{
    FromSql, IsNull, ToSql, Type, private::BytesMut, to_sql_checked,
};
use bsse_tests::proxy::Proxy;
use bsse_tests::{MEMBER, PASSWORD, Session, literal, repository, succeed};
use bsse_value::{Kind, Settings};

use super::Watched;

/// Debian's own, which sees the drivers that `scripts/setup` installs.
const PYTHON: &str = "/usr/bin/python3";
const JDBC: &str = "/usr/share/java/postgresql.jar";

struct Case {
    sql: &'static str,
    gives: &'static str,
    parameters: Vec<&'static str>,
}

/// A value of the suite, in the binary format that tokio-postgres always uses.
#[derive(Debug)]
struct Binary(String);

fn lines() -> impl Iterator<Item = &'static str> {
    include_str!("../../drivers/suite.tsv").lines().filter(|line| !line.starts_with('#'))
}

fn cases() -> impl Iterator<Item = Case> {
    lines().map(|line| {
        let fields: Vec<_> = line.split('\t').collect();
        Case { sql: fields[0], gives: fields[1], parameters: fields[2..].to_vec() }
    })
}

fn file(name: &str) -> PathBuf {
    repository().join("tests/drivers").join(name)
}

fn text_of(value: &str) -> Option<&str> {
    value.split_once(':').map(|(_, text)| text)
}

impl Case {
    fn error(&self) -> Option<&str> {
        self.gives.strip_prefix("error:")
    }

    /// The statement with something else in place of each parameter.
    fn with(&self, replace: impl Fn(usize, Option<&str>) -> String) -> String {
        let numbered = self.parameters.iter().enumerate().rev();
        numbered.fold(self.sql.into(), |sql: String, (i, value)| {
            sql.replace(&format!("${}", i + 1), &replace(i, text_of(value)))
        })
    }

    fn with_literals(&self) -> String {
        self.with(|_, text| text.map_or("NULL".into(), literal))
    }
}

/// Runs a program that logs in, and prints a line for each case on its input.
fn check_program(watched: &Watched, program: &mut Command) {
    let mut input = tempfile::tempfile().unwrap();
    lines().for_each(|line| writeln!(input, "{line}").unwrap());
    input.rewind().unwrap();
    let output =
        succeed(program.args(["acme", MEMBER, PASSWORD]).env("PYTHONUTF8", "1").stdin(input));
    assert_eq!(
        output.lines().collect::<Vec<_>>(),
        cases().map(|case| case.gives).collect::<Vec<_>>()
    );
    watched.assert_blind();
}

#[test]
fn psycopg() {
    let watched = Watched::new();
    watched.sealed.connect().create_keyring("acme");
    for format in ["text", "binary"] {
        check_program(&watched, watched.sealed.command(PYTHON).arg(file("suite.py")).arg(format));
    }
}

#[test]
fn jdbc() {
    let watched = Watched::new();
    watched.sealed.connect().create_keyring("acme");
    let mut java = watched.sealed.command("java");
    check_program(
        &watched,
        java.args(["-XX:TieredStopAtLevel=1", "-cp", JDBC]).arg(file("Suite.java")),
    );
}

/// The `postgres` crate is tokio-postgres with a runtime of its own.
#[test]
fn tokio_postgres() {
    let watched = Watched::new();
    let mut sql = watched.sealed.logged_in("acme");
    for case in cases() {
        let values: Vec<_> =
            case.parameters.iter().map(|value| Binary(value.to_string())).collect();
        let values: Vec<_> = values.iter().map(|value| value as _).collect();
        let given = match sql.query_opt(case.sql, &values) {
            Ok(Some(_)) if case.gives == "any" => "any".into(),
            Ok(row) => row.map_or("-".into(), |row| row.get::<_, Binary>(0).0),
            Err(error) => format!("error:{}", error.code().expect(case.sql).code()),
        };
        assert_eq!(given, case.gives, "{}", case.sql);
    }
    watched.assert_blind();
}

#[test]
fn psql() {
    let watched = Watched::new();
    watched.sealed.connect().create_keyring("acme");
    let mut script = format!(
        "{} \\gset\nSET TIME ZONE 'UTC';\n\\unset ON_ERROR_STOP\n",
        Session::login_sql("acme")
    );
    let mut expected = String::new();
    for case in cases() {
        script += &format!("{};\n\\echo :SQLSTATE\n", case.with_literals());
        expected += &match (case.gives, case.error()) {
            (_, Some(code)) => format!("{code}\n"),
            ("-", _) => "00000\n".into(),
            (value, _) => format!("{}\n00000\n", text_of(value).unwrap_or_default()),
        };
    }
    assert_eq!(String::from_utf8(watched.sealed.psql(&script).stdout).unwrap(), expected);
    watched.assert_blind();
}

/// pgbench prints no results and no SQLSTATE, so its scripts store their results for the test.
#[test]
fn pgbench() {
    let watched = Watched::new();
    let mut sql = watched.sealed.logged_in("acme");
    let options = format!("-c bsse.session={} -c timezone=UTC", sql.login("acme"));
    sql.run("CREATE TABLE result (n serial, v bsse_text)");
    // It prepares a whole script before it runs any of it, and stops at an error.
    let is_alone = |case: &Case| case.error().is_some() || case.sql.contains(" TABLE ");
    let cases: Vec<_> = cases().collect();
    for mode in ["simple", "extended", "prepared"] {
        // In simple mode it pastes variables in as they are; otherwise it binds them.
        let quote = if mode == "simple" { "'" } else { "" };
        for group in cases.chunk_by(|a, b| !is_alone(a) && !is_alone(b)) {
            let mut script = tempfile::NamedTempFile::new().unwrap();
            let mut pgbench = watched.sealed.command("pgbench");
            pgbench.args(["-n", "-t", "1", "-M", mode, "-f"]).arg(script.path());
            let mut expected = Vec::new();
            for (n, case) in group.iter().enumerate() {
                for (i, value) in case.parameters.iter().enumerate() {
                    pgbench.args(text_of(value).map(|text| format!("--define=p{n}_{i}={text}")));
                }
                let statement = case.with(|i, text| {
                    text.map_or("NULL".into(), |_| format!("{quote}:p{n}_{i}{quote}"))
                });
                let result = text_of(case.gives).filter(|_| case.error().is_none());
                let keep = result
                    .map(|_| format!(" \\gset\nINSERT INTO result (v) VALUES ({quote}:v{quote})"));
                writeln!(script, "{statement}{};", keep.unwrap_or_default()).unwrap();
                expected.extend(result);
            }
            let output = pgbench.env("PGOPTIONS", &options).output().unwrap();
            assert_eq!(output.status.success(), group[0].error().is_none(), "{mode}: {output:?}");
            assert_eq!(
                sql.rows("SELECT v FROM result ORDER BY n; TRUNCATE result"),
                expected,
                "{mode}"
            );
        }
    }
    watched.assert_blind();
}

#[test]
fn an_application_runs_with_only_its_port_changed() {
    let run = |database: &bsse_tests::Database| {
        succeed(database.command(PYTHON).arg(file("application.py")))
    };
    let expected = run(&bsse_tests::plain_database());
    assert!(expected.contains("swallowed a whistle"));

    let watched = Watched::new();
    watched.sealed.logged_in("acme").run(
        "CREATE TABLE patient (id serial PRIMARY KEY, name bsse_text NOT NULL, born bsse_date);
         CREATE TABLE visit (id serial PRIMARY KEY, patient_id int REFERENCES patient,
                             at bsse_timestamptz, note bsse_text, fee bsse_numeric, paid bsse_bool);
         SELECT bsse_create_blind_index('patient', 'name')",
    );
    let proxy = Proxy::start(&mut Proxy::logging_in(
        &watched.direct.through(watched.recorder.port),
        "acme",
    ));
    assert_eq!(run(&watched.direct.through(proxy.port)), expected);
    watched.assert_blind();
}

impl ToSql for Binary {
    fn to_sql(
        &self,
        ty: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let Some((name, text)) = self.0.split_once(':') else { return Ok(IsNull::Yes) };
        assert_eq!(ty.name().replace("_text", "text[]"), name);
        match Kind::from_name(name) {
            Some(kind) => out.extend_from_slice(&kind.parse(text, &Settings::default())?),
            None => {
                return text
                    .trim_matches(['{', '}'])
                    .split(',')
                    .collect::<Vec<_>>()
                    .to_sql(ty, out);
            }
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Binary {
    fn from_sql(ty: &Type, raw: &[u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(match Kind::from_oid(ty.oid()) {
            Some(kind) => format!("{kind}:{}", kind.print(raw, &Settings::default())?),
            None if *ty == Type::TEXT_ARRAY => {
                format!("text[]:{{{}}}", Vec::<&str>::from_sql(ty, raw)?.join(","))
            }
            None => return Err(format!("{ty} is no plain type").into()),
        }))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
