//! Follows each literal and parameter to its uses.
//!
//! A literal has no type of its own. It stays *open* while it passes through constructs that only
//! hand it on (`CASE`, `VALUES`, a subquery's column), until it meets something encrypted, which
//! seals it, or anything else, which makes it plain. Plain never meets encrypted: that one rule
//! refuses `lower('x')`, `'a' || 'b'` and `column::text` without knowing any of them.

use bsse_value::Kind;

use crate::catalog::{Base, Type};
use crate::refusal::{Refusal, Result};
use crate::source::Span;
use crate::{Intent, Slot};

/// What an expression yields.
#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// Something that the server computes or holds in the clear.
    Plain,
    /// A name that was not found, which has been noted as a doubt.
    Unknown,
    /// One of these items, or NULL.
    Open(Vec<Hole>),
    /// Something encrypted, which may be one of these items.
    Sealed(Type, Vec<Hole>),
}

/// An item within a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hole {
    pub item: usize,
    /// How many more dimensions the item has than the value: -1 in `ARRAY[]`, 1 out of `unnest`.
    lift: i8,
}

/// A piece of text that has to change if it turns out to be sealed.
#[derive(Debug)]
pub(crate) struct Item {
    pub what: What,
    pub span: Span,
    /// The type that the SQL gives it.
    pub source: Option<Kind>,
    /// Whether a cast directly around it will name its type.
    pub cast: bool,
    /// Whether it reaches an `IS NULL`.
    pub null_tested: bool,
    /// Whether it is an alternative to something encrypted, and so was given that one's type.
    alternative: bool,
    pub plain: bool,
    pub sealed: Option<Type>,
    pub intent: Option<Intent>,
}

