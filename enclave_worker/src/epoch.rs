//! Moves values to the newest epoch.

use bsse_wire::{
    Bytes, Failure, Reply,
    value::{Header, Scope, Value},
};

use crate::keyring::Keyring;

/// Seals each value again. Its size and all of its header but the epoch stay, so it is fit for
/// exactly what it was fit for, and the server learns nothing from the result.
pub fn renew(keyring: &Keyring, values: &[Bytes]) -> Result<Reply, Failure> {
    let renewed = values.iter().map(|bytes| {
        let value = Value::parse(bytes)?;
        // A device's reading is of no epoch.
        if matches!(value.header.scope, Scope::Device { .. }) {
            return Ok(bytes.clone());
        }
        let (plain, (epoch, key)) =
            (keyring.open(&value)?, keyring.sealing_key(&value.header.scope));
        let header = Header { epoch, ..value.header };
        header.seal_padded(&key, &plain, value.padded_len() - 1).map(Bytes::from)
    });
    renewed.collect::<Result<_, _>>().map(Reply::Renewed)
}
