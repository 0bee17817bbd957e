//! What is inside the seal, when a client or a device that holds the key is hostile.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use bsse_crypto::KeyPair;
use bsse_value::{Kind, Settings};
use bsse_wire::audit::{AuditRequest, Challenge, Kept, Task};
use bsse_wire::channel::{
    self, Address, Call, Hello, Keys, Outbound, Outcome, Transcript, Welcome,
};
use bsse_wire::command::{Command, HeadlineOptions, IndexShape};
use bsse_wire::device::{DeviceChange, DeviceOperation, NewDeviceKey};
use bsse_wire::value::{ColumnLabel, Content, QueryForm};
use bsse_wire::vault::{Profile, Question, VaultNeed, VaultShape};
use bsse_wire::*;

use crate::account::{Account, DIRECT, credentials, empty, index, relay, seal, selection};
use crate::{Property, encode};

/// A call is taken under one address at most, and once. The keyring changes only under the address
/// that locks it, and the client is told. Nothing logs in without a password.
pub const CALL: Property = Property {
    check: call,
    examples: || {
        let commands = [
            Command::CreateSearchIndex(IndexShape::new(&["body"], &[("n", Some(Kind::Int4))])),
            Command::Allow { column: ColumnLabel([1; 16]), reveal: Reveal::Equality },
            Command::ChangeDeviceKey { name: "hall".into(), change: DeviceChange::Withdraw },
            Command::CreateVault { name: "w".into(), shape: shape() },
            Command::Headline(HeadlineOptions::default()),
        ];
        let device = NewDeviceKey { name: "hall".into(), bits: 128, hashes: 9 };
        let others =
            [Call::Amend(Amendment::RotateKeys), Call::CreateDeviceKey(device), Call::Members];
        commands.map(Call::Authorize).iter().chain(&others).map(encode).collect()
    },
};

