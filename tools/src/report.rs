//! Figures, laid out for people.

use std::time::Instant;

use anyhow::{Result, ensure};

/// Conditions that are all reported before any of them fails the run.
#[derive(Default)]
pub struct Checks {
    failed: usize,
}

impl Checks {
    pub fn check(&mut self, holds: bool, what: &str) {
        println!("   {:6}  {what}", if holds { "ok" } else { "FAILED" });
        self.failed += usize::from(!holds);
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.failed == 0, "{} of the checks failed", self.failed);
        Ok(())
    }
}

pub fn heading(text: &str) {
    println!("\n{text}\n{}", "-".repeat(text.chars().count()));
}

/// Prints rows in columns: the first flush left, the others flush right.
pub fn table<const N: usize>(header: [&str; N], rows: &[[String; N]]) {
    let header = header.map(String::from);
    let lines = || std::iter::once(&header).chain(rows);
    let widths: [usize; N] =
        std::array::from_fn(|i| lines().map(|row| row[i].chars().count()).max().unwrap_or(0));
    for row in lines() {
        let cells = row.iter().zip(widths).enumerate().map(|(i, (cell, width))| match i {
            0 => format!("   {cell:<width$}"),
            _ => format!("   {cell:>width$}"),
        });
        println!("{}", cells.collect::<String>().trim_end());
    }
}

/// Runs `work`, and returns how many seconds it took.
pub fn seconds<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<f64, E> {
    let start = Instant::now();
    work().map(|_| start.elapsed().as_secs_f64())
}

/// `36475` as `36,475`.
pub fn grouped(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn size(bytes: f64) -> String {
    match bytes {
        ..1e6 => format!("{:.0} kB", bytes / 1e3),
        _ => format!("{:.1} MB", bytes / 1e6),
    }
}
