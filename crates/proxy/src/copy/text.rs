//! COPY's text and CSV formats. Lines end in LF or CR LF.

use bsse_rewrite::Copy;
use bsse_wire::Failure;

use super::{Replace, Stage, bad_data, check_width};
use crate::message::Format;

const END_MARKER: &[u8] = b"\\.";

/// The letters that stand for the control characters from 8 on.
const ESCAPES: &[u8; 6] = b"btnvfr";

/// Finds the ends of lines, and remembers how far it has looked.
#[derive(Default)]
pub struct Lines {
    scanned: usize,
    quoted: bool,
    escaped: bool,
}

struct Field<'a> {
    raw: &'a [u8],
    value: Vec<u8>,
}

impl Lines {
    /// The length of the line that `data` starts with, once its line feed is there.
    pub fn next(&mut self, copy: &Copy, data: &[u8]) -> Option<usize> {
        let csv = is_csv(copy);
        for (place, &byte) in data.iter().enumerate().skip(self.scanned) {
            let escaped = std::mem::take(&mut self.escaped);
            if byte == b'\n' && !self.quoted && !escaped {
                *self = Self::default();
                return Some(place);
            } else if !csv {
                self.escaped = byte == b'\\' && !escaped;
            } else if byte == copy.quote {
                self.quoted ^= !escaped;
            } else {
                self.escaped = self.quoted && byte == copy.escape && !escaped;
            }
        }
        self.scanned = data.len();
        None
    }
}

/// Appends what stands for one line, and returns the stage that follows.
pub fn transcode(
    copy: &Copy,
    stage: Stage,
    line: &[u8],
    replace: Replace,
    out: &mut Vec<u8>,
) -> Result<Stage, Failure> {
    if copy.from && line.strip_suffix(b"\r").unwrap_or(line) == END_MARKER {
        return Ok(Stage::Ended);
    }
    let fields = split(copy, line)?;
    if stage == Stage::Header {
        // In a file that has no header after all, this line is a row of plaintext.
        let names = copy.names.iter().map(String::as_bytes);
        if !copy.from || fields.iter().map(|field| &field.value[..]).eq(names) {
            out.extend(
                fields.iter().map(|field| field.raw).collect::<Vec<_>>().join(&copy.delimiter),
            );
        }
        out.push(b'\n');
        return Ok(Stage::Rows);
    }
    check_width(copy, fields.len())?;
    for (column, (slot, field)) in copy.columns.iter().zip(&fields).enumerate() {
        out.extend((column > 0).then_some(copy.delimiter));
        match slot {
            Some(slot) if !is_null(copy, column, field) => {
                put(copy, column, &replace(slot, Format::Text, &field.value)?, out);
            }
            _ => out.extend_from_slice(field.raw),
        }
    }
    out.push(b'\n');
    Ok(Stage::Rows)
}

pub fn is_csv(copy: &Copy) -> bool {
    matches!(copy.format, bsse_rewrite::Format::Csv)
}

fn is_null(copy: &Copy, column: usize, field: &Field) -> bool {
    if field.raw == copy.null.as_bytes() {
        !is_set(&copy.force_not_null, column)
    } else {
        is_set(&copy.force_null, column) && field.value == copy.null.as_bytes()
    }
}

fn is_set(flags: &[bool], column: usize) -> bool {
    flags.get(column) == Some(&true)
}

/// Stops at the first field too many, since each takes far more memory than its delimiter.
fn split<'a>(copy: &Copy, line: &'a [u8]) -> Result<Vec<Field<'a>>, Failure> {
    let csv = is_csv(copy);
    let (mut fields, mut value) = (Vec::new(), Vec::new());
    let (mut start, mut rest, mut quoted) = (line, line, false);
    loop {
        let raw = &start[..start.len() - rest.len()];
        rest = match *rest {
            [escape, byte, ..]
                if quoted && escape == copy.escape && [escape, copy.quote].contains(&byte) =>
            {
                value.push(byte);
                &rest[2..]
            }
            [byte, ..] if csv && byte == copy.quote => {
                quoted = !quoted;
                &rest[1..]
            }
            [] | [b'\r'] if !quoted => {
                fields.push(Field { raw, value });
                return Ok(fields);
            }
            [] => return Err(bad_data("a quoted field does not end")),
            [b'\r', ..] if !quoted => return Err(bad_data("a field holds a bare carriage return")),
            [byte, ..] if byte == copy.delimiter && !quoted => {
                fields.push(Field { raw, value: std::mem::take(&mut value) });
                if fields.len() > copy.columns.len() {
                    return Ok(fields);
                }
                start = &rest[1..];
                start
            }
            [b'\\', ref sequence @ ..] if !csv => {
                let (byte, length) = unescape(sequence)?;
                value.push(byte);
                &sequence[length..]
            }
            [byte, ..] => {
                value.push(byte);
                &rest[1..]
            }
        };
    }
}

/// The byte that a backslash before `sequence` stands for, and how much of it that takes.
fn unescape(sequence: &[u8]) -> Result<(u8, usize), Failure> {
    let number = |digits: &[u8], radix: u32, most: usize| {
        let digits = digits.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
        digits
            .fold((0, 0), |(sum, count), digit| ((u32::from(sum) * radix + digit) as u8, count + 1))
    };
    Ok(match *sequence {
        [] | [b'.', ..] => return Err(bad_data("the end-of-copy marker is not alone on its line")),
        [b'0'..=b'7', ..] => number(sequence, 8, 3),
        [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
            let (byte, length) = number(&sequence[1..], 16, 2);
            (byte, length + 1)
        }
        [letter, ..] => {
            let control = ESCAPES.iter().position(|&escape| escape == letter);
            (control.map_or(letter, |place| 8 + place as u8), 1)
        }
    })
}

/// Writes a value as the server would.
fn put(copy: &Copy, column: usize, value: &[u8], out: &mut Vec<u8>) {
    if !is_csv(copy) {
        for &byte in value {
            match byte {
                8..=13 => out.extend([b'\\', ESCAPES[usize::from(byte - 8)]]),
                _ if byte == b'\\' || byte == copy.delimiter => out.extend([b'\\', byte]),
                _ => out.push(byte),
            }
        }
        return;
    }
    let needs_quotes = is_set(&copy.force_quote, column)
        || value == copy.null.as_bytes()
        || (value == END_MARKER && copy.columns.len() == 1)
        || value.iter().any(|byte| [copy.delimiter, copy.quote, b'\n', b'\r'].contains(byte));
    out.extend(needs_quotes.then_some(copy.quote));
    for &byte in value {
        let needs_escape = needs_quotes && [copy.quote, copy.escape].contains(&byte);
        out.extend(needs_escape.then_some(copy.escape));
        out.push(byte);
    }
    out.extend(needs_quotes.then_some(copy.quote));
}
