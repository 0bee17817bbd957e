//! Ordinary SQL in a sealed session.

use bsse_client::{
    Command, HeadlineOptions, IndexShape, Intent, Kind, Printed, Reveal, Secret, Session,
};
use bsse_tests::database;

use super::{Sealed, ana, label, pinned};

fn with_staff(database: &bsse_tests::Database) -> Sealed {
    let mut db = Sealed::new(database);
    db.run(
        "CREATE TABLE staff (id int PRIMARY KEY, name bsse_text, city bsse_text, pay bsse_int4)",
    );
    for (id, name, city, pay) in
        [(1, "Kim", "Oslo", 30), (2, "Lee", "Lima", 10), (3, "Kai", "Oslo", 20)]
    {
        db.run(&format!(
            "INSERT INTO staff VALUES \
             ({id}, <<text staff.name {name}>>, <<text staff.city {city}>>, <<int4 staff.pay {pay}>>)"
        ));
    }
    db
}

fn allow(db: &mut Sealed, column: &str, reveal: &str) {
    let command = Command::Allow {
        column: label(&format!("staff.{column}")),
        reveal: reveal.parse::<Reveal>().unwrap(),
    };
    db.command(command, &format!("bsse_allow('staff', '{column}', '{reveal}')"));
}

#[test]
fn sealed_keyrings_take_only_sealed_logins_and_direct_ones_take_both() {
    let database = database();
    let mut db = Sealed::new(&database);
    assert_eq!(db.rows("SELECT keyring, member, channel FROM bsse_status()"), ["acme|ana|sealed"]);
    database.connect().fails(&bsse_tests::Session::login_sql("acme"), "42501");
    let mut wrong = ana("acme");
    wrong.password = Secret::new("wrong");
    for who in [wrong, ana("unknown")] {
        let error = Session::login(&mut *db.sql, &db.trust, &who).err().unwrap();
        assert_eq!(error.message, "wrong keyring, member or password");
    }
    let again = bsse_client::create_keyring(&mut *db.sql, &db.trust, &ana("acme"));
    assert_eq!(again.unwrap_err().message, "keyring \"acme\" already exists");
    db.log_in_again();

    let mut direct = database.logged_in("open");
    direct.run("CREATE TABLE note (id int PRIMARY KEY, body bsse_text)");
    direct.run(
        "SELECT bsse_create_search_index('note', '{body}'); INSERT INTO note VALUES (1, 'amber')",
    );
    db.session = Session::login(&mut *db.sql, &db.trust, &ana("open")).unwrap();
    db.session.join(&mut *db.sql, false).unwrap();
    db.run("INSERT INTO note VALUES (2, <<text note.body more amber>>)");
    let found = "SELECT body FROM bsse_search(<<query amber>>) JOIN note USING (id) ORDER BY id";
    assert_eq!(db.rows(found), ["amber", "more amber"]);
    assert_eq!(direct.rows("SELECT body FROM note ORDER BY body"), ["amber", "more amber"]);

    let token = db.session.token();
    db.run("SELECT bsse_logout()");
    database.join(&token).fails("SELECT body FROM note", "28000");
}

#[test]
fn each_step_may_take_another_connection() {
    let database = database();
    let (trust, _folder) = pinned(database.cluster());
    let mut pooler = |message: &[u8]| bsse_client::Relay::relay(&mut *database.connect(), message);
    bsse_client::create_keyring(&mut pooler, &trust, &ana("acme")).unwrap();
    let session = Session::login(&mut pooler, &trust, &ana("acme")).unwrap();
    let shape = IndexShape::new(&["body"], &[]);
    session.authorize(&mut pooler, Command::CreateSearchIndex(shape)).unwrap();

    let mut sql = database.connect();
    let mut transaction = sql.transaction().unwrap();
    session.join(&mut transaction, true).unwrap();
    let create = "CREATE TABLE note (id int PRIMARY KEY, body bsse_text); \
                  SELECT bsse_create_search_index('note', '{body}')";
    transaction.batch_execute(create).unwrap();
    let body = session.seal(Kind::Text, Intent::Store(None), b"amber").unwrap();
    let row = transaction.query_one("INSERT INTO note VALUES (7, $1) RETURNING body", &[&body]);
    assert_eq!(*session.open(row.unwrap().get::<_, Printed>(0).as_ref()).unwrap().bytes, b"amber");
    let hits = session.search(&mut transaction, "amber", Some("note"), Some(5)).unwrap();
    assert_eq!((hits.len(), hits[0].id, hits[0].rank), (1, Some(7), Some(1)));
    assert!((hits[0].score.unwrap() - (4.0f64 / 3.0).ln()).abs() < 1e-9);
    transaction.commit().unwrap();
    assert_eq!(sql.value("SELECT channel FROM bsse_status()"), "NULL");
}

