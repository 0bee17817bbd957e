//! A Bloom filter that shows nothing without a trapdoor, after Goh's *Secure Indexes*.
//!
//! A word's bits come from AES under its trapdoor and the filter's own nonce, so they differ from
//! filter to filter. Blinding words fill every filter to its capacity, so the number of bits set
//! does not depend on the number of words.

use core::fmt;

use aes::{
    Aes128Enc,
    cipher::{BlockCipherEncrypt, KeyInit},
};
use zeroize::Zeroizing;

use crate::{DeviceKey, Error, KeyId, Trapdoor, claim, put, read_text, words, write_text};

const PREFIX: &str = "bloom:";
const VERSION: u8 = 1;
const HEADER_LEN: usize = 1 + 16 + 3 + size_of::<Nonce>();

type Nonce = [u8; 12];

/// How many bits a filter has, and how many of them a word sets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    bits: u16,
    hashes: u8,
}

/// A well-formed filter: a value of type `bsse_bloom`. It displays as that type's text form.
#[derive(Debug, Clone, Copy)]
pub struct Filter<'a> {
    bytes: &'a [u8],
    key: KeyId,
    shape: Shape,
    nonce: Nonce,
}

impl Shape {
    /// Ten words, and about one false match in 400.
    pub const DEFAULT: Self = Self { bits: 128, hashes: 9 };

    const LARGEST: Self = Self { bits: 4096, hashes: 32 };

    /// Checks that a filter can have this shape.
    pub fn new(bits: i32, hashes: i32) -> Result<Self, Error> {
        let fits = (64..=Self::LARGEST.bits.into()).contains(&bits)
            && bits % 8 == 0
            && (1..=Self::LARGEST.hashes.into()).contains(&hashes);
        fits.then_some(Self { bits: bits as u16, hashes: hashes as u8 }).ok_or(Error::Shape)
    }

    /// The filter's length.
    pub const fn bits(self) -> u16 {
        self.bits
    }

    /// How many bits a word sets, some of which may coincide.
    pub const fn hashes(self) -> u8 {
        self.hashes
    }

    /// How many distinct words a filter holds: `bits · ln 2 / hashes`, rounded, which sets about
    /// half of the bits.
    pub const fn capacity(self) -> usize {
        let (bits, hashes) = (self.bits as u32, self.hashes as u32);
        ((693 * bits + 500 * hashes) / (1000 * hashes)) as usize
    }

    /// The length of a filter in bytes, with its header.
    pub const fn filter_len(self) -> usize {
        HEADER_LEN + self.bits as usize / 8
    }

    /// Its three bytes, as keys and filters hold them.
    #[doc(hidden)]
    pub fn encode(self) -> [u8; 3] {
        let [high, low] = self.bits.to_be_bytes();
        [high, low, self.hashes]
    }

    /// Undoes [`Shape::encode`].
    #[doc(hidden)]
    pub fn decode([high, low, hashes]: [u8; 3]) -> Result<Self, Error> {
        Self::new(u16::from_be_bytes([high, low]).into(), hashes.into())
    }

    /// An endless run of bits, each as a byte's index and a mask: the AES-CTR key stream, 16 bits at
    /// a time, scaled to the filter's length.
    ///
    /// Double hashing would save a block. But in a filter this small it has so few outcomes that
    /// unrelated words collide, and false matches far exceed what independent bits give.
    fn positions(self, key: &[u8; 16], nonce: Nonce) -> impl Iterator<Item = (usize, u8)> {
        let cipher = Aes128Enc::new(key.into());
        (0u32..).flat_map(move |counter| {
            let mut block = aes::Block::default();
            put(&mut block, &[&nonce, &counter.to_be_bytes()]);
            cipher.encrypt_block(&mut block);
            core::array::from_fn::<_, 8, _>(|i| {
                let draw = u16::from_be_bytes([block[2 * i], block[2 * i + 1]]);
                let bit = (u32::from(draw) * u32::from(self.bits)) >> 16;
                (bit as usize / 8, 0x80 >> (bit % 8))
            })
        })
    }
}

impl DeviceKey {
    /// Builds the filter of the [`words`] of `text` in `buffer`, which needs [`Shape::filter_len`]
    /// bytes. It asks `random` for 12 bytes, and then for 16.
    pub fn filter<'a>(
        &self,
        text: &str,
        mut random: impl FnMut(&mut [u8]),
        buffer: &'a mut [u8],
    ) -> Result<Filter<'a>, Error> {
        let (shape, capacity) = (self.shape, self.shape.capacity());
        let (mut nonce, mut blinding) = (Nonce::default(), Zeroizing::new([0; 16]));
        random(&mut nonce);
        random(&mut *blinding);

        let bytes = claim(buffer, shape.filter_len())?;
        let bits = put(bytes, &[&[VERSION], &self.id, &shape.encode(), &nonce]);
        let mut insert = |key: &[u8; 16], words: usize| {
            let positions = shape.positions(key, nonce).take(words * usize::from(shape.hashes));
            positions.for_each(|(byte, mask)| bits[byte] |= mask);
        };
        let (all, mut room) = (words(text.as_bytes()), capacity);
        for (place, word) in all.clone().enumerate() {
            // A repeat sets no new bit. If it took the place of a blinding word, that would show.
            if !all.clone().take(place).any(|earlier| earlier == word) {
                room = room.checked_sub(1).ok_or(Error::TooManyWords { capacity })?;
                insert(&self.trapdoor(word).0, 1);
            }
        }
        insert(&blinding, room);
        Ok(Filter { bytes, key: self.id, shape, nonce })
    }
}

impl<'a> Filter<'a> {
    /// No filter is longer, in bytes.
    pub const MAX_LEN: usize = Shape::LARGEST.filter_len();

    /// Reads the binary form.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let [VERSION, rest @ ..] = bytes else { return Err(Error::Filter) };
        let (&key, rest) = rest.split_first_chunk().ok_or(Error::Filter)?;
        let (&shape, rest) = rest.split_first_chunk().ok_or(Error::Filter)?;
        let (&nonce, bits) = rest.split_first_chunk().ok_or(Error::Filter)?;
        let shape = Shape::decode(shape)?;
        if bytes.len() != shape.filter_len() {
            let found = bits.len().saturating_mul(8);
            return Err(Error::FilterLength { stated: shape.bits, found });
        }
        Ok(Self { bytes, key, shape, nonce })
    }

    /// Reads the text form into `buffer`.
    pub fn parse_text(text: &str, buffer: &'a mut [u8]) -> Result<Self, Error> {
        Self::parse(read_text(text, PREFIX, buffer).ok_or(Error::Filter)?)
    }

    /// The device key that it claims to be of. Nothing authenticates a filter.
    pub fn key(&self) -> KeyId {
        self.key
    }

    /// Its shape.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The binary form.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The bits, after the header.
    pub fn bits(&self) -> &'a [u8] {
        &self.bytes[HEADER_LEN..]
    }

    /// True if the filter holds the trapdoor's word, and now and then if it does not. The trapdoor
    /// must be of [`Filter::key`].
    pub fn may_hold(&self, trapdoor: &Trapdoor) -> bool {
        let positions = self.shape.positions(&trapdoor.0, self.nonce);
        positions.take(self.shape.hashes.into()).all(|(byte, mask)| self.bits()[byte] & mask != 0)
    }
}

impl fmt::Display for Filter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_text(f, PREFIX, self.bytes)
    }
}
