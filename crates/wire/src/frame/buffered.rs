//! Buffering for a stream that carries passwords and keys.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use bsse_crypto::Zeroizing;

const CAPACITY: usize = 8 << 10;

/// Like [`io::BufReader`], but keeps no copy of what it has handed on.
pub struct Buffered<S> {
    stream: S,
    buffer: Zeroizing<Vec<u8>>,
    unread: Range<usize>,
}

impl<S> Buffered<S> {
    /// With nothing read yet.
    pub fn new(stream: S) -> Self {
        Self { stream, buffer: Zeroizing::new(vec![0; CAPACITY]), unread: 0..0 }
    }

    /// The stream, to write to.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.stream
    }
}

impl<S: Read> Read for Buffered<S> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() && out.len() >= CAPACITY {
            return self.stream.read(out);
        }
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}

impl<S: Read> BufRead for Buffered<S> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            self.unread = 0..self.stream.read(&mut self.buffer)?;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    fn consume(&mut self, len: usize) {
        self.buffer[self.unread.clone()][..len].fill(0);
        self.unread.start += len;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_handed_on_and_none_is_kept() {
        let bytes: Vec<u8> = (1..=255).cycle().take(3 * CAPACITY + 7).collect();
        for step in [1, 5, CAPACITY - 1, CAPACITY, 2 * CAPACITY] {
            let (mut stream, mut read) = (Buffered::new(&bytes[..]), vec![0; bytes.len()]);
            for chunk in read.chunks_mut(step) {
                stream.read_exact(chunk).unwrap();
            }
            assert_eq!(read, bytes);
            assert_eq!(*stream.buffer, [0; CAPACITY]);
        }
    }
}
