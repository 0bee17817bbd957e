//! From the text of one message to its statements' plans.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use pg_query::ParserOptions;
use pg_query::protobuf::Token as Symbol;

use crate::analyser::Analyser;
use crate::refusal::{LIMIT_EXCEEDED, Refusal, Result};
use crate::source::{self, Source, Token, syntax_error};
use crate::{Action, Catalog, Plan, Prepared, Statement, Transaction};

/// Enough for the deepest tree that the parser will hand over, even without optimisation.
const DEEP_STACK: usize = 32 << 20;
/// A message with no more tokens that could open a level of the tree is analysed in place.
const SHALLOW: usize = if cfg!(debug_assertions) { 2 } else { 32 };

/// How the parser's errors start when a statement is too deep for it.
const TOO_DEEP: [&str; 2] = ["stack depth", "memory exhausted"];

/// What a connection knows when a message arrives.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    /// The pinned catalog, with the changes of the open transaction.
    pub catalog: &'a Catalog,
    /// The statements made by SQL's `PREPARE`.
    pub prepared: &'a HashMap<String, Prepared>,
    /// The setting `standard_conforming_strings`.
    pub standard_strings: bool,
    /// For a Parse message, how many parameter types it declares; `None` for a simple query.
    pub parameters: Option<usize>,
}

/// Decides what must be sealed in the text of a Query or Parse message, or refuses all of it.
///
/// A plan holds only as long as the catalog does: analyse a prepared statement again when that
/// has changed, and so the statements after a rollback of DDL from an earlier message.
pub fn analyse(sql: &str, context: &Context) -> Result<Plan> {
    let (tokens, comments) = source::scan(sql)?;
    let source = Source { sql, tokens: &tokens, comments: &comments };
    let work = || plan(source, context);
    let outcome = if tokens.iter().filter(|token| may_nest(token)).count() <= SHALLOW {
        catch_unwind(AssertUnwindSafe(work)).ok()
    } else {
        thread::scope(|scope| {
            let deep = thread::Builder::new().stack_size(DEEP_STACK);
            deep.spawn_scoped(scope, work).ok()?.join().ok()
        })
    };
    outcome.unwrap_or_else(|| Err(too_complex())).map_err(|refusal| refusal.in_text(sql))
}

fn plan(source: Source, context: &Context) -> Result<Plan> {
    if !context.standard_strings {
        check_backslashes(source)?;
    }
    let options = ParserOptions::DEFAULT;
    let parsed = pg_query::parse(source.sql, options).map_err(|error| match error {
        pg_query::Error::Parse(cause) if !TOO_DEEP.iter().any(|text| cause.starts_with(text)) => {
            syntax_error()
        }
        _ => too_complex(),
    })?;
    if context.parameters.is_some() && parsed.protobuf.stmts.len() > 1 {
        let message = "cannot insert multiple commands into a prepared statement".to_owned();
        return Err(Refusal { message, ..syntax_error() });
    }

    // A statement that was commented out still holds its values.
    let mut comments = source.comments.iter().map(|comment| source.text(comment.span.clone()));
    let hushed = comments.any(|comment| context.catalog.is_named_in(comment));

    let mut statements: Vec<Statement> = Vec::new();
    let mut history = History::default();
    let mut prepared = None;
    for raw in &parsed.protobuf.stmts {
        let start = raw.stmt_location as usize;
        let end = if raw.stmt_len > 0 { start + raw.stmt_len as usize } else { source.sql.len() };
        let catalog = history.current.and_then(|index| statements[index].catalog.as_ref());
        let context = Context {
            catalog: catalog.unwrap_or(context.catalog),
            prepared: prepared.as_ref().unwrap_or(context.prepared),
            ..*context
        };
        let node = raw.stmt.as_ref().ok_or_else(syntax_error)?;
        let statement = Analyser::new(source.part(start..end), context, hushed).run(node)?;
        if let Action::Prepare { name, prepared: new } = &statement.action {
            let mut all = context.prepared.clone();
            all.insert(name.clone(), new.clone());
            prepared = Some(all);
        }
        history.note(statements.len(), &statement);
        statements.push(statement);
    }
    let verbatim = !hushed && statements.iter().all(|statement| !statement.protected);
    Ok(Plan { statements, verbatim })
}

/// Which statement's catalog holds, as rollbacks within the message undo its DDL. `None` stands
/// for the catalog that the message started with.
#[derive(Default)]
struct History {
    current: Option<usize>,
    committed: Option<usize>,
    savepoints: Vec<(String, Option<usize>)>,
}

impl History {
    fn note(&mut self, index: usize, statement: &Statement) {
        if statement.catalog.is_some() {
            self.current = Some(index);
        }
        let Action::Transaction(control) = &statement.action else { return };
        let find = |name: &String| self.savepoints.iter().rposition(|saved| saved.0 == *name);
        match control {
            Transaction::Begin => {}
            Transaction::Commit => self.committed = self.current,
            Transaction::Rollback => self.current = self.committed,
            Transaction::Savepoint(name) => self.savepoints.push((name.clone(), self.current)),
            Transaction::Release(name) => self.savepoints.truncate(find(name).unwrap_or(0)),
            Transaction::RollbackTo(name) => {
                self.savepoints.truncate(find(name).map_or(0, |place| place + 1));
                self.current = self.savepoints.last().map_or(self.committed, |saved| saved.1);
            }
        }
    }
}

/// The text is scanned as if strings were standard. That is right whatever the setting, as long as
/// no ordinary string holds a backslash.
fn check_backslashes(source: Source) -> Result<()> {
    let differs = |token: &&Token| {
        let text = source.text(token.span.clone());
        text.starts_with('\'') && text.contains('\\')
    };
    source.tokens.iter().find(differs).map_or(Ok(()), |token| {
        let message = "a string holds a backslash while standard_conforming_strings is off";
        let hint = "Write it as E'...', or turn the setting on.";
        Err(Refusal::unsafe_sql(message, hint).at(token.span.start as i32))
    })
}

fn may_nest(token: &Token) -> bool {
    use Symbol::{Ascii41, Ascii44, Ascii46, Ascii59, Ident};
    !token.is_value() && !matches!(token.symbol, Ident | Ascii41 | Ascii44 | Ascii46 | Ascii59)
}

fn too_complex() -> Refusal {
    let hint = "The parser takes about 45 levels of operators, joins or set operations. \
                Group a long chain with parentheses or WITH.";
    Refusal::new(LIMIT_EXCEEDED, "the statement is nested too deeply to be analysed", hint)
}
