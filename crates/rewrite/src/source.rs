//! The tokens of a statement. The tree says where a thing starts; these say where it ends.

use std::ops::Range;

use pg_query::protobuf::Token as Symbol;

use crate::refusal::{LIMIT_EXCEEDED, Refusal, Result, SYNTAX_ERROR};

const SPACES: [char; 6] = [' ', '\t', '\n', '\r', '\x0b', '\x0c'];

/// The most tokens in a message. Each can take a kilobyte in the parser's tree.
const MAX_TOKENS: usize = 1_000_000;

/// Byte offsets in the message.
pub(crate) type Span = Range<usize>;

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub symbol: Symbol,
    pub span: Span,
}

/// A message's text, and the tokens of all or part of it.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub sql: &'a str,
    pub tokens: &'a [Token],
    pub comments: &'a [Token],
}

/// The tokens and the comments of a message.
pub(crate) fn scan(sql: &str) -> Result<(Vec<Token>, Vec<Token>)> {
    // Where there is no token, pg_query makes a slice of a null pointer.
    if sql.trim_matches(SPACES).is_empty() {
        return Ok(Default::default());
    }
    let scanned = pg_query::scan_tokens(sql).map_err(|_| syntax_error())?;
    if scanned.len() > MAX_TOKENS {
        let message = format!("the SQL of a message exceeds the limit of {MAX_TOKENS} tokens");
        let hint = "Send fewer rows or statements at once, or use COPY.";
        return Err(Refusal::new(LIMIT_EXCEEDED, message, hint));
    }
    let starts = || scanned.iter().map(|token| token.start as usize);
    // The scanner's own ends are wrong for some tokens, such as U&'...'.
    let ends = starts().skip(1).chain([sql.len()]);
    let mut tokens = Vec::with_capacity(scanned.len());
    for (token, (start, end)) in scanned.iter().zip(starts().zip(ends)) {
        let text = sql.get(start..end).ok_or_else(syntax_error)?;
        let length = text.trim_end_matches(SPACES).len();
        tokens.push(Token { symbol: token.token(), span: start..start + length });
    }
    Ok(tokens.into_iter().partition(|t| !matches!(t.symbol, Symbol::SqlComment | Symbol::CComment)))
}

/// The parser's own message quotes the text, so it is not used.
pub(crate) fn syntax_error() -> Refusal {
    let hint = "The statement was not sent, since the server would log it with its values.";
    Refusal::new(SYNTAX_ERROR, "syntax error", hint)
}

impl Token {
    /// Whether this is a constant or a parameter.
    pub fn is_value(&self) -> bool {
        use Symbol::{Bconst, Fconst, Iconst, Param, Sconst, Usconst, Xconst};
        matches!(self.symbol, Sconst | Usconst | Iconst | Fconst | Bconst | Xconst | Param)
    }
}

impl<'a> Source<'a> {
    /// The part whose tokens start within `span`.
    pub fn part(self, span: Span) -> Self {
        let within = |tokens: &'a [Token]| {
            let first = tokens.partition_point(|token| token.span.start < span.start);
            let end = tokens.partition_point(|token| token.span.start < span.end);
            tokens.get(first..end).unwrap_or_default()
        };
        Self { sql: self.sql, tokens: within(self.tokens), comments: within(self.comments) }
    }

    /// From the first token to the last.
    pub fn span(self) -> Span {
        match (self.tokens.first(), self.tokens.last()) {
            (Some(first), Some(last)) => first.span.start..last.span.end,
            _ => 0..0,
        }
    }

    pub fn text(self, span: Span) -> &'a str {
        self.sql.get(span).unwrap_or_default()
    }

    pub fn without_comments(self) -> String {
        let Span { mut start, end } = self.span();
        let mut parts = Vec::new();
        for comment in self.part(start..end).comments {
            parts.push(self.text(start..comment.span.start));
            start = comment.span.end;
        }
        parts.push(self.text(start..end));
        parts.join(" ")
    }

    pub fn has_values(self) -> bool {
        self.tokens.iter().any(Token::is_value)
    }

    /// The index of the token at the parser's location.
    pub fn index(self, location: i32) -> Result<usize> {
        let found = self.tokens.binary_search_by_key(&(location as usize), |t| t.span.start);
        found.map_err(|_| syntax_error())
    }

    pub fn symbol(self, index: usize) -> Symbol {
        self.tokens.get(index).map_or(Symbol::Nul, |token| token.symbol)
    }

    /// The bytes of the tokens `first..=last`.
    pub fn between(self, first: usize, last: usize) -> Result<Span> {
        match (self.tokens.get(first), self.tokens.get(last)) {
            (Some(first), Some(last)) => Ok(first.span.start..last.span.end),
            _ => Err(syntax_error()),
        }
    }

    /// The index of the bracket that closes the one at `open`.
    pub fn closing(self, open: usize) -> usize {
        let mut depth = 0;
        let closes = |token: &Token| {
            match token.symbol {
                Symbol::Ascii40 | Symbol::Ascii91 => depth += 1,
                Symbol::Ascii41 | Symbol::Ascii93 => depth -= 1,
                _ => {}
            }
            depth == 0
        };
        let found = self.tokens.iter().skip(open).position(closes);
        found.map_or(self.tokens.len(), |distance| open + distance)
    }

    /// A constant or parameter, with the signs that the parser folds into it, as in `-(5)`.
    pub fn value(self, location: i32) -> Result<Span> {
        let first = self.index(location)?;
        let (mut last, mut brackets) = (first, 0);
        while matches!(self.symbol(last), Symbol::Ascii45 | Symbol::Ascii40) {
            brackets += usize::from(self.symbol(last) == Symbol::Ascii40);
            last += 1;
        }
        if self.symbol(last + 1) == Symbol::Uescape {
            last += 2;
        }
        self.between(first, last + brackets)
    }

    /// A type's name, with its modifiers and array bounds.
    pub fn type_name(self, location: i32) -> Result<Span> {
        use Symbol::*;
        let first = self.index(location)?;
        let mut last = first;
        loop {
            last = match (self.symbol(last), self.symbol(last + 1), self.symbol(last + 2)) {
                (_, Ascii46, _) => last + 2,
                (_, Ascii40 | Ascii91, _) => self.closing(last + 1),
                (_, With | Without, Time) => last + 3,
                (DoubleP, Precision, _) | (National, Character | CharP, _) => last + 1,
                (_, Varying | Array, _) => last + 1,
                _ => return self.between(first, last),
            };
        }
    }
}
