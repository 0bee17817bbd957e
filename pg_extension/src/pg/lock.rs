//! Heavyweight locks, held until the transaction ends.

use pgrx::pg_sys::{self, Oid};

/// The modes that bsse takes, named as in PostgreSQL.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Mode {
    AccessShare = pg_sys::AccessShareLock,
    RowExclusive = pg_sys::RowExclusiveLock,
    Share = pg_sys::ShareLock,
    ShareRowExclusive = pg_sys::ShareRowExclusiveLock,
    Exclusive = pg_sys::ExclusiveLock,
    AccessExclusive = pg_sys::AccessExclusiveLock,
}

#[derive(Clone, Copy)]
pub enum Lock {
    Table(Oid, Mode),
    /// An exclusive lock on a number that belongs to a table. It conflicts with no lock on the
    /// table, and with no advisory lock of an application's.
    Slot(Oid, u32),
    /// A shared lock on another such number. It conflicts with nothing, and shows in `pg_locks`.
    Ticket(Oid, u8),
}

impl Lock {
    /// The `objsubid` of tickets in `pg_locks`.
    pub const TICKETS: u16 = 0x3560;

    pub fn acquire(self) {
        if !matches!(self, Self::Table(_, Mode::AccessShare)) {
            super::transaction::require_primary();
        }
        self.take(true);
    }

    /// Returns whether the lock was free.
    pub fn try_acquire(self) -> bool {
        self.take(false)
    }

    /// Whether another process waits for this lock, which we hold.
    pub fn is_wanted(self) -> bool {
        let tag = self.tag();
        // `LockHasWaiters` crashes on a weak table lock, which takes the fast path. Nor can we ask
        // for another mode to see if it is refused: from 17 on, a holder goes ahead of who waits.
        // SAFETY: the tag is well-formed, and the list of locks is a copy, of `nelements`.
        unsafe {
            if let Self::Slot(..) = self {
                return pg_sys::LockHasWaiters(&tag, self.mode(), false);
            }
            let key = |tag: &pg_sys::LOCKTAG| {
                (tag.locktag_type, tag.locktag_field1, tag.locktag_field2, tag.locktag_field3)
            };
            let is_blocked = |other: &pg_sys::LockInstanceData| {
                key(&other.locktag) == key(&tag)
                    && pg_sys::DoLockModesConflict(self.mode(), other.waitLockMode)
            };
            // This counts holders too, but none on the fast path, and so spares most of the listing.
            pg_sys::LockWaiterCount(&tag) > 1
                && super::scope::with_scratch_memory(|| {
                    let all = &*pg_sys::GetLockStatusData();
                    (0..all.nelements as usize).any(|at| is_blocked(&*all.locks.add(at)))
                })
        }
    }

    fn take(self, wait: bool) -> bool {
        // SAFETY: the tag is well-formed. Locking a table also catches up with changes to it.
        unsafe {
            match self {
                Self::Table(table, _) if wait => pg_sys::LockRelationOid(table, self.mode()),
                Self::Table(table, _) => {
                    return pg_sys::ConditionalLockRelationOid(table, self.mode());
                }
                Self::Slot(..) | Self::Ticket(..) => {
                    return pg_sys::LockAcquire(&self.tag(), self.mode(), false, !wait)
                        != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL;
                }
            }
        }
        true
    }

    fn mode(self) -> pg_sys::LOCKMODE {
        match self {
            Self::Table(_, mode) => mode as pg_sys::LOCKMODE,
            Self::Slot(..) => Mode::Exclusive as pg_sys::LOCKMODE,
            Self::Ticket(..) => Mode::Share as pg_sys::LOCKMODE,
        }
    }

    fn tag(self) -> pg_sys::LOCKTAG {
        use pg_sys::LockTagType::{LOCKTAG_ADVISORY, LOCKTAG_RELATION};
        // Applications' advisory locks have 1 or 2 in the last field.
        let (kind, method, table, slot, space) = match self {
            Self::Table(table, _) => (LOCKTAG_RELATION, pg_sys::DEFAULT_LOCKMETHOD, table, 0, 0),
            Self::Ticket(table, ticket) => {
                (LOCKTAG_ADVISORY, pg_sys::USER_LOCKMETHOD, table, u32::from(ticket), Self::TICKETS)
            }
            Self::Slot(table, slot) => {
                (LOCKTAG_ADVISORY, pg_sys::USER_LOCKMETHOD, table, slot, 0x355e)
            }
        };
        pg_sys::LOCKTAG {
            // SAFETY: set once, when the backend connects.
            locktag_field1: unsafe { pg_sys::MyDatabaseId }.into(),
            locktag_field2: table.into(),
            locktag_field3: slot,
            locktag_field4: space,
            locktag_type: kind as u8,
            locktag_lockmethodid: method as u8,
        }
    }
}
