use std::fs;
use std::io::{Cursor, Write};

use bsse_value::Settings;
use flate2::write::GzEncoder;

use super::*;

const PANTRY: &str =
    "id,Sent On,price,body\n7,2024-01-13,1234.5,\"tea, müsli\nand café\"\n9,,2,figs\n";
const PANTRY_READ: &str = "id:int8 sent_on:date price:numeric body:text \
                           / 7|2024-01-13|1234.5|tea, müsli\nand café / 9|NULL|2|figs";

/// The columns and rows, with each error in its row's place.
fn describe(reader: Result<Reader>, kinds: &[Kind]) -> String {
    let reader = match reader {
        Ok(reader) => reader,
        Err(error) => return error.to_string(),
    };
    let names = column_names(&reader.titles, &[]);
    let used = 0..names.len();
    let kinds: Vec<_> =
        used.map(|i| (i, kinds.get(i).copied().unwrap_or(reader.guess(i)))).collect();
    let mut columns: Vec<_> =
        kinds.iter().map(|&(i, kind)| (reader.column(i, kind), kind)).collect();
    let header: Vec<_> = kinds.iter().map(|(i, kind)| format!("{}:{kind}", names[*i])).collect();
    let mut lines = vec![header.join(" ")];
    for row in reader {
        let values = row.and_then(|row| {
            let print = |(column, kind): &mut (Column, Kind)| {
                let text = |value: Vec<u8>| kind.print(&value, &Settings::default()).unwrap();
                Ok(column.read(&row)?.map_or("NULL".into(), text))
            };
            columns.iter_mut().map(print).collect::<Result<Vec<_>>>()
        });
        lines.push(values.map_or_else(|error| error.to_string(), |values| values.join("|")));
    }
    lines.join(" / ")
}

fn read_with(bytes: impl Into<Vec<u8>>, options: &Options, kinds: &[Kind]) -> String {
    describe(Reader::new(Cursor::new(bytes.into()), options), kinds)
}

fn read(bytes: impl Into<Vec<u8>>) -> String {
    read_with(bytes, &Options::default(), &[])
}

