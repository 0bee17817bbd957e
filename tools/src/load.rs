//! Copies rows into a table, showing how far it has got.

use std::io::{IsTerminal, Write, stdout};

use anyhow::Result;
use bsse_tests::postgres::Client;

use crate::report::grouped;

/// Fills `table`, whose columns are a key and then `columns`. An empty value becomes NULL.
pub fn copy(client: &mut Client, table: &str, ids: &[i64], columns: &[&[String]]) -> Result<()> {
    let mut copy = client.copy_in(&format!("COPY {table} FROM STDIN (FORMAT csv)"))?;
    let mut bar = Bar::new(ids.len());
    for (row, id) in ids.iter().enumerate() {
        let mut line = id.to_string();
        for value in columns.iter().map(|column| &column[row]) {
            line.push(',');
            // Always quoted, or a line `\.` within a value would end the data.
            if !value.is_empty() {
                line.extend(["\"", &value.replace('"', "\"\""), "\""]);
            }
        }
        line.push('\n');
        copy.write_all(line.as_bytes())?;
        bar.show(row)?;
    }
    copy.finish()?;
    bar.show(ids.len())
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
