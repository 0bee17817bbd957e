//! Whatever is done to the tables, an answer is right or XX001; and a check finds what is lost.

use std::collections::BTreeMap;

use bsse_client::{Code, Visit};
use bsse_tests::zipf::FREQUENT_WORDS;
use bsse_tests::{Cluster, MEMBER, database};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{Client, check, delete, find, get, mail, put};

/// How many earlier states of the tables are kept, in the schemas `old0` and up.
const STAGES: usize = 4;

/// Each is a name and statements, in which `mail` is the vault's id and `other` its neighbour's.
/// `one` and `two` are labels, `old` is an earlier state, and `flip` changes a byte.
const DAMAGES: [(&str, &str); 21] = [
    ("change a block", "UPDATE bsse.vault_blocks SET value = flip(value, {n}) WHERE label = {one}"),
    ("cut a block", "UPDATE bsse.vault_blocks SET value = substr(value, 1, {n} % 1952) WHERE label = {one}"),
    ("drop a block", "DELETE FROM bsse.vault_blocks WHERE label = {one}"),
    (
        "drop a pack, batch, manifest or segment",
        r#"DELETE FROM bsse.vault_blocks WHERE "group" = (SELECT "group" FROM bsse.vault_blocks WHERE label = {one})"#,
    ),
    (
        "swap two blocks",
        "UPDATE bsse.vault_blocks SET label = CASE label WHEN {one} THEN {two} ELSE {one} END
         WHERE label IN ({one}, {two})",
    ),
    (
        "put an older block in one's place",
        "UPDATE bsse.vault_blocks SET value = (
             SELECT value FROM {old}.vault_blocks WHERE label <> {one} ORDER BY md5(label::text || {n}) LIMIT 1)
         WHERE label = {one}",
    ),
    (
        "duplicate a label",
        r#"INSERT INTO bsse.vault_blocks SELECT vault, "group", {one}, value FROM bsse.vault_blocks WHERE label = {two};
           UPDATE bsse.vault_blocks SET value = value WHERE label = {two}"#,
    ),
    ("bring back merged blocks", "INSERT INTO bsse.vault_blocks SELECT * FROM {old}.vault_blocks"),
    (
        "restore the blocks",
        "DELETE FROM bsse.vault_blocks; INSERT INTO bsse.vault_blocks SELECT * FROM {old}.vault_blocks",
    ),
    ("change the head", "UPDATE bsse.vaults SET head = flip(head, {n}) WHERE name = 'mail'"),
    ("drop the head", "DELETE FROM bsse.vaults WHERE name = 'mail'"),
    (
        "swap two heads",
        "UPDATE bsse.vaults v SET head = (SELECT head FROM bsse.vaults WHERE name <> v.name)",
    ),
    ("swap two names", "UPDATE bsse.vaults SET name = CASE name WHEN 'mail' THEN 'other' ELSE 'mail' END"),
    (
        "duplicate the vault",
        "INSERT INTO bsse.vaults SELECT gen_random_uuid(), keyring, name, head FROM {old}.vaults",
    ),
    (
        "restore the vault",
        "UPDATE bsse.vaults v SET head = o.head FROM {old}.vaults o WHERE o.id = v.id;
         INSERT INTO bsse.vault_blocks SELECT * FROM {old}.vault_blocks",
    ),
    ("change the history", "UPDATE bsse.vault_history SET nodes = flip(nodes, {n}) WHERE number % 3 = {n} % 3"),
    ("drop from the history", "DELETE FROM bsse.vault_history WHERE number % 3 = {n} % 3"),
    ("change the keyring", "UPDATE bsse.keyrings SET record = flip(record, {n}) WHERE name = 'acme'"),
    ("restore the keyring", "UPDATE bsse.keyrings k SET record = o.record FROM empty o WHERE o.id = k.id"),
    (
        "swap two keyrings",
        "UPDATE bsse.keyrings k SET record = (SELECT record FROM bsse.keyrings WHERE name <> k.name)",
    ),
    ("drop the keyring", "DELETE FROM bsse.keyrings WHERE name = 'acme'"),
];

/// The first few damage a block that the head names.
const LOSSES: usize = 6;

