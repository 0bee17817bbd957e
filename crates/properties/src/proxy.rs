//! What the proxy reads of PostgreSQL's protocol.

use std::io::Write;
use std::os::unix::net::UnixStream;

use bsse_crypto::Key;
use bsse_proxy::array;
use bsse_proxy::codec::Codec;
use bsse_proxy::copy::{Replace, Transcoder};
use bsse_proxy::link::{Link, Socket};
use bsse_proxy::message::{Bind, Format, Message};
use bsse_proxy::scram::Verifier;
use bsse_proxy::startup::Request;
use bsse_proxy::types::Types;
use bsse_rewrite::{Copy, Intent, Slot};
use bsse_value::Kind;

use crate::{Property, lines, pick};

/// However a stream is cut, its messages are those that a naive reader finds.
pub const FRAMING: Property = Property {
    check: framing,
    examples: || vec![b"\x02Q\0\0\0\x0dSELECT 1\0S\0\0\0\x04d\0\0\0\x06ab".into()],
};

/// A Bind and an error read the same once they are written again.
pub const MESSAGE: Property = Property {
    check: message,
    examples: || {
        let bind = b"p\0s\0\0\x01\0\x01\0\x02\0\0\0\x02ab\xff\xff\xff\xff\0\x01\0\0";
        vec![bind.into(), b"SERROR\0C42601\0Mbad\0P7\0Hretry\0\0".into()]
    },
};

/// A client is shown no encrypted type and as many columns as were sent; logged out, it is given no
/// encrypted value in binary. An input is a description's length, the description, and a row.
pub const RESULT: Property = Property {
    check: result,
    examples: || {
        let columns = [(ENCRYPTED, 0), (ENCRYPTED + 1, 0), (23, 1), (ENCRYPTED, 1)];
        let description =
            columns.iter().fold(Message::new(b'T').count(4), |out, &(oid, format)| {
                out.string("a").bytes(&[0; 6]).u32(oid).bytes(&[0xff; 6]).count(format)
            });
        let values: [Option<&[u8]>; 4] = [Some(b"a"), Some(b"{a,NULL}"), Some(&[0; 4]), None];
        let row = values.into_iter().fold(Message::new(b'D').count(4), Message::value);
        vec![[&[description.body.len() as u8], &description.body[..], &row.body].concat()]
    },
};

/// The server gets the client's role and database and no ticket; no proof meets a decoy.
pub const STARTUP: Property = Property {
    check: startup,
    examples: || {
        let packets = "user\0ana\0database\0db\0bsse.session\0t\0client_encoding\0utf-8\0\0
            user\0é\0options\0-c a=b\\ c -c bsse.session=t --d=e\0_pq_.x\0y\0replication\0off\0\0";
        [lines(&[0, 3, 0, 0], packets), lines(&[], "n,,n=,r=nonce")].concat()
    },
};

/// Every element is replaced, nothing else of it is copied, and what is written reads back.
pub const ARRAY: Property = Property {
    check: |input| text_array(input) | binary_array(input),
    examples: || {
        let literals = r#"{ a , "b,c" ,null, "null", d e ,"",\"}
            [0:1][1:1]={{é},{"q\"\\"}}"#;
        let binary = [2, 1, 25, 1, 1, 2, 0, u32::MAX, 4, 7].map(u32::to_be_bytes).concat();
        [lines(&[], literals), vec![binary]].concat()
    },
};

/// Where a stream is cut makes no difference, and what is sent reads as the replaced fields.
pub const COPY: Property = Property {
    check: copy,
    examples: || {
        let streams: [&[u8]; 4] = [
            b"\0\0\x01a\t\\101\\x42\\q\\\\\\\n\\t\tb\r\n\\N\t\\N\t\n\\.\nlate\n",
            b"\x01\x01\x02a,b,c\n\"elk, \"\"red\"\"\r\n\",6,\r\n\"\",\"8\",a\"b\"c",
            b"\x01\x06\x03\"\\\"\n\\\\\";;x\n",
            b"\x02\0\x04PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x03\0\0\0\x01a\0\0\0\0\xff\xff\xff\xff\xff\xff",
        ];
        streams.map(Vec::from).into()
    },
};

