//! What to send in place of the client's text.

use bsse_value::Kind;

use crate::{Action, Call, Catalog};

/// The statements of one message.
#[derive(Clone)]
#[cfg_attr(test, derive(Debug))]
pub struct Plan {
    /// In order; none for an empty query.
    pub statements: Vec<Statement>,
    pub(crate) verbatim: bool,
}

/// One statement, with the places of its secrets.
#[derive(Clone)]
#[cfg_attr(test, derive(Debug))]
pub struct Statement {
    /// Whether it touches anything protected. If so, only [`Statement::render`] may be sent.
    pub protected: bool,
    /// What the proxy has to do besides sending it.
    pub action: Action,
    /// How many parameters the client binds.
    pub parameter_count: usize,
    /// The parameters to seal, by ascending number. Those above `parameter_count` are new: a
    /// parameter's second use, or a literal that is to be sealed by the session that runs it.
    pub parameters: Vec<Parameter>,
    /// The catalog once the statement has succeeded, if it changes.
    pub catalog: Option<Catalog>,
    /// Whether it is `COPY FROM STDIN`. For no other statement may the server ask for data.
    pub copies_in: bool,
    /// Its calls of `bsse_headline`, with those options that are constants or parameters. The
    /// worker wants the client's word for them.
    pub headlines: Vec<Call>,
    /// Its own text without comments, to analyse again. It holds the secrets: never send it.
    pub text: String,
    pub(crate) pieces: Vec<Piece>,
}

/// A constant to seal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal {
    /// Its value, with quotes and escapes resolved.
    pub text: String,
    /// What it is for.
    pub slot: Slot,
}

/// A parameter to seal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its number in the rendered text, from 1.
    pub number: usize,
    /// Where its value comes from.
    pub origin: Origin,
    /// What it is for.
    pub slot: Slot,
}

/// Where the value of a sealed parameter comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The client's parameter of this number.
    Parameter(usize),
    /// A literal of the client's text.
    Literal(String),
}

/// The type and purpose of a value to seal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The kind of the ciphertext; text for a query.
    pub kind: Kind,
    /// Whether the value is an array, whose elements are sealed one by one.
    pub array: bool,
    /// The type that the SQL gives the value, if any. Read it as that, then convert it. A probe
    /// that does not convert exactly must be refused, or it would match other rows.
    pub source: Option<Kind>,
    /// Whether it must convert exactly although it is no probe, as in `coalesce(count, 1.5)`.
    pub exact: bool,
    /// What the server may do with it.
    pub intent: Intent,
}

/// What the server may do with a sealed value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Store it, in this column or in none in particular.
    Store(Option<ColumnName>),
    /// Test stored values for equality with it.
    Equality,
    /// Compare the order of stored values with it.
    Order,
    /// Match stored values against it, once it has been through [`standard_pattern`].
    Like {
        /// `ILIKE`.
        fold: bool,
        /// The pattern's escape character. The rendered text has no `ESCAPE` clause.
        escape: Option<char>,
    },
    /// Search for it.
    Query,
    /// Search for all its words. The rendered text no longer calls `bsse_plain_query`.
    PlainQuery,
    /// Look for this word in devices' filters.
    Word,
}

/// A column of a table or view.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ColumnName {
    /// `None` where only the server's search path can tell.
    pub schema: Option<String>,
    /// The table's name.
    pub table: String,
    /// The column's name.
    pub column: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(String),
    Sealed(Literal),
}

impl Plan {
    /// Whether the client's own bytes may be sent.
    pub fn is_verbatim(&self) -> bool {
        self.verbatim
    }

    /// All the statements as one message. See [`Statement::render`].
    pub fn render<E>(
        &self,
        mut seal: impl FnMut(&Literal) -> Result<String, E>,
    ) -> Result<String, E> {
        let texts = self.statements.iter().map(|statement| statement.render(&mut seal));
        Ok(texts.collect::<Result<Vec<_>, E>>()?.join("; "))
    }
}

impl Statement {
    /// The text to send, which is empty for [`Action::Calls`]. `seal` gives each literal's
    /// ciphertext, or array of them, in text form without SQL's quotes.
    pub fn render<E>(
        &self,
        mut seal: impl FnMut(&Literal) -> Result<String, E>,
    ) -> Result<String, E> {
        let mut sql = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => sql.push_str(text),
                Piece::Sealed(literal) => sql.push_str(&quote(&seal(literal)?)),
            }
        }
        Ok(sql)
    }

    /// The literals that [`Statement::render`] will ask for.
    pub fn literals(&self) -> impl Iterator<Item = &Literal> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Sealed(literal) => Some(literal),
            Piece::Text(_) => None,
        })
    }
}

/// The `LIKE` pattern that means the same with a backslash for its escape character.
pub fn standard_pattern(pattern: &str, escape: Option<char>) -> String {
    let mut standard = String::with_capacity(pattern.len());
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if Some(c) == escape {
            standard.push('\\');
            standard.extend(chars.next());
        } else if c == '\\' {
            standard.push_str("\\\\");
        } else {
            standard.push(c);
        }
    }
    standard
}

/// A string literal that reads the same whatever `standard_conforming_strings` is.
fn quote(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}