/// A call to a vault is taken once, and never with a checkpoint that the vault has not passed. Zeros
/// in a checkpoint stand for the vault's id and for its first leaf.
pub const VAULT_CALL: Property = Property {
    check: vault_call,
    examples: || {
        let request =
            |json: &str| Question::Request { profile: Profile::Standard, json: json.into() };
        let questions = [
            Question::Profile,
            Question::IsNew(shape()),
            request(r#"{"op":"find","query":"amber n:>1","top":2}"#),
            request(r#"{"op":"put","docs":[{"id":1,"body":"amber","n":2}]}"#),
        ];
        questions.map(|question| encode(&vault::Call { seen: vec![ZEROS], question })).into()
    },
};

/// Any plaintext gives each operation a reply or a failure, and a value that compares equals itself.
/// An input is a kind's code and a value's plaintext, or else any byte and a query's.
pub const PLAINTEXT: Property = Property {
    check: plaintext,
    examples: || {
        let values = [
            (Kind::Text, "amber"),
            (Kind::Citext, "İ%"),
            (Kind::Int4, "7"),
            (Kind::Numeric, "-1.50"),
            (Kind::Float8, "nan"),
            (Kind::Timestamptz, "2001-05-14 09:00Z"),
            (Kind::Jsonb, r#"{"a":[1,null]}"#),
        ];
        let values = values.map(|(kind, text)| {
            [vec![kind.code()], kind.parse(text, &Settings::default()).unwrap()].concat()
        });
        let kept = || vec![Kept { table: "other".into(), checkpoint: ZEROS }];
        let (task, table) = (Task::Checkpoint, "t".into());
        let challenge = Challenge { nonce: [1; 16], task, table, checkpoint: None, kept: kept() };
        let query = Kept::attach(&kept(), &QueryForm::Syntax.encode(b"amber n:>0")).to_vec();
        let queries = [query, challenge.encode()].map(|plain| [vec![0xff], plain].concat());
        [&values[..], &queries].concat()
    },
};

const ZEROS: Checkpoint = Checkpoint { subject: [0; 16], number: 0, leaf: [0; 32] };

const VAULT: &str = "v";

/// A sealed session of a sealed keyring's owner.
struct Client {
    account: Account,
    keys: Keys,
    calls: AtomicU64,
}

/// The keyring's one vault, which is empty.
struct Vault {
    head: Bytes,
    first: Checkpoint,
}

/// Calls to vaults are numbered apart, so the two properties can share this.
static SESSION: LazyLock<(Client, Vault)> = LazyLock::new(|| {
    let (_, record, _) = first_call(&Call::CreateKeyring(credentials()), None).unwrap();
    let record = record.unwrap().into_vec();
    let login = Call::Login { credentials: credentials(), seen: Vec::new() };
    let (outcome, _, keys) = first_call(&login, Some(&record)).unwrap();
    let Outcome::LoggedIn { token, .. } = outcome else { panic!("no login") };
    let mut client = Client { account: Account { record, token }, keys, calls: 2.into() };

    let create = Command::CreateVault { name: VAULT.into(), shape: shape() };
    client.call(Address::Session(token), client.number(), &Call::Authorize(create)).unwrap();
    let create = Operation::CreateVault { name: VAULT.into(), shape: shape() };
    let (mut needs, reply) =
        client.account.watch(create, &[Answer::Values(vec![None]), Answer::Stored]);
    let (Some(Need::Vault(VaultNeed::Advance { head, .. })), Ok(Reply::Record(record))) =
        (needs.pop(), reply)
    else {
        panic!("no vault was made")
    };
    client.account.record = record.into_vec();
    let is_new = vault::Call { seen: Vec::new(), question: Question::IsNew(shape()) };
    let Some(vault::Outcome::Answered(_, first)) = client.ask(&head, 0, &is_new) else {
        panic!("the vault is not new")
    };
    (client, Vault { head, first })
});

impl Client {
    fn number(&self) -> u64 {
        self.calls.fetch_add(1, Ordering::Relaxed)
    }

    /// Also returns whether the keyring changed.
    fn call(&self, to: Address, number: u64, call: &Call) -> Option<(Outcome, bool)> {
        let message = Outbound::Envelope(self.keys.seal_call(to, number, call));
        let (sealed, record) = relay(message, Some(&self.account.record)).ok()?;
        Some((self.keys.open_outcome(number, &sealed).unwrap(), record.is_some()))
    }

    fn ask(&self, head: &Bytes, number: u64, call: &vault::Call) -> Option<vault::Outcome> {
        let keys = self.keys.for_vaults();
        let message = keys.seal_call(VAULT, number, call, 0).into();
        let head = Answer::Values(vec![Some(head.clone())]);
        let answers = [head, Answer::Stored, Answer::Stored, Answer::Stored];
        let reply =
            self.account.run(Operation::CallVault { name: VAULT.into(), message }, &answers);
        let Reply::Value(sealed) = reply.ok()? else { panic!("another reply") };
        Some(keys.open_outcome(VAULT, number, &sealed).unwrap())
    }
}

fn shape() -> VaultShape {
    VaultShape::new(&["body"], &["n"])
}

/// Makes `call` on a new channel. Also returns the keyring's next record, and the channel's keys.
fn first_call(call: &Call, record: Option<&[u8]>) -> Option<(Outcome, Option<Bytes>, Keys)> {
    let ours = KeyPair::random();
    let hello = Hello { ephemeral: ours.public().0.to_vec().into(), attest: false };
    let (welcome, _) = relay(Outbound::Hello(hello.clone()), None).unwrap();
    let Welcome { offer, .. } = channel::decode(&welcome).unwrap();
    let agree = |theirs: &Bytes| ours.agree(&channel::public_key(theirs).unwrap()).unwrap();
    let es = offer.identity.as_ref().map(agree);
    let keys = Transcript::new(&hello, &offer).keys(&agree(&offer.ephemeral), es.as_ref());
    let (id, keyring) = (offer.channel, credentials().keyring);
    let to = match call {
        Call::Recover { .. } => Address::Recovery { id, keyring },
        _ => Address::Channel { id, keyring },
    };
    let (sealed, record) = relay(Outbound::Envelope(keys.seal_call(to, 1, call)), record).ok()?;
    Some((keys.open_outcome(1, &sealed).unwrap(), record, keys))
}

fn call(input: &[u8]) -> bool {
    let (client, _) = &*SESSION;
    let Ok(call) = postcard::from_bytes(input) else { return false };
    match call {
        // These hash a password, which is slow on purpose.
        Call::CreateKeyring(_)
        | Call::Login { .. }
        | Call::Amend(Amendment::AddMember { .. } | Amendment::ChangePassword { .. }) => {
            return false;
        }
        Call::CertificateLogin { .. } | Call::Recover { .. } | Call::Provision(_) => {
            assert!(first_call(&call, Some(&client.account.record)).is_none());
        }
        _ => {}
    }
    let token = client.account.token;
    let addresses = [Address::Session(token), Address::Amendment { token, seen: Vec::new() }];
    let [unlocked, locked] = addresses.map(|to| {
        let number = client.number();
        let (outcome, has_changed) = client.call(to.clone(), number, &call)?;
        assert!(client.call(to, number, &call).is_none());
        assert_eq!(
            has_changed,
            matches!(outcome, Outcome::Amended { .. } | Outcome::DeviceKey { .. })
        );
        Some(has_changed)
    });
    assert!(matches!((unlocked, locked), (None, _) | (Some(false), None)));
    unlocked.or(locked).is_some()
}

fn vault_call(input: &[u8]) -> bool {
    static NUMBER: AtomicU64 = AtomicU64::new(1);
    let (client, Vault { head, first }) = &*SESSION;
    let Ok(mut call) = postcard::from_bytes::<vault::Call>(input) else { return false };
    for seen in &mut call.seen {
        seen.subject = if seen.subject == ZEROS.subject { first.subject } else { seen.subject };
        seen.leaf = if seen.leaf == ZEROS.leaf { first.leaf } else { seen.leaf };
    }
    let number = NUMBER.fetch_add(1, Ordering::Relaxed);
    let Some(outcome) = client.ask(head, number, &call) else { return false };
    assert!(client.ask(head, number, &call).is_none());
    if let vault::Outcome::Answered(_, now) = outcome {
        assert!(call.seen.iter().all(|seen| seen == first));
        assert!(now == *first || (now.subject, now.number) == (first.subject, 1));
    }
    true
}

fn plaintext(input: &[u8]) -> bool {
    let [code, plain @ ..] = input else { return false };
    match Kind::from_code(*code).filter(|kind| Kind::ENCRYPTED.contains(kind)) {
        Some(kind) => value(kind, seal(Content::Value(kind), plain)),
        None => query(seal(Content::Query, plain)),
    }
}

fn value(kind: Kind, value: Bytes) -> bool {
    let pair = || Pair { left: value.clone(), right: value.clone() };
    let fold = |aggregate| {
        let terms = vec![Term::Value(value.clone()), Term::Value(value.clone())];
        Operation::Fold(Fold { aggregate, terms, finish: true })
    };
    let write = |cells| {
        let filters = vec![FilterColumn { name: "n".into(), kind, encrypted: true }];
        let changes = vec![Change::Add(Row { key: vec![1].into(), cells })];
        Operation::Write(WriteRequest {
            index: IndexDefinition { filters, ..index() },
            goal: WriteGoal::Batch { merge_after: 0 },
            origin: None,
            changes: Changes { changes, more: false },
        })
    };
    let operations = [
        Operation::Hash(value.clone()),
        Operation::Compare(Test::ILike, pair()),
        Operation::Device(DeviceOperation::HasWord { text: value.clone(), word: value.clone() }),
        fold(Aggregate::Max),
        fold(Aggregate::Avg),
        write(vec![Some(value.clone()), None]),
        write(vec![None, Some(value.clone())]),
        headline(value.clone(), seal(Content::Query, &QueryForm::Plain.encode(b"amber"))),
    ];
    operations.into_iter().for_each(|operation| drop(DIRECT.run(operation, &[])));
    let Ok(order) = DIRECT.run(Operation::Order(pair()), &[]) else { return false };
    assert!(matches!(order, Reply::Order(0)));
    true
}

fn query(query: Bytes) -> bool {
    let audit = Operation::Audit(AuditRequest {
        task: Task::Checkpoint,
        table: "t".into(),
        index: Some((index(), empty())),
        checkpoint: None,
        challenge: Some(query.clone()),
        other_columns: Vec::new(),
        integer_keys: true,
    });
    let headline = headline(seal(Content::Value(Kind::Text), b"amber slate"), query.clone());
    let [audited, counted, marked] = [audit, Operation::Count(selection(query)), headline]
        .map(|operation| DIRECT.run(operation, &[]).is_ok());
    assert!(!(audited && marked), "it is both a challenge and a query");
    audited || counted
}

fn headline(value: Bytes, query: Bytes) -> Operation {
    let HeadlineOptions { start, stop, max_words, escape_html, .. } = HeadlineOptions::default();
    let index = index();
    Operation::Headline(HeadlineRequest {
        index,
        value,
        query,
        start,
        stop,
        max_words,
        escape_html,
    })
}
