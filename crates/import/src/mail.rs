//! mbox files and Maildirs: a row for each message, with its text and without its attachments.

use std::fs;
use std::path::{Path, PathBuf};

use bsse_value::Kind;
use mail_parser::mailbox::mbox::MessageIterator;
use mail_parser::{Addr, Address, MessageParser};

use crate::input::Peeked;
use crate::{Cell, Error, Place, Result, Row, Rows};

const COLUMNS: [&str; 6] = ["message_id", "sent_at", "sender", "recipients", "subject", "body"];

pub fn kind(index: usize) -> Kind {
    if COLUMNS[index] == "sent_at" { Kind::Timestamptz } else { Kind::Text }
}

/// A header field must follow, since a table too can start with "From ".
pub fn is_mbox(head: &[u8]) -> bool {
    let second = head.trim_ascii_start().split(|&byte| byte == b'\n').nth(1).unwrap_or_default();
    let mut name = second.iter().skip_while(|&&byte| byte.is_ascii_alphabetic() || byte == b'-');
    head.trim_ascii_start().starts_with(b"From ") && name.next() == Some(&b':')
}

pub fn mbox(bytes: Peeked) -> Result<(Vec<String>, Rows)> {
    if !bytes.head.trim_ascii_start().starts_with(b"From ") {
        return Err(Error::File("it does not start with \"From \", as an mbox file does"));
    }
    let messages = (1..).zip(MessageIterator::new(bytes.whole()));
    Ok(table(messages.map(|(number, message)| row(Place::Message(number), message?.contents()))))
}

/// With its subfolders, in the order of the files' names, which start with the time of delivery.
pub fn maildir(folder: &Path) -> Result<(Vec<String>, Rows)> {
    let mut files = Vec::new();
    if !collect(folder, &mut files)? {
        return Err(Error::File("it is a folder, but has no \"cur\" or \"new\" as a Maildir has"));
    }
    files.sort_by(|a, b| (a.file_name(), a).cmp(&(b.file_name(), b)));
    Ok(table(files.into_iter().map(|file| match fs::read(&file) {
        Ok(bytes) => row(Place::File(file), &bytes),
        Err(error) => Err(Error::Row(Place::File(file), error.to_string())),
    })))
}

/// Says whether it found any Maildir. Links to folders are not followed, as they may form a loop.
fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> Result<bool> {
    let holds_mail = folder.ends_with("cur") || folder.ends_with("new");
    let mut found = holds_mail;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            found |= collect(&entry.path(), files)?;
        } else if holds_mail && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            files.push(entry.path());
        }
    }
    Ok(found)
}

fn table(rows: impl Iterator<Item = Result<Row>> + 'static) -> (Vec<String>, Rows) {
    (COLUMNS.map(String::from).into(), Box::new(rows))
}

fn row(place: Place, bytes: &[u8]) -> Result<Row> {
    let message = MessageParser::default().parse(bytes).filter(|message| {
        message.from().is_some() || message.date().is_some() || message.subject().is_some()
    });
    let Some(message) = message else {
        let cause = "it has no From, Date or Subject; in an mbox file, a line of text that starts \
                     with \"From \" must be written as \">From \"";
        return Err(Error::Row(place, cause.into()));
    };
    let parts = (0..message.text_body_count()).filter_map(|part| message.body_text(part));
    let body = parts.collect::<Vec<_>>().join("\n").replace("\r\n", "\n");
    let texts = [
        message.message_id().unwrap_or_default().to_owned(),
        message.date().filter(|date| date.is_valid()).map(|d| d.to_rfc3339()).unwrap_or_default(),
        addresses([message.from()]),
        addresses([message.to(), message.cc(), message.bcc()]),
        message.subject().unwrap_or_default().to_owned(),
        body.trim_end().to_owned(),
    ];
    // PostgreSQL's text cannot hold a NUL, and nobody can mend the mail that they were sent.
    let cell = |text: String| (!text.is_empty()).then(|| Cell::Written(text.replace('\0', "")));
    Ok(Row { place, cells: texts.map(cell).into() })
}

fn addresses<const N: usize>(fields: [Option<&Address>; N]) -> String {
    let all = fields.into_iter().flatten().flat_map(Address::iter);
    all.filter_map(|one: &Addr| one.address().or(one.name())).collect::<Vec<_>>().join(", ")
}
