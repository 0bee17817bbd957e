//! The clients' threads: two on direct connections and two through the proxy.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bsse_tests::{Database, eventually};

use super::client::{Client, Step};
use super::link::{Door, Failure, Link};
use super::model::Author;

const CLIENTS: usize = 4;

/// Dropping it tells the clients to stop, but does not wait for one that hangs.
pub struct Crowd {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<Client>>,
}

#[derive(Default)]
struct Shared {
    /// The server's and the proxy's.
    doors: [Door; 2],
    news: Mutex<News>,
    is_over: AtomicBool,
}

#[derive(Default)]
struct News {
    steps: BTreeMap<Step, u64>,
    /// Counts the calls of [`Crowd::wait_until_each_has_committed`].
    round: u64,
    /// The round in which each client began its last commit.
    commits: [u64; CLIENTS],
    /// A message for each SQLSTATE.
    errors: BTreeMap<String, String>,
}

impl Crowd {
    pub fn start(database: &Database, seed: u64) -> Self {
        let shared = Arc::<Shared>::default();
        let spawn = |number: usize| {
            let client = Client::new(Author::new(number as u32 + 1, seed), number % 2 == 1);
            let shared = Arc::clone(&shared);
            thread::spawn(move || shared.work(number, client))
        };
        let crowd = Self { threads: (0..CLIENTS).map(spawn).collect(), shared };
        crowd.open_doors(database);
        crowd.wait_until_each_has_committed();
        crowd
    }

    pub fn open_doors(&self, database: &Database) {
        let addresses = [database.config(), database.sealed().config()];
        for (door, address) in self.shared.doors.iter().zip(addresses) {
            *door.address.lock().unwrap() = Some(address);
        }
    }

    /// Stops new connections, and leaves those that are open.
    pub fn close_doors(&self) {
        self.shared.doors.iter().for_each(|door| *door.address.lock().unwrap() = None);
    }

    /// Like `eventually`, but ends at once if a client has found something wrong.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut happened: impl FnMut() -> bool) {
        eventually(what, || {
            assert!(!self.threads.iter().any(JoinHandle::is_finished), "a client has panicked");
            let internal = self
                .news()
                .errors
                .iter()
                .find(|(code, _)| code.starts_with("XX"))
                .map(|(_, said)| said.clone());
            assert_eq!(internal, None);
            happened()
        });
    }

    pub fn wait_for_steps(&self, more: u64) {
        let steps = || self.news().steps.values().sum::<u64>();
        let goal = steps() + more;
        self.wait_until("the clients have gone on", || steps() >= goal);
    }

    /// A client that has met an error checks all its data before it writes again.
    pub fn wait_until_each_has_committed(&self) {
        self.news().round += 1;
        self.wait_until("each client has committed", || {
            let news = self.news();
            news.commits == [news.round; CLIENTS]
        });
    }

    pub fn has_seen(&self, code: &str) -> bool {
        self.news().errors.contains_key(code)
    }

    /// Those since the last call.
    pub fn take_errors(&self) -> BTreeMap<String, String> {
        std::mem::take(&mut self.news().errors)
    }

    /// Returns the clients, and how many steps of each kind they took.
    pub fn stop(mut self) -> (Vec<Client>, BTreeMap<Step, u64>) {
        self.shared.is_over.store(true, Ordering::Relaxed);
        eventually("the clients have stopped", || self.threads.iter().all(JoinHandle::is_finished));
        let clients: Vec<_> = self.threads.drain(..).map(|thread| thread.join().unwrap()).collect();
        (clients, self.news().steps.clone())
    }

    fn news(&self) -> MutexGuard<'_, News> {
        self.shared.news.lock().unwrap()
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.close_doors();
        self.shared.is_over.store(true, Ordering::Relaxed);
    }
}

impl Shared {
    fn work(&self, number: usize, mut client: Client) -> Client {
        let door = &self.doors[usize::from(client.is_sealed)];
        let mut link = None;
        while !self.is_over.load(Ordering::Relaxed) {
            let round = self.news.lock().unwrap().round;
            match attempt(door, &mut link, &mut client) {
                Ok(Some(step)) => {
                    let mut news = self.news.lock().unwrap();
                    *news.steps.entry(step).or_default() += 1;
                    if step == Step::Commit {
                        news.commits[number] = round;
                    }
                    continue;
                }
                Ok(None) => {}
                Err(failure) => self.recover(door, &mut link, failure),
            }
            // Retrying at once would take the processor from whatever is restarting.
            thread::sleep(Duration::from_millis(30));
        }
        client
    }

    /// Keeps a connection that can be kept, so that whatever the failure left in it shows.
    fn recover(&self, door: &Door, link: &mut Option<Link>, failure: Failure) {
        if let Some(link) = link.as_ref().filter(|_| failure.code == "28000") {
            link.forget(door);
        }
        link.take_if(|link| failure.is_fatal || link.run("ROLLBACK").is_err());
        self.news.lock().unwrap().errors.insert(failure.code, failure.message);
    }
}

/// `None` if the door is closed.
fn attempt(
    door: &Door,
    link: &mut Option<Link>,
    client: &mut Client,
) -> Result<Option<Step>, Failure> {
    let link = match link {
        Some(link) => link,
        None => {
            let Some(address) = door.address.lock().unwrap().clone() else { return Ok(None) };
            link.insert(Link::open(&address, client.author.number)?)
        }
    };
    link.join(door)?;
    client.step(link).map(Some)
}
