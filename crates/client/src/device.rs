//! Device keys, and searches of what devices wrote.

use bsse_crypto::Zeroizing;
use bsse_wire::{channel::Call, device::NewDeviceKey};
use postgres::{GenericClient, types::Type};

use crate::{Ciphertext, Command, DeviceChange, Error, Intent, Kind, Relay, Session, server_error};

impl Session {
    /// Creates a device key, and returns the text to provision a device with. It comes over the
    /// sealed channel, so the server can neither read it nor put a key that it knows in its place.
    pub fn create_device_key(
        &self,
        relay: &mut impl Relay,
        name: &str,
        bits: i32,
        hashes: i32,
    ) -> Result<Zeroizing<String>, Error> {
        let call = Call::CreateDeviceKey(NewDeviceKey { name: name.to_owned(), bits, hashes });
        self.change_keyring(relay, &call)?.ok_or_else(Error::unexpected_message)
    }

    /// Lets sealed sessions compare a key's readings with their probes, which its holder can then
    /// guess at. Like the next two, it takes a connection that has joined this session.
    pub fn allow_device_comparisons(
        &self,
        sql: &mut (impl GenericClient + Relay),
        name: &str,
    ) -> Result<(), Error> {
        self.change_device_key(sql, name, DeviceChange::AllowComparisons)
    }

    /// Has the server take no more readings under a key. Earlier ones stay readable.
    pub fn withdraw_device_key(
        &self,
        sql: &mut (impl GenericClient + Relay),
        name: &str,
    ) -> Result<(), Error> {
        self.change_device_key(sql, name, DeviceChange::Withdraw)
    }

    /// Removes a withdrawn key, so that none of its readings opens again.
    pub fn drop_device_key(
        &self,
        sql: &mut (impl GenericClient + Relay),
        name: &str,
    ) -> Result<(), Error> {
        self.change_device_key(sql, name, DeviceChange::Drop)
    }

    /// Seals the word for `bsse_trapdoor(name, $1::bsse_text)`. It works only in this session.
    pub fn seal_word(&self, word: &str) -> Result<Ciphertext, Error> {
        self.seal(Kind::Text, Intent::Word, word.as_bytes())
    }

    fn change_device_key(
        &self,
        sql: &mut (impl GenericClient + Relay),
        name: &str,
        change: DeviceChange,
    ) -> Result<(), Error> {
        self.authorize(sql, Command::ChangeDeviceKey { name: name.to_owned(), change })?;
        let call = match change {
            DeviceChange::AllowComparisons => "SELECT bsse_allow_device_comparisons($1)",
            DeviceChange::Withdraw => "SELECT bsse_withdraw_device_key($1)",
            DeviceChange::Drop => "SELECT bsse_drop_device_key($1)",
        };
        sql.query_typed(call, &[(&name, Type::TEXT)]).map(drop).map_err(server_error)
    }
}
