//! What holds a key, a password or a token is wiped when dropped, and never prints.

use std::fmt::{Debug, Display};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;

use bsse_crypto::{Gcm, HiddenKeys, Holder, Key, KeyPair, Prf, random};
use bsse_device::{DeviceKey, Shape, Trapdoor};
use bsse_search::StoredKey;
use bsse_tests::{Cluster, MEMBER, eventually};
use bsse_wire::{Credentials, Reply, Request, Secret, Token, channel, grant::Grant};

/// Fails to compile if one of the types has `Debug` or `Display`: the call is then ambiguous.
macro_rules! assert_unprintable {
    ($($secret:ty),*) => { $(<PhantomData<$secret> as Unprintable<_>>::holds();)* };
}

trait Unprintable<Reason> {
    fn holds() {}
}

impl<T> Unprintable<()> for PhantomData<T> {}
impl<T: Debug> Unprintable<u8> for PhantomData<T> {}
impl<T: Display> Unprintable<u16> for PhantomData<T> {}

#[test]
fn secrets_do_not_print() {
    assert_unprintable!(Prf, Gcm, HiddenKeys, Holder, StoredKey, DeviceKey, Trapdoor);
    assert_unprintable!(Secret, Credentials, Grant, Request, Reply);
    assert_unprintable!(channel::Keys, channel::Call, channel::Outcome);
    assert_unprintable!(bsse_client::Session, bsse_client::Applicant, bsse_client::Target);
    assert_unprintable!(bsse_rewrite::Action, bsse_rewrite::Argument);

    let (pair, token) = (KeyPair::random(), Token { keyring: random(), secret: random() });
    assert_eq!(format!("{:?} {token:?}", pair.secret()), "Key(..) Token(..)");
    assert_eq!(format!("{pair:?}"), format!("KeyPair({:?})", pair.public()));
}

#[test]
fn freed_memory_holds_no_key() {
    let bytes: [u8; 32] = random();
    let key = || Key::from_bytes(&bytes);
    let start = |secret: &[u8]| secret.as_ptr().addr();
    assert!(outlives(bytes, |array| start(array)), "an array is not wiped, and this test can tell");
    assert!(!outlives(key(), |key| start(key.expose())));
    assert!(!outlives(KeyPair::random(), |pair| start(pair.secret().expose())));
    assert!(!outlives(StoredKey(key()), |key| start(key.0.expose())));
    assert!(!outlives(Secret::new(bytes), |secret| start(&secret.0)));
    // A hash's state opens with its chaining value.
    assert!(!outlives(Prf::new(&key()), |prf| std::ptr::from_ref(prf).addr()));
    let device = DeviceKey::new([1; 16], [2; 16], Shape::new(128, 9).unwrap(), &bytes, &[3; 16]);
    assert!(!outlives(device, |device| {
        let (start, mut whole) = (std::ptr::from_ref(device).addr(), [0; size_of::<DeviceKey>()]);
        File::open("/proc/self/mem").unwrap().read_exact_at(&mut whole, start as u64).unwrap();
        start + whole.windows(32).position(|window| window == bytes).unwrap()
    }));
}

#[test]
fn the_worker_keeps_no_password_or_recovery_key() {
    let cluster = Cluster::start();
    let database = cluster.database();
    let mut secrets = Vec::new();
    let mut connections = [database.connect(), database.sealed().connect()];
    for (sql, keyring) in connections.iter_mut().zip(["gannet", "puffin"]) {
        let password = hex::encode(random::<32>());
        let who = format!("'{keyring}', '{MEMBER}', '{password}'");
        secrets.push(sql.value(&format!("SELECT bsse_create_keyring({who})")));
        sql.run(&format!("SELECT bsse_login({who})"));
        secrets.push(password);
    }
    let tails: Vec<_> = secrets.iter().map(|secret| &secret[secret.len() - 32..]).collect();

    let worker = cluster.variable("BSSE_WORKER_PID");
    let memory = match File::open(format!("/proc/{worker}/mem")) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return bsse_tests::skipped("this user may not read the worker's memory");
        }
        memory => memory.unwrap(),
    };
    let copy = tempfile::NamedTempFile::new().unwrap();
    eventually("the worker has wiped them", || {
        fs::write(&copy, writable_memory(&worker, &memory)).unwrap();
        bsse_tests::scan::find(copy.path(), &tails).is_empty()
    });
    let name_is_there = !bsse_tests::scan::find(copy.path(), &["puffin"]).is_empty();
    assert!(name_is_there, "the copy is not of the worker's heap");
}

/// Whether the 32 bytes at `place` are still there once `holder` is dropped. The allocator writes
/// over the start of what it takes back, so this goes by the second half.
fn outlives<T>(holder: T, place: impl FnOnce(&T) -> usize) -> bool {
    let (holder, memory) = (Box::new(holder), File::open("/proc/self/mem").unwrap());
    let (half, mut before, mut after) = (place(&holder) as u64 + 16, [0; 16], [0; 16]);
    memory.read_exact_at(&mut before, half).unwrap();
    drop(holder);
    memory.read_exact_at(&mut after, half).unwrap();
    before == after
}

/// The pages of a process that can be written to, but for those that hold only zeros.
fn writable_memory(pid: &str, memory: &File) -> Vec<u8> {
    let mut copy = Vec::new();
    for line in fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().lines() {
        let Some((range, _)) = line.split_once(" rw") else { continue };
        let (start, end) = range.split_once('-').unwrap();
        let [start, end] = [start, end].map(|at| u64::from_str_radix(at, 16).unwrap());
        let mut page = [0; 4096];
        for place in (start..end).step_by(page.len()) {
            // A thread's stack can go meanwhile.
            if memory.read_exact_at(&mut page, place).is_ok() && page != [0; 4096] {
                copy.extend_from_slice(&page);
            }
        }
    }
    copy
}
