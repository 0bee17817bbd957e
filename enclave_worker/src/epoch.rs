//! Moves values to the newest epoch.

use bsse_crypto::Nonces;
use bsse_wire::{
    Bytes, Failure, Reply,
    value::{Header, Intent, Scope, Value},
};

use crate::{leave::Standing, opener::Opener, session::Context};

/// Seals each value again. Its size and its standing stay, and the server learns nothing from the
/// result. A probe that is not this client's stops being one, or a forgery under an old epoch would
/// come out as good.
pub fn renew(context: &Context, values: &[Bytes]) -> Result<Reply, Failure> {
    let keyring = &context.keyring;
    let (mut opener, mut nonces) = (Opener::new(keyring), Nonces::default());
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
        let (plain, (epoch, key)) = (opener.open(&value)?, keyring.sealing_key(&scope));
        let header = Header { epoch, scope, ..value.header };
        header.seal_with(&key, nonces.draw(), &plain, value.padded_len() - 1).map(Bytes::from)
    });
    renewed.collect::<Result<_, _>>().map(Reply::Renewed)
}
