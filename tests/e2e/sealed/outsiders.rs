//! What is left to those who are no longer, or never were, in a keyring.

use bsse_client::{Amendment, Error, Intent, Relay};
use bsse_crypto::{Key, KeyPair};
use bsse_wire::{
    Bytes, Operation, Pair, Reply, Test,
    channel::{self, Address, Call, Hello, Outbound, Transcript, Welcome},
    value::{Header, Value},
};

use super::{
    ana,
    mock::{Scene, Server, code},
};

fn header(value: &Bytes) -> Header<'_> {
    Value::parse(value).unwrap().header
}

fn equal(scene: &Scene, probe: &Bytes) -> Result<bool, Error> {
    let pair = Pair { left: scene.text(Intent::Store(None), "heron"), right: probe.clone() };
    Ok(matches!(scene.operate(Operation::Compare(Test::Equal, pair))?, Reply::Holds(true)))
}

fn renew(scene: &Scene, value: &Bytes) -> Bytes {
    let Ok(Reply::Renewed(mut values)) = scene.operate(Operation::Renew(vec![value.clone()]))
    else {
        panic!("not renewed")
    };
    values.remove(0)
}

#[test]
fn a_warm_cache_shows_an_old_record_nothing_of_a_later_epoch() {
    let database = bsse_tests::database();
    let (mut owner, mut bo) = (database.logged_in("acme"), database.connect());
    owner.run("CREATE TABLE note (id int PRIMARY KEY, body bsse_text)");
    owner.run("SELECT bsse_create_search_index('note', '{body}'), bsse_add_member('bo', 'bo')");
    let old_record = owner.value("SELECT record FROM bsse.keyrings");
    owner.run("SELECT bsse_revoke_member('bo')");
    // The new row is in a pending batch, and then behind a manifest.
    for write in ["INSERT INTO note VALUES (1, 'a wren')", "SELECT bsse_merge('note')"] {
        owner.run(write);
        assert_eq!(owner.search("wren"), [1]);
        bo.run(&format!("BEGIN; UPDATE bsse.keyrings SET record = '{old_record}'"));
        bo.run("SELECT bsse_login('acme', 'bo', 'bo')");
        bo.fails("SELECT id FROM bsse_search('wren')", "XX001");
        bo.run("ROLLBACK");
    }
}

/// A replaced recovery key opens the old epochs, and a salt is in every header.
#[test]
fn an_epoch_from_before_a_login_makes_no_probe_of_that_session() {
    let mut scene = Scene::new();
    let early = scene.text(Intent::Equality, "heron");
    scene.client.amend(&mut scene.server, Amendment::RotateKeys).unwrap();
    assert_eq!(equal(&scene, &early), Ok(true));
    assert_eq!(equal(&scene, &renew(&scene, &early)), Ok(true));

    let bystander = std::mem::replace(&mut scene.client, {
        bsse_client::Session::login(&mut scene.server, &scene.trust, &ana("acme")).unwrap()
    });
    // The header is refused, before it could show whether the key is right.
    let genuine = scene.text(Intent::Equality, "heron");
    let forge =
        |epoch| Header { epoch, ..header(&genuine) }.seal(&Key::random(), b"heron").unwrap();
    assert_eq!(code(equal(&scene, &forge(header(&early).epoch).into())), "42501");
    assert_eq!(code(equal(&scene, &forge(header(&genuine).epoch).into())), "XX001");

    // Nor does another session bring a probe forward.
    let own = std::mem::replace(&mut scene.client, bystander);
    let renewed = renew(&scene, &genuine);
    scene.client = own;
    assert_eq!(equal(&scene, &genuine), Ok(true));
    assert_eq!(code(equal(&scene, &renewed)), "42501");
}

/// Makes `call` on a new channel, at the address for which the backend locks keyring `acme`.
fn call_under_lock(server: &mut Server, call: &Call) -> Result<Vec<u8>, Error> {
    let pair = KeyPair::random();
    let hello = Hello { ephemeral: pair.public().0.to_vec().into(), attest: false };
    let welcome = server.relay(&channel::encode(&Outbound::Hello(hello.clone())))?;
    let Welcome { offer, .. } = channel::decode(&welcome)?;
    let agree = |key: &Bytes| pair.agree(&channel::public_key(key).unwrap()).unwrap();
    let (ee, es) = (agree(&offer.ephemeral), offer.identity.as_ref().map(agree));
    let keys = Transcript::new(&hello, &offer).keys(&ee, es.as_ref());
    let to = Address::Recovery { id: offer.channel, keyring: "acme".into() };
    server.relay(&channel::encode(&Outbound::Envelope(keys.seal_call(to, 1, call))))
}

#[test]
fn only_a_call_that_changes_a_keyring_keeps_it_locked() {
    let mut scene = Scene::new();
    let login = Call::Login { credentials: ana("acme"), seen: Vec::new() };
    for call in [login, Call::CreateKeyring(ana("other"))] {
        assert_eq!(call_under_lock(&mut scene.server, &call), Err(Error::unexpected_message()));
    }
}

#[test]
fn a_certificate_cannot_make_the_worker_ask_for_a_pass_phrase() {
    let database = bsse_tests::database();
    let pem = "-----BEGIN CERTIFICATE-----\nProc-Type: 4,ENCRYPTED\n\
               DEK-Info: AES-128-CBC,00000000000000000000000000000000\n\n\
               AAAAAAAAAAAAAAAAAAAAAA==\n-----END CERTIFICATE-----\n";
    database.logged_in("acme").fails(&format!("SELECT bsse_trust_ca('{pem}')"), "22023");
    assert!(!database.cluster().worker_log().contains("pass phrase"));
}

#[test]
fn a_change_to_a_keyring_is_on_disk_when_its_commit_returns() {
    let mut sql = bsse_tests::database().logged_in("acme");
    sql.run("SET synchronous_commit = off");
    for change in ["bsse_rotate_keys()", "bsse_create_keyring('other', 'bo', 'bo')"] {
        sql.run(&format!("BEGIN; SELECT {change}"));
        let written = sql.value("SELECT pg_current_wal_insert_lsn()");
        sql.run("COMMIT");
        assert_eq!(sql.value(&format!("SELECT pg_current_wal_flush_lsn() >= '{written}'")), "t");
    }
}
