//! Messages of PostgreSQL's protocol, version 3.0.
//!
//! Both peers' bytes are untrusted, so everything is read through [`Reader`].

use bsse_wire::{Code, Failure};

/// One message, in either direction.
#[derive(Clone)]
pub struct Message {
    pub tag: u8,
    pub body: Vec<u8>,
}

/// How a value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

/// A checked cursor over a message's body.
pub struct Reader<'a>(pub &'a [u8]);

/// The parts of a Bind message.
pub struct Bind<'a> {
    pub portal: &'a [u8],
    pub statement: &'a [u8],
    pub parameters: Vec<(Format, Option<&'a [u8]>)>,
    pub result_formats: Vec<Format>,
}

impl Message {
    pub fn new(tag: u8) -> Self {
        Self { tag, body: Vec::new() }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader(&self.body)
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.body.extend_from_slice(bytes);
        self
    }

    pub fn string(self, text: impl AsRef<[u8]>) -> Self {
        self.bytes(text.as_ref()).bytes(&[0])
    }

    /// A count of columns or parameters, of which no message has more than 65,535.
    pub fn count(self, count: usize) -> Self {
        self.bytes(&(count as u16).to_be_bytes())
    }

    pub fn u32(self, number: u32) -> Self {
        self.bytes(&number.to_be_bytes())
    }

    pub fn value(mut self, value: Option<&[u8]>) -> Self {
        put_value(&mut self.body, value);
        self
    }

    pub fn parse(name: &[u8], sql: &str, types: &[u32]) -> Self {
        let head = Self::new(b'P').string(name).string(sql).count(types.len());
        types.iter().copied().fold(head, Self::u32)
    }

    /// An ErrorResponse, of severity `ERROR` or `FATAL`.
    pub fn error(severity: &str, failure: &Failure) -> Self {
        let field = |message: Self, (code, text): (u8, &[u8])| message.bytes(&[code]).string(text);
        let fields = [
            (b'S', severity.as_bytes()),
            (b'V', severity.as_bytes()),
            (b'C', &failure.code.0),
            (b'M', failure.message.as_bytes()),
        ];
        let hint = failure.hint.iter().map(|hint| (b'H', hint.as_bytes()));
        fields.into_iter().chain(hint).fold(Self::new(b'E'), field).bytes(&[0])
    }

    /// An ErrorResponse with another position in the statement, or none.
    pub fn at(&self, position: Option<usize>) -> Self {
        let position = position.map(|position| position.to_string());
        let fields = self.fields().filter(|&(code, _)| code != b'P');
        let fields = fields.chain(position.iter().map(|text| (b'P', text.as_bytes())));
        fields
            .fold(Self::new(b'E'), |out, (code, text)| out.bytes(&[code]).string(text))
            .bytes(&[0])
    }

    /// The fields of an ErrorResponse.
    pub fn fields(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let fields = self.body.split(|&byte| byte == 0);
        fields.map_while(|field| field.split_first().map(|(&code, text)| (code, text)))
    }

    /// One field of an ErrorResponse.
    pub fn field(&self, wanted: u8) -> Option<String> {
        let (_, text) = self.fields().find(|&(code, _)| code == wanted)?;
        Some(String::from_utf8_lossy(text).into_owned())
    }

    /// What an ErrorResponse says.
    pub fn failure(&self) -> Failure {
        let [code, message] = [b'C', b'M'].map(|field| self.field(field).unwrap_or_default());
        Failure::reported(&code, message, self.field(b'H'))
    }
}

