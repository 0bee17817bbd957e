//! `inet` and `cidr`: an address and the length of its network prefix.

use std::net::IpAddr;

use crate::text::split_digits;
use crate::{Error, Kind};

// The family field of the binary format.
const V4: u8 = 2;
const V6: u8 = 3;

#[derive(Debug)]
pub(crate) struct Inet {
    family: u8,
    prefix: u8,
    address: Vec<u8>,
}

impl Inet {
    /// Reads a full address with an optional `/prefix`.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        const SYNTAX: Error = Error::Syntax(Kind::Inet);

        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let (family, bits, address) = match address.parse().map_err(|_| SYNTAX)? {
            IpAddr::V4(address) => (V4, 32, address.octets().to_vec()),
            IpAddr::V6(address) => (V6, 128, address.octets().to_vec()),
        };
        let prefix = match prefix.map(split_digits) {
            None => bits,
            Some((digits, "")) if digits == "0" || !digits.starts_with('0') => {
                digits.parse().ok().filter(|prefix| *prefix <= bits).ok_or(SYNTAX)?
            }
            Some(_) => return Err(SYNTAX),
        };
        Ok(Self { family, prefix, address })
    }

    pub(crate) fn decode(plain: &[u8]) -> Result<Self, Error> {
        match *plain {
            [family @ V4, prefix @ ..=32, _is_cidr, len @ 4, ref address @ ..]
            | [family @ V6, prefix @ ..=128, _is_cidr, len @ 16, ref address @ ..]
                if address.len() == usize::from(len) =>
            {
                Ok(Self { family, prefix, address: address.to_vec() })
            }
            _ => Err(Error::Malformed(Kind::Inet)),
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [&[self.family, self.prefix, 0, self.address.len() as u8], &self.address[..]].concat()
    }

    /// PostgreSQL compares families, the bits of the shorter prefix, prefix lengths, and then
    /// whole addresses. Filling the network with zeros gives the same order.
    pub(crate) fn sort_key(&self) -> Vec<u8> {
        let network = self.address.iter().zip((0..).step_by(8)).map(|(byte, bits_before)| {
            let kept = u16::from(self.prefix).saturating_sub(bits_before).min(8);
            byte & (0xFF00_u16 >> kept) as u8
        });
        let mut key = vec![self.family];
        key.extend(network);
        key.push(self.prefix);
        key.extend(&self.address);
        key
    }
}
