//! Recursive descent over this grammar, which recurses only at parentheses:
//!
//! ```text
//! any     = all { "OR" all }
//! all     = operand { [ "AND" ] operand }
//! operand = "sort:" [ "-" | "+" ] name | signs [ name ":" signs ] atom
//! signs   = { "NOT" | "-" | "+" }
//! atom    = "(" any ")" | comparison | range | text [ "*" ]
//! ```

use super::columns::{Column, looks_like_name, nearest, spelling};
use super::cursor::{Cursor, Text};
use super::error::Fault;
use super::filter::Filter;
use super::{MAX_DEPTH, MAX_LENGTH, MAX_TERMS, Node, Query, QueryError, Schema, Sort};
use crate::analysis::unicode::{Class, class};

pub(super) fn parse(text: &str, schema: &Schema) -> Result<Query, QueryError> {
    if text.len() > MAX_LENGTH {
        return Err(Fault::TooLong.at(text, text.floor_char_boundary(MAX_LENGTH)));
    }
    let mut parser =
        Parser { cursor: Cursor::new(text), schema, sort: None, depth: 0, atoms: 0, terms: 0 };
    let root = if parser.at_end_of_group() { None } else { parser.any(None)? };
    if parser.cursor.peek().is_some() {
        return Err(parser.fault_here(Fault::UnopenedGroup));
    }
    let only_sorts = parser.sort.is_some() && parser.atoms == 0;
    let root = root.unwrap_or(if only_sorts { Node::All } else { Node::Nothing });
    Ok(Query { root, sort: parser.sort })
}

/// `None` stands for a part with no words, which is dropped along with its operators.
type Parsed = Result<Option<Node>, QueryError>;

/// The column that an enclosing `name:` chose.
type Scope<'a> = Option<Column<'a>>;

struct Parser<'a> {
    cursor: Cursor<'a>,
    schema: &'a Schema<'a>,
    sort: Option<Sort>,
    depth: usize,
    /// Atoms so far, dropped ones included.
    atoms: usize,
    /// Words and filters so far.
    terms: usize,
}

impl<'a> Parser<'a> {
    fn any(&mut self, scope: Scope<'a>) -> Parsed {
        let mut branches = Vec::new();
        let mut after_or = false;
        loop {
            let (start, atoms) = (self.cursor.at, self.atoms);
            branches.extend(self.all(scope)?);
            let before_or = self.cursor.sees("OR");
            if self.atoms == atoms && (after_or || before_or) {
                return Err(self.cursor.error(Fault::SortMisplaced, start));
            }
            after_or = self.operator("OR")?;
            if !after_or {
                return Ok(Node::join(branches, Node::Or));
            }
        }
    }

    fn all(&mut self, scope: Scope<'a>) -> Parsed {
        if self.sees_infix() {
            return Err(self.fault_here(Fault::NoTermBefore));
        }
        let mut operands = Vec::new();
        loop {
            if self.cursor.rest().starts_with("sort:") && self.depth == 0 {
                self.sort()?;
            } else {
                operands.extend(self.operand(scope)?);
            }
            if self.at_end_of_group() || self.cursor.sees("OR") {
                return Ok(Node::join(operands, Node::And));
            }
            self.operator("AND")?;
        }
    }

    fn operand(&mut self, mut scope: Scope<'a>) -> Parsed {
        let mut negations = self.signs(scope)?;
        if self.cursor.sees("NEAR") || self.cursor.rest().starts_with("NEAR/") {
            return Err(self.fault_here(Fault::ReservedNear));
        }
        if let Some(column) = self.column()? {
            scope = Some(column);
            if self.cursor.at_gap() {
                return Err(self.cursor.error(Fault::NoValue, self.cursor.at - 1));
            }
            // A filter's value is taken as it stands, with its minus and its colons.
            if column.words.is_some() {
                while let Some(negates) = self.sign(scope) {
                    negations += usize::from(negates);
                }
                let start = self.cursor.at;
                if !Filter::starts_condition(self.cursor) && self.column()?.is_some() {
                    return Err(self.cursor.error(Fault::SecondColumn, start));
                }
            }
        }
        let not = |node| Node::Not(Box::new(node));
        Ok(self.atom(scope)?.map(|node| match negations {
            0 => node,
            odd if odd % 2 == 1 => not(node),
            _ => not(not(node)),
        }))
    }