/// A column of these values, without its header.
fn values(values: &[&str], options: &Options, kinds: &[Kind]) -> String {
    let options = Options { separator: Some(b'\t'), ..options.clone() };
    read_with(format!("v\n{}\n", values.join("\n")), &options, kinds).replacen("v:", "", 1)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_has(found: String, wanted: &[&str]) {
    assert!(wanted.iter().all(|part| found.contains(part)), "{found}");
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let marked = format!("\u{feff}{PANTRY}");
    let (start, end) = PANTRY.as_bytes().split_at(30);
    let encoded = [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        encoding_rs::WINDOWS_1252.encode(PANTRY).0.into_owned(),
        [gzip(start), gzip(end)].concat(),
    ];
    let body = "\"tea, müsli\nand café\"";
    let written = [
        PANTRY.to_owned(),
        marked.replace('\n', "\r\n"),
        PANTRY.replace('\n', "\r"),
        format!("ID;SENT ON;Price;Body\n7;13.01.2024;1.234,5;{body}\n9;;2;figs"),
        format!("sep=;\nid;sent on;price;body\n7;13-Jan-24;1 234,5;{body}\n9;;2;figs\n\x1a"),
        format!("id\tsent-on\tprice\tbody\n7\t1/13/2024\t1,234.5\t{body}\n9\t\t2\tfigs\n"),
        format!(
            "Pantry,,,\nAs of,May\n\nid , sent on,price,body,\n7,\"Jan. 13th, 2024\",1234.5,{body},\n,,,\n9, ,2,figs \n"
        ),
        PANTRY.replace("\n9", "\nid,Sent On,price,body\n9"),
        r#"{"id":7,"Sent On":"2024-01-13","price":1234.5,"body":"tea, m\u00fcsli\nand café"}

           {"body":"figs","price":2,"ID":9,"sent_on":null}"#
            .to_owned(),
    ];
    for bytes in encoded.into_iter().chain(written.map(String::into_bytes)) {
        assert_eq!(read(bytes.clone()), PANTRY_READ, "{}", bytes.escape_ascii());
    }
}

#[test]
fn what_reads_two_ways_is_refused_until_a_value_or_an_option_settles_it() {
    let unsaid = Options::default();
    assert_has(values(&["01/01/2024", "01/02/2024"], &unsaid, &[]), &["line 3: ", "--dates"]);
    assert_has(values(&["13/02/2024", "02/13/2024"], &unsaid, &[]), &["line 3: ", "unlike"]);
    assert_has(values(&["14/05/24"], &unsaid, &[]), &["line 2: ", "--dates"]);
    assert_eq!(
        values(&["01/02/2024", "13/02/2024"], &unsaid, &[]),
        "date / 2024-02-01 / 2024-02-13"
    );
    let american = Options { dates: Some(Spelling::Mdy), ..Options::default() };
    assert_eq!(values(&["01/02/2024"], &american, &[]), "date / 2024-01-02");

    for kinds in [&[][..], &[Kind::Int4], &[Kind::Float8]] {
        assert_has(values(&["5", "1.234"], &unsaid, kinds), &["line 3: ", "--decimal"]);
    }
    assert_eq!(values(&["1.234", "0.125"], &unsaid, &[]), "numeric / 1.234 / 0.125");
    assert_eq!(values(&["1.234", "-2,5"], &unsaid, &[]), "numeric / 1234 / -2.5");
    let german = Options { numbers: Some(Spelling::Comma), ..Options::default() };
    assert_eq!(values(&["1.234"], &german, &[]), "int8 / 1234");
    assert_eq!(read_with(r#"{"n":1.234}"#, &german, &[]), "n:numeric / 1.234");
}

#[test]
fn no_value_is_changed_to_fit_a_type() {
    let unsaid = Options::default();
    for code in
        ["007", "+4712345678", "555 123 456", "10.200.100.100", "(555)", "12E3", "1.2.10", "NaN"]
    {
        assert_eq!(values(&[code], &unsaid, &[]), format!("text / {code}"));
    }
    assert_eq!(values(&[" indented "], &unsaid, &[]), "text /  indented ");
    assert_has(values(&["12.0", "12.5"], &unsaid, &[Kind::Int4]), &["/ 12 / line 3: "]);
    assert_has(values(&["2024-01-02 09:00"], &unsaid, &[Kind::Date]), &["time of day"]);
    assert_eq!(
        read(r#"{"n":12345678901234567890.10,"s":"5","e":"","j":{"a":[1]},"b":true}"#),
        r#"n:numeric s:text e:text j:jsonb b:bool / 12345678901234567890.10|5||{"a": [1]}|t"#
    );
    let oslo = Options { time_zone: Some("Europe/Oslo".into()), ..Options::default() };
    assert_eq!(
        values(&["2024-07-01 9:00 AM", "2024-07-01T09:00:00Z"], &oslo, &[]),
        "timestamptz / 2024-07-01 07:00:00+00 / 2024-07-01 09:00:00+00"
    );
}

#[test]
fn damage_is_named_by_its_line_and_never_quoted() {
    for (bytes, complaint) in [
        (&b"a,b\nx,y\nx,secret\0\n"[..], "line 3: it is not UTF-8"),
        (b"\xef\xbb\xbfa,b\nx,secret\xe9\n", "line 2: it is not UTF-8"),
        (b"a,b\r\n\r\n\"x\r\nx\",y\r\nx,y,secret\r\nx,y\r\n", "line 5: the number of fields is 3"),
        (b"a,b\nx,y\nsecret\n", "line 3: the number of fields is 1"),
        (b"a,b\nx,y\nx,\"secret", "line 3: a quoted field"),
        (b"a,b\nx,y\nx,\"secret\nx,\"y\"\n", "line 3: a quoted field"),
        (b"1,secret\n2,y\n", "line 1: it seems to hold values"),
        (b"secret,078-05-1120\nx,y\n", "line 1: it seems to hold values"),
        (b"secret,GB33BUKB20201555\nx,y\n", "line 1: it seems to hold values"),
        (b"secret,Oslo\nx,Lund\ny,Oslo\n", "line 1: it seems to hold values"),
        (b"Kim,the secret is under the mat\nLee,hello\n", "line 1: it seems to hold values"),
        (b"{\"a\":1}\n\"secret\"\n", "line 2: it is not one whole JSON object"),
        (b"{\"a\":\"secret\",\"A\":2}\n", "twice"),
        (b"# secret\n{\"a\":1}\n", "line 1: it is not one whole JSON object"),
        (b"[{\"a\":\"secret\"}]", "JSON array"),
        (b"", "no header"),
    ] {
        let found = read(bytes);
        assert!(found.contains(complaint) && !found.contains("secret"), "{found}");
    }
    let zipped = gzip(PANTRY.as_bytes());
    let cut = Reader::new(Cursor::new(zipped[..zipped.len() - 9].to_vec()), &Options::default());
    assert!(matches!(cut, Err(Error::Io(_))));
}

#[test]
fn what_a_spreadsheet_adds_is_not_taken_for_data_unseen() {
    let unsaid = Options::default();
    assert_eq!(values(&["(20.75)", "1.5-"], &unsaid, &[]), "numeric / -20.75 / -1.5");
    assert_eq!(values(&["12\u{a0}000"], &unsaid, &[]), "int8 / 12000");
    let sums = "name,n\nTotal,1\nKim,2\nTotal,3\n";
    assert_has(read(sums), &["/ Total|1 / Kim|2 / line 4: it seems to be a total"]);
    let all = Options { header_line: Some(1), ..Options::default() };
    assert_has(read_with(sums, &all, &[]), &["/ Total|3"]);

    let reader = Reader::new(&b"Box,,Size\nx,5,y\nx,n/a,y\nx,6,7\n"[..], &unsaid).unwrap();
    assert_eq!(reader.notes, ["Line 1 leaves a column unnamed; see --header-line."]);
    assert_eq!([0, 1, 2].map(|i| reader.odd_one_out(i)), [None, Some(&Place::Line(3)), None]);
}

#[test]
fn a_second_row_of_the_header_is_not_taken_for_values() {
    let refused = "line 2: it seems to hold units or more titles";
    assert_has(read("box,weight\n,kg\nA,5\nB,6\n"), &["weight:int8 / ", refused, "/ A|5 / B|6"]);
    let grouped = "Who,,Where\nfirst,last,town\nKim,Berg,Oslo\n";
    assert_has(read(grouped), &[refused]);
    let second = Options { header_line: Some(2), ..Options::default() };
    assert_eq!(read_with(grouped, &second, &[]), "first:text last:text town:text / Kim|Berg|Oslo");

    let absent = Options { nulls: vec!["n/a".into()], ..Options::default() };
    assert_eq!(read_with("box,n\nA,n/a\nB,6\n", &absent, &[]), "box:text n:int8 / A|NULL / B|6");
    assert_eq!(read(",town\nKim,Oslo\nLee,Lund\n"), "column:text town:text / Kim|Oslo / Lee|Lund");
    assert_has(
        read("When,How did you hear of us?\n2024-01-13,A friend\n"),
        &["/ 2024-01-13|A friend"],
    );
}

#[test]
fn a_header_over_nothing_but_text_is_unsure() {
    let is_unsure = |text: &'static str, header_line| {
        let options = Options { header_line, ..Options::default() };
        Reader::new(text.as_bytes(), &options).unwrap().is_header_unsure()
    };
    assert!(is_unsure("Kim,Oslo\nLee,Lund\n", None));
    assert!(!is_unsure("Kim,Oslo\nLee,Lund\n", Some(1)));
    assert!(!is_unsure("name,age\nLee,41\n", None));
}

#[test]
fn options_say_what_the_file_does_not() {
    let options = Options {
        encoding: Encoding::for_label(b"koi8-r"),
        columns: vec!["n".into(), "size".into(), "rest".into()],
        nulls: vec!["NA".into()],
        no_quotes: true,
        short_rows: true,
        ..Options::default()
    };
    let found = read_with(b"1,\"big\" \xc4\xc1\nNA,x\n", &options, &[]);
    assert_eq!(found, "n:int8 size:text rest:text / 1|\"big\" да|NULL / NULL|x|NULL");
    let options = Options { header_line: Some(2), ..Options::default() };
    assert_eq!(
        read_with("a,b\nsort,2024\nx,y\n", &options, &[]),
        "sort_2:text column_2024:text / x|y"
    );
}

#[test]
fn rows_past_the_sample_are_held_to_it() {
    let many = |line: &str| line.repeat(SAMPLE_ROWS);
    assert_has(read(format!("a,b\n{}x,y\n", many("1,y\n"))), &["line 1002: ", "--type"]);
    let late = format!("{}{{\"b\":2}}\n", many("{\"a\":1}\n"));
    assert_has(read(late.clone()), &["line 1001: ", "--columns"]);
    let announced = Options { columns: vec!["b".into()], ..Options::default() };
    assert!(read_with(late, &announced, &[]).ends_with(" / 2|NULL"));
}

#[test]
fn any_text_survives_being_written_as_csv() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..200 {
        let separator = random.choice(*b",;\t|").unwrap();
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["a", "b", "c"]).unwrap();
        let mut expected = "a:text b:text c:text".to_owned();
        for _ in 0..random.usize(1..6) {
            let marks = [",", ";", "\t", "|", "\"", "\n", "\r\n", " ", "é", "\\"];
            let row = [(); 3].map(|()| {
                let text = (0..random.usize(..5)).map(|_| random.choice(marks).unwrap());
                text.chain(["x"]).collect::<String>()
            });
            writer.write_record(&row).unwrap();
            expected += &format!(" / {}", row.join("|"));
        }
        assert_eq!(read(writer.into_inner().unwrap()), expected);
    }
}

#[test]
fn damaged_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let json = "{\"a\":\"1-Jan-24\",\"b\":[1.5]}\n";
    for _ in 0..600 {
        let mut bytes = random.choice([PANTRY, json, MBOX]).unwrap().as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..bytes.len());
            bytes[place] = *random.choice(b"\",\n\r\0\xff\xc3 -.:{").unwrap();
        }
        bytes.truncate(random.usize(..2 * bytes.len()));
        let Ok(reader) = Reader::new(Cursor::new(bytes), &Options::default()) else { continue };
        let width = reader.titles.len();
        let mut columns: Vec<_> = (0..width).map(|i| reader.column(i, reader.guess(i))).collect();
        for row in reader.flatten() {
            assert_eq!(row.cells.len(), width);
            columns.iter_mut().for_each(|column| drop(column.read(&row)));
        }
    }
}

