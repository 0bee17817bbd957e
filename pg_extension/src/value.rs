//! Input, output and casts of the encrypted types, and of `bsse_query`.
//!
//! Logged in, a value reads and prints as its plain type does. Logged out, it reads and prints as
//! ciphertext, and nothing else is accepted: that is how dumps and replication work without keys.
//! In a sealed session, it reads and prints as ciphertext of the session's client.

use std::ffi::{CStr, CString};

use bsse_crypto::Zeroizing;
use bsse_value::Kind;
use bsse_wire::{
    Code, Failure,
    grant::Granted,
    value::{self, Content, Header, QueryForm, Scope, Value},
};
use pgrx::pg_extern;

use crate::{
    device,
    pg::{
        call::{Call, Dynamic},
        datum::Cell,
        error::{OrRaise, raise},
        settings,
    },
    session::{Session, not_logged_in, plaintext_given},
    worker::unexpected,
};

#[pg_extern]
fn value_in(text: &CStr, call: Call) -> Vec<u8> {
    accept(call.result_content(), text.to_bytes(), |kind| Cell::parse(kind, text).plaintext(kind))
}

#[pg_extern]
fn value_recv(call: Call) -> Vec<u8> {
    let mut input = call.input();
    let given = Zeroizing::new(input.peek().to_vec());
    let read = |kind| Cell::receive(kind, &mut input).plaintext(kind);
    let value = accept(call.result_content(), &given, read);
    if Session::current().is_none_or(Session::is_sealed) {
        input.take();
    }
    value
}

/// The cast from a plain type.
#[pg_extern]
fn value_from_plain(call: Call) -> Option<Vec<u8>> {
    let content = call.result_content();
    let plain = Zeroizing::new(call.argument(0)?.plaintext(plain_kind(content)));
    Some(accept(content, &plain, |_| plain.to_vec()))
}

#[pg_extern]
fn value_out(stored: &[u8]) -> CString {
    let text = match Session::current() {
        Some(session) if session.is_sealed() => value::to_text(&session.hand_over(stored)),
        Some(session) => {
            let (kind, plain) = open(session, stored);
            Cell::print(kind, &plain)
        }
        None => value::to_text(stored),
    };
    CString::new(text).ok().ok_or_else(value::damaged).or_raise()
}

#[pg_extern]
fn value_send(stored: &[u8]) -> Vec<u8> {
    match Session::current() {
        Some(session) if session.is_sealed() => session.hand_over(stored),
        Some(session) => reveal(session, stored).send().to_vec(),
        None => stored.to_vec(),
    }
}

/// The cast to the plain type.
#[pg_extern]
fn value_to_plain(stored: &[u8], call: Call) -> Dynamic {
    call.result(reveal(Session::require(), stored))
}

#[pg_extern]
fn plain_query(text: &str) -> Vec<u8> {
    let session = Session::require();
    if session.is_sealed() {
        // The client has sealed the words as a plain query already.
        return accept(Content::Query, text.as_bytes(), |_| unexpected());
    }
    session.seal(Content::Query, &QueryForm::Plain.encode(text.as_bytes()))
}

/// The value that a client means by `given`. If that is plaintext, `read` makes it canonical.
fn accept(content: Content, given: &[u8], read: impl FnOnce(Kind) -> Vec<u8>) -> Vec<u8> {
    let ciphertext = value::from_either_form(given).or_else(|| Some(Granted::parse(given)?.value));
    if let Some(Ok((Header { scope: Scope::Device { id }, .. }, _))) =
        ciphertext.as_deref().map(Header::parse)
    {
        device::admit(id);
    }
    match (Session::current(), ciphertext) {
        (Some(session), ciphertext) if session.is_sealed() => {
            let ciphertext = ciphertext.ok_or_else(plaintext_given).or_raise();
            if Value::parse_as(&ciphertext, content).or_raise().header.keyring != session.keyring()
            {
                raise(Failure::other_keyring());
            }
            settings::plans_depend_on_session();
            session.take_over(ciphertext)
        }
        (Some(session), None) => {
            let plain = Zeroizing::new(read(plain_kind(content)));
            match content {
                Content::Value(_) => session.seal(content, &plain),
                Content::Query => session.seal(content, &QueryForm::Syntax.encode(&plain)),
            }
        }
        (Some(_), Some(_)) => raise(
            Failure::new(Code::INVALID_TEXT_REPRESENTATION, "the value is encrypted already").hint(
                "Restore dumps and copy ciphertext while logged out, with bsse.session empty.",
            ),
        ),
        (None, Some(ciphertext)) => {
            Value::parse_as(&ciphertext, content).or_raise();
            ciphertext
        }
        (None, None) if value::resembles_ciphertext(given) => raise(value::damaged()),
        (None, None) => raise(not_logged_in()),
    }
}

fn reveal<'a>(session: Session, stored: &[u8]) -> Cell<'a> {
    let (kind, plain) = open(session, stored);
    Cell::from_plaintext(kind, &plain)
}

/// A query comes out as text.
fn open(session: Session, stored: &[u8]) -> (Kind, Zeroizing<Vec<u8>>) {
    match session.open(stored).ok_or_else(Failure::other_keyring).or_raise() {
        (Content::Value(kind), plain) => (kind, plain),
        (Content::Query, plain) => (Kind::Text, Zeroizing::new(query_text(&plain).into())),
    }
}

/// A query in the query language. Of a plain query, that is its words with no operator among them.
fn query_text(plain: &[u8]) -> String {
    match QueryForm::decode(plain).or_raise() {
        (QueryForm::Syntax, text) => text.to_owned(),
        (QueryForm::Plain, text) => {
            let is_gap =
                |c: char| (c.is_ascii() && !c.is_ascii_alphanumeric()) || "“”„".contains(c);
            let words: Vec<_> = text.split(is_gap).filter(|word| !word.is_empty()).collect();
            words.join(" ").to_ascii_lowercase()
        }
    }
}

fn plain_kind(content: Content) -> Kind {
    match content {
        Content::Value(kind) => kind,
        Content::Query => Kind::Text,
    }
}
