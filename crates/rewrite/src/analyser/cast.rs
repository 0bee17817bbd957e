//! Casts and the names of types.
//!
//! Drivers and ORMs wrap values in casts to the plain type. Such a cast only hands its operand on:
//! if that turns out to be sealed, the cast is made to name the encrypted type.

use bsse_value::Kind;
use pg_query::NodeEnum;
use pg_query::protobuf::{TypeCast, TypeName};

use super::Analyser;
use crate::catalog::{Base, Column, FILTER_TYPE, Type};
use crate::flow::{Value, What};
use crate::refusal::{Refusal, Result, UNDEFINED_OBJECT};
use crate::source::syntax_error;
use crate::tree::{inner, last_name, strings};

impl Analyser<'_> {
    pub(super) fn cast(&mut self, cast: &TypeCast) -> Result<Value> {
        let name = cast.type_name.as_ref().ok_or_else(syntax_error)?;
        let value = self.optional(&cast.arg)?;
        let first = value.holes().first().map(|hole| hole.item);
        let operand = first.filter(|_| is_direct(cast));
        let prefix =
            operand.is_some_and(|at| self.flow.items[at].span.start > name.location as usize);

        if let Some(of) = self.protected_type(name) {
            if of.base == Base::Record && value.protected().is_none() {
                // Even a NULL: it gives json_populate_record its type.
                self.flow.seal(&Value::Plain, of, None)?;
            }
            self.flow.seal(&value, of, None)?;
            match operand {
                Some(_) if prefix => {
                    self.replace(self.source.type_name(name.location)?, String::new())
                }
                Some(at) => self.flow.items[at].cast = true,
                None => {}
            }
            return Ok(Value::Sealed(of, value.holes().to_vec()));
        }
        // The grammar adds casts of its own, which have no place in the text.
        let written = convertible(name).filter(|_| name.location >= 0);
        let (Value::Open(holes), Some(kind)) = (&value, written) else {
            return self.flow.reveal(&value).map(|()| Value::Plain);
        };
        let mut converts_to = Some(kind);
        if let Some(item) = operand.map(|at| &mut self.flow.items[at]) {
            item.cast |= !prefix;
            let source = *item.source.get_or_insert(kind);
            let integer = matches!(source, Kind::Int4 | Kind::Int8);
            if source == kind || integer && matches!(kind, Kind::Int8 | Kind::Numeric) {
                converts_to = None;
            }
        }
        let span = self.source.type_name(name.location)?;
        let own = self.flow.add(What::Cast { operand, converts_to, prefix }, span, None);
        Ok(Value::Open(holes.iter().copied().chain([own]).collect()))
    }

    /// The type, if it is a protected one.
    pub(super) fn protected_type(&mut self, name: &TypeName) -> Option<Type> {
        self.harmless.extend(self.source.type_name(name.location));
        let bare = last_name(&name.names);
        let built_in = name.names.len() > 1 && strings(&name.names).first() == Some(&"pg_catalog");
        let found = self.catalog.protected_type(bare).filter(|_| !built_in);
        if found.is_none() && bare.starts_with("bsse") && bare != FILTER_TYPE {
            self.protected = true;
            self.doubt(Refusal::unknown(UNDEFINED_OBJECT, "a type").at(name.location));
        }
        self.protected |= found.is_some();
        found.map(|of| if name.array_bounds.is_empty() { of } else { of.array_of() })
    }

    /// A column of this name and type.
    pub(super) fn typed(&mut self, name: &str, of: &Option<TypeName>) -> Column {
        let protected = of.as_ref().and_then(|of| self.protected_type(of));
        let is_filter =
            |name: &str| name == FILTER_TYPE || self.catalog.filter_names.contains(name);
        if !name.is_empty() && of.as_ref().is_some_and(|of| is_filter(last_name(&of.names))) {
            self.catalog.to_mut().filter_names.insert(name.to_owned());
        }
        let scalar = of.as_ref().filter(|of| of.array_bounds.is_empty());
        let plain = scalar.and_then(|of| match last_name(&of.names) {
            "serial" => Some(Kind::Int4),
            "bigserial" => Some(Kind::Int8),
            name => Kind::from_name(name),
        });
        Column { plain, ..Column::new(name, protected) }
    }
}

/// The kind of a plain type whose values can be converted for an encrypted column.
pub(super) fn convertible(name: &TypeName) -> Option<Kind> {
    match last_name(&name.names) {
        "json" => Some(Kind::Jsonb),
        name => Kind::from_name(name)
            .filter(|kind| !matches!(kind, Kind::Time | Kind::Interval | Kind::Inet | Kind::Other)),
    }
}

/// Whether nothing but casts lies between the cast and a literal or parameter.
fn is_direct(cast: &TypeCast) -> bool {
    match inner(&cast.arg) {
        Some(NodeEnum::AConst(constant)) => !constant.isnull,
        Some(NodeEnum::ParamRef(_)) => true,
        Some(NodeEnum::TypeCast(cast)) => is_direct(cast),
        _ => false,
    }
}
