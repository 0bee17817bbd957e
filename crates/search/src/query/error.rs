//! Everything that can be wrong with a query, and how we say it.

use super::{MAX_DEPTH, MAX_LENGTH, MAX_TERMS};

/// Why a query was refused. It may reach the server's log, so it holds no part of the query.
#[derive(Debug, thiserror::Error)]
#[error("{message} at character {position}")]
pub struct QueryError {
    /// The class of the fault.
    pub kind: QueryErrorKind,
    /// Where the fault is, in characters from 1.
    pub position: usize,
    /// What the fault is.
    pub message: String,
    /// The way forward. It may name an indexed column.
    pub hint: Option<String>,
}

/// The classes of [`QueryError`].
#[derive(Debug)]
pub enum QueryErrorKind {
    /// The text is no query, or names a column that is not indexed.
    Syntax,
    /// This index cannot answer the query.
    Unsupported,
    /// A filter's value does not fit its column.
    BadValue(bsse_value::Error),
    /// The query is too large.
    Limit,
}

impl QueryError {
    /// The code under which PostgreSQL should report this.
    pub fn sqlstate(&self) -> &'static str {
        match &self.kind {
            QueryErrorKind::Syntax => "42601",
            QueryErrorKind::Unsupported => "0A000",
            QueryErrorKind::BadValue(error) => error.sqlstate(),
            QueryErrorKind::Limit => "54000",
        }
    }
}

/// A fault as the parser finds it. The strings are column names, spelt as a query would.
pub(super) enum Fault {
    UnclosedQuote,
    UnclosedGroup,
    UnopenedGroup,
    EmptyGroup,
    DanglingEscape,
    NoTermBefore,
    NoTermAfter,
    ReservedSign,
    ReservedNear,
    InnerStar,
    UnknownColumn { nearest: Option<String> },
    SecondColumn,
    NoValue,
    NotAFilter(String),
    UnknownComparison,
    StarInFilter,
    RangeWithoutTo,
    UnclosedRange,
    SortMisplaced,
    SortRepeated,
    SortColumn { nearest: Option<String> },
    Unordered(String),
    NoPositions,
    AnyWord(String),
    BadValue(String, bsse_value::Error),
    TooLong,
    TooManyTerms,
    TooDeep,
}

impl Fault {
    /// The error for this fault at byte `offset` of `query`.
    pub fn at(self, query: &str, offset: usize) -> QueryError {
        let position = query[..offset].chars().count() + 1;
        let (message, hint) = (self.message(), Some(self.hint()));
        let kind = match self {
            Self::Unordered(_) | Self::NoPositions | Self::AnyWord(_) => {
                QueryErrorKind::Unsupported
            }
            Self::BadValue(_, error) => QueryErrorKind::BadValue(error),
            Self::TooLong | Self::TooManyTerms | Self::TooDeep => QueryErrorKind::Limit,
            _ => QueryErrorKind::Syntax,
        };
        QueryError { kind, position, message, hint }
    }

    fn message(&self) -> String {
        match self {
            Self::UnclosedQuote => "a quotation is not closed",
            Self::UnclosedGroup => "a parenthesis is not closed",
            Self::UnopenedGroup => "a closing parenthesis has no opening one",
            Self::EmptyGroup => "the parentheses are empty",
            Self::DanglingEscape => "the query ends in a backslash",
            Self::NoTermBefore => "an operator has no term before it",
            Self::NoTermAfter => "an operator has no term after it",
            Self::ReservedSign => "the signs ~, ^ and ? are reserved",
            Self::ReservedNear => "the operator NEAR is reserved",
            Self::InnerStar => "a star may only end a word or stand alone",
            Self::UnknownColumn { .. } => "the name before the colon is not an indexed column",
            Self::SecondColumn => "a term names two columns",
            Self::NoValue => "a value is missing",
            Self::NotAFilter(_) => "comparisons and ranges need a filter column",
            Self::UnknownComparison => "unknown comparison",
            Self::StarInFilter => "a filter's value cannot hold a wildcard",
            Self::RangeWithoutTo => "a range needs TO between its bounds",
            Self::UnclosedRange => "a range must end with ] or } after its second bound",
            Self::SortMisplaced => "sort: is only allowed at the top level",
            Self::SortRepeated => "sort: is only allowed once",
            Self::SortColumn { .. } => "sort: needs the name of a filter column",
            Self::Unordered(_) => "the column's type has no order that the index knows",
            Self::NoPositions => "phrases need an index with positions",
            Self::AnyWord(_) => "a column followed by a star alone must be a filter column",
            Self::BadValue(_, error) => return error.to_string(),
            Self::TooLong => return format!("the query is longer than {MAX_LENGTH} bytes"),
            Self::TooManyTerms => {
                return format!("the query has more than {MAX_TERMS} words and filters");
            }
            Self::TooDeep => return format!("parentheses are nested more than {MAX_DEPTH} deep"),
        }
        .to_owned()
    }

    fn hint(&self) -> String {
        match self {
            Self::UnclosedQuote => "Close it, or put a backslash before the quotation mark.",
            Self::UnclosedGroup => "Close it, or put a backslash before it.",
            Self::UnopenedGroup => "Remove it, or put a backslash before it.",
            Self::EmptyGroup => "Put a term between them, or remove them.",
            Self::DanglingEscape => "Remove it, or double it.",
            Self::NoTermBefore | Self::NoTermAfter => "Add a term. To search for and, or or not as a word, write it in lower case.",
            Self::ReservedSign => "Put the term in double quotes, or pass end users' text to bsse_plain_query().",
            Self::ReservedNear => "Write it in lower case to search for the word. For words in a row, use double quotes.",
            Self::InnerStar => "Search for a prefix, or put a backslash before the star.",
            Self::UnknownColumn { nearest: Some(name) } => return format!("Did you mean {name}? To search for text with a colon, put it in double quotes."),
            Self::UnknownColumn { nearest: None } | Self::SecondColumn => "To search for text with a colon, put it in double quotes.",
            Self::NoValue => "Write the value with no space before it. The empty string is \"\".",
            Self::NotAFilter(name) => return format!("Put the text in double quotes to search for its words, or create the index with {name} among its filters."),
            Self::UnknownComparison => "Use =, <, <=, > or >=. To exclude a value, put NOT before the column.",
            Self::StarInFilter => "Use a range, or put the value in double quotes if the star is part of it.",
            Self::RangeWithoutTo | Self::UnclosedRange => "Write [low TO high], with * for an open end and double quotes around a value with spaces.",
            Self::SortMisplaced => "Move it to the end of the query, outside parentheses, NOT and OR.",
            Self::SortRepeated => "Keep one; ties are ordered by primary key.",
            Self::SortColumn { nearest: Some(name) } => return format!("Did you mean sort:{name}?"),
            Self::SortColumn { nearest: None } => "Create the index with the column among its filters.",
            Self::Unordered(name) => return format!("Column {name} can only be matched exactly."),
            Self::NoPositions => "Write the words apart, or create the index with positions => true. A term that splits into several words is a phrase too.",
            Self::AnyWord(name) => return format!("Put a prefix before the star, or create the index with {name} among its filters."),
            Self::BadValue(name, _) => return format!("The value must fit the type of column {name}. Put a value with spaces in double quotes."),
            Self::TooLong | Self::TooManyTerms => "Split it into several queries.",
            Self::TooDeep => "Remove parentheses; a chain of AND or of OR needs none.",
        }
        .to_owned()
    }
}
