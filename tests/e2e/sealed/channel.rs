//! A server that tampers with the channel, or with the keyring's record.

use std::{env, path::Path};

use bsse_client::{Anchor, Command, Error, Policy, Relay, Reveal, Secret, Session};
use bsse_crypto::KeyPair;
use bsse_wire::{
    Bytes, ColumnChange, Operation, Request,
    channel::{self, Offer, Outbound, Outcome, Transcript, Welcome},
};

use super::{
    ana, label,
    mock::{Scene, Server, code, column_id},
    public_key,
};

/// Answers a handshake with keys of the mock's own, naming `identity` as the worker's.
fn pose(message: &[u8], identity: Option<Bytes>, quote: Option<Bytes>) -> Result<Vec<u8>, Error> {
    let Outbound::Hello(hello) = channel::decode(message)? else {
        panic!("the client sent a call to an impostor")
    };
    let (ephemeral, own) = (KeyPair::random(), KeyPair::random());
    let public = |pair: &KeyPair| Bytes::from(pair.public().0);
    let identity = (!hello.attest).then(|| identity.unwrap_or_else(|| public(&own)));
    let offer = Offer { channel: [0; 16], ephemeral: public(&ephemeral), identity };
    let client = channel::public_key(&hello.ephemeral).unwrap();
    let [ee, es] = [ephemeral, own].map(|pair| pair.agree(&client).unwrap());
    let keys = Transcript::new(&hello, &offer).keys(&ee, (!hello.attest).then_some(&es));
    let confirmation = keys.seal_outcome(0, &Outcome::Done);
    Ok(channel::encode(&Welcome { offer, quote, confirmation }))
}

fn sgx(collateral: &Path) -> Anchor {
    let policy = format!("[enclave]\nmeasurements = ['{}']", "ab".repeat(32));
    Anchor::Sgx { policy: Policy::from_toml(&policy).unwrap(), collateral: collateral.into() }
}

#[test]
fn a_swapped_worker_key_gets_no_password() {
    let (mut server, trust, _folder) = Server::new();
    let real = public_key(bsse_tests::database().cluster());
    assert_eq!(bsse_client::offered_key(&mut server).unwrap(), real);

    let mut with_its_own_key = |message: &[u8]| pose(message, None, None);
    assert_ne!(bsse_client::offered_key(&mut with_its_own_key).unwrap(), real);
    assert_eq!(code(Session::login(&mut with_its_own_key, &trust, &ana("acme"))), "08001");
    assert_eq!(
        code(bsse_client::create_keyring(&mut with_its_own_key, &trust, &ana("a"))),
        "08001"
    );

    let real = Bytes::from(hex::decode(real.to_string()).unwrap());
    let mut in_the_real_name = |message: &[u8]| pose(message, Some(real.clone()), None);
    assert_eq!(code(Session::login(&mut in_the_real_name, &trust, &ana("acme"))), "08P01");
}

#[test]
fn any_change_to_a_welcome_and_any_old_one_is_refused() {
    let (mut server, trust, _folder) = Server::new();
    let mut old = Vec::new();
    bsse_client::offered_key(&mut |message: &[u8]| {
        old = server.relay(message)?;
        Ok(old.clone())
    })
    .unwrap();
    let login = Session::login(&mut |_: &[u8]| Ok(old.clone()), &trust, &ana("acme"));
    assert_eq!(code(login), "08P01");

    for at in (0..100).chain([old.len() - 1]) {
        let mut changing = |message: &[u8]| {
            assert!(matches!(channel::decode(message), Ok(Outbound::Hello(_))), "byte {at}");
            let mut welcome = server.relay(message)?;
            welcome[at] ^= 1;
            Ok(welcome)
        };
        assert_eq!(code(Session::login(&mut changing, &trust, &ana("acme"))), "08P01");
    }
}

