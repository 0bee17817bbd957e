//! Drives the program in `bench/engine`, which times itself.

use std::env;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};

use super::{Built, Outcome, Query, Work};

/// The process ends when its input closes.
pub struct Tantivy {
    process: Child,
    answers: BufReader<ChildStdout>,
    queries: usize,
}

impl Tantivy {
    pub fn start(rows: &[String], queries: &[Query]) -> Result<(Self, Built)> {
        let program = env::current_exe()?.with_file_name("bsse-bench-tantivy");
        let mut process = (Command::new(&program).stdin(Stdio::piped()).stdout(Stdio::piped()))
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let answers = BufReader::new(process.stdout.take().expect("the output is piped"));
        let mut tantivy = Self { process, answers, queries: queries.len() };
        tantivy.send(rows.iter().map(|row| format!("row {row}")).chain(["build".into()]))?;
        let (seconds, bytes) = tantivy.answer()?;
        tantivy.send(queries.iter().map(|query| format!("query {}", query.for_tantivy())))?;
        Ok((tantivy, Built { seconds, bytes: bytes as f64 }))
    }

    /// Runs every query once.
    pub fn round(&mut self, work: Work) -> Result<Vec<Outcome>> {
        let command = match work {
            Work::Count => "count",
            Work::Top10 => "top",
        };
        self.send([command.into()])?;
        let outcome = |(seconds, found)| Outcome { seconds, found };
        (0..self.queries).map(|_| self.answer().map(outcome)).collect()
    }

    fn send(&mut self, lines: impl IntoIterator<Item = String>) -> Result<()> {
        let mut input = BufWriter::new(self.process.stdin.as_mut().expect("the input is piped"));
        lines.into_iter().try_for_each(|line| writeln!(input, "{line}"))?;
        Ok(input.flush()?)
    }

    fn answer(&mut self) -> Result<(f64, usize)> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let (seconds, number) = line.trim_end().split_once(' ').context("tantivy's side failed")?;
        Ok((seconds.parse()?, number.parse()?))
    }
}
