//! SQL's `PREPARE` and `EXECUTE`.
//!
//! The sealed literals of a prepared statement become further parameters, which each `EXECUTE`
//! supplies. So they are sealed by the session that runs the statement, not the one that made it.

use pg_query::protobuf::{ExecuteStmt, PrepareStmt, Token as Symbol};

use super::Analyser;
use super::cast::convertible;
use crate::catalog::Type;
use crate::flow::{What, two_purposes};
use crate::plan::Piece;
use crate::refusal::{Refusal, Result, UNDEFINED_STATEMENT};
use crate::scope::Output;
use crate::tree::each;
use crate::{Action, Context, Intent, Literal, Origin, Prepared, Slot};

impl Analyser<'_> {
    pub(super) fn prepare(&mut self, prepare: &PrepareStmt) -> Result<Action> {
        let output = self.optional_query(&prepare.query)?;
        let types: Vec<_> = each!(TypeName in prepare.argtypes).collect();
        let declared: Vec<_> = types.iter().map(|name| self.protected_type(name)).collect();
        for item in &mut self.flow.items {
            let What::Parameter(number) = item.what else { continue };
            let Some(place) = number.checked_sub(1).filter(|place| *place < types.len()) else {
                continue;
            };
            if declared[place].is_some() && item.plain {
                return Err(item.refuse(crate::flow::plain_and_sealed()));
            }
            item.sealed = item.sealed.or(declared[place]);
            item.source = convertible(types[place]).or(item.source);
        }
        self.account_for_values(0);
        self.resolve_doubts()?;
        let parameter_count = self.parameter_count(Some(types.len()))?;
        let parameters = self.seal_items(parameter_count, true)?;
        for parameter in &parameters {
            let Origin::Parameter(own) = parameter.origin else { continue };
            if own != parameter.number {
                return Err(two_purposes());
            }
            if let Some(name) = types.get(own - 1) {
                let spelt = self.catalog.spell(type_of(&parameter.slot));
                self.replace(self.source.type_name(name.location)?, spelt);
            }
        }
        let sql = self.source.text(self.source.span()).to_owned();
        let prepared = Prepared { sql, parameter_count, parameters, columns: output.columns() };
        Ok(Action::Prepare { name: prepare.name.clone(), prepared })
    }

    pub(super) fn execute(&mut self, execute: &ExecuteStmt) -> Result<Output> {
        let arguments = self.expressions(&execute.params)?;
        let Some(prepared) = self.context.prepared.get(&execute.name) else {
            let hint = "Make it with PREPARE on this connection.";
            self.doubt(Refusal::new(
                UNDEFINED_STATEMENT,
                "prepared statement does not exist",
                hint,
            ));
            return Ok(Output::PARTIAL);
        };
        let columns = self.check_current(prepared)?;
        if self.protected && arguments.len() != prepared.parameter_count {
            let message = "wrong number of parameters for prepared statement".to_owned();
            return Err(Refusal { message, ..crate::source::syntax_error() });
        }
        for (number, argument) in (1..).zip(&arguments) {
            let Some(sealed) = prepared.parameters.iter().find(|p| p.number == number) else {
                self.flow.reveal(argument)?;
                continue;
            };
            self.flow.seal(argument, type_of(&sealed.slot), Some(&sealed.slot.intent))?;
            for hole in argument.holes() {
                let item = &mut self.flow.items[hole.item];
                item.source = item.source.or(sealed.slot.source);
            }
        }
        self.supply_literals(prepared)?;
        Ok(columns)
    }

    /// Checks that the statement would be sealed as it was, and gives its columns as they are now.
    fn check_current(&mut self, prepared: &Prepared) -> Result<Output> {
        let context = Context { catalog: &self.catalog, parameters: None, ..self.context };
        let plan = crate::analyse(&prepared.sql, &context);
        let plan = plan.map_err(|refusal| Refusal { position: None, ..refusal })?;
        self.protected |= !plan.is_verbatim();
        // A refresh may have learnt the schema of a table since.
        let gist = |prepared: &Prepared| {
            let mut parameters = prepared.parameters.clone();
            for parameter in &mut parameters {
                if let Intent::Store(Some(column)) = &mut parameter.slot.intent {
                    column.schema = None;
                }
            }
            parameters
        };
        match plan.statements.first().map(|statement| &statement.action) {
            Some(Action::Prepare { prepared: now, .. }) if gist(now) == gist(prepared) => {
                Ok(now.columns.as_deref().map_or(Output::PARTIAL, Output::of))
            }
            _ => Err(Refusal::unsafe_sql(
                "a column that the prepared statement uses was encrypted or decrypted since",
                "DEALLOCATE the statement and PREPARE it again.",
            )),
        }
    }

    fn supply_literals(&mut self, prepared: &Prepared) -> Result<()> {
        let mut pieces = Vec::new();
        for parameter in &prepared.parameters {
            if let Origin::Literal(text) = &parameter.origin {
                let literal = Literal { text: text.clone(), slot: parameter.slot.clone() };
                let before = if parameter.number == 1 { "(" } else { ", " };
                pieces.extend([Piece::Text(before.to_owned()), Piece::Sealed(literal)]);
            }
        }
        if pieces.is_empty() {
            return Ok(());
        }
        pieces.push(Piece::Text(")".to_owned()));
        let name = self.first_token(&[Symbol::Execute]) + 1;
        let span = if prepared.parameter_count == 0 {
            let end = self.source.between(name, name)?.end;
            end..end
        } else {
            let close = self.source.closing(name + 1);
            self.source.between(close, close)?
        };
        self.edits.push((span, pieces));
        Ok(())
    }
}

fn type_of(slot: &Slot) -> Type {
    let query = matches!(slot.intent, Intent::Query | Intent::PlainQuery);
    if query { Type::QUERY } else { Type::of(slot.kind) }.with_array(slot.array)
}
