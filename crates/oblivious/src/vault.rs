//! One request to an oblivious vault, from its head to the next.

use bsse_crypto::sha256;
use bsse_search::history::Mark;
use bsse_search::{Engine, Id, MergeMode, Sealer};
use bsse_vault::{Answer, Head, MAX_TOP, Reply, Request, damaged};
use bsse_wire::vault::Profile;
use bsse_wire::{Code, Failure, Secret};

use crate::geometry::Geometry;
use crate::node::Nodes;
use crate::plan::{Plan, Planner};
use crate::resident::{Resident, Roots, Successor};
use crate::residents::Room;
use crate::{Residents, Result, Store, tree};

const MAX_CAPACITY: u32 = 1 << 30;
const MAX_DOCUMENT_SIZE: u32 = 1 << 20;

/// The format of the head's state, and of the nodes that it names.
const FORMAT: u8 = 1;

/// The head's state is padded to this, which is more than it can take.
const STATE_BYTES: usize = 128;

/// The most text that a refusal has. Every reply has room for that.
const REFUSAL_BYTES: usize = 1024;

/// One oblivious vault. It is cheap to make, once a request.
#[derive(Clone, Copy)]
pub struct Vault<'a> {
    /// The worker's engine.
    pub engine: &'a Engine,
    /// The worker's vaults.
    pub residents: &'a Residents,
    /// Names this vault among them.
    pub id: Id,
    /// Seals this vault's head and nodes, and no other's.
    pub sealer: &'a dyn Sealer,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub capacity: u32,
    pub document_size: u32,
    pub top: u32,
}

/// Checks the limits of a new vault, and gives its head an empty tree. No bucket exists until it
/// is first written.
pub fn create(head: &mut Head) -> Result<()> {
    Limits::of(head)?;
    head.state = encode(&Roots::default());
    Ok(())
}

impl Vault<'_> {
    /// Answers a request, and stores the next head. `head` is locked, and known to be current.
    /// `writing` is the refusal of a member who may only read.
    ///
    /// Whatever depends on the request or on the documents is in the answer, so that the server
    /// sees the same either way. An error depends on neither, or means that the server is at fault.
    pub fn answer(
        &self,
        store: &mut dyn Store,
        head: &mut Head,
        json: &str,
        writing: Result<()>,
    ) -> Result<Answer> {
        let (limits, profile) = (Limits::of(head)?, head.definition.profile);
        let request = Request::parse_up_to(json, limits.top as usize);
        let accesses = match &request {
            Ok(Request::Put(documents)) => documents.len().max(1),
            _ => 1,
        };
        let request = request.and_then(|request| {
            let longest = profile.request_size(0, accesses);
            if json.len() > longest {
                let message = format!(
                    "the request exceeds {longest} bytes, the limit at the vault's document_size \
                     of {}",
                    limits.document_size
                );
                return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message));
            }
            if request.writes() { writing.map(|()| request) } else { Ok(request) }
        });
        let outcome = self.residents.with(self.id, self.engine.budget(), |resident, room| {
            self.serve(store, head, resident, room, request, accesses)
        })?;
        let outcome = outcome.map(|reply| reply.json()).map_err(shortened);
        Ok(Answer { outcome, room: limits.reply_bytes() })
    }

    fn serve(
        &self,
        store: &mut dyn Store,
        head: &mut Head,
        resident: &mut Option<Resident>,
        room: &Room,
        request: Result<Request>,
        accesses: usize,
    ) -> Result<Result<Reply>> {
        let (engine, limits, mark) = (self.engine, Limits::of(head)?, self.held_as(head));
        let geometry = Geometry::new(limits.capacity, limits.document_size);
        let mut nodes = Nodes::new(geometry, self.sealer, store);
        let mut roots = decode(&head.state.0)?;
        let resident = resident_at(resident, mark, || {
            Resident::load(engine, &mut nodes, room, mark, &head.definition, &roots)
        })?;
        match request {
            Ok(Request::Compact) => resident.catalog.merge(engine, MergeMode::Full)?,
            _ => resident.catalog.maintain(engine, accesses)?,
        }

        let (catalog, definition, serial) = (&resident.catalog, &head.definition, roots.serial);
        let planner = Planner { engine, room, catalog, definition, limits, geometry, serial };
        let (Plan { mut access, changes, definition }, mut outcome) =
            match request.and_then(|request| planner.plan(&request)) {
                Ok((plan, reply)) => (plan, Ok(reply)),
                Err(refusal) => (Plan::default(), Err(refusal)),
            };
        access.paths.extend(geometry.random_leaves(accesses - access.paths.len()));
        roots.serial += access.add.len() as u64;

        let stashed = resident.stash.blocks().cloned().collect();
        let accessed = tree::access(&mut nodes, roots.tree, stashed, access)?;
        let stash = resident.stash.succeed(&mut nodes, &mut roots.log, accessed.stash, accesses)?;
        nodes.flush()?;
        roots.tree = accessed.root;
        if let Ok(Reply::Document(json)) = &mut outcome {
            *json = accessed.read;
        }

        head.state = encode(&roots);
        if let Some(definition) = definition {
            head.definition = definition;
        }
        head.advance(store, self.sealer)?;
        resident.successor = Some(Successor { mark: self.held_as(head), changes, stash });
        Ok(outcome)
    }

    /// What a resident knows this state by. A mark alone is no secret: whoever has an old key could
    /// seal a head with it, and search what that key does not open.
    fn held_as(&self, head: &Head) -> Mark {
        let Mark { number, leaf } = head.mark();
        Mark { number, leaf: sha256(&[&leaf, &self.sealer.reach()]) }
    }
}