const LIMIT: usize = 100;

/// The OID of `bsse_int4`. Its array has the next.
const ENCRYPTED: u32 = 0x8000;

fn framing(input: &[u8]) -> bool {
    let [size, stream @ ..] = input else { return false };
    let (mut expected, mut rest, mut is_sound) = (Vec::new(), stream, true);
    while let [tag, a, b, c, d, ref after @ ..] = *rest {
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        is_sound = (4..=LIMIT + 4).contains(&length);
        let Some(body) = is_sound.then(|| after.get(..length - 4)).flatten() else { break };
        expected.push((tag, body.to_vec()));
        rest = &after[body.len()..];
    }

    let (ours, mut theirs) = UnixStream::pair().unwrap();
    let (mut link, mut received) = (Link::new(Socket::Unix(ours), "client"), Vec::new());
    link.unblock(LIMIT).unwrap();
    let outcome = stream.chunks(1 + usize::from(*size)).try_for_each(|chunk| {
        theirs.write_all(chunk).unwrap();
        link.readable = true;
        while let Some(message) = link.try_receive()? {
            received.push((message.tag, message.body.to_vec()));
        }
        Ok::<_, bsse_wire::Failure>(())
    });
    assert_eq!((received, outcome.is_ok()), (expected, is_sound));
    is_sound
}

fn message(input: &[u8]) -> bool {
    let message = Message::new(b'E').bytes(input);
    let moved = message.at(Some(3));
    assert_eq!((moved.failure(), moved.field(b'P')), (message.failure(), Some("3".to_owned())));
    let Ok(bind) = Bind::read(&message) else { return message.field(b'M').is_some() };
    let written = bind.message();
    let again = Bind::read(&written).unwrap();
    assert_eq!((again.portal, again.statement), (bind.portal, bind.statement));
    assert_eq!((again.parameters, again.result_formats), (bind.parameters, bind.result_formats));
    true
}

fn result(input: &[u8]) -> bool {
    let [length, rest @ ..] = input else { return false };
    let Some((description, row)) = rest.split_at_checked(usize::from(*length)) else {
        return false;
    };
    let names = ["bsse_int4", &ENCRYPTED.to_string(), &(ENCRYPTED + 1).to_string(), "public"];
    let types = Types::from_rows(&vec![names.map(String::from).into()]);
    let codec = Codec { types: types.into(), ..Codec::default() };
    let [description, row] = [description, row].map(|body| Message::new(0).bytes(body));
    let Ok((shown, shape)) = codec.describe(&description) else { return false };
    let (again, none) = codec.describe(&shown).unwrap();
    assert_eq!(again.body, shown.body);
    assert_eq!(codec.open_row(&none, row.clone()).unwrap().body, row.body);

    let Ok(opened) = codec.open_row(&shape, row.clone()) else { return false };
    assert_eq!(opened.body.get(..2), row.body.get(..2));
    let (mut columns, mut values) = (description.reader(), opened.reader());
    for _ in 0..columns.count().unwrap().min(values.count().unwrap_or(0)) {
        let (_, fields) = (columns.string(), columns.take(18).unwrap());
        let is_sealed_binary = fields[6..10] == ENCRYPTED.to_be_bytes() && fields[17] == 1;
        assert!(values.value().ok().flatten().is_none() || !is_sealed_binary);
    }
    true
}

