//! Reads JSON as `jsonb` does: numbers of any size, no U+0000, and the last of equal keys wins.

use super::{Json, MAX_DEPTH};
use crate::numeric::Numeric;
use crate::text::split_digits;
use crate::{Error, Kind};

const SYNTAX: Error = Error::Syntax(Kind::Jsonb);

impl Json {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let mut parser = Parser { rest: text };
        let document = parser.value(0)?;
        parser.skip_space();
        parser.rest.is_empty().then_some(document).ok_or(SYNTAX)
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn value(&mut self, depth: usize) -> Result<Json, Error> {
        self.skip_space();
        if depth == MAX_DEPTH && self.rest.starts_with(['[', '{']) {
            Err(Error::JsonDepth)
        } else if self.eat("[") {
            self.array(depth + 1)
        } else if self.eat("{") {
            self.object(depth + 1)
        } else {
            self.scalar()
        }
    }

    fn array(&mut self, depth: usize) -> Result<Json, Error> {
        let mut items = Vec::new();
        while self.more("]", items.is_empty())? {
            items.push(self.value(depth)?);
        }
        Ok(Json::Array(items))
    }

    fn object(&mut self, depth: usize) -> Result<Json, Error> {
        let mut members = Vec::new();
        while self.more("}", members.is_empty())? {
            members.push((self.name()?, self.value(depth)?));
        }
        // The sort is stable and `dedup` keeps the first, which after reversing is the last.
        members.reverse();
        members.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        members.dedup_by(|(a, _), (b, _)| a == b);
        Ok(Json::Object(members))
    }

    /// Steps to a container's next element, or over its end.
    fn more(&mut self, end: &str, first: bool) -> Result<bool, Error> {
        self.skip_space();
        if self.eat(end) {
            return Ok(false);
        }
        (first || self.eat(",")).then_some(true).ok_or(SYNTAX)
    }

    fn name(&mut self) -> Result<String, Error> {
        self.expect("\"")?;
        let name = self.string()?;
        self.expect(":")?;
        Ok(name)
    }

    fn scalar(&mut self) -> Result<Json, Error> {
        if self.eat("\"") {
            self.string().map(Json::String)
        } else if self.eat("null") {
            Ok(Json::Null)
        } else if self.eat("true") {
            Ok(Json::Bool(true))
        } else if self.eat("false") {
            Ok(Json::Bool(false))
        } else {
            self.number().map(Json::Number)
        }
    }

    fn number(&mut self) -> Result<Numeric, Error> {
        let start = self.rest;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            self.rest = self.rest.strip_prefix(['+', '-']).unwrap_or(self.rest);
            self.digits()?;
        }
        Numeric::parse(&start[..start.len() - self.rest.len()])
    }

    fn digits(&mut self) -> Result<(), Error> {
        let (digits, rest) = split_digits(self.rest);
        self.rest = rest;
        if digits.is_empty() { Err(SYNTAX) } else { Ok(()) }
    }

    /// Reads a string from just after its opening quote.
    fn string(&mut self) -> Result<String, Error> {
        let mut string = String::new();
        loop {
            match self.next()? {
                '"' => return Ok(string),
                '\\' => string.push(self.escape()?),
                ..' ' => return Err(SYNTAX),
                c => string.push(c),
            }
        }
    }

    fn escape(&mut self) -> Result<char, Error> {
        match self.next()? {
            c @ ('"' | '\\' | '/') => Ok(c),
            'b' => Ok('\u{8}'),
            'f' => Ok('\u{c}'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'u' => match self.code_unit()? {
                0 => Err(Error::JsonZero),
                high @ 0xD800..0xDC00 if self.eat("\\u") => {
                    let mut pair = char::decode_utf16([high, self.code_unit()?]);
                    pair.next().and_then(Result::ok).ok_or(SYNTAX)
                }
                unit => char::from_u32(unit.into()).ok_or(SYNTAX),
            },
            _ => Err(SYNTAX),
        }
    }

    fn code_unit(&mut self) -> Result<u16, Error> {
        (0..4)
            .try_fold(0, |unit, _| Ok(unit << 4 | self.next()?.to_digit(16).ok_or(SYNTAX)? as u16))
    }

    fn next(&mut self) -> Result<char, Error> {
        let mut chars = self.rest.chars();
        let c = chars.next().ok_or(SYNTAX)?;
        self.rest = chars.as_str();
        Ok(c)
    }

    fn expect(&mut self, token: &str) -> Result<(), Error> {
        self.skip_space();
        self.eat(token).then_some(()).ok_or(SYNTAX)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }
}
