//! Protected columns: their entries in a keyring, their keys and their blind tags.

use bsse_crypto::{Nonces, Prf, Purpose, Zeroizing};
use bsse_value::Kind;
use bsse_wire::{
    Bytes, ColumnChange, ColumnEntry, ColumnId, Failure, Reply, Reveal,
    value::{ColumnLabel, Content, Header, Scope, Value},
};

use crate::{
    keyring::Keyring, leave, opener::Opener, print::Printer, session::Context, worker::Worker,
};

/// Makes the next version of the keyring's record, for the backend to store.
pub fn change(
    worker: &Worker,
    context: &Context,
    column: ColumnId,
    change: ColumnChange,
) -> Result<Reply, Failure> {
    let label = leave::column_command(context, column, change)?;
    let before = context.keyring.column(column);
    let reveal = match change {
        ColumnChange::Allow(reveal) => reveal,
        _ => before.map_or(Reveal::Nothing, |entry| entry.reveal),
    };
    let who = context.session.identity();
    let next = context.keyring.amend(worker.key.get()?, who, |draft| {
        let columns = &mut draft.policy.columns;
        // A label has one entry, or a wider policy could live on under another id.
        columns.retain(|e| e.id.stem() != column.stem() && (label.is_none() || e.label != label));
        if column.bits() > 0 || reveal != Reveal::Nothing {
            columns.push(ColumnEntry { id: column, reveal, label });
        }
        Ok(())
    })?;
    Ok(Reply::Record(next.record.into()))
}

/// Seals each value under its column's key, with its tag.
pub fn reseal(context: &Context, values: &[(ColumnId, Bytes)]) -> Result<Reply, Failure> {
    let keyring = &context.keyring;
    let (mut opener, mut nonces) = (Opener::new(keyring), Nonces::default());
    let resealed = values.iter().map(|(column, bytes)| {
        let value = Value::parse(bytes)?;
        if !leave::may_seal_for(context, &value.header, *column) {
            // The value stays untagged, and sheds any tag that it has from elsewhere.
            let is_tagged = matches!(value.header.scope, Scope::Column { .. });
            return is_tagged.then(|| Printer::new(context).hand_over(&value)).transpose();
        }
        // Its label was found right just now, so it has the tag that it would get.
        if matches!(value.header.scope, Scope::Column { id, .. } if id == column.0) {
            return Ok(None);
        }
        let plain = opener.open(&value)?;
        let tag = tag_of(keyring, *column, value.header.content, &plain)?;
        let scope = Scope::Column { id: column.0, tag: &tag, label: label_of(keyring, *column) };
        let (epoch, key) = keyring.sealing_key(&scope);
        let header = Header { epoch, scope, ..value.header };
        Ok(Some(header.seal_with(&key, nonces.draw(), &plain, 0)?.into()))
    });
    resealed.collect::<Result<_, Failure>>().map(Reply::Resealed)
}

/// The tag that the column's values have if they equal `probe`.
pub fn tag(context: &Context, column: ColumnId, probe: &[u8]) -> Result<Reply, Failure> {
    let probe = Value::parse(probe)?;
    if !leave::may_tag(context, &probe.header, column) {
        return Ok(Reply::Tag(None));
    }
    let plain = context.keyring.open(&probe)?;
    let tag = tag_of(&context.keyring, column, probe.header.content, &plain)?;
    Ok(Reply::Tag(Some(tag.into())))
}

fn tag_of(
    keyring: &Keyring,
    column: ColumnId,
    content: Content,
    plain: &[u8],
) -> Result<Vec<u8>, Failure> {
    let Content::Value(kind) = content else { return Err(Failure::unexpected_message()) };
    // The server chooses ids, and could give two columns the same.
    let mut names = column.0.to_vec();
    names.extend(label_of(keyring, column).iter().flat_map(|label| label.0));
    let prf = Prf::new(&keyring.lasting_key(Purpose::ColumnTags, &names));
    blind_tag(&prf, column.bits(), kind, plain)
}

fn label_of(keyring: &Keyring, column: ColumnId) -> Option<ColumnLabel> {
    keyring.column(column)?.label
}

/// The first `bits` bits of the PRF at the value's sort key, which equal values share however they
/// are spelt. This is a stored format.
fn blind_tag(prf: &Prf, bits: u16, kind: Kind, plain: &[u8]) -> Result<Vec<u8>, Failure> {
    let key = Zeroizing::new(kind.sort_key(plain)?);
    let mut tag = prf.eval(&[&[kind.code()], &key])[..bits.div_ceil(8).into()].to_vec();
    if let Some(last) = tag.last_mut() {
        *last &= 0xff << (bits.next_multiple_of(8) - bits);
    }
    Ok(tag)
}

#[cfg(test)]
mod tests {
    use bsse_crypto::Key;

    use super::*;

    #[test]
    fn a_tag_is_the_start_of_an_hmac_and_no_more() {
        let prf = Prf::new(&Key::from_bytes(&[7; 32]));
        let binary = |bytes: &[u8]| bytes.iter().map(|b| format!("{b:08b}")).collect::<String>();
        let whole = binary(&prf.eval(&[b"\x01ibis"]));
        for bits in 0..=256 {
            let tag = binary(&blind_tag(&prf, bits as u16, Kind::Citext, b"IBis").unwrap());
            assert_eq!(tag, format!("{:0<1$}", &whole[..bits], bits.next_multiple_of(8)));
        }
    }
}
