//! Keeps a batch that a merge has folded from counting again.
//!
//! A batch names the manifest that was newest when it was written. A manifest takes the batches
//! that name itself, and those that name one of the few ancestors under which a transaction was
//! still writing. For these it lists what has been folded. So it need not remember every batch.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Id;
use crate::error::{Error, Result};

/// When a batch was written. `None` stands for the time before the first manifest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The newest manifest.
    pub newest: Option<Id>,
    /// The one in the writer's snapshot, beside which the writer may go on to read its batch.
    pub visible: Option<Id>,
}

/// The ancestors of a manifest whose batches may still come, each with those that have.
#[derive(Default, Clone, Serialize, Deserialize)]
pub(crate) struct Stragglers(BTreeMap<Option<Id>, BTreeSet<Id>>);

impl Origin {
    /// No `Option<Origin>` encodes to more bytes.
    pub(crate) const BOUND: usize = 1 + 2 * (1 + size_of::<Id>());
}

impl Stragglers {
    /// Refuses a batch that `manifest`, whose stragglers these are, has folded or never awaited.
    pub fn admit(&self, manifest: Option<Id>, batch: Id, origin: Option<Origin>) -> Result<()> {
        let Some(Origin { newest, visible }) = origin else { return Ok(()) };
        let is_awaited = self.0.get(&newest).is_some_and(|folded| !folded.contains(&batch));
        if is_awaited || [newest, visible].contains(&manifest) {
            return Ok(());
        }
        Err(Error::Corrupt("a pending batch was merged before, or belongs to another manifest"))
    }

    /// Those of the manifest that follows `manifest` and has folded `batches`.
    pub fn after(
        &self,
        manifest: Option<Id>,
        batches: &[(Id, Option<Origin>)],
        is_awaited: impl Fn(Option<Id>) -> bool,
    ) -> Self {
        let mut next = self.0.clone();
        next.insert(manifest, BTreeSet::new());
        next.retain(|&ancestor, _| is_awaited(ancestor));
        for &(batch, origin) in batches {
            if let Some(folded) = origin.and_then(|origin| next.get_mut(&origin.newest)) {
                folded.insert(batch);
            }
        }
        Self(next)
    }

    pub fn bytes(&self) -> usize {
        self.0.values().map(|folded| 256 + 32 * folded.len()).sum()
    }
}
