//! From a stream's bytes to its text.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const HEAD_LEN: u64 = 256 << 10;

/// A stream whose start can be looked at, since a pipe cannot be read twice.
pub struct Peeked {
    pub head: Vec<u8>,
    tail: Box<dyn Read>,
}

impl Peeked {
    pub fn new(mut input: impl Read + 'static) -> io::Result<Self> {
        let mut head = Vec::new();
        input.by_ref().take(HEAD_LEN).read_to_end(&mut head)?;
        // A terminal would wait for more after its end.
        let has_ended = (head.len() as u64) < HEAD_LEN;
        Ok(Self { head, tail: if has_ended { Box::new(io::empty()) } else { Box::new(input) } })
    }

    pub fn unzipped(self) -> io::Result<Self> {
        match self.head[..] {
            [0x1f, 0x8b, ..] => Self::new(MultiGzDecoder::new(self.whole())),
            _ => Ok(self),
        }
    }

    /// As UTF-8. Of the detector's guesses only Windows-1252 is taken: a wrong one would garble
    /// the text unseen, whereas bytes that are left alone are refused by their line.
    pub fn decoded(
        self,
        named: Option<&'static Encoding>,
        notes: &mut Vec<String>,
    ) -> io::Result<Self> {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&self.head, false);
        let is_open = named.is_none() && Encoding::for_bom(&self.head).is_none();
        let guessed = Some(detector.guess(None, Utf8Detection::Allow))
            .filter(|&guess| is_open && guess == WINDOWS_1252)
            .inspect(|_| notes.push("Read the text as Windows-1252; see --encoding.".into()));
        let text = DecodeReaderBytesBuilder::new()
            .encoding(named.or(guessed).filter(|&encoding| encoding != UTF_8))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.whole());
        Self::new(text)
    }

    pub fn whole(self) -> impl BufRead {
        BufReader::new(Cursor::new(self.head).chain(self.tail))
    }
}
