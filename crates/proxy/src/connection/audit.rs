//! `bsse_checkpoint` and `bsse_verify`, whose results the proxy takes from the worker alone.

use bsse_client::{Checkpoint, Task, Verdict};
use bsse_rewrite::Call;
use bsse_wire::{Code, Failure};

use super::Connection;
use super::arguments::Arguments;
use crate::codec::not_logged_in;
use crate::message::{Format, Message};

/// The call of `SELECT * FROM bsse_verify(...)`, whose result has a column for each count.
pub fn spread(calls: &[Call]) -> Option<&Call> {
    let [call] = calls else { return None };
    (call.function == "bsse_verify" && call.in_from && !call.label.is_empty()).then_some(call)
}

/// The RowDescription of such a call.
pub fn description(formats: &[Format]) -> Message {
    const INT8: u32 = 20;
    let column = |message: Message, (place, name): (usize, &str)| {
        let typed = message.string(name).u32(0).count(0).u32(INT8).count(size_of::<i64>());
        typed.u32(u32::MAX).count(Format::of(formats, place) as usize)
    };
    let start = Message::new(b'T').count(Verdict::COUNTS.len());
    Verdict::COUNTS.into_iter().enumerate().fold(start, column)
}

impl Connection<'_> {
    /// Its DataRow.
    pub(super) fn verify_as_row(
        &mut self,
        arguments: &Arguments,
        formats: &[Format],
    ) -> Result<Message, Failure> {
        let counts = self.audit(Task::Verify, arguments)?.counts();
        let column = |row: Message, (place, count): (usize, i64)| match Format::of(formats, place) {
            Format::Text => row.value(Some(count.to_string().as_bytes())),
            Format::Binary => row.value(Some(&count.to_be_bytes()[..])),
        };
        Ok(counts.into_iter().enumerate().fold(Message::new(b'D').count(counts.len()), column))
    }

    /// The counts as PostgreSQL prints a record.
    pub(super) fn verify_as_text(&mut self, arguments: &Arguments) -> Result<String, Failure> {
        let counts = self.audit(Task::Verify, arguments)?.counts();
        Ok(format!("({})", counts.map(|count| count.to_string()).join(",")))
    }

    pub(super) fn checkpoint(&mut self, arguments: &Arguments) -> Result<String, Failure> {
        let checkpoint = self.audit(Task::Checkpoint, arguments)?.checkpoint;
        Ok(checkpoint.ok_or_else(Failure::unexpected_message)?.to_string())
    }

    /// Keeps the checkpoints of tables, once their transaction has committed.
    pub(super) fn keep_reports(&mut self) -> Result<(), Failure> {
        let reports = std::mem::take(&mut self.scope.now.reports);
        let kept = reports.iter().try_for_each(|(session, report)| session.keep(report));
        kept.map_err(|failure| self.pipe.fatal(failure))
    }

    fn audit(&mut self, task: Task, arguments: &Arguments) -> Result<Verdict, Failure> {
        let given = match arguments.optional("checkpoint") {
            Err(failure) if failure.code == Code::NULL_VALUE_NOT_ALLOWED => None,
            given => given?.map(str::parse::<Checkpoint>).transpose()?,
        };
        let session = self.scope.session().cloned().ok_or_else(not_logged_in)?;
        let mut ask = |sql: &str, parameters: &[&str]| self.pipe.ask_value(sql, parameters);
        let report = session.audit(&mut ask, task, arguments.text("source")?, given)?;
        let verdict = report.verdict.clone();
        self.scope.change().reports.push((session, report));
        Ok(verdict)
    }
}