fn startup(input: &[u8]) -> bool {
    let (text, decoy) = (String::from_utf8_lossy(input), Verifier::decoy(&Key::random(), "ana"));
    if let Some(challenge) = decoy.challenge("SCRAM-SHA-256", &text, None) {
        let nonce = challenge.message.split(',').next().unwrap().to_owned();
        assert_eq!(challenge.verify(&format!("c=biws,{nonce},p={}=", "A".repeat(43))), None);
        return true;
    }
    let Ok(request) = Request::parse(input) else { return false };
    let sent = Request::parse(&request.packet).unwrap();
    assert_eq!((sent.role, sent.database, sent.ticket), (request.role, request.database, None));
    assert!(sent.negotiation.is_none());
    true
}

fn text_array(input: &[u8]) -> bool {
    let read = |literal: &str| {
        let mut elements = Vec::new();
        let copy = array::map_text(literal, |element| {
            elements.push(element.to_owned());
            Ok(element.to_owned())
        });
        copy.ok().map(|copy| (copy, elements))
    };
    let literal = String::from_utf8_lossy(input);
    let Some((copy, elements)) = read(&literal) else { return false };
    assert_eq!(read(&copy), Some((copy.clone(), elements.clone())));
    assert_eq!(read(&array::literal(&elements)).unwrap().1, elements);
    let hidden = array::map_text(&literal, |_| Ok("#".to_owned())).unwrap();
    let shape = hidden[hidden.find('{').unwrap()..].replace("NULL", "");
    assert_eq!(shape.replace(['{', ',', '}'], ""), "#".repeat(elements.len()));
    true
}

fn binary_array(input: &[u8]) -> bool {
    let Ok(doubled) = array::map_binary(input, 17, |element| Ok(element.repeat(2))) else {
        return false;
    };
    let halve = |element: &[u8]| Ok(element[element.len() / 2..].to_vec());
    let back = array::map_binary(&doubled, array::element_type(input).unwrap(), halve);
    assert_eq!(back.as_deref(), Ok(input));
    true
}

/// Three columns, of which the first and the last are protected.
fn options(format: u8, flags: u8) -> Copy {
    use bsse_rewrite::Format::{Binary, Csv, Text};
    let (format, flag) = (*pick(&[Text, Csv, Binary], format), |bit: u8| flags >> bit & 1 == 1);
    let (delimiter, null) = if format == Csv { (b',', "") } else { (b'\t', "\\N") };
    let slot = Slot {
        kind: Kind::Text,
        array: false,
        source: None,
        exact: false,
        intent: Intent::Store(None),
    };
    Copy {
        from: !flag(7),
        columns: vec![Some(slot.clone()), None, Some(slot)],
        names: ["a", "b", "c"].map(String::from).into(),
        format,
        header: flag(0),
        delimiter: if flag(1) { b';' } else { delimiter },
        quote: b'"',
        escape: if flag(2) { b'\\' } else { b'"' },
        null: if flag(3) { "n" } else { null }.into(),
        force_quote: vec![flag(4); 3],
        force_not_null: vec![flag(5) && format == Csv; 3],
        force_null: vec![flag(6) && format == Csv; 3],
    }
}

fn copy(input: &[u8]) -> bool {
    let [format, flags, size, stream @ ..] = input else { return false };
    let bracket = |field: &[u8]| [b"<", field, b">"].concat();
    let run = |stream: &[u8], size: usize, limit| {
        let mut transcoder = Transcoder::new(options(*format, *flags), limit);
        let (mut out, mut fields) = (Vec::new(), Vec::new());
        let replace: Replace = &mut |_, _: Format, field| {
            fields.push(field.to_vec());
            Ok(bracket(field))
        };
        for chunk in stream.chunks(size) {
            out.extend(transcoder.feed(chunk, replace).ok()?);
        }
        out.extend(transcoder.finish(replace).ok()?);
        Some((out, fields))
    };
    let whole = run(stream, usize::MAX, LIMIT);
    assert_eq!(whole, run(stream, 1 + usize::from(*size), LIMIT));
    let Some((sent, fields)) = whole else { return false };
    let (_, again) = run(&sent, usize::MAX, usize::MAX).unwrap();
    assert_eq!(again, fields.iter().map(|field| bracket(field)).collect::<Vec<_>>());
    true
}