#[test]
fn values_are_stored_copied_and_compared_with_probes() {
    let database = database();
    let mut db = with_staff(&database);
    db.run("CREATE TABLE old (name bsse_text, note bsse_text DEFAULT <<text old.note none>>)");
    db.log_in_again();
    db.run("INSERT INTO old (name) SELECT name FROM staff WHERE pay >= <<int4 ord 20>>");
    db.run("UPDATE old SET note = name WHERE name = <<text eq Kai>>");
    assert_eq!(db.rows("SELECT * FROM old"), ["Kim|none", "Kai|Kai"]);
    assert_eq!(db.rows("SELECT name FROM old WHERE note <> <<text eq Kai>>"), ["Kim"]);

    let long_list =
        (0..12).map(|n| format!("<<int4 eq {}>>", n * 15)).collect::<Vec<_>>().join(",");
    let long_list = format!("pay IN ({long_list})");
    let cases = [
        ("pay BETWEEN <<int4 ord 10>> AND <<int4 ord 20>>", "2 3"),
        ("<<int4 ord 20>> < pay", "1"),
        ("pay < <<numeric ord 10.5>>::bsse_numeric", "2"),
        ("city IN (<<text eq Lima>>, <<text eq Rome>>)", "2"),
        ("city = <<text eq Oslo>> AND city = <<text eq Oslo>>", "1 3"),
        ("name LIKE <<text like K%>> AND name NOT ILIKE <<text ilike %M>>", "3"),
        (&long_list, "1"),
    ];
    for parallel in ["off", "on"] {
        db.run(&format!("SET {} = {parallel}", database.cluster().parallel_setting()));
        for (condition, ids) in cases {
            let found = db.rows(&format!("SELECT id FROM staff WHERE {condition} ORDER BY id"));
            assert_eq!(found.join(" "), ids, "{condition}");
        }
        assert_eq!(db.rows("SELECT sum(pay), avg(pay) FROM staff"), ["60|20.0000000000000000"]);
    }
}

#[test]
fn copy_arrays_and_parallel_scans() {
    let mut db = Sealed::new(&database());
    db.run("CREATE TABLE reading (n bsse_int4, tags bsse_text[]) WITH (parallel_workers = 2)");
    let store = Intent::Store(None);
    let lines = (1..=600i32).map(|n| {
        let tag = db.session.seal(Kind::Text, store, format!("t{}", n % 3).as_bytes()).unwrap();
        let n = db.session.seal(Kind::Int4, store, &n.to_be_bytes()).unwrap();
        format!("{},{{{}}}\n", n.text(), tag.text())
    });
    let csv: String = lines.collect();
    db.sql.copy("COPY reading FROM STDIN (FORMAT csv)", csv.as_bytes());
    db.log_in_again();
    db.run("SET parallel_setup_cost = 0; SET parallel_leader_participation = off");
    let sum = "SELECT count(*), sum(n) FROM reading WHERE n > <<int4 ord 300>> AND <<text eq t0>> = ANY (tags)";
    assert!(db.rows(&format!("EXPLAIN {sum}")).concat().contains("Partial Aggregate"));
    assert_eq!(db.rows(sum), ["100|45150"]);
    assert_eq!(db.rows("SELECT tags[1] FROM reading WHERE n = <<int4 eq 5>>"), ["t2"]);
}

#[test]
fn whatever_would_show_the_server_plaintext_is_refused() {
    let mut db = with_staff(&database());
    for sql in [
        "INSERT INTO staff (id, name) VALUES (4, 'Max')",
        "UPDATE staff SET pay = id",
        "SELECT id FROM staff WHERE pay > 15",
        "SELECT bsse_plain_query('words')",
    ] {
        db.refused(sql, "takes no plaintext");
    }
    for sql in ["SELECT name::text FROM staff", "SELECT pay::int8 FROM staff"] {
        db.refused(sql, "shows the server no plaintext");
    }
    assert_eq!(db.rows("SELECT id FROM staff s WHERE to_jsonb(s)::text ~ '\"Kim\"'").len(), 0);
    db.refused("SELECT id FROM staff WHERE pay > <<int4 eq 15>>", "this kind of comparison");
    db.refused("SELECT 1 FROM staff HAVING sum(pay) > <<int8 ord 15>>", "computed");
    db.refused("SELECT bsse_allow('staff', 'pay', 'order')", "command");
    db.refused("SELECT bsse_create_blind_index('staff', 'name')", "command");
    db.refused("SELECT bsse_create_search_index('staff', '{name}')", "search index");
    db.run("CREATE TABLE plain AS SELECT 'x' AS body");
    db.refused("SELECT bsse_encrypt_column('plain', 'body')", "sealed session");
    db.refused("SELECT bsse_decrypt_column('staff', 'name')", "sealed session");
}

