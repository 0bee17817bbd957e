//! What the server can and cannot tell, and what it cannot do without a client.

use bsse_client::{Code, Command, Intent, Kind, Vault, VaultShape, Visit};
use bsse_tests::{MEMBER, PASSWORD, database, scan};
use serde_json::{Value, json};

use super::{Client, carry, delete, find, get, mail, put};

#[test]
fn adds_replacements_and_deletes_look_alike() {
    let mut client = Client::new(&database(), &["mail"]);
    let documents: Vec<_> = mail(2).take(60).collect();
    for documents in documents.chunks(6) {
        client.ask("mail", &put(documents));
    }
    let letter =
        |id: &str, words| json!({"id": id, "body": "word ".repeat(words), "sender": "kim"});
    let writes = [
        put(&[letter("new", 1)]),
        put(&[letter(&"long".repeat(128), 680)]),
        put(&[letter("m1", 300)]),
        put(&[letter("m59", 2)]),
        delete("m1"),
        delete("m59"),
        delete("never"),
    ];
    let seen = writes.map(|write| observe(&mut client, &write));
    assert!(seen.iter().all(|other| *other == seen[0]), "{seen:#?}");

    // Nor does the next search tell, though it reads a segment that no cache has.
    let reads_after =
        [put(&[letter("m1+", 1)]), put(&[letter("m1", 1)]), delete("m1")].map(|write| {
            let mut visit = Visit::new(&client.session, "mail").unwrap();
            client.sql.run("BEGIN");
            for request in [json!({"op": "compact"}), write] {
                client.visit(&mut visit, "mail", &request).unwrap();
            }
            observe(&mut client, &find("NOT *", 0)).blocks
        });
    assert!(reads_after.iter().all(|reads| *reads == reads_after[0]), "{reads_after:?}");

    // Padding makes a delete look like a longer put.
    let mut padded = delete("m1");
    padded["padding"] = " ".repeat(20_000).into();
    let long = observe(&mut client, &put(&[letter("new", 4000)]));
    assert_eq!(observe(&mut client, &padded), long);
    assert_ne!(long, seen[0]);
}

#[test]
fn the_size_of_a_find_depends_only_on_top() {
    let mut client = Client::new(&database(), &["mail"]);
    // The longest ids and summaries, in the characters that JSON spells at most length.
    let awkward = |n: u32| {
        let body = format!("rare {}", "\"\\\u{1}é".repeat(400).replace('\u{1}', &"ü".repeat(40)));
        json!({"id": format!("{}{n:02}", "\u{1}".repeat(85)), "body": body})
    };
    client.ask("mail", &put(&mail(4).take(30).chain((0..12).map(awkward)).collect::<Vec<_>>()));
    assert_eq!(client.ask("mail", &find("rare", 10))["hits"].as_array().unwrap().len(), 10);
    let mut sizes = |top| {
        ["nowheretobefound", "*", "rare", "t* OR rare sort:sender"]
            .map(|query| observe(&mut client, &find(query, top)).messages)
    };
    let (ten, eleven) = (sizes(10), sizes(11));
    assert!(ten.iter().all(|size| *size == ten[0]), "{ten:?}");
    assert!(eleven.iter().all(|size| *size == eleven[0] && size.1 > ten[0].1), "{eleven:?}");
}

#[test]
fn all_that_is_stored_is_blocks_of_one_size_with_no_word_or_id() {
    let database = database();
    let mut client = Client::new(&database, &["mail"]);
    for n in 0..12 {
        let body = "wolverine ".repeat(1 << n);
        client.ask("mail", &put(&[json!({"id": format!("pangolin{n}"), "body": body})]));
    }
    let sizes = "SELECT DISTINCT length(label), length(value) FROM bsse.vault_blocks";
    assert_eq!(client.sql.rows(sizes), ["16|1952"]);
    let dump = database.cluster().dir().join(format!("{}.sql", database.name()));
    database.dump(&dump, &[]);
    assert_eq!(scan::find(&dump, &["wolverine", "pangolin"]), [""; 0]);
    assert_ne!(scan::find(&dump, &["vault_blocks"]), [""; 0]);
}

