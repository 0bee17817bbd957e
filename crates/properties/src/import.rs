//! The files that `bsse import` reads.

use std::io::{self, Cursor, Read};

use bsse_import::{Options, Reader};

use crate::Property;

/// Each value is one of its column's type, and how the bytes arrive makes no difference.
pub const FILE: Property = Property {
    check: file,
    examples: || {
        let files = [
            "id,name,price,day\r\n1,\"elk, \"\"red\"\"\",\"1,200.5\",2001-05-14\r\n2,,3,2001-05-15\r\n",
            "\u{feff}sep=;\na;b\n1,5;31.12.2001\n2;01.01.2002\n",
            "a\tb\ntrue\t1-Jan-24\n",
            "{\"a\":\"2001-05-14T09:00:00Z\",\"b\":[1.5]}\n{\"a\":null,\"b\":{}}\n",
            "From kim@example.com Mon May 14 09:00:00 2001\nDate: Mon, 14 May 2001 11:00:00 +0200\n\
             From: Kim <kim@example.com>\nSubject: =?iso-8859-1?q?Caf=E9?=\n\n>From here\n",
        ];
        files.map(|file| [b"\0", file.as_bytes()].concat()).into()
    },
};

/// A pipe that gives a few bytes at a time.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.1);
        self.0.read(&mut buffer[..most])
    }
}

fn file(input: &[u8]) -> bool {
    let [choice, bytes @ ..] = input else { return false };
    let (no_quotes, short_rows) = (choice & 1 == 1, choice & 2 == 2);
    let options = Options { no_quotes, short_rows, ..Options::default() };
    let read = |most| {
        let reader = Reader::new(Trickle(Cursor::new(bytes.to_vec()), most), &options).ok()?;
        let kinds = (0..reader.titles.len()).map(|index| (index, reader.guess(index)));
        let mut columns: Vec<_> = kinds.map(|(i, kind)| (kind, reader.column(i, kind))).collect();
        let mut values = Vec::new();
        for row in reader.flatten() {
            for (kind, column) in &mut columns {
                let value = column.read(&row).ok().flatten();
                assert!(value.iter().all(|value| kind.receive(value).is_ok()));
                values.push(value);
            }
        }
        Some(values)
    };
    let whole = read(usize::MAX);
    assert_eq!(whole, read(1 + usize::from(choice / 4)));
    whole.is_some()
}
