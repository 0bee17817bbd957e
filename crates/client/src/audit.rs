//! Checkpoints of tables, and verifying them, on the worker's word and not the server's.

use bsse_wire::{
    audit::{Challenge, Kept, Response, Task, Verdict},
    value::Content,
};
use postgres::{GenericClient, types::Type};

use crate::{
    Checkpoint, Code, Error, Intent, Kind, Session, Subject, server_error, trust::may_mean,
};

/// The full name of a table, or the empty string.
const NAME_SQL: &str = "SELECT COALESCE((pg_catalog.pg_identify_object(\
    'pg_catalog.pg_class'::pg_catalog.regclass, pg_catalog.to_regclass($1), 0)).identity, '')";

const CHALLENGE_SQL: &str = "SELECT pg_catalog.concat(\
    bsse.answer_challenge($1::pg_catalog.regclass, $2::pg_catalog.bool, $3))";

/// Whether the connection sees nothing of its own that may yet be rolled back.
const COMMITTED_SQL: &str = "SELECT (pg_catalog.pg_current_xact_id_if_assigned() IS NULL)::text";

/// Runs a statement with text parameters in the session, and returns its one value of text.
pub type Ask<'a> = &'a mut dyn FnMut(&str, &[&str]) -> Result<String, Error>;

/// The worker's word that nothing is wrong with a table.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// The table, with its schema.
    pub table: String,
    /// What was checked.
    pub verdict: Verdict,
    /// The table's checkpoints in the trust file, which the worker found this state to descend from.
    ancestors: Vec<Checkpoint>,
}

impl Session {
    /// Folds what is pending in a table's search index, and returns the checkpoint that covers it.
    ///
    /// From then on this client's searches refuse an index that does not descend from it. But in a
    /// transaction it is not kept, since that may be rolled back. Whether one is open is the
    /// server's word: a caller that knows better follows with [`Session::verify`] and
    /// [`Session::keep`].
    pub fn checkpoint(
        &self,
        sql: &mut impl GenericClient,
        table: &str,
    ) -> Result<Checkpoint, Error> {
        let report = self.audit_and_keep(sql, Task::Checkpoint, table, None)?;
        report.verdict.checkpoint.ok_or_else(Error::unexpected_message)
    }

    /// Verifies a table against the checkpoint that is kept for it, and against `given`. Damage is
    /// an error, XX001.
    pub fn verify(
        &self,
        sql: &mut impl GenericClient,
        table: &str,
        given: Option<Checkpoint>,
    ) -> Result<Report, Error> {
        self.audit_and_keep(sql, Task::Verify, table, given)
    }

    /// Either of those, over any connection. Once its transaction has committed, pass the result to
    /// [`Session::keep`].
    #[doc(hidden)]
    pub fn audit(
        &self,
        ask: Ask,
        task: Task,
        table: &str,
        given: Option<Checkpoint>,
    ) -> Result<Report, Error> {
        let kept = self.kept()?;
        let table = full_name(table, ask(NAME_SQL, &[table])?, &kept)?;
        let own = kept.iter().filter(|kept| kept.table == table);
        let ancestors = own.map(|kept| kept.checkpoint).collect();
        let nonce = bsse_crypto::random();
        let challenge = Challenge { nonce, task, table: table.clone(), checkpoint: given, kept };
        let sealed = self.seal_content(Content::Query, Intent::Query, &challenge.encode())?;
        let verifies = (task == Task::Verify).to_string();
        let answer =
            self.open(ask(CHALLENGE_SQL, &[&table, &verifies, &sealed.text()])?.as_bytes())?;
        match Response::decode(&answer.bytes) {
            Some(response) if answer.kind == Kind::Bytea && response.nonce == nonce => {
                Ok(Report { verdict: response.verdict.sound(&table)?, table, ancestors })
            }
            _ => Err(Error::corrupt("the server's answer is not the worker's to this request")
                .hint("Do not trust this server until you know why.")),
        }
    }

    /// Keeps a report's checkpoint in the trust file.
    pub fn keep(&self, report: &Report) -> Result<(), Error> {
        let Some(next) = report.verdict.checkpoint else { return Ok(()) };
        if report.ancestors == [next] {
            return Ok(());
        }
        self.trust().succeed(self.keyring(), Subject::Table(&report.table), &report.ancestors, next)
    }

    /// They are read anew each time, since another process may have advanced or forgotten them.
    pub(crate) fn kept(&self) -> Result<Vec<Kept>, Error> {
        let kept = self.trust().table_checkpoints(self.keyring())?.into_iter();
        Ok(kept.map(|(table, checkpoint)| Kept { table, checkpoint }).collect())
    }

    fn audit_and_keep(
        &self,
        sql: &mut impl GenericClient,
        task: Task,
        table: &str,
        given: Option<Checkpoint>,
    ) -> Result<Report, Error> {
        let mut ask = |statement: &str, texts: &[&str]| -> Result<String, Error> {
            let arguments: Vec<_> = texts.iter().map(|text| (text as _, Type::TEXT)).collect();
            let rows = sql.query_typed(statement, &arguments).map_err(server_error)?;
            rows.first().ok_or_else(Error::unexpected_message)?.try_get(0).map_err(server_error)
        };
        let report = self.audit(&mut ask, task, table, given)?;
        if ask(COMMITTED_SQL, &[])? == "true" {
            self.keep(&report)?;
        }
        Ok(report)
    }
}

/// What the server `said` that `name` stands for, unless that could get it past a checkpoint.
fn full_name(name: &str, said: String, kept: &[Kept]) -> Result<String, Error> {
    let rival = kept.iter().find(|kept| may_mean(name, &kept.table));
    let is_settled = said == name || kept.iter().any(|kept| kept.table == said);
    match rival {
        Some(Kept { table, .. }) if said.is_empty() => {
            Err(Checkpoint::refusal(format!("table {table} is gone, but has a checkpoint"), table))
        }
        _ if said.is_empty() || !may_mean(name, &said) => {
            Err(Error::new(Code::UNDEFINED_TABLE, format!("there is no table {name}")))
        }
        Some(Kept { table, .. }) if !is_settled => {
            let message = format!("{name} may mean {said}, or {table}, which has a checkpoint");
            Err(Error::new(Code::AMBIGUOUS_PARAMETER, message).hint("Give one of these names."))
        }
        _ => Ok(said),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_cannot_steer_a_name_away_from_its_checkpoint() {
        let checkpoint = Checkpoint { subject: [1; 16], number: 0, leaf: [2; 32] };
        let kept = [Kept { table: "public.mail".into(), checkpoint }];
        let resolve = |name, said: &str| full_name(name, said.into(), &kept).map_err(|e| e.code);
        assert_eq!(resolve("MAIL", "public.mail").unwrap(), "public.mail");
        assert_eq!(resolve("old.mail", "old.mail").unwrap(), "old.mail");
        assert_eq!(resolve("mail", "old.mail"), Err(Code::AMBIGUOUS_PARAMETER));
        assert_eq!(resolve("mail", "public.email"), Err(Code::UNDEFINED_TABLE));
        assert_eq!(resolve("mail", ""), Err(Code::DATA_CORRUPTED));
    }
}
