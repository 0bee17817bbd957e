//! Turning what the walk found into changes to the text.

use std::collections::{BTreeMap, HashMap};

use pg_query::protobuf::Token as Symbol;

use super::Analyser;
use crate::catalog::Type;
use crate::flow::{Item, What, plain_and_sealed};
use crate::plan::Piece;
use crate::refusal::{LIMIT_EXCEEDED, Refusal, Result};
use crate::source::{Span, syntax_error};
use crate::{Intent, Literal, Origin, Parameter};

/// The protocol counts parameters in 16 bits.
const MOST_PARAMETERS: usize = 65535;

impl Analyser<'_> {
    pub(super) fn replace(&mut self, span: Span, text: String) {
        self.edits.push((span, vec![Piece::Text(text)]));
    }

    pub(super) fn parameter_count(&self, declared: Option<usize>) -> Result<usize> {
        let numbers = self.flow.items.iter().filter_map(parameter_number);
        within_limit(numbers.chain(declared).max().unwrap_or(0))
    }

    /// A second line of defence: every constant and parameter from this token on must have been
    /// seen by the walk, so that a clause which it overlooks cannot carry one out.
    pub(super) fn account_for_values(&mut self, first: usize) {
        let mut seen: Vec<&Span> = self.flow.items.iter().map(|item| &item.span).collect();
        seen.extend(&self.harmless);
        seen.sort_unstable_by_key(|span| span.start);
        let mut seen = seen.into_iter().peekable();
        let mut values = self.source.tokens.iter().skip(first).filter(|token| token.is_value());
        let all_seen = values.all(|token| {
            while seen.next_if(|span| span.end <= token.span.start).is_some() {}
            seen.peek().is_some_and(|span| span.start <= token.span.start)
        });
        if !all_seen {
            self.unsupported();
        }
    }

    /// Refuses probes in SQL that the server keeps, since they are good for one session only.
    pub(super) fn forbid_probes(&self) -> Result<()> {
        let is_probe =
            |item: &&Item| item.slot().is_some_and(|slot| !matches!(slot.intent, Intent::Store(_)));
        self.flow.items.iter().find(is_probe).map_or(Ok(()), |item| {
            Err(item.refuse(Refusal::unsafe_sql(
                "a definition cannot compare an encrypted column with a constant, or hold a query",
                "Put the condition in the statements that use it, or check it in the application.",
            )))
        })
    }

    /// Replaces every sealed item, and lists the parameters to seal. With `hoist`, literals become
    /// parameters too.
    pub(super) fn seal_items(&mut self, count: usize, hoist: bool) -> Result<Vec<Parameter>> {
        if !self.protected {
            return Ok(Vec::new());
        }
        self.seal_twins()?;
        self.check_all_used(count)?;
        let mut parameters: BTreeMap<usize, Parameter> = BTreeMap::new();
        let mut uses: HashMap<usize, Vec<usize>> = HashMap::new();
        let mut last = count;
        for item in &self.flow.items {
            let (Some(of), Some(slot)) = (item.sealed, item.slot()) else { continue };
            let mut fresh = || {
                last += 1;
                within_limit(last)
            };
            let value = match &item.what {
                What::Cast { prefix, .. } => {
                    let name = if *prefix { String::new() } else { self.catalog.spell(of) };
                    self.edits.push((item.span.clone(), vec![Piece::Text(name)]));
                    continue;
                }
                What::Literal(text) if !hoist => {
                    Piece::Sealed(Literal { text: text.clone(), slot })
                }
                What::Literal(text) => {
                    let (number, origin) = (fresh()?, Origin::Literal(text.clone()));
                    parameters.insert(number, Parameter { number, origin, slot });
                    Piece::Text(format!("${number}"))
                }
                What::Parameter(own) => {
                    let numbers = uses.entry(*own).or_default();
                    let number = match numbers.iter().find(|n| parameters[n].slot == slot) {
                        Some(number) => *number,
                        None => {
                            let number = if numbers.is_empty() { *own } else { fresh()? };
                            let origin = Origin::Parameter(*own);
                            parameters.insert(number, Parameter { number, origin, slot });
                            numbers.push(number);
                            number
                        }
                    };
                    Piece::Text(format!("${number}"))
                }
            };
            let cast = (!item.cast).then(|| Piece::Text(format!("::{}", self.catalog.spell(of))));
            self.edits.push((item.span.clone(), [value].into_iter().chain(cast).collect()));
        }
        Ok(parameters.into_values().collect())
    }

    /// A parameter that is sealed in one place is sealed in all. So is the copy of a literal in
    /// `'x' IS NULL OR tag = 'x'`, which is what that idiom becomes where the driver interpolates.
    fn seal_twins(&mut self) -> Result<()> {
        let mut parameters: HashMap<usize, Type> = HashMap::new();
        let mut literals: HashMap<String, Type> = HashMap::new();
        let any_null_test = self.flow.items.iter().any(|item| item.null_tested);
        for item in &self.flow.items {
            match (&item.what, item.sealed) {
                (What::Parameter(number), Some(of)) => parameters.insert(*number, of),
                (What::Literal(text), Some(of)) if any_null_test => {
                    literals.insert(text.clone(), of)
                }
                _ => None,
            };
        }
        for index in 0..self.flow.items.len() {
            let item = &self.flow.items[index];
            let twin = match &item.what {
                What::Parameter(number) => parameters.get(number).copied(),
                What::Literal(text) => literals.get(text).copied().filter(|_| item.null_tested),
                What::Cast { operand, .. } => operand.and_then(|at| self.flow.items[at].sealed),
            };
            if twin.is_some() && item.plain {
                return Err(item.refuse(plain_and_sealed()));
            }
            self.flow.items[index].sealed = item.sealed.or(twin);
        }
        Ok(())
    }

    /// The value of a parameter that the text does not use would be sent all the same.
    fn check_all_used(&self, count: usize) -> Result<()> {
        let mut used: Vec<usize> = self.flow.items.iter().filter_map(parameter_number).collect();
        used.sort_unstable();
        used.dedup();
        if used.into_iter().eq(1..=count) {
            return Ok(());
        }
        let message =
            "a statement that touches something encrypted has a parameter it does not use";
        Err(Refusal::unsafe_sql(message, "Number the parameters from $1 without gaps."))
    }

    /// The statement's text with the edits made.
    pub(super) fn pieces(&mut self) -> Result<Vec<Piece>> {
        let whole = self.source.span();
        let mut edits = std::mem::take(&mut self.edits);
        if self.protected || self.hushed {
            let comments = self.source.part(whole.clone()).comments.iter();
            edits.extend(comments.map(|comment| (comment.span.clone(), Vec::new())));
        }
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        let in_word = |c: char| !c.is_ascii() || c.is_alphanumeric() || "_$'\"".contains(c);
        let mut pieces = Vec::new();
        let mut done = whole.start;
        for (span, new) in edits {
            if span.start < done {
                // A comment within something that has been replaced.
                if new.is_empty() {
                    continue;
                }
                return Err(syntax_error());
            }
            let before = self.source.text(done..span.start);
            let after = self.source.text(span.end..whole.end);
            let space = || Piece::Text(" ".to_owned());
            pieces.push(Piece::Text(before.to_owned()));
            pieces.extend((new.is_empty() || before.ends_with(in_word)).then(space));
            pieces.extend(new);
            pieces.extend(after.starts_with(in_word).then(space));
            done = span.end;
        }
        pieces.push(Piece::Text(self.source.text(done..whole.end).to_owned()));
        Ok(pieces)
    }

    /// The index of the first token with one of these symbols.
    pub(super) fn first_token(&self, symbols: &[Symbol]) -> usize {
        self.source.tokens.iter().position(|token| symbols.contains(&token.symbol)).unwrap_or(0)
    }
}

fn parameter_number(item: &Item) -> Option<usize> {
    match item.what {
        What::Parameter(number) => Some(number),
        _ => None,
    }
}

fn within_limit(number: usize) -> Result<usize> {
    if number <= MOST_PARAMETERS {
        return Ok(number);
    }
    let message = format!("the statement needs more than {MOST_PARAMETERS} parameters");
    Err(Refusal::new(LIMIT_EXCEEDED, message, "Split it, or use COPY."))
}