#[test]
fn the_server_alone_can_neither_create_nor_drop_nor_ask() {
    let Client { mut sql, session } = Client::new(&database(), &["notes"]);
    sql.fails("SELECT bsse_drop_vault('notes')", "42501");
    sql.fails("SELECT bsse_create_vault('mine', '{body}')", "42501");

    // A command allows exactly what it names, once.
    let shape = VaultShape::new(&["body"], &[]);
    session.authorize(&mut *sql, Command::CreateVault { name: "mine".into(), shape }).unwrap();
    sql.fails("SELECT bsse_create_vault('mine', '{subject}')", "42501");
    sql.fails("SELECT bsse_create_vault('yours', '{body}')", "42501");
    sql.run("BEGIN; SELECT bsse_create_vault('mine', '{body}'); ROLLBACK");
    sql.fails("SELECT bsse_create_vault('mine', '{body}')", "42501");

    // A stored value is no request, though it reads like one.
    let stored = b"\x01{\"op\": \"delete\", \"id\": \"a\"}";
    let stored = session.seal(Kind::Jsonb, Intent::Store(None), stored).unwrap().text();
    sql.fails(&format!("SELECT bsse_vault('notes', '{stored}')"), "42501");
}

#[test]
fn a_reader_reads_and_does_not_write() {
    let database = database();
    let mut owner = Client::new(&database, &["notes"]);
    owner.ask("notes", &put(&[json!({"id": "a"})]));
    let mut proxied = database.sealed().connect();
    proxied.login("acme");
    proxied.run(&format!("SELECT bsse_add_member('not {MEMBER}', '{PASSWORD}', 'reader')"));

    let mut reader = Client::log_in(&database, &format!("not {MEMBER}"));
    for write in [put(&[json!({"id": "b"})]), delete("a"), json!({"op": "compact"})] {
        assert_eq!(reader.try_ask("notes", &write).unwrap_err().code, Code::INSUFFICIENT_PRIVILEGE);
    }
    let dropped = Vault::new(&reader.session, "notes").destroy(&mut reader.sql);
    assert_eq!(dropped.unwrap_err().code, Code::INSUFFICIENT_PRIVILEGE);
    assert_eq!(reader.ask("notes", &get("a")), json!({"doc": {"id": "a"}}));
}

/// All that PostgreSQL can count of one request.
#[derive(Debug, PartialEq)]
struct Observed {
    /// The sizes of the call and of the reply.
    messages: (usize, usize),
    /// The blocks that were read, added and deleted.
    blocks: Vec<i64>,
    /// The sizes of all groups, and of the head.
    sizes: Vec<String>,
}

/// Makes a request, and rolls it back.
fn observe(Client { sql, session }: &mut Client, request: &Value) -> Observed {
    let counters = |sql: &mut bsse_tests::Session| {
        ["idx_tup_fetch", "n_tup_ins", "n_tup_del"].map(|name| {
            sql.number(&format!(
                "SELECT {name} FROM pg_stat_xact_user_tables WHERE relname = 'vault_blocks'"
            ))
        })
    };
    sql.run("BEGIN");
    let (before, mut messages) = (counters(sql), (0, 0));
    let mut relay = |call: &[u8]| {
        carry(sql, "mail", call).inspect(|reply| messages = (call.len(), reply.len()))
    };
    let mut visit = Visit::new(session, "mail").unwrap();
    visit.request(session, &mut relay, &request.to_string()).unwrap().unwrap();
    let blocks = counters(sql).iter().zip(before).map(|(after, before)| after - before).collect();
    let sizes = sql.rows(
        r#"SELECT count(*) FROM bsse.vault_blocks GROUP BY "group"
           UNION ALL SELECT length(head) FROM bsse.vaults ORDER BY 1"#,
    );
    sql.run("ROLLBACK");
    Observed { messages, blocks, sizes }
}