/// These leave all that an answer needs.
const HARMLESS: [&str; 3] = ["bring back merged blocks", "swap two names", "duplicate the vault"];

#[test]
fn after_each_of_a_thousand_damages_answers_are_right_or_refused() {
    let (mut client, early, documents) = history_of_writes();
    let mut rng = Rng::with_seed(1);
    let searches = FREQUENT_WORDS.iter().map(|word| word.to_string());
    let searches =
        searches.chain(["* sort:-sent_at", "t* -sender:\"user1@example.com\""].map(Into::into));
    let mut questions = [Vec::new(), Vec::new()];
    for (kind, request) in
        searches.map(|query| (0, find(&query, 2))).chain(documents.map(|id| (1, get(&id))))
    {
        let reply = client.ask("mail", &request);
        questions[kind].push((request, reply));
    }
    let latest = Visit::new(&client.session, "mail").unwrap();

    let mut caught = BTreeMap::<_, u32>::new();
    for (trial, (place, (name, damage))) in
        DAMAGES.iter().enumerate().cycle().take(1008).enumerate()
    {
        // The history matters only to a client that has missed some writes.
        let mut visit = if name.contains("history") { early.clone() } else { latest.clone() };
        client.sql.run("BEGIN");
        if place < LOSSES && trial % 4 == 0 {
            // No cache has the segment and the manifest that this writes.
            client.visit(&mut visit, "mail", &json!({"op": "compact"})).unwrap();
        }
        let damage = aim(&mut client, &mut rng, damage);
        client.sql.run(&format!("{damage}; SAVEPOINT damaged; ROLLBACK TO damaged"));

        let mut requests: Vec<_> =
            questions.iter().map(|all| rng.choice(all).unwrap().clone()).collect();
        if trial % 5 == 0 {
            requests.push((delete("m1"), json!({"deleted": true})));
        }
        for (request, right) in requests {
            match client.visit(&mut visit, "mail", &request) {
                Ok(reply) => assert_eq!(reply, right, "trial {trial}: {name}"),
                Err(error) => {
                    // To a session, a record that is gone is a keyring that was dropped.
                    let is_ended =
                        error.code == Code::INVALID_AUTHORIZATION && *name == "drop the keyring";
                    assert!(error.code == Code::DATA_CORRUPTED || is_ended, "{name}: {error:?}");
                    *caught.entry(*name).or_default() += 1;
                    client.sql.run("ROLLBACK TO damaged");
                }
            }
        }
        if place < LOSSES && trial % 5 > 0 {
            let whole = client.visit(&mut visit, "mail", &check(100_000));
            assert_eq!(whole.unwrap_err().code, Code::DATA_CORRUPTED, "trial {trial}: {name}");
        }
        client.sql.run("ROLLBACK");
    }
    for (name, _) in &DAMAGES[LOSSES + 1..] {
        assert_eq!(caught.contains_key(name), !HARMLESS.contains(name), "{name}: {caught:?}");
    }
    let losses: u32 = DAMAGES[..LOSSES].iter().filter_map(|(name, _)| caught.get(name)).sum();
    assert!(losses > 10, "{caught:?}");
}

/// 128 samples miss a loss of 5% with a chance of 0.95^128 = 0.14%, or less. So more than 6 misses
/// in 200 checks come once in 50 million runs, while a rate of 95% would fail seven times in eight.
#[test]
fn a_check_catches_a_loss_of_five_percent_warm_or_cold() {
    let cluster = Cluster::start();
    let database = cluster.database();
    let mut client = Client::new(&database, &["mail"]);
    let documents: Vec<_> = mail(5).take(1500).collect();
    for some in [0..1490, 1490..1495, 1495..1500] {
        client.ask("mail", &put(&documents[some]));
    }
    // This leaves the dictionary, the commonest lists and the manifest in the worker's cache.
    FREQUENT_WORDS.iter().for_each(|word| drop(client.ask("mail", &find(word, 10))));
    let blocks = client.blocks();
    let reply = client.ask("mail", &check(128));
    let loss = 0.047_392_f64;
    assert_eq!(
        reply,
        json!({"ok": true, "blocks": blocks, "samples": 128, "loss": loss, "confidence": 0.998})
    );
    assert!((1.0 - loss).powi(128) <= 0.002);

    let before = fetched(&mut client);
    assert!((64..=256).contains(&before), "a check fetched {before} of {blocks} blocks");
    client.sql.run(&format!(
        "DELETE FROM bsse.vault_blocks WHERE label IN (
             SELECT label FROM bsse.vault_blocks ORDER BY label LIMIT ceil({blocks} * 0.05))"
    ));
    for cache in ["warm", "cold"] {
        if cache == "cold" {
            cluster.restart_worker();
            client = Client::log_in(&database, MEMBER);
        }
        let outcomes = (0..200).map(|_| client.try_ask("mail", &check(128)));
        let caught: Vec<_> = outcomes.filter_map(Result::err).collect();
        assert!(caught.iter().all(|error| error.code == Code::DATA_CORRUPTED));
        assert!(caught.len() >= 194, "{} of 200 with a {cache} cache", caught.len());
    }
}

