//! Vaults: finds one by its name, checks that it is as new as the client knows it, and has its
//! profile answer.

mod register;
mod store;

use bsse_crypto::{Purpose, Zeroizing, random};
use bsse_search::history::Mark;
use bsse_value::Kind;
use bsse_vault::{Answer, Definition, Head, Request, Standard, Store};
use bsse_wire::{
    Access, Checkpoint, Failure, Reply,
    value::{Content, Value, damaged},
    vault::{Outcome, Profile, Question, VaultShape},
};

pub use self::register::Register;
use self::{register::Entry, store::PeerStore};
use crate::{
    keyring::{Keyring, Records},
    peer::Peer,
    session::Context,
    worker::Worker,
};

/// The first byte of a `jsonb` in binary format. Its text follows.
const JSONB_VERSION: u8 = 1;

/// One of a keyring's vaults.
struct Vault<'a> {
    keyring: &'a Keyring,
    entry: &'a Entry,
}

/// Has the backend store an empty vault, and returns the keyring's next record, which lists it.
pub fn create(
    worker: &Worker,
    peer: &mut Peer,
    context: &Context,
    name: String,
    shape: &VaultShape,
) -> Result<Reply, Failure> {
    let mut head = Head::new(Definition::new(shape)?);
    let entry = Entry { name, id: random(), profile: shape.profile };
    let mut register = context.keyring.vaults().clone();
    register.add(entry.clone())?;
    let store = &mut PeerStore::new(peer, entry.id);
    store.head(true)?;
    match shape.profile {
        Profile::Standard => {}
        Profile::Oblivious { .. } => bsse_oblivious::create(&mut head)?,
    }
    head.advance(store, &Vault { keyring: &context.keyring, entry: &entry }.sealer())?;
    amend(worker, context, register)
}

/// Returns the keyring's next record. Locking the head tells the backend which vault is meant, and
/// waits for its writers. It is not opened, so a damaged vault can go too.
pub fn drop(
    worker: &Worker,
    peer: &mut Peer,
    context: &Context,
    name: &str,
) -> Result<Reply, Failure> {
    let mut register = context.keyring.vaults().clone();
    let id = register.find(name)?.id;
    PeerStore::new(peer, id).head(true)?;
    worker.residents.forget(id, worker.engine.budget());
    register.retire(name)?;
    amend(worker, context, register)
}

/// Answers a direct session's request, which is an encrypted `jsonb`, with another.
pub fn ask(
    worker: &Worker,
    peer: &mut Peer,
    context: &Context,
    name: &str,
    request: &[u8],
) -> Result<Reply, Failure> {
    let content = Content::Value(Kind::Jsonb);
    let request = context.keyring.open(&Value::parse_as(request, content)?)?;
    let json = request.strip_prefix(&[JSONB_VERSION]).and_then(|json| str::from_utf8(json).ok());
    let vault = Vault { keyring: &context.keyring, entry: context.keyring.vaults().find(name)? };
    let (answer, _) = vault.answer(worker, peer, json.ok_or_else(damaged)?, &[], false)?;
    let reply = Zeroizing::new([&[JSONB_VERSION], answer.outcome?.as_bytes()].concat());
    Ok(Reply::Value(context.padding_sealer(content, 1 + answer.room)(&reply)?.into()))
}

/// Answers a sealed client's call.
pub fn call(
    worker: &Worker,
    peer: &mut Peer,
    context: &Context,
    name: &str,
    message: &[u8],
) -> Result<Reply, Failure> {
    let sealed = context.sealed().ok_or_else(Failure::unexpected_message)?;
    let (keys, number, call) = sealed.accept_vault_call(name, message)?;
    let register = context.keyring.vaults();
    let seen = register.still_binding(name, call.seen)?;
    let vault = Vault { keyring: &context.keyring, entry: register.find(name)? };
    let (outcome, room) = match call.question {
        Question::Request { profile, json } if profile == vault.entry.profile => {
            let (answer, now) = vault.answer(worker, peer, &json, &seen, true)?;
            (Outcome::Answered(answer.outcome, now), answer.room)
        }
        Question::Request { .. } | Question::Profile => (Outcome::Profile(vault.entry.profile), 0),
        Question::IsNew(shape) => {
            (Outcome::Answered(Ok(String::new()), vault.require_new(peer, &shape, &seen)?), 0)
        }
    };
    Ok(Reply::Value(keys.seal_outcome(name, number, &outcome, room).into()))
}