#[test]
fn stored_values_are_compared_with_each_other_as_far_as_the_owner_allows() {
    let database = database();
    let mut db = with_staff(&database);
    let grouped = "SELECT count(*) FROM staff GROUP BY city ORDER BY 1";
    let joined = "SELECT a.id, b.id FROM staff a JOIN staff b USING (city) WHERE a.id < b.id";
    let (sorted, least) = ("SELECT name FROM staff ORDER BY pay", "SELECT min(pay) FROM staff");
    for sql in [grouped, joined, sorted, least] {
        db.refused(sql, "has not allowed");
    }
    allow(&mut db, "city", "equality");
    allow(&mut db, "pay", "order");
    db.run("INSERT INTO staff VALUES (4, NULL, <<text staff.city Oslo>>, <<int4 staff.pay 5>>)");
    assert_eq!(db.rows(grouped), ["1", "3"]);
    assert_eq!(db.rows(joined).len(), 3);
    let mut fresh = database.connect();
    db.session.join(&mut *fresh, false).unwrap();
    // Expecting one row, PostgreSQL by itself would sort.
    let few = grouped.replace("GROUP", "WHERE id % 1 = 0 AND id % 9 = id GROUP");
    assert_eq!(fresh.rows(&few), ["1", "3"]);
    assert_eq!(db.rows(sorted), ["NULL", "Lee", "Kai", "Kim"]);
    assert_eq!(db.rows(least), ["5"]);
    db.refused("SELECT id FROM staff ORDER BY city", "the order of");

    db.run("BEGIN; UPDATE staff SET city = name WHERE id = 1");
    db.refused(grouped, "has not allowed");
    db.run("ROLLBACK");
    allow(&mut db, "pay", "nothing");
    db.refused(sorted, "has not allowed");
}

#[test]
fn blind_indexes_serve_lookups_and_upserts() {
    let mut db = with_staff(&database());
    let index =
        |column, unique| Command::CreateBlindIndex { column: label(column), bits: 16, unique };
    db.command(index("staff.city", false), "bsse_create_blind_index('staff', 'city')");
    db.command(
        index("staff.name", true),
        "bsse_create_blind_index('staff', 'name', is_unique => true)",
    );
    db.run("SET enable_seqscan = off");
    let in_city =
        |city| format!("SELECT id FROM staff WHERE city = <<text eq {city}>> ORDER BY id + 0");
    let plan = db.rows(&format!("EXPLAIN (ANALYZE, TIMING off) {}", in_city("Lima"))).join("\n");
    assert!(plan.contains("Bitmap Index Scan") && !plan.contains("Rows Removed"), "{plan}");

    let insert = "INSERT INTO staff VALUES (4, <<text staff.name Lee>>, <<text staff.city Rome>>)";
    db.sql.fails(&db.fill(insert), "23505");
    db.run(&format!("{insert} ON CONFLICT (name) DO UPDATE SET city = excluded.city"));
    assert_eq!(db.rows(&in_city("Rome")), ["2"]);

    // A copy from another column gets no tag. It is still found, and cannot dodge uniqueness.
    db.run("UPDATE staff SET city = name WHERE id = 3");
    assert_eq!(db.rows(&in_city("Kai")), ["3"]);
    assert!(db.sql.try_table("UPDATE staff SET name = city WHERE id = 1").is_err());

    let drop = Command::DropBlindIndex { column: label("staff.city") };
    db.command(drop, "bsse_drop_blind_index('staff', 'city')");
    assert_eq!(db.rows(&in_city("Oslo")), ["1"]);
}

#[test]
fn lookups_stay_right_when_an_indexed_column_is_renamed() {
    let mut db = with_staff(&database());
    let index =
        |column| Command::CreateBlindIndex { column: label(column), bits: 16, unique: false };
    let in_oslo = "SELECT id FROM staff WHERE town = <<text eq Oslo>> ORDER BY id + 0";
    db.command(index("staff.city"), "bsse_create_blind_index('staff', 'city')");
    db.run("SET enable_seqscan = off; ALTER TABLE staff RENAME city TO town");
    db.run("INSERT INTO staff (id, town) VALUES (4, <<text staff.town Oslo>>)");
    assert_eq!(db.rows(in_oslo), ["1", "3", "4"]);
    let drop = Command::DropBlindIndex { column: label("staff.town") };
    db.command(drop, "bsse_drop_blind_index('staff', 'town')");
    db.command(index("staff.town"), "bsse_create_blind_index('staff', 'town')");
    assert_eq!(db.rows(in_oslo), ["1", "3", "4"]);
}

