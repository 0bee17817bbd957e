//! `jsonb`: its normal form and its order.

mod parser;

use std::fmt::{self, Write};

use crate::numeric::Numeric;
use crate::{Error, Kind, text};

/// Bounds our recursion, as `max_stack_depth` bounds PostgreSQL's.
pub(crate) const MAX_DEPTH: usize = 1000;

/// Bounds the normal form, in which the eight bytes of `1e131071` become 131,072.
pub(crate) const MAX_LEN: usize = 128 << 20;

/// The binary format is this byte and then the text.
const VERSION: u8 = 1;

/// A document in normal form.
#[derive(Debug)]
pub(crate) enum Json {
    Null,
    String(String),
    Number(Numeric),
    Bool(bool),
    Array(Vec<Json>),
    /// Keys are distinct, and sorted by length and then by bytes.
    Object(Vec<(String, Json)>),
}

impl Json {
    pub(crate) fn decode(plain: &[u8]) -> Result<Self, Error> {
        match plain {
            [VERSION, rest @ ..] => Self::parse(text::decode(rest)?),
            _ => Err(Error::Malformed(Kind::Jsonb)),
        }
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>, Error> {
        self.print_after(char::from(VERSION).into(), MAX_LEN).map(String::into_bytes)
    }

    pub(crate) fn print(&self) -> Result<String, Error> {
        self.print_after(String::new(), MAX_LEN)
    }

    fn print_after(&self, text: String, limit: usize) -> Result<String, Error> {
        let mut bounded = Bounded { text, limit };
        write!(bounded, "{self}").map(|()| bounded.text).map_err(|_| Error::JsonLength)
    }

    pub(crate) fn sort_key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        match self {
            // PostgreSQL keeps a bare scalar as an array of one and compares lengths first,
            // which puts an empty array at the top level below even null.
            Self::Array(items) if items.is_empty() => key.push(0),
            _ => self.write_sort_key(&mut key),
        }
        key
    }

    /// Types rank first; containers then compare by their size before their contents.
    fn write_sort_key(&self, key: &mut Vec<u8>) {
        fn write_string(string: &str, key: &mut Vec<u8>) {
            key.extend(string.as_bytes());
            key.push(0);
        }

        match self {
            Self::Null => key.push(1),
            Self::String(string) => {
                key.push(2);
                write_string(string, key);
            }
            Self::Number(number) => {
                key.push(3);
                number.write_sort_key(key);
            }
            Self::Bool(truth) => key.extend([4, u8::from(*truth)]),
            Self::Array(items) => {
                key.push(5);
                key.extend((items.len() as u32).to_be_bytes());
                for item in items {
                    item.write_sort_key(key);
                }
            }
            Self::Object(members) => {
                key.push(6);
                key.extend((members.len() as u32).to_be_bytes());
                for (name, value) in members {
                    write_string(name, key);
                    value.write_sort_key(key);
                }
            }
        }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |at| if at == 0 { "" } else { ", " };
        match self {
            Self::Null => f.write_str("null"),
            Self::String(string) => quote(string, f),
            Self::Number(number) => number.fmt(f),
            Self::Bool(truth) => truth.fmt(f),
            Self::Array(items) => {
                f.write_char('[')?;
                for (at, item) in items.iter().enumerate() {
                    f.write_str(separator(at))?;
                    item.fmt(f)?;
                }
                f.write_char(']')
            }
            Self::Object(members) => {
                f.write_char('{')?;
                for (at, (name, value)) in members.iter().enumerate() {
                    f.write_str(separator(at))?;
                    quote(name, f)?;
                    f.write_str(": ")?;
                    value.fmt(f)?;
                }
                f.write_char('}')
            }
        }
    }
}

struct Bounded {
    text: String,
    limit: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        let fits = self.text.len() + more.len() <= self.limit;
        fits.then(|| self.text.push_str(more)).ok_or(fmt::Error)
    }
}

fn quote(string: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_char('"')?;
    for c in string.chars() {
        match c {
            '"' | '\\' => write!(f, "\\{c}"),
            '\u{8}' => f.write_str("\\b"),
            '\u{c}' => f.write_str("\\f"),
            '\n' => f.write_str("\\n"),
            '\r' => f.write_str("\\r"),
            '\t' => f.write_str("\\t"),
            ..' ' => write!(f, "\\u{:04x}", u32::from(c)),
            _ => f.write_char(c),
        }?;
    }
    f.write_char('"')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_document_fits_a_thread_stack() {
        for (open, close) in [("[", "]"), ("{\"a\": ", "}")] {
            let nested = |depth| format!("\u{1}{}0{}", open.repeat(depth), close.repeat(depth));
            let deepest = nested(MAX_DEPTH).into_bytes();
            assert!(Kind::Jsonb.sort_key(&deepest).is_ok());
            assert_eq!(Kind::Jsonb.receive(&deepest), Ok(deepest));
            let deeper = nested(MAX_DEPTH + 1).into_bytes();
            assert_eq!(Kind::Jsonb.receive(&deeper), Err(Error::JsonDepth));
        }
    }

    #[test]
    fn a_normal_form_stops_growing_at_the_limit() {
        let print = |limit| Json::parse("[1e99]").unwrap().print_after(String::new(), limit);
        assert_eq!(print(102).map(|text| text.len()), Ok(102));
        assert_eq!(print(101), Err(Error::JsonLength));
    }
}