impl Limits {
    /// Checked each time, since whoever holds the keyring's keys can write any into a head.
    fn of(head: &Head) -> Result<Self> {
        let Profile::Oblivious { capacity, document_size, top } = head.definition.profile else {
            return Err(Failure::unexpected_message());
        };
        for (name, value, limit) in [
            ("capacity", capacity, MAX_CAPACITY),
            ("document_size", document_size, MAX_DOCUMENT_SIZE),
            ("top", top, MAX_TOP as u32),
        ] {
            if value > limit {
                let message = format!("a vault's {name} is at most {limit}");
                return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message));
            }
        }
        Ok(Self { capacity, document_size, top })
    }

    /// The longest outcome.
    fn reply_bytes(self) -> usize {
        let hits = self.top as usize * Reply::HIT;
        Reply::SHORT + hits.max(self.document_size as usize).max(REFUSAL_BYTES)
    }
}

/// Brings `resident` to the state `mark`. What it held is freed before `load` needs the memory.
fn resident_at(
    resident: &mut Option<Resident>,
    mark: Mark,
    load: impl FnOnce() -> Result<Resident>,
) -> Result<&mut Resident> {
    let current = resident.take().and_then(|resident| resident.at(mark));
    Ok(resident.insert(current.map_or_else(load, Ok)?))
}

/// A refusal can list a vault's fields, which may take more room than a reply has.
fn shortened(mut refusal: Failure) -> Failure {
    refusal.message.truncate(refusal.message.floor_char_boundary(REFUSAL_BYTES));
    refusal.hint.take_if(|hint| refusal.message.len() + hint.len() > REFUSAL_BYTES);
    refusal
}

fn encode(roots: &Roots) -> Secret {
    Secret(bsse_wire::encode_padded(&(FORMAT, roots), |_| STATE_BYTES))
}

fn decode(state: &[u8]) -> Result<Roots> {
    match state.split_first() {
        Some((&FORMAT, body)) => {
            let can_count_on = |roots: &Roots| roots.serial.max(roots.log.records) < 1 << 63;
            let roots = postcard::from_bytes(body).ok().filter(can_count_on);
            roots.ok_or_else(|| damaged("its head is malformed"))
        }
        _ => Err(Failure::new(Code::FEATURE_NOT_SUPPORTED, "a newer bsse wrote the vault")
            .hint("Upgrade bsse-worker.")),
    }
}