    /// Reads the operators in front of a term, and counts those that negate it.
    fn signs(&mut self, scope: Scope) -> Result<usize, QueryError> {
        let mut negations = 0;
        loop {
            let start = self.cursor.at;
            if self.operator("NOT")? {
                negations += 1;
            } else if let Some(negates) = self.sign(scope) {
                negations += usize::from(negates);
                if self.sees_infix() {
                    return Err(self.cursor.error(Fault::NoTermAfter, start));
                }
            } else {
                return Ok(negations);
            }
        }
    }

    /// Reads a `+` or `-` that is attached to a term, and says whether it negates.
    fn sign(&mut self, scope: Scope) -> Option<bool> {
        let mut ahead = self.cursor;
        let negates = ahead.eat("-");
        if !(negates || ahead.eat("+")) || ahead.at_gap() {
            return None;
        }
        // The test of the next character keeps a long run of signs linear.
        if negates
            && !ahead.rest().starts_with(['-', '+'])
            && let Some(Column { words: None, filter: Some(place), .. }) = scope
            && Filter::new(self.schema, place).starts_negative_value(self.cursor)
        {
            return None;
        }
        self.cursor = ahead;
        Some(negates)
    }

    /// Reads `name:` if that comes next.
    fn column(&mut self) -> Result<Scope<'a>, QueryError> {
        if self.cursor.rest().starts_with("sort:") {
            return Err(self.fault_here(Fault::SortMisplaced));
        }
        let mut ahead = self.cursor;
        let Some(label) = ahead.label() else { return Ok(None) };
        if let Some(column) = self.schema.column(&label) {
            self.cursor = ahead;
            return Ok(Some(column));
        }
        if !label.quoted && !looks_like_name(&label.value) {
            return Ok(None);
        }
        let nearest = if label.value.eq_ignore_ascii_case("sort") {
            Some("sort".to_owned())
        } else {
            nearest(&label.value, self.schema.names()).map(spelling)
        };
        Err(self.fault_here(Fault::UnknownColumn { nearest }))
    }

    fn atom(&mut self, scope: Scope<'a>) -> Parsed {
        self.atoms += 1;
        if self.cursor.peek() == Some('(') { self.group(scope) } else { self.term(scope) }
    }

    fn group(&mut self, scope: Scope<'a>) -> Parsed {
        let start = self.cursor.at;
        if self.depth == MAX_DEPTH {
            return Err(self.fault_here(Fault::TooDeep));
        }
        self.cursor.eat("(");
        self.depth += 1;
        let empty = self.at_end_of_group();
        let node = if empty { None } else { self.any(scope)? };
        self.depth -= 1;
        if !self.cursor.eat(")") {
            Err(self.cursor.error(Fault::UnclosedGroup, start))
        } else if empty {
            Err(self.cursor.error(Fault::EmptyGroup, start))
        } else if self.cursor.peek() == Some('*') {
            Err(self.fault_here(Fault::InnerStar))
        } else {
            Ok(node)
        }
    }

    /// A column that is both a words and a filter column is searched for words, unless the term
    /// is a comparison, a range, a star or a quotation with no words.
    fn term(&mut self, scope: Scope) -> Parsed {
        let start = self.cursor.at;
        let filter = scope.and_then(|column| column.filter);
        let filter = filter.map(|place| Filter::new(self.schema, place));
        if let Some(column) = scope
            && Filter::starts_condition(self.cursor)
        {
            let filter =
                filter.ok_or_else(|| self.fault_here(Fault::NotAFilter(spelling(column.name))))?;
            self.count(1, start)?;
            return filter.condition(&mut self.cursor).map(Some);
        }

        let text = self.cursor.text()?;
        if scope.is_none_or(|column| column.words.is_some()) && !text.is_lone_star() {
            let node = self.words(scope.and_then(|column| column.words), &text)?;
            if node.is_some() || !(text.quoted && filter.is_some()) {
                return Ok(node);
            }
        }
        let node = match (filter, scope) {
            (Some(filter), _) => filter.equal(&self.cursor, &text)?,
            (None, None) => Node::All,
            (None, Some(column)) => {
                return Err(self.cursor.error(Fault::AnyWord(spelling(column.name)), start));
            }
        };
        self.count(1, start)?;
        Ok(Some(node))
    }

    fn words(&mut self, column: Option<usize>, text: &Text) -> Parsed {
        let analyzer = self.schema.analyzer;
        let mut words = Vec::new();
        analyzer.words(&text.value, |word| {
            if words.len() <= MAX_TERMS {
                words.push(word.to_owned());
            }
        });
        self.count(words.len(), text.start)?;
        if words.len() > 1 && !self.schema.positions {
            return Err(self.cursor.error(Fault::NoPositions, text.start));
        }
        // A character that is a word by itself starts no other word.
        let can_grow = |word: &str| !word.starts_with(|c| class(c) == Class::Unspaced);
        let prefix = words.pop_if(|last| text.star.is_some() && can_grow(last));
        let stems: Vec<_> = words.iter().map(|word| analyzer.stem(word).into_owned()).collect();
        Ok(match (prefix, stems.is_empty()) {
            (None, true) => None,
            (None, false) => Some(Node::Phrase { column, stems }),
            (Some(prefix), true) => Some(Node::Prefix { column, prefix }),
            (Some(prefix), false) => Some(Node::PhrasePrefix { column, stems, prefix }),
        })
    }

    fn sort(&mut self) -> Result<(), QueryError> {
        let start = self.cursor.at;
        if self.sort.is_some() {
            return Err(self.fault_here(Fault::SortRepeated));
        }
        self.cursor.eat("sort:");
        let descending = !self.cursor.eat("+") && self.cursor.eat("-");
        let name = self.cursor.text()?;
        let at = if self.cursor.at == name.start { start } else { name.start };
        let column = self.schema.column(&name).filter(|_| name.star.is_none());
        let Some(filter) = column.and_then(|column| column.filter) else {
            // A words column is no misspelling: it has to become a filter.
            let candidates = self.schema.filter_names().filter(|_| column.is_none());
            let nearest = nearest(&name.value, candidates).map(spelling);
            return Err(self.cursor.error(Fault::SortColumn { nearest }, at));
        };
        Filter::new(self.schema, filter).require_order(&self.cursor, at)?;
        self.sort = Some(Sort { filter, descending });
        Ok(())
    }

    /// Reads `keyword` if it comes next, and makes sure that a term follows.
    fn operator(&mut self, keyword: &str) -> Result<bool, QueryError> {
        let start = self.cursor.at;
        let found = self.cursor.eat_keyword(keyword);
        if found && (self.at_end_of_group() || self.sees_infix()) {
            return Err(self.cursor.error(Fault::NoTermAfter, start));
        }
        Ok(found)
    }

    fn sees_infix(&self) -> bool {
        self.cursor.sees("AND") || self.cursor.sees("OR")
    }

    /// Skips spaces, and says whether the query or a group ends there.
    fn at_end_of_group(&mut self) -> bool {
        self.cursor.skip_space();
        self.cursor.at_gap()
    }

    fn count(&mut self, terms: usize, at: usize) -> Result<(), QueryError> {
        self.terms += terms;
        if self.terms > MAX_TERMS {
            Err(self.cursor.error(Fault::TooManyTerms, at))
        } else {
            Ok(())
        }
    }

    fn fault_here(&self, fault: Fault) -> QueryError {
        self.cursor.error(fault, self.cursor.at)
    }
}
