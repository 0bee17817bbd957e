//! Moves values to the newest epoch.

use bsse_wire::{
    Bytes, Failure, Reply,
    value::{Header, Intent, Scope, Value},
};

use crate::{leave::Standing, session::Context};

/// Seals each value again. Its size and its standing stay, and the server learns nothing from the
/// result. A probe that is not this client's stops being one, or a forgery under an old epoch would
/// come out as good.
pub fn renew(context: &Context, values: &[Bytes]) -> Result<Reply, Failure> {
    let keyring = &context.keyring;
    let renewed = values.iter().map(|bytes| {
        let value = Value::parse(bytes)?;
        // A device's reading is of no epoch.
        if matches!(value.header.scope, Scope::Device { .. }) {
            return Ok(bytes.clone());
        }
        let scope = match (value.header.scope, Standing::of(context, &value.header)) {
            (Scope::Sealed { salt, .. }, Standing::Expired) => {
                Scope::Sealed { salt, intent: Intent::Computed }
            }
            (scope, _) => scope,
        };
        let (plain, (epoch, key)) = (keyring.open(&value)?, keyring.sealing_key(&scope));
        let header = Header { epoch, scope, ..value.header };
        header.seal_padded(&key, &plain, value.padded_len() - 1).map(Bytes::from)
    });
    renewed.collect::<Result<_, _>>().map(Reply::Renewed)
}
