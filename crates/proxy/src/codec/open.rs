//! Results, on their way to the client.

use bsse_value::Kind;
use bsse_wire::Failure;

use super::{Codec, not_logged_in};
use crate::array;
use crate::message::{Format, Message, utf8};
use crate::types::Type;

/// The columns of a result that are encrypted: their places, in order, plain types and formats.
#[derive(Default)]
pub struct Shape(Vec<(usize, Type, Format)>);

impl Codec {
    /// Gives the encrypted columns of a RowDescription their plain types.
    pub fn describe(&self, description: &Message) -> Result<(Message, Shape), Failure> {
        let mut reader = description.reader();
        let count = reader.count()?;
        let (mut out, mut shape) = (Message::new(b'T').count(count), Shape::default());
        for place in 0..count {
            out = out.string(reader.string()?).bytes(reader.take(6)?);
            let (oid, size, format) = (reader.u32()?, reader.take(6)?, reader.format()?);
            out = match self.types.plain(oid) {
                Some(plain) => {
                    shape.0.push((place, plain, format));
                    out.u32(plain.oid()).bytes(&plain.length().to_be_bytes()).u32(u32::MAX)
                }
                None => out.u32(oid).bytes(size),
            };
            out = out.count(format as usize);
        }
        Ok((out, shape))
    }

    /// Opens the encrypted columns of a DataRow.
    pub fn open_row(&self, shape: &Shape, row: Message) -> Result<Message, Failure> {
        if shape.0.is_empty() {
            return Ok(row);
        }
        let mut reader = row.reader();
        let count = reader.count()?;
        let mut encrypted = shape.0.iter().peekable();
        let mut out = Message::new(b'D').count(count);
        for place in 0..count {
            out = match (encrypted.next_if(|column| column.0 == place), reader.value()?) {
                (Some(&(_, plain, format)), Some(value)) => {
                    out.value(Some(&self.open(plain, format, value)?))
                }
                (_, value) => out.value(value),
            };
        }
        Ok(out)
    }

    /// What the server would have sent for the plain type.
    pub fn open(&self, plain: Type, format: Format, value: &[u8]) -> Result<Vec<u8>, Failure> {
        let element = |value: &[u8]| self.open_element(plain.kind, format, value);
        match (plain.array, format) {
            (false, _) => element(value),
            (true, Format::Text) => {
                let text = |text: &str| utf8(&element(text.as_bytes())?).map(str::to_owned);
                array::map_text(utf8(value)?, text).map(String::into_bytes)
            }
            (true, Format::Binary) => {
                array::map_binary(value, Type::scalar(plain.kind).oid(), element)
            }
        }
    }

    fn open_element(&self, kind: Kind, format: Format, value: &[u8]) -> Result<Vec<u8>, Failure> {
        let Some(session) = &self.session else {
            // A driver would take ciphertext in binary for a number or a date.
            return if format == Format::Text { Ok(value.to_vec()) } else { Err(not_logged_in()) };
        };
        let opened = session.open(value)?;
        if opened.kind != kind {
            return Err(Failure::corrupt(
                "the server sent a value under another type than its own",
            ));
        }
        Ok(match format {
            Format::Text => kind.print(&opened.bytes, &self.settings)?.into_bytes(),
            Format::Binary => opened.bytes.to_vec(),
        })
    }
}
