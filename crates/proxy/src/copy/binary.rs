//! COPY's binary format.

use bsse_rewrite::Copy;
use bsse_wire::Failure;

use super::{Replace, Stage, bad_data, check_width};
use crate::message::{Format, Reader, put_value};

/// The signature, no flags and no extension: all that PostgreSQL has ever written or understood.
pub const HEADER: &[u8; 19] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

const TRAILER: usize = 0xffff;

/// If `data` starts with a whole header, row or trailer: its length, and the stage that follows.
pub fn transcode(
    copy: &Copy,
    stage: Stage,
    data: &[u8],
    replace: Replace,
    out: &mut Vec<u8>,
) -> Result<Option<(usize, Stage)>, Failure> {
    let mut reader = Reader(data);
    if stage == Stage::Header {
        let Ok(header) = reader.take(HEADER.len()) else { return Ok(None) };
        if header != HEADER {
            return Err(bad_data("the header of the binary format is not recognized"));
        }
        out.extend_from_slice(HEADER);
        return Ok(Some((HEADER.len(), Stage::Rows)));
    }
    let Ok(count) = reader.count() else { return Ok(None) };
    if count == TRAILER {
        out.extend_from_slice(&data[..2]);
        return Ok(Some((2, Stage::Ended)));
    }
    check_width(copy, count)?;
    let Ok(fields) = Reader(data).list(Reader::value) else { return Ok(None) };
    out.extend_from_slice(&data[..2]);
    for (slot, field) in copy.columns.iter().zip(&fields) {
        match (slot, field) {
            (Some(slot), Some(field)) => {
                put_value(out, Some(&replace(slot, Format::Binary, field)?))
            }
            _ => put_value(out, *field),
        }
    }
    let length: usize = fields.iter().map(|field| 4 + field.map_or(0, <[u8]>::len)).sum();
    Ok(Some((2 + length, Stage::Rows)))
}
