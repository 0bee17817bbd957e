//! Copies rows into a table, showing how far it has got.

use std::io::{BufWriter, IsTerminal, Write, stdout};

use anyhow::Result;
use bsse_tests::postgres::Client;

use crate::report::grouped;

/// Fills `table`, whose columns are a key and then `columns`. An empty value becomes NULL.
pub fn copy(client: &mut Client, table: &str, ids: &[i64], columns: &[&[String]]) -> Result<()> {
    let values = |row: usize| columns.iter().map(move |column| &column[row]);
    stream(client, table, ids.len(), ids.iter().copied().zip((0..).map(values)))
}

/// Like [`copy`], for `total` rows that are made on the way.
pub fn stream(
    client: &mut Client,
    table: &str,
    total: usize,
    rows: impl Iterator<Item = (i64, impl IntoIterator<Item: AsRef<str>>)>,
) -> Result<()> {
    let mut copy = client.copy_in(&format!("COPY {table} FROM STDIN (FORMAT csv)"))?;
    let (mut out, mut bar) = (BufWriter::with_capacity(1 << 16, &mut copy), Bar::new(total));
    for (row, (id, values)) in rows.enumerate() {
        write!(out, "{id}")?;
        for value in values {
            // Always quoted, or a line `\.` within a value would end the data.
            match value.as_ref() {
                "" => write!(out, ",")?,
                value if !value.contains('"') => write!(out, ",\"{value}\"")?,
                value => write!(out, ",\"{}\"", value.replace('"', "\"\""))?,
            }
        }
        writeln!(out)?;
        bar.show(row)?;
    }
    out.flush()?;
    drop(out);
    copy.finish()?;
    bar.show(total)
}

/// A progress bar that redraws itself on a terminal, and prints a few lines to a file.
struct Bar {
    total: usize,
    shown: usize,
    redraw: bool,
}

impl Bar {
    fn new(total: usize) -> Self {
        Self { total, shown: 0, redraw: stdout().is_terminal() }
    }

    fn show(&mut self, done: usize) -> Result<()> {
        let percent = 100 * done / self.total;
        let step = if self.redraw { percent } else { percent / 25 };
        if step == self.shown {
            return Ok(());
        }
        self.shown = step;
        let end = if self.redraw && done < self.total { '\r' } else { '\n' };
        let filled = "#".repeat(percent * 40 / 100);
        let (done, total) = (grouped(done), grouped(self.total));
        print!("   [{filled:-<40}] {percent:3}%  {done} of {total} rows{end}");
        Ok(stdout().flush()?)
    }
}
