//! Literals, parameters and the fields of COPY, on their way to the server.

use bsse_client::{Ciphertext, ColumnLabel, Session};
use bsse_crypto::Zeroizing;
use bsse_rewrite::{Intent, Slot, standard_pattern};
use bsse_value::{Error, Kind};
use bsse_wire::value;
use bsse_wire::{Code, Failure};

use super::{Codec, not_logged_in};
use crate::array;
use crate::message::{Format, utf8};
use crate::types::Type;

const UNSPECIFIED: u32 = 0;
const UNKNOWN: u32 = 705;
const JSON: u32 = 114;
const JSON_ARRAY: u32 = 199;

impl Codec {
    /// Seals a value in text format that has no type but what the SQL gives it.
    pub fn seal_text(&self, slot: &Slot, text: &str) -> Result<String, Failure> {
        let sealed = self.seal(slot, UNSPECIFIED, Format::Text, text.as_bytes())?;
        utf8(&sealed).map(str::to_owned)
    }

    /// Seals a value that the client declared to be of type `oid`. The result is in `format` too.
    pub fn seal(
        &self,
        slot: &Slot,
        oid: u32,
        format: Format,
        given: &[u8],
    ) -> Result<Vec<u8>, Failure> {
        let element = |oid, given: &[u8]| self.seal_element(slot, oid, format, given);
        match (slot.array, format) {
            (false, _) => element(oid, given),
            (true, Format::Text) => {
                let text = |text: &str| utf8(&element(oid, text.as_bytes())?).map(str::to_owned);
                array::map_text(utf8(given)?, text).map(String::into_bytes)
            }
            (true, Format::Binary) => {
                let is_query = matches!(slot.intent, Intent::Query | Intent::PlainQuery);
                let encrypted =
                    self.types.encrypted(if is_query { "query" } else { slot.kind.name() });
                let oid = array::element_type(given).unwrap_or(oid);
                array::map_binary(given, encrypted.unwrap_or_default(), |given| element(oid, given))
            }
        }
    }

    /// The type that a client is told a parameter has: its own choice, else the plain type.
    pub fn parameter_type(&self, slot: &Slot, declared: u32) -> u32 {
        match declared {
            UNSPECIFIED | UNKNOWN => {
                Type { kind: slot.source.unwrap_or(slot.kind), array: slot.array }.oid()
            }
            declared => declared,
        }
    }

    fn seal_element(
        &self,
        slot: &Slot,
        oid: u32,
        format: Format,
        given: &[u8],
    ) -> Result<Vec<u8>, Failure> {
        let is_ciphertext = value::from_either_form(given).is_some();
        let session = match (&self.session, is_ciphertext) {
            (Some(session), false) => session,
            (Some(_), true) => return Err(encrypted_already()),
            (None, true) => return Ok(given.to_vec()),
            (None, false) => return Err(not_logged_in()),
        };
        let sealed = seal_as(session, slot, &self.plaintext(slot, oid, format, given)?)?;
        Ok(match format {
            Format::Text => sealed.text().into_bytes(),
            Format::Binary => sealed.bytes().to_vec(),
        })
    }

    /// Reads a value as its declared type, and takes it through the SQL's cast to the slot's type.
    fn plaintext(
        &self,
        slot: &Slot,
        oid: u32,
        format: Format,
        given: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>, Failure> {
        let written = slot.source.unwrap_or(slot.kind);
        let (mut kind, format) = match oid {
            UNSPECIFIED => (written, format),
            // The binary format of these is their text.
            UNKNOWN if format == Format::Text => (written, format),
            UNKNOWN => (written, Format::Binary),
            JSON | JSON_ARRAY if written == Kind::Jsonb => (written, Format::Text),
            _ => match Type::from_oid(oid).or(self.types.plain(oid)).map(|given| given.kind) {
                Some(Kind::Text) if slot.source.is_some() => (written, Format::Text),
                Some(kind) => (kind, format),
                None if format == Format::Text => (written, format),
                None => return Err(Error::NoCast(Kind::Other, slot.kind).into()),
            },
        };
        let mut plain = Zeroizing::new(match format {
            Format::Text => kind.parse(utf8(given)?, &self.settings)?,
            Format::Binary => kind.receive(given)?,
        });
        if kind != written && Kind::ENCRYPTED.contains(&written) && written != slot.kind {
            (plain, kind) = (kind.convert(&plain, written, &self.settings)?.into(), written);
        }
        if kind == slot.kind {
            return Ok(plain);
        }
        let converted = Zeroizing::new(kind.convert(&plain, slot.kind, &self.settings)?);
        let may_round = matches!(slot.intent, Intent::Store(_)) && !slot.exact;
        if may_round
            || slot.source == Some(slot.kind)
            || self.is_exact(kind, &plain, slot.kind, &converted)?
        {
            return Ok(converted);
        }
        let message = format!("a value of type {kind} has no equal of type {}", slot.kind);
        Err(Failure::new(Code::DATATYPE_MISMATCH, message)
            .hint("Compare or combine an encrypted column with a value of its own type."))
    }

    /// Whether a comparison with `converted` gives what one with `plain` would: `n > 1.5` is not
    /// `n > 2`.
    fn is_exact(
        &self,
        from: Kind,
        plain: &[u8],
        to: Kind,
        converted: &[u8],
    ) -> Result<bool, Error> {
        let common = match (from, to) {
            (Kind::Float4 | Kind::Float8, _) => Kind::Float8,
            (Kind::Numeric, Kind::Int4 | Kind::Int8) => Kind::Numeric,
            (_, Kind::Date) => Kind::Timestamptz,
            (Kind::Text | Kind::Citext | Kind::Char, _) => return Ok(true),
            (_, Kind::Text | Kind::Citext) => return Ok(false),
            _ => return Ok(true),
        };
        let key =
            |kind: Kind, plain| common.sort_key(&kind.convert(plain, common, &self.settings)?);
        Ok(key(from, plain)? == key(to, converted)?)
    }
}

fn seal_as(session: &Session, slot: &Slot, plain: &[u8]) -> Result<Ciphertext, Failure> {
    use bsse_client::Intent as Use;
    match &slot.intent {
        Intent::Store(column) => {
            let label = column.as_ref().and_then(|column| {
                Some(ColumnLabel::of(column.schema.as_ref()?, &column.table, &column.column))
            });
            session.seal(slot.kind, Use::Store(label), plain)
        }
        Intent::Equality => session.seal(slot.kind, Use::Equality, plain),
        Intent::Order => session.seal(slot.kind, Use::Order, plain),
        Intent::Like { fold, escape } => {
            let intent = if *fold { Use::ILike } else { Use::Like };
            match escape {
                Some('\\') => session.seal(slot.kind, intent, plain),
                _ => session.seal(
                    slot.kind,
                    intent,
                    standard_pattern(utf8(plain)?, *escape).as_bytes(),
                ),
            }
        }
        Intent::Word => session.seal(slot.kind, Use::Word, plain),
        Intent::Query => session.seal_query(utf8(plain)?),
        Intent::PlainQuery => session.seal_plain_query(utf8(plain)?),
    }
}

fn encrypted_already() -> Failure {
    Failure::new(Code::INVALID_TEXT_REPRESENTATION, "the value is encrypted already")
        .hint("Restore dumps and copy ciphertext while logged out.")
}
