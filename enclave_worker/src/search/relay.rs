//! Runs a write or a merge on a second thread, while the connection's own talks to the backend.
//!
//! The engine hands over errands, which are run in the order given and whose outcome it need not
//! await. So the backend reads rows and stores blocks, and the connection's thread decrypts, while
//! the engine computes. The backend sees the same calls in the same order without a second thread.

use std::{
    panic::resume_unwind,
    sync::mpsc::{self, Receiver},
    thread,
};

use bsse_search::{Budget, Error, Id, Label, Store, StoreError, history::Entry};
use bsse_wire::Failure;
use parking_lot::Mutex;

use super::PeerStore;
use crate::listener::STACK;

/// The second threads of the whole worker. `gramine/check.py` leaves room for them.
static SEATS: [Mutex<()>; 3] = [const { Mutex::new(()) }; 3];

/// How many errands may wait, and the memory of those that do.
const QUEUE: usize = 2;
const QUEUE_BYTES: usize = 4 << 20;

/// The engine's way to the backend. Errands may borrow what lives for `'e`.
pub struct Relay<'r, 'e>(&'r mut dyn FnMut(Errand<'e>) -> Outcome<()>);

/// What an errand brings back.
pub struct Awaited<T>(Receiver<T>);

type Errand<'e> = Box<dyn FnOnce(&mut PeerStore) -> Outcome<()> + Send + 'e>;

type Outcome<T> = Result<T, StoreError>;

/// Runs `work`: on a second thread if there is a `budget`, with room in it, and a seat is free.
pub fn run<'e, T: Send>(
    store: &mut PeerStore,
    budget: Option<&Budget>,
    work: impl FnOnce(&mut Relay<'_, 'e>) -> Result<T, Error> + Send,
) -> Result<T, Failure> {
    let room = budget.and_then(|budget| {
        Some((SEATS.iter().find_map(Mutex::try_lock)?, budget.try_reserve(QUEUE_BYTES)?))
    });
    // A thread that cannot start drops what it was given, so it only borrows the work.
    let mut work = Some(work);
    let mut start = |relay: &mut Relay<'_, 'e>| work.take().expect("the work is done once")(relay);
    store.run(|store| {
        let done = room.as_ref().and_then(|_| on_second_thread(store, &mut start));
        done.unwrap_or_else(|| start(&mut Relay(&mut |errand| errand(store))))
    })
}

/// `None` if no thread can be started.
fn on_second_thread<'e, T: Send>(
    store: &mut PeerStore,
    work: impl FnOnce(&mut Relay<'_, 'e>) -> Result<T, Error> + Send,
) -> Option<Result<T, Error>> {
    thread::scope(|scope| {
        let (sender, errands) = mpsc::sync_channel::<Errand<'e>>(QUEUE);
        let work = move || work(&mut Relay(&mut |errand| sender.send(errand).or(Err(StoreError))));
        let engine = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work).ok()?;
        // A failure drops the errands that wait, and so stops the engine at its next.
        let served = errands.into_iter().try_for_each(|errand| errand(store));
        let done = engine.join().unwrap_or_else(|panic| resume_unwind(panic));
        Some(served.map_err(Error::from).and(done))
    })
}

impl<'e> Relay<'_, 'e> {
    /// Has `errand` run after all earlier ones. If it fails, so does the whole request.
    pub fn send<T: Send + 'e>(
        &mut self,
        errand: impl FnOnce(&mut PeerStore) -> Outcome<T> + Send + 'e,
    ) -> Outcome<Awaited<T>> {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.0(Box::new(move |store| errand(store).map(|value| drop(sender.send(value)))))?;
        Ok(Awaited(receiver))
    }
}

impl<T> Awaited<T> {
    pub fn wait(self) -> Outcome<T> {
        self.0.recv().or(Err(StoreError))
    }
}

impl Store for Relay<'_, '_> {
    fn manifest(&mut self, id: Id) -> Outcome<Option<Vec<u8>>> {
        self.send(move |store| store.manifest(id))?.wait()
    }

    fn batches(&mut self, ids: &[Id]) -> Outcome<Vec<Option<Vec<u8>>>> {
        let ids = ids.to_vec();
        self.send(move |store| store.batches(&ids))?.wait()
    }

    fn blocks(&mut self, labels: &[Label]) -> Outcome<Vec<Option<Vec<u8>>>> {
        let labels = labels.to_vec();
        self.send(move |store| store.blocks(&labels))?.wait()
    }

    fn write(&mut self, segment: Id, blocks: Vec<(Label, Vec<u8>)>) -> Outcome<()> {
        self.send(move |store| store.write(segment, blocks)).map(drop)
    }

    fn add_entry(&mut self, entry: Entry) -> Outcome<()> {
        self.send(move |store| store.add_entry(entry)).map(drop)
    }

    fn entries(&mut self, numbers: &[u64]) -> Outcome<Vec<Option<Vec<u8>>>> {
        let numbers = numbers.to_vec();
        self.send(move |store| store.entries(&numbers))?.wait()
    }
}

#[cfg(test)]
mod tests {
    use std::{os::unix::net::UnixStream, sync::Arc};

    use bsse_wire::{Answer, Message, Need, frame};

    use super::*;
    use crate::{line::Line, peer::Peer, room::Room};

    /// Writes segments 0 to 9 to a backend that stores only the first `stored`. Returns whether
    /// that had a thread of its own, unless it failed, and the segments that the backend was given.
    fn write(budget: &Budget, stored: usize) -> (Option<bool>, Vec<u8>) {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let backend = thread::spawn(move || {
            let mut seen = Vec::new();
            while let Ok(Message::Need(Need::Store { segment, .. })) = frame::read(&mut theirs) {
                seen.push(segment[0]);
                let answer =
                    if seen.len() <= stored { Answer::Stored } else { Answer::Values(Vec::new()) };
                frame::write(&mut theirs, &answer).unwrap();
            }
            seen
        });
        let line = Line::new(Arc::new(ours), &Arc::new(Room::new(1)));
        let (mut peer, caller) = (Peer::new(line), thread::current().id());
        let outcome = run(&mut PeerStore::new(&mut peer), Some(budget), |relay| {
            (0..10).try_for_each(|n| relay.write([n; 16], Vec::new()))?;
            Ok(thread::current().id() != caller)
        });
        drop(peer);
        (outcome.ok(), backend.join().unwrap())
    }

    #[test]
    fn a_second_thread_changes_neither_the_calls_nor_what_a_failure_does() {
        for (memory, is_threaded) in [(0, false), (1 << 30, true)] {
            let budget = Budget::new(memory);
            assert_eq!(write(&budget, 10), (Some(is_threaded), Vec::from_iter(0..10)));
            for stored in [0, 4, 9] {
                assert_eq!(write(&budget, stored), (None, Vec::from_iter(0..=stored as u8)));
            }
        }
    }
}
