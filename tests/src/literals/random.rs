//! Literals from a seed. Alphabets are small, so that ties and near misses are common.

use std::net::{Ipv4Addr, Ipv6Addr};

use bsse_value::Kind;
use fastrand::Rng;

const LETTERS: &[&str] =
    &["a", "a", "b", "A", "B", " ", "é", "É", "İ", "i", "Ⱥ", "😀", "%", "_", "\\\\"];

/// A valid literal of the type.
pub fn random(kind: Kind, rng: &mut Rng) -> String {
    match kind {
        Kind::Text | Kind::Citext | Kind::Char | Kind::Other => string(LETTERS, 6, rng),
        Kind::Bytea if rng.bool() => string(LETTERS, 4, rng),
        Kind::Bytea => {
            format!("\\x{}", string(&["00", "01", "61", "5c", "7F", "80", "ff"], 5, rng))
        }
        Kind::Int2 => (rng.i16(..) >> rng.u8(..16)).to_string(),
        Kind::Int4 => (rng.i32(..) >> rng.u8(..32)).to_string(),
        Kind::Int8 => (rng.i64(..) >> rng.u8(..64)).to_string(),
        Kind::Float4 if rng.bool() => format!("{:e}", f32::from_bits(rng.u32(..))),
        Kind::Float8 if rng.bool() => format!("{:e}", f64::from_bits(rng.u64(..))),
        Kind::Numeric | Kind::Float4 | Kind::Float8 => number(rng),
        Kind::Bool => pick(&["t", "f", "true", "false"], rng).into(),
        Kind::Date => moment(5_874_896, rng),
        Kind::Timestamp | Kind::Timestamptz => moment(294_275, rng),
        Kind::Uuid => format!("{:032x}", rng.u128(..) >> rng.u8(..128)),
        Kind::Jsonb => json(3, rng),
        Kind::Time => clock(rng),
        Kind::Interval => {
            let (months, days) = (rng.i8(-2..=2), rng.i8(-70..=70));
            format!("{months} mons {days} days {}{}", pick(&["+", "-"], rng), clock(rng))
        }
        Kind::Inet if rng.bool() => {
            format!("{}/{}", Ipv4Addr::from(rng.u32(..) & 0x8180_0101), rng.u8(..=32))
        }
        Kind::Inet => {
            format!("{}/{}", Ipv6Addr::from(rng.u128(..) & (3 << 119 | 3)), rng.u8(..=128))
        }
        _ => panic!("no literals of type {kind}"),
    }
}

/// A `LIKE` pattern for [`random`] text. A few end in a lone escape character.
pub fn pattern(rng: &mut Rng) -> String {
    let wildcards = ["%", "%", "%", "%", "%", "_", "_", "_", "\\", "\\%", "\\_"];
    string(&[LETTERS, &wildcards].concat(), 5, rng)
}

fn number(rng: &mut Rng) -> String {
    let digits = ["0", "0", "0", "1", "2", "4", "5", "7", "9", "9", "9"];
    let mut number =
        format!("{}{}{}", pick(&["", "-"], rng), rng.u8(1..10), string(&digits, 17, rng));
    if rng.bool() {
        number += &format!(".{}{}", string(&digits, 12, rng), pick(&digits, rng));
    }
    if rng.bool() {
        number += &format!("e{}", rng.i8(-25..15));
    }
    number
}

fn moment(last_year: u32, rng: &mut Rng) -> String {
    let (year, era) = match rng.u8(..8) {
        0 => (rng.u32(1..=4713), " BC"),
        1 => (rng.u32(1..=last_year), ""),
        2 => (2001, ""),
        _ => (rng.u32(1850..2100), ""),
    };
    let date = format!("{year:04}-{:02}-{:02}", rng.u8(1..=12), rng.u8(1..=28));
    if rng.u8(..4) == 0 {
        return date + era;
    }
    let zones = ["", "", "", "Z", "+02", "-0330", " +05:45", " EST", " America/Los_Angeles"];
    format!("{date}{}{}{}{era}", pick(&[" ", "T"], rng), clock(rng), pick(&zones, rng))
}

fn clock(rng: &mut Rng) -> String {
    let minutes = format!("{:02}:{:02}", rng.u8(..24), rng.u8(..60));
    match rng.u8(..3) {
        0 => minutes,
        1 => format!("{minutes}:{:02}", rng.u8(..60)),
        _ => format!("{minutes}:{:02}.{}", rng.u8(..60), rng.u32(..1_000_000)),
    }
}

fn json(depth: u8, rng: &mut Rng) -> String {
    let size = 0..rng.u8(..4);
    match rng.u8(..if depth == 0 { 4 } else { 9 }) {
        0 => pick(&["null", "true", "false"], rng).into(),
        1 => pick(&["0", "1", "1.0", "-1", "1e1", "10"], rng).into(),
        2 => number(rng),
        3 => format!("\"{}\"", string(LETTERS, 2, rng)),
        4..7 => format!("[{}]", size.map(|_| json(depth - 1, rng)).collect::<Vec<_>>().join(",")),
        _ => {
            let member =
                |_| format!("\"{}\": {}", string(&["a", "b", "é"], 2, rng), json(depth - 1, rng));
            format!("{{{}}}", size.map(member).collect::<Vec<_>>().join(" ,"))
        }
    }
}

fn string(pieces: &[&str], max_len: usize, rng: &mut Rng) -> String {
    (0..rng.usize(..=max_len)).map(|_| pick(pieces, rng)).collect()
}

fn pick<'a>(choices: &[&'a str], rng: &mut Rng) -> &'a str {
    choices[rng.usize(..choices.len())]
}
