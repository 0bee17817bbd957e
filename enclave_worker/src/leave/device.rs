//! The rules for device keys and trapdoors.

use bsse_wire::{
    Failure,
    command::Command,
    device::DeviceOperation,
    value::{Header, Intent, Scope},
};

use super::{Standing, refusal, unfit, use_up};
use crate::session::{Context, Sealed};

/// Uses up the command for a change to a key.
pub fn check(
    context: &Context,
    sealed: &Sealed,
    operation: &DeviceOperation,
) -> Result<(), Failure> {
    match operation {
        DeviceOperation::List => Ok(()),
        DeviceOperation::Create(_) => {
            Err(refusal("a sealed session gives a device key over the sealed channel alone")
                .hint("Create it through bsse proxy, bsse device or the client library."))
        }
        DeviceOperation::Change { name, change } => {
            let asked = Command::ChangeDeviceKey { name: name.clone(), change: *change };
            use_up(sealed, &asked, "change a device key")
        }
        DeviceOperation::Trapdoors { word, .. } => clients_word(context, word),
        DeviceOperation::HasWord { text, word } => {
            clients_word(context, word)?;
            match Standing::read(context, text)? {
                Standing::Reading | Standing::Stored(..) => Ok(()),
                other => Err(unfit(other)),
            }
        }
    }
}

/// Whoever holds a device key seals what they like, and by comparing that with a probe would learn
/// the probe, whichever column it was meant for. So the keyring's owner must have trusted the key.
pub fn comparable(context: &Context, value: &Header) -> Result<(), Failure> {
    let Scope::Device { id } = value.scope else { return Ok(()) };
    // A key that has no entry opens nothing.
    let mut entries = context.keyring.devices().iter();
    let Some(entry) = entries.find(|entry| entry.id == id && !entry.comparable) else {
        return Ok(());
    };
    let name = &entry.name;
    Err(refusal(&format!("a sealed session compares no reading of device key \"{name}\"")).hint(
        "Use bsse_matches(), or compare in the client. If nobody can take the key from its \
         devices, an owner can call bsse_allow_device_comparisons().",
    ))
}

fn clients_word(context: &Context, word: &[u8]) -> Result<(), Failure> {
    if Standing::read(context, word)? == Standing::Probe(Intent::Word) {
        return Ok(());
    }
    Err(refusal("the client did not seal the word for a trapdoor in this session")
        .hint("Give bsse_trapdoor() its word as a constant or parameter, and prepare it again."))
}