const MBOX: &str = "From kim@example.com Mon May 14 09:00:00 2001
Message-ID: <1@example.com>
Date: Mon, 14 May 2001 11:00:00 +0200
From: Kim <kim@example.com>
To: ana@example.com
Cc: Bo <bo@example.com>
Subject: =?iso-8859-1?q?Caf=E9?=
Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/plain; charset=windows-1252
Content-Transfer-Encoding: quoted-printable

>From today, =805.
--b
Content-Type: application/pdf
Content-Disposition: attachment

menu
--b--

From ana@example.com Tue May 15 09:00:00 2001
From: ana@example.com
Content-Type: text/html

<b>Too dear</b>
";

#[test]
fn an_mbox_and_a_maildir_give_the_same_rows() {
    let expected = "message_id:text sent_at:timestamptz sender:text recipients:text subject:text \
                    body:text / 1@example.com|2001-05-14 09:00:00+00|kim@example.com|\
                    ana@example.com, bo@example.com|Café|From today, €5. / \
                    NULL|NULL|ana@example.com|NULL|NULL|Too dear";
    assert_eq!(read(MBOX), expected);
    assert_eq!(read(gzip(MBOX.replace('\n', "\r\n").as_bytes())), expected);
    assert_has(read(MBOX.replace(">From today", "From today")), &["message 2: ", ">From"]);

    let folder = tempfile::tempdir().unwrap();
    let open = || describe(Reader::open(folder.path(), &Options::default()), &[]);
    assert_has(open(), &["Maildir"]);
    let messages = MBOX.split("\n\nFrom ").map(|text| text.split_once('\n').unwrap().1);
    let files = ["new/1.host", ".Sent/cur/2.host:2,S", "tmp/3.host"];
    for (file, message) in files.iter().zip(messages.cycle()) {
        let file = folder.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, message.replace(">From", "From")).unwrap();
    }
    assert_eq!(open(), expected);
}
