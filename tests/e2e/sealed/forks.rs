//! A server that takes a change back, by having others made to the record from before it.

use bsse_client::{Access, Amendment, Command, Reveal, Secret, Session};
use bsse_wire::{ColumnChange, Operation};

use super::{
    ana, label,
    mock::{Scene, code, column_id},
    pinned,
};

/// Goes back to `record`, and has a client that knows no better change it until it is the newest.
fn fork(scene: &mut Scene, record: Option<bsse_wire::Bytes>) {
    scene.server.record = record;
    let (trust, _folder) = pinned(bsse_tests::database().cluster());
    let unaware = Session::login(&mut scene.server, &trust, &ana("acme")).unwrap();
    for _ in 0..3 {
        unaware.amend(&mut scene.server, Amendment::RotateKeys).unwrap();
    }
}

#[test]
fn a_fork_from_before_a_revocation_is_refused() {
    let mut scene = Scene::new();
    let (password, access) = (Secret::new("bo"), Access::Reader);
    let add = Amendment::AddMember { member: "bo".into(), password, access };
    scene.client.amend(&mut scene.server, add).unwrap();
    let with_bo = scene.server.record.clone();
    scene.client.amend(&mut scene.server, Amendment::RevokeMember { member: "bo".into() }).unwrap();

    fork(&mut scene, with_bo);
    assert!(scene.log_in_again().unwrap_err().message.contains("lacks a change"));
    assert_eq!(code(scene.client.amend(&mut scene.server, Amendment::RotateKeys)), "XX001");
}

#[test]
fn a_policy_is_narrowed_though_the_server_skips_the_call_or_forks() {
    let mut scene = Scene::new();
    let (id, column) = (column_id(1, 0), label("staff.pay"));
    scene.authorize(Command::Allow { column, reveal: Reveal::Order });
    scene.change(id, ColumnChange::Allow(Reveal::Order)).unwrap();
    let value = scene.reseal(id, &scene.text(bsse_client::Intent::Store(Some(column)), "much"));
    scene.operate(Operation::Hash(value.clone())).map(drop).unwrap();
    let wide = scene.server.record.clone();

    scene.authorize(Command::Allow { column, reveal: Reveal::Nothing });
    assert_eq!(code(scene.operate(Operation::Hash(value))), "42501");
    fork(&mut scene, wide);
    assert_eq!(code(scene.log_in_again()), "XX001");
}

#[test]
fn a_token_alone_changes_no_member_and_drops_no_keyring() {
    let scene = Scene::new();
    let (password, access) = (Secret::new("mine"), Access::Owner);
    let add = Amendment::AddMember { member: "server".into(), password, access };
    assert_eq!(code(scene.operate(Operation::Amend(add))), "42501");
    assert_eq!(code(scene.operate(Operation::DropKeyring)), "42501");
}
