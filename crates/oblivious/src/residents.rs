//! The memory that a worker gives to oblivious vaults.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bsse_search::{Budget, Id};
use bsse_wire::{Code, Failure};

use crate::Result;
use crate::resident::Resident;

/// What a vault is charged at least, so that their number is bounded too.
const LEAST_BYTES: usize = 16 << 10;

/// The vaults that a worker holds in memory. The one that has been idle longest gives way first.
pub struct Residents {
    limit: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    vaults: HashMap<Id, Tenant>,
    requests: u64,
}

#[derive(Default)]
struct Tenant {
    /// A request holds a second reference to it.
    resident: Arc<Mutex<Option<Resident>>>,
    bytes: usize,
    last_request: u64,
}

/// One vault's claim on the memory.
pub(crate) struct Room<'a> {
    residents: &'a Residents,
    budget: &'a Budget,
    vault: Id,
}

impl Residents {
    /// Room for vaults of `limit` bytes in all.
    pub fn new(limit: usize) -> Self {
        Self { limit, table: Mutex::default() }
    }

    /// Frees the memory of a vault that is being dropped.
    pub fn forget(&self, vault: Id, budget: &Budget) {
        let mut table = self.lock();
        table.vaults.remove(&vault);
        budget.set_aside(table.bytes());
    }

    /// Runs `work` on what is held of a vault, after any other request to it.
    pub(crate) fn with<T>(
        &self,
        vault: Id,
        budget: &Budget,
        work: impl FnOnce(&mut Option<Resident>, &Room) -> T,
    ) -> T {
        let shared = {
            let Table { vaults, requests } = &mut *self.lock();
            let tenant = vaults.entry(vault).or_default();
            *requests += 1;
            tenant.last_request = *requests;
            Arc::clone(&tenant.resident)
        };
        let mut held = shared.lock().unwrap_or_else(PoisonError::into_inner);
        // It is out of its place meanwhile, so that a panic leaves nothing half changed.
        let mut resident = held.take();
        let room = Room { residents: self, budget, vault };
        let outcome = work(&mut resident, &room);
        match &resident {
            Some(resident) => room.charge(&mut self.lock(), resident.bytes()),
            None => self.forget(vault, budget),
        }
        *held = resident;
        outcome
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Room<'_> {
    /// Makes room for the vault to take `bytes` in all.
    pub fn claim(&self, bytes: usize) -> Result<()> {
        let (bytes, limit) = (bytes.max(LEAST_BYTES), self.residents.limit);
        if bytes > limit {
            return Err(self.refusal("the vault's index does not fit in"));
        }
        let mut table = self.residents.lock();
        loop {
            let own = table.vaults.get(&self.vault).map_or(0, |tenant| tenant.bytes);
            if table.bytes() - own + bytes <= limit {
                self.charge(&mut table, bytes);
                return Ok(());
            }
            let idle = table.vaults.iter().filter(|(_, t)| Arc::strong_count(&t.resident) == 1);
            let Some((&oldest, _)) = idle.min_by_key(|(_, tenant)| tenant.last_request) else {
                return Err(self.refusal("other vaults are using"));
            };
            table.vaults.remove(&oldest);
        }
    }

    /// Like [`Room::claim`], but leaves a margin: an index that is built anew may come out larger
    /// than the one that grew.
    pub fn grow_to(&self, bytes: usize) -> Result<()> {
        self.claim(bytes + bytes / 4)
    }

    fn charge(&self, table: &mut Table, bytes: usize) {
        if let Some(tenant) = table.vaults.get_mut(&self.vault) {
            tenant.bytes = bytes.max(LEAST_BYTES);
        }
        self.budget.set_aside(table.bytes());
    }

    fn refusal(&self, cause: &str) -> Failure {
        let megabytes = self.residents.limit >> 20;
        let message =
            format!("{cause} the {megabytes} MB that the worker has for oblivious vaults");
        Failure::new(Code::OUT_OF_MEMORY, message)
            .hint("Start bsse-worker with a larger --memory. A third of it is for these vaults.")
    }
}

impl Table {
    fn bytes(&self) -> usize {
        self.vaults.values().map(|tenant| tenant.bytes).sum()
    }
}