impl Format {
    /// The format of item `index`, where no entry means text and one entry stands for all.
    pub fn of(formats: &[Self], index: usize) -> Self {
        formats.get(index).or(formats.first()).copied().unwrap_or(Self::Text)
    }
}

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Failure> {
        self.0.split_off(..length).ok_or_else(malformed)
    }

    pub fn u8(&mut self) -> Result<u8, Failure> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn count(&mut self) -> Result<usize, Failure> {
        self.array().map(u16::from_be_bytes).map(usize::from)
    }

    pub fn u32(&mut self) -> Result<u32, Failure> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn format(&mut self) -> Result<Format, Failure> {
        match self.count()? {
            0 => Ok(Format::Text),
            1 => Ok(Format::Binary),
            _ => Err(malformed()),
        }
    }

    /// Bytes up to a zero.
    pub fn string(&mut self) -> Result<&'a [u8], Failure> {
        let length = self.0.iter().position(|&byte| byte == 0).ok_or_else(malformed)?;
        Ok(&self.take(length + 1)?[..length])
    }

    pub fn text(&mut self) -> Result<&'a str, Failure> {
        utf8(self.string()?)
    }

    /// Bytes after their length, or NULL.
    pub fn value(&mut self) -> Result<Option<&'a [u8]>, Failure> {
        match self.u32()? {
            u32::MAX => Ok(None),
            length => self.take(length as usize).map(Some),
        }
    }

    /// Items after their count.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Failure>,
    ) -> Result<Vec<T>, Failure> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    pub fn end(&self) -> Result<(), Failure> {
        if self.0.is_empty() { Ok(()) } else { Err(malformed()) }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Failure> {
        self.take(N)?.try_into().map_err(|_| malformed())
    }
}

impl<'a> Bind<'a> {
    pub fn read(message: &'a Message) -> Result<Self, Failure> {
        let mut reader = message.reader();
        let (portal, statement) = (reader.string()?, reader.string()?);
        let formats = reader.list(Reader::format)?;
        let values = reader.list(Reader::value)?;
        let result_formats = reader.list(Reader::format)?;
        reader.end()?;
        if formats.len() > 1 && formats.len() != values.len() {
            return Err(malformed());
        }
        let values = values.into_iter().enumerate();
        let parameters = values.map(|(i, value)| (Format::of(&formats, i), value)).collect();
        Ok(Self { portal, statement, parameters, result_formats })
    }

    pub fn message(&self) -> Message {
        let format = |message: Message, format: &Format| message.count(*format as usize);
        let count = self.parameters.len();
        let head = Message::new(b'B').string(self.portal).string(self.statement).count(count);
        let formats = self.parameters.iter().map(|(format, _)| format).fold(head, format);
        let values = self.parameters.iter().map(|(_, value)| *value);
        let values = values.fold(formats.count(count), Message::value);
        self.result_formats.iter().fold(values.count(self.result_formats.len()), format)
    }
}

/// Appends what [`Reader::value`] reads.
pub fn put_value(out: &mut Vec<u8>, value: Option<&[u8]>) {
    out.extend(value.map_or(u32::MAX, |value| value.len() as u32).to_be_bytes());
    out.extend_from_slice(value.unwrap_or_default());
}

pub fn utf8(bytes: &[u8]) -> Result<&str, Failure> {
    str::from_utf8(bytes).map_err(|_| bsse_value::Error::Encoding.into())
}

pub fn malformed() -> Failure {
    Failure::new(Code::PROTOCOL_VIOLATION, "malformed message")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bind_survives_a_round_trip_and_no_prefix_of_it_is_accepted() {
        let parameters = vec![(Format::Binary, Some(&b"ab"[..])), (Format::Text, None)];
        let result_formats = vec![Format::Binary];
        let bind = Bind { portal: b"p", statement: b"s", parameters, result_formats };
        let message = bind.message();
        assert_eq!(Bind::read(&message).unwrap().parameters, bind.parameters);
        for length in 0..message.body.len() {
            assert!(Bind::read(&Message::new(b'B').bytes(&message.body[..length])).is_err());
        }
    }

    #[test]
    fn an_error_survives_a_round_trip() {
        let failure = malformed().hint("Try again.");
        assert_eq!(Message::error("ERROR", &failure).failure(), failure);
    }
}
