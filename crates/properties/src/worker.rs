//! What a worker is sent: frames, the sealed channel's messages, operations, and keyring records.

use bsse_crypto::{KeyPair, sha256};
use bsse_value::{Kind, Settings};
use bsse_wire::audit::{AuditRequest, StoredRow, Task};
use bsse_wire::channel::{self, Address, Call, Envelope, Hello, Outbound, Outcome, Welcome};
use bsse_wire::device::{DeviceOperation, NewDeviceKey};
use bsse_wire::value::{Content, QueryForm};
use bsse_wire::*;
use serde::{Serialize, de::DeserializeOwned};

use crate::account::{Account, DIRECT, credentials, empty, index, relay, seal, selection};
use crate::{Property, encode, flip, unchanged};

/// A message that is read can be written, and then reads the same. No relayed one gets a session.
pub const MESSAGE: Property = Property {
    check: message,
    examples: || {
        let hello =
            Hello { ephemeral: KeyPair::random().public().0.to_vec().into(), attest: false };
        let to = Address::Amendment { token: DIRECT.token, seen: Vec::new() };
        let envelope = Envelope { to, number: 1, sealed: vec![0; 32].into() };
        let login = Call::Login { credentials: credentials(), seen: Vec::new() };
        let relayed = [Outbound::Hello(hello), Outbound::Envelope(envelope)];
        [&relayed.map(|message| encode(&message))[..], &[encode(&login)], &operations()].concat()
    },
};

/// In a session, any operation with any answers ends in a reply or a failure.
pub const OPERATION: Property = Property { check: operation, examples: operations };

/// No record opens but the keyring's own, though its checksum be put right. An input is a list of
/// changes for [`flip`].
pub const RECORD: Property = Property { check: record, examples: unchanged };

/// Each is followed by a list of answers.
fn operations() -> Vec<Vec<u8>> {
    let value = |kind: Kind, text| {
        seal(Content::Value(kind), &kind.parse(text, &Settings::default()).unwrap())
    };
    let row = || {
        let cells = vec![Some(value(Kind::Text, "amber")), Some(vec![0; 4].into())];
        Row { key: vec![1].into(), cells }
    };
    let changes = |more| Changes { changes: vec![Change::Add(row())], more };
    let goal = WriteGoal::Batch { merge_after: 1 };
    let write = WriteRequest { index: index(), goal, origin: None, changes: changes(true) };
    let selection = || selection(seal(Content::Query, &QueryForm::Syntax.encode(b"amber n:>0")));
    let search = SearchRequest {
        selection: selection(),
        top: Some(3),
        skip: 1,
        scoring: Scoring::Bm25,
        bytewise_keys: false,
        merge_after: 1,
    };
    let audit = AuditRequest {
        task: Task::Verify,
        table: "t".into(),
        index: Some((index(), empty())),
        checkpoint: None,
        challenge: None,
        other_columns: vec!["other".into()],
        integer_keys: true,
    };
    // The row is not in the index, so the table is read twice.
    let scans = [1, 0, 1, 0].map(|rows| {
        let row = |_| StoredRow { indexed: Some(row()), others: vec![None] };
        Answer::StoredRows((0..rows).map(row).collect())
    });
    let pair = Pair { left: value(Kind::Text, "amber"), right: value(Kind::Text, "a%") };
    let terms = vec![Term::Value(value(Kind::Numeric, "1.5"))];
    let (name, shape) = ("v".into(), vault::VaultShape::new(&["body"], &["n:int4"]));
    let device = NewDeviceKey { name: "hall".into(), bits: 128, hashes: 9 };
    let examples = [
        (Operation::Open(value(Kind::Int4, "7")), vec![]),
        (Operation::Compare(Test::Like, pair), vec![]),
        (Operation::AskEach(Question::Hash, vec![value(Kind::Bool, "t")]), vec![]),
        (Operation::Renew(vec![value(Kind::Int4, "7")]), vec![]),
        (Operation::Fold(Fold { aggregate: Aggregate::Sum, terms, finish: true }), vec![]),
        (Operation::Count(selection()), vec![]),
        (Operation::Search(search), vec![]),
        (Operation::Audit(audit), scans.into()),
        (Operation::Write(write), vec![Answer::Changes(changes(false))]),
        (Operation::Merge { index: index(), state: empty() }, vec![Answer::Stored]),
        (Operation::CreateVault { name, shape }, vec![Answer::Values(vec![None]), Answer::Stored]),
        (Operation::Device(DeviceOperation::Create(device)), vec![]),
    ];
    examples.iter().map(encode).collect()
}

fn operation(input: &[u8]) -> bool {
    let Ok((operation, mut answers)) = postcard::from_bytes::<(_, Vec<Answer>)>(input) else {
        return false;
    };
    // An answer that is left over is read as a request. Those, and these operations, could hash a
    // password, which is slow on purpose, or end the session.
    answers.retain(|answer| {
        !matches!(
            postcard::from_bytes(&encode(answer)),
            Ok(Request::Login { .. } | Request::Recover { .. })
        )
    });
    !matches!(operation, Operation::Amend(_) | Operation::DropKeyring)
        && DIRECT.run(operation, &answers).is_ok()
}

fn message(input: &[u8]) -> bool {
    if let Ok(message) = postcard::from_bytes::<Outbound>(input) {
        let is_hello = matches!(message, Outbound::Hello(_));
        if let Ok((message, record)) = relay(message, Some(&DIRECT.record)) {
            assert!(is_hello && record.is_none() && channel::decode::<Welcome>(&message).is_ok());
        }
    }
    let _ = [is_stable::<Request>, is_stable::<Answer>, is_stable::<Message>].map(|is| is(input));
    let _ = [is_stable::<Welcome>, is_stable::<Outcome>].map(|is| is(input));
    let _ = [is_stable::<vault::Call>, is_stable::<vault::Outcome>].map(|is| is(input));
    is_stable::<Outbound>(input)
        | is_stable::<Call>(input)
        | is_stable::<(Operation, Vec<Answer>)>(input)
}

/// Whether `body` is such a message.
fn is_stable<T: Serialize + DeserializeOwned>(body: &[u8]) -> bool {
    let rewrite = |mut frame: &[u8]| {
        let mut again = Vec::new();
        frame::write(&mut again, &frame::read::<T>(&mut frame).ok()?).ok().map(|()| again)
    };
    let head = (body.len() as u32).to_be_bytes();
    let Some(written) = rewrite(&[&head[..], &[frame::VERSION], body].concat()) else {
        return false;
    };
    assert_eq!(rewrite(&written).as_ref(), Some(&written));
    assert_eq!(rewrite(&written[..written.len() - 1]), None);
    true
}

fn record(changes: &[u8]) -> bool {
    let mut body = DIRECT.record[..DIRECT.record.len() - 4].to_vec();
    flip(&mut body, changes);
    let record = [&body[..], &sha256(&[&body])[..4]].concat();
    let account = Account { record, ..*DIRECT };
    let opens = account.run(Operation::Members, &[]).is_ok();
    assert_eq!(opens, account.record == DIRECT.record);
    opens
}
