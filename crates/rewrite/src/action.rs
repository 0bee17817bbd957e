//! What a statement asks of the proxy, besides sealing.

use crate::catalog::Column;
use crate::{Parameter, Slot};

/// What a statement asks of the proxy. It can hold a password or a token, so it does not print.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Action {
    /// Nothing more.
    Send,
    /// Carry out these management calls over the sealed channel, and send no SQL.
    Calls(Vec<Call>),
    /// Seal or open the rows of a `COPY` with a protected column.
    Copy(Copy),
    /// Once it has succeeded, add this to [`crate::Context::prepared`].
    Prepare {
        /// The statement's name.
        name: String,
        /// What `EXECUTE` has to know.
        prepared: Prepared,
    },
    /// Once it has succeeded, forget this prepared statement, or all.
    Deallocate(Option<String>),
    /// `SET` or `RESET` of `bsse.session`.
    SetSession {
        /// The new value; `None` for the default.
        token: Option<String>,
        /// `SET LOCAL`.
        local: bool,
    },
    /// `RESET ALL` or `DISCARD ALL`, which clear `bsse.session`.
    Reset {
        /// Whether prepared statements go too.
        prepared: bool,
    },
    /// Transaction control, which decides whether changes to the catalog last.
    Transaction(Transaction),
}

/// Transaction control.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transaction {
    /// `BEGIN`.
    Begin,
    /// `COMMIT` or `PREPARE TRANSACTION`.
    Commit,
    /// `ROLLBACK`.
    Rollback,
    /// `SAVEPOINT`.
    Savepoint(String),
    /// `RELEASE`.
    Release(String),
    /// `ROLLBACK TO`.
    RollbackTo(String),
}

/// A call that manages keyrings, indexes or columns.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub struct Call {
    /// The function's name.
    pub function: &'static str,
    /// The name of its column in the result; empty if it has none, as in `SELECT FROM f()`.
    pub label: String,
    /// Whether it stands in `FROM`, where a record is spread over columns.
    pub in_from: bool,
    /// The arguments that were given, by name.
    pub arguments: Vec<(&'static str, Argument)>,
}

/// An argument of a management call.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Argument {
    /// `NULL`.
    Null,
    /// A constant of any type, as text.
    Text(String),
    /// The client's parameter of this number.
    Parameter(usize),
    /// `ARRAY[...]`.
    Array(Vec<Argument>),
}

/// A `COPY` to or from the client, with every default filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Copy {
    /// `FROM STDIN`, or else `TO STDOUT`.
    pub from: bool,
    /// For each field of a row, what it is if it is protected.
    pub columns: Vec<Option<Slot>>,
    /// The name of each field.
    pub names: Vec<String>,
    /// The format of the stream.
    pub format: Format,
    /// What separates fields.
    pub delimiter: u8,
    /// What stands for NULL.
    pub null: String,
    /// Whether the first line holds names.
    pub header: bool,
    /// CSV's quote.
    pub quote: u8,
    /// What escapes CSV's quote.
    pub escape: u8,
    /// `FORCE_QUOTE`, for each field.
    pub force_quote: Vec<bool>,
    /// `FORCE_NOT_NULL`, for each field.
    pub force_not_null: Vec<bool>,
    /// `FORCE_NULL`, for each field.
    pub force_null: Vec<bool>,
}

/// The format of a `COPY` stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `FORMAT text`.
    Text,
    /// `FORMAT csv`.
    Csv,
    /// `FORMAT binary`.
    Binary,
}

/// A statement made by SQL's `PREPARE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepared {
    /// Analysed again at each `EXECUTE`, since a column may have been encrypted meanwhile.
    pub(crate) sql: String,
    pub(crate) parameter_count: usize,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) columns: Option<Vec<Column>>,
}

impl Call {
    /// The argument of this name, if it was given.
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.arguments.iter().find(|(given, _)| *given == name).map(|(_, argument)| argument)
    }
}
