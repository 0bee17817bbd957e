//! Splitting text into records.
//!
//! The `csv` crate makes something of any input: a stray quote silently joins rows. And it counts
//! lines well only if they end in LF and none is empty. So each record is held against its bytes.

use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder};

use crate::{Error, Options, Place, Result};

/// The records that hold anything.
pub struct Records<R> {
    reader: csv::Reader<Recording<R>>,
    has_quotes: bool,
    /// The line that the next byte is on.
    line: u64,
    last_byte: u8,
}

pub struct Record {
    pub line: u64,
    pub fields: Vec<String>,
}

struct Recording<R> {
    input: R,
    /// What has been read, from the end of the last record on.
    bytes: Vec<u8>,
}

impl<R: Read> Records<R> {
    pub fn new(input: R, separator: u8, options: &Options) -> Self {
        let has_quotes = !options.no_quotes;
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator).quoting(has_quotes);
        let reader = builder.from_reader(Recording { input, bytes: Vec::new() });
        Self { reader, has_quotes, line: 1, last_byte: 0 }
    }

    fn read(&mut self) -> Result<Option<Record>> {
        let (start, mut record) = (self.reader.position().byte(), ByteRecord::new());
        if !self.reader.read_byte_record(&mut record).map_err(io::Error::from)? {
            return Ok(None);
        }
        let len = (self.reader.position().byte() - start) as usize;
        let bytes: Vec<u8> = self.reader.get_mut().bytes.drain(..len).collect();
        let (gap, bytes) = bytes.split_at(bytes.iter().take_while(|b| b"\r\n".contains(b)).count());
        self.count_lines(gap);
        let line = self.line;
        self.count_lines(bytes);

        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| Error::not_text(line))?;
        let mut fields: Vec<_> =
            record.iter().map(|field| String::from_utf8_lossy(field).into_owned()).collect();
        if self.has_quotes && !spells(text, &fields) {
            let cause = "a quoted field does not end at a separator; close it and double each \
                         quote within it, or pass --no-quotes if quotes are ordinary text here";
            return Err(Error::Doubt(Place::Line(line), cause.into()));
        }
        // What turned the ends of rows into CR LF or CR did so within values too.
        if text.ends_with('\r') || gap.starts_with(b"\n") && !text.ends_with('\n') {
            for field in fields.iter_mut().filter(|field| field.contains('\r')) {
                *field = field.replace("\r\n", "\n").replace('\r', "\n");
            }
        }
        Ok(Some(Record { line, fields }))
    }

    fn count_lines(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.line += u64::from(byte == b'\r' || byte == b'\n' && self.last_byte != b'\r');
            self.last_byte = byte;
        }
    }
}

impl<R: Read> Iterator for Records<R> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        loop {
            match self.read() {
                Ok(Some(record)) if record.filled() == 0 => {}
                other => return other.transpose(),
            }
        }
    }
}

impl Record {
    pub fn filled(&self) -> usize {
        self.fields.iter().filter(|field| is_filled(field)).count()
    }

    pub fn used_width(&self) -> usize {
        self.fields.iter().rposition(|field| is_filled(field)).map_or(0, |last| last + 1)
    }
}

impl<R: Read> Read for Recording<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.bytes.extend(&buffer[..len]);
        Ok(len)
    }
}

/// Whether writing these fields gives this text, each with or without quotes.
fn spells(text: &str, fields: &[String]) -> bool {
    let after = fields.iter().try_fold(text, |rest, field| {
        let rest = match rest.strip_prefix('"') {
            Some(rest) => rest.strip_prefix(&field.replace('"', "\"\""))?.strip_prefix('"')?,
            None => rest.strip_prefix(field)?,
        };
        Some(rest.get(1..).unwrap_or_default())
    });
    after.is_some()
}

/// Old Windows programs end a file with Ctrl-Z.
fn is_filled(field: &str) -> bool {
    !matches!(field.trim(), "" | "\x1a")
}
