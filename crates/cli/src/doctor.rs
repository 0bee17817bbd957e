//! `bsse doctor`: what is wrong with an installation, and how to mend it.
//!
//! All but the worker's identity is the server's word, so this finds mistakes and not attacks.

mod indexes;
mod logging;
mod migrations;
mod parts;
mod privileges;

use anyhow::{Result, ensure};
use bsse_client::{Error, server_error};
use postgres::{Client, SimpleQueryMessage};
use serde::Serialize;
use serde_json::json;

use crate::common::{Common, printable};

/// What a check found, and unless all is well, what to do.
struct Finding {
    status: Status,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Skipped,
    Warning,
    Problem,
}

struct Patient<'a> {
    common: &'a Common,
    sql: Client,
    /// The extension's schema as an identifier, once it is found.
    home: String,
}

type Check = fn(&mut Patient) -> Result<Vec<Finding>, Error>;

/// Each check's name, and the earlier one that has to pass for it to mean anything.
const CHECKS: [(&str, Option<&str>, Check); 10] = [
    ("extension", None, parts::extension),
    ("worker", Some("extension"), parts::worker),
    ("versions", Some("worker"), parts::versions),
    ("trust", Some("worker"), parts::trust),
    ("login", Some("trust"), parts::login),
    ("logging", None, logging::check),
    ("privileges", Some("extension"), privileges::check),
    ("migrations", Some("extension"), migrations::check),
    ("indexes", Some("extension"), indexes::states),
    ("blind indexes", Some("extension"), indexes::widths),
];

pub fn run(common: &Common) -> Result<()> {
    let findings = examine(common);
    let mut lines = Vec::new();
    for (check, Finding { status, detail, fix }) in &findings {
        let status = json!(status).as_str().unwrap_or_default().to_owned();
        lines.push(format!("{status:8} {check}: {}", printable(detail)));
        lines.extend(fix.iter().map(|fix| format!("{:8} fix: {}", "", printable(fix))));
    }
    let object = |(check, Finding { status, detail, fix }): &(&str, Finding)| json!({"check": check, "status": status, "detail": detail, "fix": fix});
    common.print(&findings.iter().map(object).collect(), &lines)?;
    let problems = findings.iter().filter(|(_, found)| found.status == Status::Problem).count();
    ensure!(problems == 0, "problems found: {problems}");
    Ok(())
}

fn examine(common: &Common) -> Vec<(&'static str, Finding)> {
    // Whoever owns the database chooses its search path, and could have their code run by our queries.
    let connect = || -> Result<Client> {
        let mut sql = common.target()?.connect()?;
        sql.batch_execute("SET search_path = pg_catalog, pg_temp").map_err(server_error)?;
        Ok(sql)
    };
    let mut patient = match connect() {
        Ok(sql) => Patient { common, sql, home: String::new() },
        Err(error) => {
            let fix = "Check that PostgreSQL runs, and the PG* variables or -d.";
            let skipped = CHECKS.map(|(name, ..)| (name, Finding::skipped("needs a connection")));
            let failed = ("connection", Finding::problem(error.to_string(), fix));
            return [failed].into_iter().chain(skipped).collect();
        }
    };
    let mut findings = Vec::<(&str, Finding)>::new();
    for (name, needs, check) in CHECKS {
        let has_passed = |need: &&str| {
            findings.iter().any(|(name, found)| name == need && found.status == Status::Ok)
        };
        let found = match needs.filter(|need| !has_passed(need)) {
            Some(need) => vec![Finding::skipped(format!("needs the check \"{need}\" to pass"))],
            None => check(&mut patient).unwrap_or_else(|error| vec![Finding::from(error)]),
        };
        findings.extend(found.into_iter().map(|finding| (name, finding)));
    }
    findings
}

impl Patient<'_> {
    /// A query's rows as text, with NULL as nothing.
    fn ask<const N: usize>(&mut self, query: &str) -> Result<Vec<[String; N]>, Error> {
        let messages = self.sql.simple_query(query).map_err(server_error)?;
        let row = |message: &SimpleQueryMessage| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            Some(std::array::from_fn(|i| row.try_get(i).ok().flatten().unwrap_or_default().into()))
        };
        Ok(messages.iter().filter_map(row).collect())
    }

    fn ask_one<const N: usize>(&mut self, query: &str) -> Result<[String; N], Error> {
        self.ask(query)?.pop().ok_or_else(Error::unexpected_message)
    }
}

impl Finding {
    fn ok(detail: impl Into<String>) -> Self {
        Self { status: Status::Ok, detail: detail.into(), fix: None }
    }

    fn skipped(detail: impl Into<String>) -> Self {
        Self { status: Status::Skipped, ..Self::ok(detail) }
    }

    fn warning(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Warning, ..Self::problem(detail, fix) }
    }

    fn problem(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Problem, detail: detail.into(), fix: Some(fix.into()) }
    }

    /// `findings`, or else that all is well.
    fn or_ok(findings: Vec<Self>, detail: impl Into<String>) -> Vec<Self> {
        if findings.is_empty() { vec![Self::ok(detail)] } else { findings }
    }
}

/// bsse's errors carry their own way forward.
impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        Self::problem(error.message, error.hint.unwrap_or_else(|| "See the server's log.".into()))
    }
}
