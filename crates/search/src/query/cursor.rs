//! Reads a query's smallest pieces. What a character means depends on the column before it, so the
//! parser asks for the piece it expects and there is no separate stream of tokens.

use super::QueryError;
use super::error::Fault;

/// A place in a query. Copy it to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    query: &'a str,
    /// In bytes.
    pub at: usize,
}

/// A bare or quoted piece of text, with its escapes resolved.
pub(super) struct Text {
    pub value: String,
    pub start: usize,
    pub quoted: bool,
    /// Where the star is, if one follows the value.
    pub star: Option<usize>,
}

impl Text {
    pub fn is_lone_star(&self) -> bool {
        self.star == Some(self.start)
    }
}

impl<'a> Cursor<'a> {
    pub fn new(query: &'a str) -> Self {
        Self { query, at: 0 }
    }

    pub fn error(&self, fault: Fault, at: usize) -> QueryError {
        fault.at(self.query, at)
    }

    pub fn rest(&self) -> &'a str {
        &self.query[self.at..]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        if found {
            self.at += expected.len();
        }
        found
    }

    pub fn skip_space(&mut self) {
        self.at = self.query.len() - self.rest().trim_start().len();
    }

    /// Whether `keyword` comes next, as a term of its own.
    pub fn sees(mut self, keyword: &str) -> bool {
        self.eat(keyword) && self.peek().is_none_or(ends_term)
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.sees(keyword) && self.eat(keyword)
    }

    /// Whether nothing that could be a term or a group starts right here.
    pub fn at_gap(&self) -> bool {
        self.peek().is_none_or(|c| c.is_whitespace() || c == ')')
    }

    /// Reads what stands before a colon, and the colon, if the next term has one.
    pub fn label(&mut self) -> Option<Text> {
        let mut ahead = *self;
        let text = ahead.text_until(&[':']).ok()?;
        (text.star.is_none() && ahead.eat(":")).then(|| {
            *self = ahead;
            text
        })
    }

    /// Reads a quotation or a bare term.
    pub fn text(&mut self) -> Result<Text, QueryError> {
        self.text_until(&[])
    }

    /// Like [`text`](Self::text), where `stops` end a bare term too.
    pub fn text_until(&mut self, stops: &[char]) -> Result<Text, QueryError> {
        let start = self.at;
        let ends = |c| ends_term(c) || stops.contains(&c);
        let quoted = self.peek().is_some_and(is_quote);
        let value = if quoted { self.quotation()? } else { self.bare(ends)? };
        let star = Some(self.at).filter(|_| self.eat("*"));
        match star {
            Some(at) if !self.peek().is_none_or(ends) => Err(self.error(Fault::InnerStar, at)),
            _ => Ok(Text { value, start, quoted, star }),
        }
    }

    fn bare(&mut self, ends: impl Fn(char) -> bool) -> Result<String, QueryError> {
        let mut value = String::new();
        while let Some(c) = self.peek().filter(|&c| c != '*' && !ends(c)) {
            if matches!(c, '~' | '^' | '?') {
                return Err(self.error(Fault::ReservedSign, self.at));
            }
            let at = self.at;
            value.push(self.literal().ok_or_else(|| self.error(Fault::DanglingEscape, at))?);
        }
        Ok(value)
    }

    /// Languages disagree on which curly mark closes which, so any mark closes a curly one. Only a
    /// straight one closes a straight one, so that a program need escape nothing but `"` and `\`.
    fn quotation(&mut self) -> Result<String, QueryError> {
        let start = self.at;
        let straight = self.next() == Some('"');
        let mut value = String::new();
        while !self.peek().is_some_and(|c| if straight { c == '"' } else { is_quote(c) }) {
            value.push(self.literal().ok_or_else(|| self.error(Fault::UnclosedQuote, start))?);
        }
        self.next();
        Ok(value)
    }

    fn literal(&mut self) -> Option<char> {
        self.eat("\\");
        self.next()
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.at += c.len_utf8())
    }
}

fn is_quote(c: char) -> bool {
    matches!(c, '"' | '“' | '”' | '„' | '‟' | '＂')
}

fn ends_term(c: char) -> bool {
    c.is_whitespace() || c == '(' || c == ')' || is_quote(c)
}