#[test]
fn tags_made_under_a_name_that_another_column_took_are_not_trusted() {
    let mut db = with_staff(&database());
    let index = |db: &mut Sealed, name: &str| {
        let column = label(&format!("staff.{name}"));
        let call = format!("bsse_create_blind_index('staff', '{name}')");
        db.command(Command::CreateBlindIndex { column, bits: 16, unique: false }, &call);
    };
    index(&mut db, "city");
    db.run("ALTER TABLE staff RENAME city TO town; ALTER TABLE staff ADD city bsse_text");
    index(&mut db, "city");
    index(&mut db, "town");
    db.run("SET enable_seqscan = off");
    let in_oslo = "SELECT id FROM staff WHERE town = <<text eq Oslo>> ORDER BY id + 0";
    assert_eq!(db.rows(in_oslo), ["1", "3"]);
    let states = db.rows("SELECT column_name, state FROM bsse_indexes ORDER BY 1");
    assert_eq!(states, ["city|ready", "town|partial"]);
}

#[test]
fn values_that_cannot_be_tagged_stop_a_unique_index_and_no_column_converts() {
    let mut db = with_staff(&database());
    db.run("UPDATE staff SET name = <<text store Kim>> WHERE id = 2");
    let command = Command::CreateBlindIndex { column: label("staff.name"), bits: 16, unique: true };
    db.session.authorize(&mut *db.sql, command).unwrap();
    db.sql.fails("SELECT bsse_create_blind_index('staff', 'name', is_unique => true)", "55000");
    db.refused("SELECT bsse_decrypt_column('staff', 'name')", "in place");
    db.refused("SELECT bsse_encrypt_column('staff', 'id')", "in place");
}

#[test]
fn search_counts_and_headlines() {
    let mut db = with_staff(&database());
    let shape = IndexShape::new(&["name", "city"], &[("pay", Some(Kind::Int4)), ("id", None)]);
    let create = "bsse_create_search_index('staff', '{name,city}', '{pay,id}')";
    db.command(Command::CreateSearchIndex(shape), create);
    db.log_in_again();
    db.run("UPDATE staff SET city = <<text staff.city Old Oslo>> WHERE id = 2");
    let search = "SELECT name FROM bsse_search(<<query oslo pay:<30 sort:pay>>) JOIN staff USING (id) \
                  ORDER BY rank";
    assert_eq!(db.rows(search), ["Lee", "Kai"]);
    db.run("SELECT bsse_merge('staff')");
    db.refused("SELECT bsse_reindex('staff')", "command");
    db.command(Command::Reindex, "bsse_reindex('staff')");
    db.refused("SELECT bsse_reindex('staff')", "command");

    let words = db.session.seal_plain_query("oslo -(old").unwrap().text();
    assert_eq!(db.rows(&format!("SELECT bsse_count(bsse_plain_query('{words}'))")), ["1"]);
    db.refused("SELECT id FROM bsse_search(<<query oslo>>, top => 3) ORDER BY score", "computed");
    let headline =
        |more| format!("SELECT bsse_headline(city, <<query oslo>>{more}) FROM staff WHERE id = 2");
    assert_eq!(db.rows(&headline("")), ["Old <b>Oslo</b>"]);
    let mut options = HeadlineOptions::default();
    (options.start, options.stop) = ("[".into(), "]".into());
    db.session.authorize(&mut *db.sql, Command::Headline(options)).unwrap();
    assert_eq!(db.rows(&headline(", NULL, '[', ']'")), ["Old [Oslo]"]);

    db.run("ALTER TABLE staff RENAME pay TO wage");
    db.refused("SELECT bsse_count(<<query oslo>>)", "search index");
}

#[test]
fn prepared_statements_outlast_a_login_and_their_probes_do_not() {
    let mut db = with_staff(&database());
    db.run("PREPARE fixed AS SELECT name FROM staff WHERE city = <<text eq Lima>>");
    let prepared = db.sql.prepare("SELECT name FROM staff WHERE city = $1").unwrap();
    assert_eq!(db.rows("EXECUTE fixed"), ["Lee"]);
    for run in 0..8 {
        if run == 7 {
            db.log_in_again();
        }
        let lima = db.session.seal(Kind::Text, Intent::Equality, b"Lima").unwrap();
        let name: Printed = db.sql.query_one(&prepared, &[&lima]).unwrap().get(0);
        assert_eq!(*db.session.open(name.as_ref()).unwrap().bytes, b"Lee");
    }
    db.refused("EXECUTE fixed", "not sealed in this session");
}