impl Vault<'_> {
    /// Also returns the state that the answer is of.
    fn answer(
        &self,
        worker: &Worker,
        peer: &mut Peer,
        json: &str,
        seen: &[Mark],
        is_sealed: bool,
    ) -> Result<(Answer, Checkpoint), Failure> {
        let secret = self.keyring.lasting_key(Purpose::Vault, &self.entry.id);
        let store = &mut PeerStore::new(peer, self.entry.id);
        let (answer, head) = match self.entry.profile {
            Profile::Standard => {
                let request = Request::parse(json)?;
                if request.writes() {
                    self.keyring.require(Access::Writer)?;
                }
                let mut head = self.head(store, request.writes(), seen)?;
                let size = Profile::Standard.request_size(json.len(), 0);
                let vault = Standard { engine: &worker.engine, secret: &secret };
                let answer = vault.answer(store, &mut head, &request, size)?;
                if request.writes() {
                    head.advance(store, &self.sealer())?;
                }
                (answer, head)
            }
            Profile::Oblivious { .. } => {
                // A rollback would show the server the same path twice, and a sealed client hides
                // its refusals by committing them.
                store.alone = is_sealed;
                let mut head = self.head(store, true, seen)?;
                let (engine, residents, sealer) =
                    (&worker.engine, &worker.residents, &self.sealer());
                let vault = bsse_oblivious::Vault { engine, residents, id: self.entry.id, sealer };
                let writing = self.keyring.require(Access::Writer);
                (vault.answer(store, &mut head, json, writing)?, head)
            }
        };
        Ok((answer, self.checkpoint(&head)))
    }

    /// The vault's first state. A server could report a creation and keep an older namesake.
    fn require_new(
        &self,
        peer: &mut Peer,
        shape: &VaultShape,
        seen: &[Mark],
    ) -> Result<Checkpoint, Failure> {
        let head = self.head(&mut PeerStore::new(peer, self.entry.id), false, seen)?;
        if head.is_new(&Definition::new(shape)?) {
            return Ok(self.checkpoint(&head));
        }
        let name = &self.entry.name;
        Err(Failure::corrupt(format!("vault \"{name}\" is not the one that was just created"))
            .hint("The server has kept another under that name. Do not trust it."))
    }

    fn checkpoint(&self, head: &Head) -> Checkpoint {
        let Mark { number, leaf } = head.mark();
        Checkpoint { subject: self.entry.id, number, leaf }
    }

    /// The head, if it descends from all that the client has seen.
    fn head(&self, store: &mut dyn Store, lock: bool, seen: &[Mark]) -> Result<Head, Failure> {
        let head = Head::load(store, &self.sealer(), lock)?;
        let Some(Mark { number, .. }) = head.stranger(store, seen)? else { return Ok(head) };
        let name = &self.entry.name;
        let fault = match head.mark().number < number {
            true => "is older than",
            false => "does not descend from",
        };
        Err(Checkpoint::refusal(
            format!("vault \"{name}\" {fault} what this client has seen"),
            name,
        ))
    }

    fn sealer(&self) -> Records<'_> {
        Records { keyring: self.keyring, purpose: Purpose::VaultRecords, id: self.entry.id }
    }
}

fn amend(worker: &Worker, context: &Context, register: Register) -> Result<Reply, Failure> {
    let next = context.keyring.amend(worker.key.get()?, context.session.identity(), |draft| {
        draft.policy.vaults = register;
        Ok(())
    });
    Ok(Reply::Record(next?.record.into()))
}