#[derive(Debug)]
pub(crate) enum What {
    Literal(String),
    Parameter(usize),
    /// The plain type's name in a cast.
    Cast {
        /// The literal or parameter directly within.
        operand: Option<usize>,
        /// The type, if dropping the cast could change the value.
        converts_to: Option<Kind>,
        /// Written before its operand, as in `DATE '...'`.
        prefix: bool,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Flow {
    pub items: Vec<Item>,
}

impl Value {
    pub const NULL: Self = Self::Open(Vec::new());

    /// A value that the server holds.
    pub fn stored(protected: Option<Type>) -> Self {
        protected.map_or(Self::Plain, |of| Self::Sealed(of, Vec::new()))
    }

    pub fn protected(&self) -> Option<Type> {
        match self {
            Self::Sealed(of, _) => Some(*of),
            _ => None,
        }
    }

    pub fn holes(&self) -> &[Hole] {
        match self {
            Self::Open(holes) | Self::Sealed(_, holes) => holes,
            Self::Plain | Self::Unknown => &[],
        }
    }

    /// An array of such values.
    pub fn gathered(self) -> Self {
        self.reshaped(true, -1)
    }

    /// An element of this array.
    pub fn element(self) -> Self {
        self.reshaped(false, 1)
    }

    fn reshaped(self, array: bool, by: i8) -> Self {
        let shift = |hole: Hole| Hole { lift: hole.lift.saturating_add(by), ..hole };
        let shifted = |holes: Vec<Hole>| holes.into_iter().map(shift).collect();
        match self {
            Self::Open(holes) => Self::Open(shifted(holes)),
            Self::Sealed(of, holes) => Self::Sealed(of.with_array(array), shifted(holes)),
            other => other,
        }
    }
}

impl Item {
    /// What to seal it as. A value that nothing asks more of can be stored and read, no more.
    pub fn slot(&self) -> Option<Slot> {
        let of = self.sealed?;
        let idle = if of.base == Base::Query { Intent::Query } else { Intent::Store(None) };
        let intent = self.intent.clone().unwrap_or(idle);
        // PostgreSQL would widen the other to the item's type, and never round the item.
        let exact = self.alternative && matches!(of.kind(), Kind::Int4 | Kind::Int8 | Kind::Date);
        Some(Slot { kind: of.kind(), array: of.array, source: self.source, exact, intent })
    }

    pub fn refuse(&self, refusal: Refusal) -> Refusal {
        refusal.at(self.span.start as i32)
    }
}

impl Flow {
    pub fn add(&mut self, what: What, span: Span, source: Option<Kind>) -> Hole {
        self.items.push(Item {
            what,
            span,
            source,
            cast: false,
            null_tested: false,
            alternative: false,
            plain: false,
            sealed: None,
            intent: None,
        });
        Hole { item: self.items.len() - 1, lift: 0 }
    }

    /// The server is to compute with the value.
    pub fn reveal(&mut self, value: &Value) -> Result<()> {
        if value.protected().is_some() {
            return Err(Refusal::unsafe_sql(
                "an encrypted value is used where the server would need its plaintext",
                "Compare the column itself with =, <, IN, LIKE or ILIKE (a boolean with = true), \
                 without casts or functions, or select it and compute in the application.",
            ));
        }
        for hole in value.holes() {
            let item = &mut self.items[hole.item];
            if item.sealed.is_some() {
                return Err(item.refuse(plain_and_sealed()));
            }
            item.plain = true;
        }
        Ok(())
    }

    /// The value has to be encrypted, as this type unless it has one.
    pub fn seal(&mut self, value: &Value, of: Type, intent: Option<&Intent>) -> Result<()> {
        if matches!(value, Value::Plain) {
            return Err(Refusal::unsafe_sql(
                "a value that the server computes or holds in the clear meets an encrypted one",
                "Compute the value in the application, and pass it as one literal or parameter.",
            ));
        }
        for hole in value.holes() {
            let item = &mut self.items[hole.item];
            let dimensions = hole.lift.saturating_add(i8::from(of.array));
            seal_item(item, of, dimensions, intent).map_err(|refusal| item.refuse(refusal))?;
        }
        Ok(())
    }

    /// The value goes into a place of this type.
    pub fn assign(&mut self, value: &Value, to: Option<Type>, intent: Intent) -> Result<()> {
        match to {
            Some(of) if of.base == Base::Query => self.seal(value, of, Some(&Intent::Query)),
            Some(of) => self.seal(value, of, Some(&intent)),
            None => self.reveal(value),
        }
    }

    /// The values are compared. Where one is encrypted already, the other is the probe.
    pub fn compare(&mut self, left: &Value, right: &Value, intent: &Intent) -> Result<()> {
        if matches!(left, Value::Unknown) || matches!(right, Value::Unknown) {
            return Ok(());
        }
        if left.protected().is_none() && right.protected().is_none() {
            return self.reveal(left).and(self.reveal(right));
        }
        for (probe, other) in [(left, right), (right, left)] {
            if let Some(of) = other.protected() {
                self.seal(probe, self.widened(probe, of), Some(intent))?;
            }
        }
        Ok(())
    }

    /// The type for a probe. A number keeps its own where that is wider, as in `count > 1.5`.
    fn widened(&self, probe: &Value, of: Type) -> Type {
        if let [Hole { item, lift: 0 }] = probe.holes()
            && let Item { what: What::Literal(_), source: Some(own), .. } = &self.items[*item]
            && own.compared_as(of.kind()) == Some(*own)
            && !of.array
        {
            return Type::of(*own);
        }
        of
    }

    /// A value that is one of these.
    pub fn either(&mut self, values: Vec<Value>) -> Result<Value> {
        let mut holes: Vec<Hole> = values.iter().flat_map(Value::holes).copied().collect();
        holes.sort_unstable();
        holes.dedup();
        if values.iter().any(|value| matches!(value, Value::Unknown)) {
            Ok(Value::Unknown)
        } else if let Some(of) = values.iter().find_map(Value::protected) {
            values.iter().try_for_each(|value| self.seal(value, of, None))?;
            let open = values.iter().filter(|value| value.protected().is_none());
            open.flat_map(Value::holes).for_each(|hole| self.items[hole.item].alternative = true);
            Ok(Value::Sealed(of, holes))
        } else if values.iter().any(|value| matches!(value, Value::Plain)) {
            self.reveal(&Value::Open(holes)).map(|()| Value::Plain)
        } else {
            Ok(Value::Open(holes))
        }
    }

    /// Decides that an open value is plain, for places that the analysis cannot follow it through.
    pub fn settle(&mut self, value: &Value) -> Result<Value> {
        match value {
            Value::Open(_) => self.reveal(value).map(|()| Value::Plain),
            Value::Sealed(of, _) => Ok(Value::stored(Some(*of))),
            other => Ok(other.clone()),
        }
    }
}

pub(crate) fn plain_and_sealed() -> Refusal {
    Refusal::unsafe_sql(
        "one value is used both with an encrypted column and in the clear",
        "If the server may see it, pass it twice, as separate literals or parameters.",
    )
}

pub(crate) fn two_purposes() -> Refusal {
    Refusal::unsafe_sql(
        "one value would have to be sealed for two purposes",
        "Pass it once for each column that it is stored in, and once for each kind of comparison.",
    )
}

fn seal_item(item: &mut Item, of: Type, dimensions: i8, intent: Option<&Intent>) -> Result<()> {
    if item.plain {
        return Err(plain_and_sealed());
    }
    if item.sealed.is_none() {
        if of.base == Base::Record || dimensions > 1 {
            return Err(Refusal::unsafe_sql(
                "a value cannot be sealed as a row or a nested array",
                "Give encrypted values columns of their own, and pass them one by one.",
            ));
        }
        let converts = matches!(item.what, What::Cast { converts_to: Some(kind), .. }
            if !holds_same_values(kind, of.kind()));
        if converts || item.source == Some(Kind::Other) {
            return Err(Refusal::unsafe_sql(
                "the server would have to convert a value that is meant for an encrypted column",
                "Write the value in the column's own type.",
            ));
        }
        item.sealed = Some(of.with_array(dimensions == 1));
    }
    match (&item.intent, intent) {
        (Some(old), Some(new)) if old != new => return Err(two_purposes()),
        (None, new) => item.intent = new.cloned(),
        _ => {}
    }
    Ok(())
}

/// Whether a cast to `cast` makes no difference to a value that ends up as `target`.
fn holds_same_values(cast: Kind, target: Kind) -> bool {
    use Kind::{Citext, Int2, Int4, Int8, Text};
    cast == target
        || matches!(
            (cast, target),
            (Text | Citext, Text | Citext) | (Int2 | Int4 | Int8, Int4 | Int8)
        )
}