#[test]
fn sgx_trust_never_falls_back_and_a_pinned_worker_is_sent_no_key() {
    let (mut server, trust, folder) = Server::new();
    assert_eq!(code(bsse_client::provision(&mut server, &trust, b"key")), "55000");
    assert!(server.relayed.is_empty());

    let anchor = sgx(&folder.path().join("collateral.json"));
    trust.set_anchor(anchor.clone()).unwrap();
    assert_eq!(trust.anchor().unwrap(), anchor);
    assert_eq!(code(Session::login(&mut server, &trust, &ana("acme"))), "08001");
    assert_eq!(code(bsse_client::provision(&mut server, &trust, b"key")), "08001");
    let is_hello = |message: &Vec<u8>| matches!(channel::decode(message), Ok(Outbound::Hello(_)));
    assert!(server.relayed.iter().all(is_hello));
}

#[test]
fn a_quote_from_elsewhere_gets_no_password() {
    let Some(quote) = bsse_tests::data::bytes("sgx/sgx_quote") else { return };
    let (_, trust, _folder) = Server::new();
    let data = bsse_tests::repository().join(env::var_os("BSSE_DATA").unwrap());
    trust.set_anchor(sgx(&data.join("sgx/sgx_quote_collateral.json"))).unwrap();
    let mut impostor = |message: &[u8]| pose(message, None, Some(quote.clone().into()));
    assert_eq!(code(Session::login(&mut impostor, &trust, &ana("acme"))), "08001");
}

#[test]
fn a_sealed_command_is_accepted_once_and_used_once() {
    let mut scene = Scene::new();
    let (id, order) = (column_id(1, 0), ColumnChange::Allow(Reveal::Order));
    let allow = |reveal| Command::Allow { column: label("staff.pay"), reveal };
    scene.authorize(allow(Reveal::Order));
    scene.change(id, order).unwrap();
    assert_eq!(code(scene.change(id, order)), "42501");

    let sent = scene.server.relayed.clone();
    let [_, creation, _, login, command] = &sent[..] else { panic!("five messages") };
    assert_eq!(code(scene.server.relay(creation)), "28000");
    assert_eq!(code(scene.server.relay(login)), "28000");
    assert_eq!(code(scene.server.relay(command)), "42501");
    let Ok(Outbound::Envelope(mut envelope)) = channel::decode(command) else { panic!("a call") };
    envelope.number += 1;
    assert_eq!(code(scene.server.relay(&channel::encode(&Outbound::Envelope(envelope)))), "08P01");
    assert_eq!(code(scene.change(id, order)), "42501");

    // One that the server holds back does not outlast the client's next word.
    scene.authorize(allow(Reveal::Order));
    scene.authorize(allow(Reveal::Nothing));
    assert_eq!(code(scene.change(id, order)), "42501");
    scene.change(id, ColumnChange::Allow(Reveal::Nothing)).unwrap();
}

#[test]
fn an_older_or_another_keyring_is_refused_once_the_client_has_seen_this_one() {
    let mut scene = Scene::new();
    let older = scene.server.record.clone();
    scene.authorize(Command::Allow { column: label("staff.pay"), reveal: Reveal::Equality });
    scene.change(column_id(1, 0), ColumnChange::Allow(Reveal::Equality)).unwrap();
    scene.log_in_again().unwrap();

    scene.server.record = older;
    assert_eq!(code(scene.operate(Operation::Describe)), "XX001");
    assert_eq!(code(scene.log_in_again()), "XX001");
    scene.trust.forget_keyring("acme").unwrap();
    scene.log_in_again().unwrap();

    scene.server.record = Scene::new().server.record;
    assert_eq!(code(scene.log_in_again()), "XX001");
}

#[test]
fn a_direct_login_to_a_sealed_keyring_fails_alike_for_any_password() {
    let scene = Scene::new();
    let attempt = |credentials| {
        let record = scene.server.record.clone();
        let login = Request::Login { credentials, record, role: "mock".into(), idle_seconds: 0 };
        scene.server.send(&login).err().unwrap()
    };
    let mut wrong = ana("acme");
    wrong.password = Secret::new("wrong");
    assert_eq!(attempt(ana("acme")), attempt(wrong));
}
