use bsse_rewrite::{Format, Intent};
use bsse_value::Kind;

use super::*;
use crate::message::put_value;

/// `COPY t (id, tag) FROM STDIN`, where `tag` is protected.
fn copy(format: Format) -> Copy {
    let csv = matches!(format, Format::Csv);
    let slot = Slot {
        kind: Kind::Text,
        array: false,
        source: None,
        exact: false,
        intent: Intent::Store(None),
    };
    Copy {
        from: true,
        columns: vec![None, Some(slot)],
        names: vec!["id".into(), "tag".into()],
        format,
        delimiter: if csv { b',' } else { b'\t' },
        null: if csv { "" } else { "\\N" }.into(),
        header: false,
        quote: b'"',
        escape: b'"',
        force_quote: vec![false; 2],
        force_not_null: vec![false; 2],
        force_null: vec![false; 2],
    }
}

/// Puts each protected field in angle brackets. Where the stream is split must make no difference.
fn bracket(copy: &Copy, data: &[u8]) -> Result<Vec<u8>, Failure> {
    let run = |size| {
        let replace: Replace = &mut |_, _, field| Ok([b"<", field, b">"].concat());
        let (mut transcoder, mut out) = (Transcoder::new(copy.clone(), 100), Vec::new());
        for chunk in data.chunks(size) {
            out.extend(transcoder.feed(chunk, replace)?);
        }
        transcoder.finish(replace).map(|last| [out, last].concat())
    };
    let whole = run(data.len());
    (1..data.len()).for_each(|size| assert_eq!(run(size), whole, "in chunks of {size}"));
    whole
}

fn bracketed(copy: &Copy, data: &str) -> String {
    String::from_utf8(bracket(copy, data.as_bytes()).unwrap()).unwrap()
}

#[test]
fn text_fields_are_unescaped_and_nothing_follows_the_end_marker() {
    let data = "1\t\\101\\x42\\q\\\\\\\n\\t\r\n\\N\t\\N\n3\t\n\\.\n4\tlate\n";
    assert_eq!(bracketed(&copy(Format::Text), data), "1\t<ABq\\\\\\n\\t>\n\\N\t\\N\n3\t<>\n");
}

#[test]
fn no_row_of_csv_is_dropped_behind_an_end_marker() {
    assert_eq!(bracketed(&copy(Format::Csv), "1,a\n\\.\n"), "1,<a>\n");
    assert_eq!(bracket(&copy(Format::Csv), b"1,a\n\\.\n2,b\n").unwrap_err().code.0, *b"22P04");
}

#[test]
fn csv_fields_are_unquoted() {
    let data = "6,\"elk, \"\"red\"\"\r\n\"\r\n7,\n\"8\",\"\"\n9,a\"b\"c";
    let expected = "6,\"<elk, \"\"red\"\"\r\n>\"\n7,\n\"8\",<>\n9,<abc>\n";
    assert_eq!(bracketed(&copy(Format::Csv), data), expected);

    let escaping = Copy { escape: b'\\', ..copy(Format::Csv) };
    assert_eq!(bracketed(&escaping, "1,\"\\\"\n\\\\\"\n"), "1,\"<\\\"\n\\\\>\"\n");
    let not_null = Copy { force_not_null: vec![false, true], ..copy(Format::Csv) };
    assert_eq!(bracketed(&not_null, "1,\n"), "1,<>\n");
    let null = Copy { force_null: vec![false, true], ..copy(Format::Csv) };
    assert_eq!(bracketed(&null, "1,\"\"\n"), "1,\"\"\n");
}

#[test]
fn a_first_line_that_is_no_header_is_not_sent() {
    let headed = Copy { header: true, ..copy(Format::Csv) };
    assert_eq!(bracketed(&headed, "id,\"tag\"\r\n2,b\n"), "id,\"tag\"\n2,<b>\n");
    assert_eq!(bracketed(&headed, "1,a\n2,b\n"), "\n2,<b>\n");
}

#[test]
fn binary_fields_are_replaced() {
    let stream = |field: &[u8]| {
        let mut data = binary::HEADER.to_vec();
        for value in [Some(field), None] {
            data.extend([0, 2]);
            put_value(&mut data, Some(&[0, 0, 0, 1]));
            put_value(&mut data, value);
        }
        [data, vec![0xff; 2]].concat()
    };
    assert_eq!(bracket(&copy(Format::Binary), &stream(b"a")), Ok(stream(b"<a>")));
    assert!(bracket(&copy(Format::Binary), &stream(b"a")[..30]).is_err());
}

#[test]
fn rows_of_the_wrong_shape_are_refused() {
    let long = format!("1,{}", "a".repeat(200));
    for data in ["a\n", "1,a,b\n", "1,\"a\n", "1,a\rb\n", &long] {
        assert!(bracket(&copy(Format::Csv), data.as_bytes()).is_err(), "{data}");
    }
}

#[test]
fn the_limit_on_a_row_holds_however_the_stream_is_split() {
    let row = |length: usize| format!("1,{}\n", "a".repeat(length - 2));
    assert!(bracket(&copy(Format::Csv), row(100).as_bytes()).is_ok());
    let refusal = bracket(&copy(Format::Csv), row(101).as_bytes()).unwrap_err();
    assert_eq!(refusal.code, Code::PROGRAM_LIMIT_EXCEEDED);
}

#[test]
fn a_line_is_not_read_past_the_first_field_too_many() {
    let refusal = bracket(&copy(Format::Csv), b",,,,\r,\n").unwrap_err();
    assert!(refusal.message.ends_with("more fields than the 2 columns"));
}
