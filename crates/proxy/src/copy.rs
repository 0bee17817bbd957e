//! The data of COPY, with the fields of protected columns replaced.
//!
//! A stream may be split anywhere, so bytes are held back until their row is whole and well formed.
//! Nothing of a row that is refused gets through.

mod binary;
mod text;

use bsse_rewrite::{Copy, Slot};
use bsse_wire::{Code, Failure};

use crate::message::Format;

/// Seals or opens one field.
pub type Replace<'a> = &'a mut dyn FnMut(&Slot, Format, &[u8]) -> Result<Vec<u8>, Failure>;

pub struct Transcoder {
    copy: Copy,
    limit: usize,
    pending: Vec<u8>,
    stage: Stage,
    lines: text::Lines,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Header,
    Rows,
    Ended,
}

impl Transcoder {
    /// No row may be longer than `limit` bytes.
    pub fn new(copy: Copy, limit: usize) -> Self {
        let has_header = copy.header || is_binary(&copy);
        let stage = if has_header { Stage::Header } else { Stage::Rows };
        Self { copy, limit, pending: Vec::new(), stage, lines: text::Lines::default() }
    }

    /// Takes more of the stream, and returns the rows that this completes.
    pub fn feed(&mut self, data: &[u8], replace: Replace) -> Result<Vec<u8>, Failure> {
        self.pending.extend_from_slice(data);
        let (mut out, mut done) = (Vec::new(), 0);
        while self.stage != Stage::Ended {
            let rest = &self.pending[done..];
            let unit = if is_binary(&self.copy) {
                let unit = binary::transcode(&self.copy, self.stage, rest, replace, &mut out)?;
                self.check_length(unit.map_or(0, |(length, _)| length))?;
                unit
            } else if let Some(length) = self.lines.next(&self.copy, rest) {
                self.check_length(length)?;
                let line = &rest[..length];
                Some((
                    length + 1,
                    text::transcode(&self.copy, self.stage, line, replace, &mut out)?,
                ))
            } else {
                None
            };
            let Some((length, stage)) = unit else { break };
            (done, self.stage) = (done + length, stage);
        }
        // The server ignores what follows the end of a text stream, but would still receive it.
        if self.stage == Stage::Ended && !is_binary(&self.copy) {
            // In CSV, PostgreSQL 18 would take both the marker and the rest for rows.
            if text::is_csv(&self.copy) && done < self.pending.len() {
                return Err(bad_data(
                    "more follows a line of \\. in CSV; quote it if it is a value",
                ));
            }
            done = self.pending.len();
        }
        self.pending.drain(..done);
        self.check_length(self.pending.len()).map(|()| out)
    }

    /// Ends the stream, whose last line needs no line break.
    pub fn finish(&mut self, replace: Replace) -> Result<Vec<u8>, Failure> {
        let mut out = Vec::new();
        if !self.pending.is_empty() && !is_binary(&self.copy) {
            out = self.feed(b"\n", replace)?;
        }
        if self.pending.is_empty() { Ok(out) } else { Err(bad_data("the last row is incomplete")) }
    }

    fn check_length(&self, row: usize) -> Result<(), Failure> {
        if row <= self.limit {
            return Ok(());
        }
        let message = format!("a row of COPY exceeds the limit of {} bytes", self.limit);
        Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
            .hint("Start bsse proxy with a larger --max-message."))
    }
}

fn is_binary(copy: &Copy) -> bool {
    matches!(copy.format, bsse_rewrite::Format::Binary)
}

fn check_width(copy: &Copy, fields: usize) -> Result<(), Failure> {
    match copy.columns.len() {
        columns if columns == fields => Ok(()),
        columns if columns < fields => {
            Err(bad_data(&format!("a row has more fields than the {columns} columns")))
        }
        columns => Err(bad_data(&format!("a row has {fields} fields for {columns} columns"))),
    }
}

fn bad_data(why: &str) -> Failure {
    Failure::new(Code(*b"22P04"), format!("bad COPY data: {why}"))
}

#[cfg(test)]
mod tests;