/// How many blocks one check has PostgreSQL read.
fn fetched(client: &mut Client) -> i64 {
    let count = "SELECT idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'vault_blocks'";
    client.sql.run("BEGIN");
    let before = client.sql.number(count);
    client.visit(&mut Visit::new(&client.session, "mail").unwrap(), "mail", &check(128)).unwrap();
    let after = client.sql.number(count);
    client.sql.run("COMMIT");
    after - before
}

/// A vault with segments, packs, tombstones and pending batches, and copies of its earlier states.
/// Also returns a client's visit from early on, and the ids that the vault has had.
fn history_of_writes() -> (Client, Visit, impl Iterator<Item = String>) {
    let database = database();
    let mut client = Client::new(&database, &[]);
    database.connect().create_keyring("zenith");
    client.sql.run("CREATE TABLE empty AS SELECT * FROM bsse.keyrings");
    client.create("mail");
    client.create("other");
    let documents: Vec<Value> = mail(9).take(40).collect();
    client.ask("other", &put(&documents[..1]));
    let mut early = None;
    for (stage, documents) in documents.chunks(10).enumerate() {
        for table in ["vaults", "vault_blocks"] {
            client.sql.run(&format!(
                "CREATE SCHEMA IF NOT EXISTS old{stage};
                 CREATE TABLE old{stage}.{table} AS SELECT * FROM bsse.{table}"
            ));
        }
        let mut replacement = documents[0].clone();
        replacement["id"] = "m3".into();
        for request in [put(documents), put(&[replacement]), delete(&format!("m{}", 4 + stage))] {
            client.ask("mail", &request);
        }
        early.get_or_insert_with(|| Visit::new(&client.session, "mail").unwrap());
    }
    client.sql.run(
        "SET session_replication_role = replica;
         ALTER TABLE bsse.vault_blocks DROP CONSTRAINT vault_blocks_pkey;
         CREATE INDEX ON bsse.vault_blocks (label);
         CREATE FUNCTION flip(bytes bytea, n int) RETURNS bytea LANGUAGE sql
         RETURN set_bit(bytes, n % bit_length(bytes), 1 - get_bit(bytes, n % bit_length(bytes)))",
    );
    (client, early.unwrap(), (0..40).map(|n| format!("m{n}")))
}

/// Fills in a damage's targets. A group is picked before its block, since batches and manifests
/// are few among the blocks.
fn aim(client: &mut Client, rng: &mut Rng, damage: &str) -> String {
    let old = format!("old{}", rng.usize(..STAGES));
    let damage = damage.replace("{n}", &rng.u32(..1 << 30).to_string()).replace("{old}", &old);
    if !damage.contains("{one}") {
        return damage;
    }
    let groups = client.sql.rows(
        r#"SELECT string_agg(encode(label, 'hex'), ' ' ORDER BY label) FROM bsse.vault_blocks
           WHERE vault = (SELECT id FROM bsse.vaults WHERE name = 'mail') GROUP BY "group" ORDER BY 1"#,
    );
    let mut pick = || {
        let labels: Vec<_> = rng.choice(&groups).unwrap().split(' ').collect();
        format!("'\\x{}'::bytea", rng.choice(labels).unwrap())
    };
    let one = pick();
    let two = std::iter::repeat_with(pick).find(|two| *two != one).unwrap();
    damage.replace("{one}", &one).replace("{two}", &two)
}
