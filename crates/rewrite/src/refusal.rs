//! Why a statement is not sent.

/// An error for the client. It never holds a literal, nor a name that the catalog does not know,
/// which could be a value in the wrong kind of quotes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The SQLSTATE.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// How to rewrite the statement.
    pub hint: String,
    /// Where in the text, in characters from 1.
    pub position: Option<usize>,
    /// Whether a fresher catalog might give another answer.
    pub stale: bool,
}

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

pub(crate) const SYNTAX_ERROR: &str = "42601";
pub(crate) const UNDEFINED_TABLE: &str = "42P01";
pub(crate) const UNDEFINED_COLUMN: &str = "42703";
pub(crate) const UNDEFINED_FUNCTION: &str = "42883";
pub(crate) const UNDEFINED_OBJECT: &str = "42704";
pub(crate) const UNDEFINED_STATEMENT: &str = "26000";
pub(crate) const AMBIGUOUS_TABLE: &str = "42P09";
pub(crate) const AMBIGUOUS_COLUMN: &str = "42702";
pub(crate) const LIMIT_EXCEEDED: &str = "54000";
pub(crate) const PROTOCOL_VIOLATION: &str = "08P01";
const NOT_SUPPORTED: &str = "0A000";

impl Refusal {
    pub(crate) fn new(code: &'static str, message: impl Into<String>, hint: &str) -> Self {
        Self { code, message: message.into(), hint: hint.to_owned(), position: None, stale: false }
    }

    /// Valid SQL that cannot be shown to be safe.
    pub(crate) fn unsafe_sql(message: impl Into<String>, hint: &str) -> Self {
        Self::new(NOT_SUPPORTED, message, hint)
    }

    /// A name that is misspelt, or newer than the catalog.
    pub(crate) fn unknown(code: &'static str, what: &str) -> Self {
        let hint = "Check the spelling. If this message creates it by dynamic SQL or an extension, \
                    send the statements separately.";
        Self::new(code, format!("{what} does not exist, so the statement was not sent"), hint)
            .stale()
    }

    pub(crate) fn stale(self) -> Self {
        Self { stale: true, ..self }
    }

    /// Points at the parser's location, unless something more exact is known. The position is a
    /// byte offset until [`Refusal::in_text`].
    pub(crate) fn at(self, location: i32) -> Self {
        Self { position: self.position.or(usize::try_from(location).ok()), ..self }
    }

    pub(crate) fn in_text(self, sql: &str) -> Self {
        let before = self.position.and_then(|offset| sql.get(..offset));
        Self { position: before.map(|text| text.chars().count() + 1), ..self }
    }
}
