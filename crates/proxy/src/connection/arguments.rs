//! The arguments of the calls that the proxy carries out.

use bsse_rewrite::{Argument, Call};
use bsse_value::{Kind, Settings};
use bsse_wire::{Code, Failure};

use crate::array;
use crate::message::{Bind, Format, utf8};
use crate::types::Type;

/// A call, with the values of its statement's parameters.
pub struct Arguments<'a> {
    pub call: &'a Call,
    pub parameters: &'a [Argument],
}

impl<'a> Arguments<'a> {
    pub fn text(&self, name: &str) -> Result<&'a str, Failure> {
        self.optional(name)?.ok_or_else(|| {
            Failure::new(
                Code(*b"42883"),
                format!("{}() needs the argument {name}", self.call.function),
            )
        })
    }

    pub fn optional(&self, name: &str) -> Result<Option<&'a str>, Failure> {
        self.call.argument(name).map(|argument| self.scalar(name, argument)).transpose()
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool, Failure> {
        let parse = |text| Ok(Kind::Bool.parse(text, &Settings::default())? == [1]);
        self.optional(name)?.map_or(Ok(default), parse)
    }

    pub fn number<N: std::str::FromStr>(&self, name: &str, default: N) -> Result<N, Failure> {
        let parse = |text: &str| text.trim().parse().map_err(|_| self.invalid(name));
        self.optional(name)?.map_or(Ok(default), parse)
    }

    /// An array of names; empty if omitted.
    pub fn list(&self, name: &str) -> Result<Vec<String>, Failure> {
        let mut items = Vec::new();
        match self.call.argument(name).map(|argument| self.resolve(argument)) {
            None => {}
            Some(Argument::Array(elements)) => {
                for element in elements {
                    items.push(self.scalar(name, element)?.to_owned());
                }
            }
            Some(literal) => {
                array::map_text(self.scalar(name, literal)?, |item| {
                    items.push(item.to_owned());
                    Ok(String::new())
                })?;
            }
        }
        Ok(items)
    }

    /// Each argument's name and text, for the server's function of the same name.
    pub fn all(&self) -> Result<Vec<(&'static str, String)>, Failure> {
        let text = |&(name, ref argument): &(&'static str, Argument)| match self.resolve(argument) {
            Argument::Array(_) => Ok((name, array::literal(&self.list(name)?))),
            scalar => Ok((name, self.scalar(name, scalar)?.to_owned())),
        };
        self.call.arguments.iter().map(text).collect()
    }

    pub fn invalid(&self, name: &str) -> Failure {
        let message = format!("invalid value for the argument {name} of {}()", self.call.function);
        Failure::new(Code::INVALID_PARAMETER_VALUE, message)
    }

    fn resolve(&self, argument: &'a Argument) -> &'a Argument {
        match argument {
            Argument::Parameter(number) => {
                self.parameters.get(number.wrapping_sub(1)).unwrap_or(&Argument::Null)
            }
            constant => constant,
        }
    }

    fn scalar(&self, name: &str, argument: &'a Argument) -> Result<&'a str, Failure> {
        match self.resolve(argument) {
            Argument::Text(text) => Ok(text),
            Argument::Null => {
                Err(Failure::new(Code::NULL_VALUE_NOT_ALLOWED, format!("{name} must not be null")))
            }
            _ => Err(self.invalid(name)),
        }
    }
}

/// The type of parameter `index`, from 0: the client's choice, else that of the argument it gives.
pub fn parameter_type(calls: &[Call], index: usize, declared: u32) -> u32 {
    let plain = match argument_given_by(calls, index) {
        _ if declared != 0 => return declared,
        Some("local" | "is_unique" | "unaccent" | "positions" | "escape_html") => {
            Type::scalar(Kind::Bool)
        }
        Some("request") => Type::scalar(Kind::Jsonb),
        Some("bits" | "hashes" | "max_words" | "capacity" | "document_size" | "top") => {
            Type::scalar(Kind::Int4)
        }
        Some("words" | "filters") => Type { kind: Kind::Text, array: true },
        _ => Type::scalar(Kind::Text),
    };
    plain.oid()
}

/// A parameter's value, as if it had been written in the call.
pub fn read(oid: u32, format: Format, value: Option<&[u8]>) -> Result<Argument, Failure> {
    let Some(value) = value else { return Ok(Argument::Null) };
    let Some(Type { kind, array }) = Type::from_oid(oid).filter(|_| format == Format::Binary)
    else {
        return Ok(Argument::Text(utf8(value)?.to_owned()));
    };
    let print = |value: &[u8]| kind.print(value, &Settings::default()).map(Argument::Text);
    if !array {
        return Ok(print(value)?);
    }
    let mut elements = Vec::new();
    array::map_binary(value, oid, |element| {
        elements.push(print(element)?);
        Ok(Vec::new())
    })?;
    Ok(Argument::Array(elements))
}

/// The parameters that `calls` take. Any others may be of any type, and count as NULL.
pub fn read_used(calls: &[Call], declared: &[u32], bind: &Bind) -> Result<Vec<Argument>, Failure> {
    let used = |(i, &(format, value)): (usize, &(Format, Option<&[u8]>))| {
        let oid = parameter_type(calls, i, declared.get(i).copied().unwrap_or_default());
        read(oid, format, argument_given_by(calls, i).and(value))
    };
    bind.parameters.iter().enumerate().filter(|_| !calls.is_empty()).map(used).collect()
}

fn argument_given_by(calls: &[Call], index: usize) -> Option<&'static str> {
    let mut arguments = calls.iter().flat_map(|call| &call.arguments);
    let found = arguments.find(
        |(_, argument)| matches!(argument, Argument::Parameter(number) if *number == index + 1),
    );
    found.map(|(name, _)| *name)
}
