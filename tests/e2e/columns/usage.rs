//! Encrypted columns under the things that applications and drivers do.

use std::io::{Read, Write};

use bsse_tests::pooler::Pooler;
use bsse_tests::postgres::types::{Format, FromSql, IsNull, ToSql, Type, private::BytesMut};
use bsse_tests::{MEMBER, PASSWORD, database, literal};

use super::{JOIN_PLANS, explain, ids, keeper, use_plan};

#[test]
fn parameters_and_results_pass_in_text_and_binary() {
    let database = database();
    let mut sql = keeper(&database);
    let select = "SELECT id FROM keeper WHERE tag = $1 ORDER BY id";
    for format in [Format::Text, Format::Binary] {
        let insert = "INSERT INTO keeper (id, tag) VALUES (6, $1), (7, $2)";
        sql.execute(insert, &[&None::<Raw>, &Raw(format, vec![])]).unwrap();
        assert_eq!(
            (ids(&mut sql, "tag IS NULL"), ids(&mut sql, "tag = ''")),
            ("4 6".into(), "5 7".into())
        );
        assert!(sql.query(select, &[&None::<Raw>]).unwrap().is_empty());
        let row =
            sql.query_one("SELECT tag FROM keeper WHERE tag = $1", &[&Raw(format, b"vole".into())]);
        assert_eq!(row.unwrap().get::<_, Raw>(0).1, b"vole");
        sql.run("DELETE FROM keeper WHERE id > 5");
    }

    let mut found = |query: &str, ty: Type, value: &(dyn ToSql + Sync)| {
        let statement = sql.prepare_typed(query, &[ty]).unwrap();
        sql.query(&statement, &[value]).unwrap().iter().map(|row| row.get(0)).collect::<Vec<i32>>()
    };
    let any = "SELECT id FROM keeper WHERE tag = ANY($1)";
    assert_eq!(found(select, Type::VARCHAR, &"ibis"), [1, 3]);
    assert_eq!(found(any, Type::TEXT_ARRAY, &vec![Some("vole"), Some("a,b"), None]), [2]);
    assert_eq!(found(any, Type::VARCHAR_ARRAY, &Vec::<&str>::new()), [0; 0]);

    let mut logged_out = database.connect();
    let mut copied = Vec::new();
    logged_out
        .copy_out("COPY keeper TO STDOUT (FORMAT binary)")
        .unwrap()
        .read_to_end(&mut copied)
        .unwrap();
    assert!(!copied.windows(4).any(|bytes| bytes == b"vole"));
    logged_out.run("CREATE TABLE twin (LIKE keeper)");
    logged_out.copy("COPY twin FROM STDIN (FORMAT binary)", &copied);
    assert_eq!(sql.rows("TABLE twin ORDER BY id"), sql.rows("TABLE keeper ORDER BY id"));
}

#[test]
fn returning_and_aliases_keep_values_in_their_places() {
    let database = database();
    let mut sql = keeper(&database);
    let insert =
        "INSERT INTO keeper (id, tag) VALUES (6, 'marmot') RETURNING 'done', tag AS t, id * 2";
    database.connect().fails(insert, "28000");
    assert_eq!(sql.value(insert), "done|marmot|12");

    let swapped = "WITH w AS (SELECT k.* FROM keeper k WHERE id = 2)
                   SELECT z.wing AS tag, z.tag AS wing FROM w z";
    assert_eq!(sql.value(swapped), "2|vole");
    sql.run("ALTER TABLE keeper ADD size bsse_int4 DEFAULT 9");
    assert_eq!(sql.value("SELECT * FROM keeper WHERE id = 2"), "2|vole|amber kettle kettle|2|9");
}

#[test]
fn lists_operators_and_groups() {
    let mut sql = keeper(&database());
    let fifty: Vec<_> = (0..49).map(|n| format!("'{n}'")).chain(["'ibis'".into()]).collect();
    for (condition, expected) in [
        (r#"tag = ANY('{vole,"a,b",NULL}')"#, "2"),
        ("tag = ANY('{}')", ""),
        ("tag NOT IN ('ibis', NULL)", ""),
        ("tag <> ALL('{ibis}')", "2 5"),
        (&format!("tag IN ({})", fifty.join(", ")), "1 3"),
        ("tag ILIKE 'IB%'", "1 3"),
        ("tag > 'j'", "2"),
        ("tag || '!' = 'vole!'", "2"),
        ("to_jsonb(tag) = '\"vole\"'", "2"),
    ] {
        assert_eq!(ids(&mut sql, condition), expected, "{condition}");
    }
    sql.fails("SELECT id FROM keeper WHERE lower(tag) = 'vole'", "42883");

    sql.run("ANALYZE keeper");
    for (plan, node) in JOIN_PLANS {
        use_plan(&mut sql, plan);
        assert_eq!(sql.rows("SELECT tag FROM keeper GROUP BY tag").len(), 4);
        assert_eq!(sql.number("SELECT count(DISTINCT tag) FROM keeper"), 3);
        let join = "SELECT count(*) FROM keeper a JOIN keeper b ON a.tag = b.tag";
        assert!(explain(&mut sql, join).contains(node));
        assert_eq!(sql.number(join), 6);
    }
}

#[test]
fn counts_and_scores_compare_and_sort() {
    let mut sql = keeper(&database());
    assert_eq!(sql.value("SELECT bsse_count('amber') = 2, bsse_count('slate') > 1"), "t|f");
    let best = "SELECT id FROM bsse_search('kettle', top => 5) WHERE score > 0.01 ORDER BY score";
    assert_eq!(sql.rows(best), ["3", "2"]);
}

#[test]
fn copy_and_upsert() {
    let mut sql = keeper(&database());
    let mut copy = sql.copy_in("COPY keeper (id, tag, memo) FROM STDIN (FORMAT csv)").unwrap();
    for part in ["6,\"elk,", " red\",copper whistle\n7,,\n8,\"\",\"\"\n"] {
        copy.write_all(part.as_bytes()).and_then(|()| copy.flush()).unwrap();
    }
    copy.finish().unwrap();
    assert_eq!((ids(&mut sql, "tag = 'elk, red'"), sql.search("whistle")), ("6".into(), vec![6]));
    assert_eq!(
        sql.rows("SELECT tag, memo FROM keeper WHERE id > 6 ORDER BY id"),
        ["NULL|NULL", "|"]
    );

    sql.run(
        "INSERT INTO keeper VALUES (2, 'stoat', 'ochre bell')
         ON CONFLICT (id) DO UPDATE SET tag = EXCLUDED.tag, memo = 'ochre gong'",
    );
    assert_eq!(ids(&mut sql, "tag IN ('stoat', 'vole') AND tag <> 'vole'"), "2");
    assert_eq!(["gong", "bell", "kettle"].map(|word| sql.search(word)), [vec![2], vec![], vec![3]]);
}

#[test]
fn text_comes_back_byte_for_byte_in_any_client_encoding() {
    let database = database();
    let mut sql = keeper(&database);
    for (id, text) in [(6, "m\u{fc}sli"), (7, "mu\u{308}sli")] {
        sql.run(&format!("INSERT INTO keeper VALUES ({id}, '{text}', '{text}')"));
        assert_eq!(
            sql.value(&format!("SELECT id, tag FROM keeper WHERE tag = '{text}'")),
            format!("{id}|{text}")
        );
    }
    assert_eq!(sql.search("m\u{fc}sli"), [6, 7]);

    sql.run("SET client_encoding = 'LATIN1'");
    for format in [Format::Text, Format::Binary] {
        let latin1 = Raw(format, b"m\xfcsli".into());
        let query =
            "SELECT id, tag, max(tag) OVER () FROM keeper WHERE tag = $1 AND tag LIKE 'm_sli'";
        let row = sql.query_one(query, &[&latin1]).unwrap();
        assert_eq!(row.get::<_, i32>(0), 6);
        assert_eq!([1, 2].map(|at| row.get::<_, Raw>(at).1), [&latin1.1[..]; 2]);
    }
    let mut printed = Vec::new();
    let copy = "COPY (SELECT tag FROM keeper WHERE id = 6) TO STDOUT";
    sql.copy_out(copy).unwrap().read_to_end(&mut printed).unwrap();
    assert_eq!(printed, b"m\xfcsli\n");
}

#[test]
fn a_transaction_pooler_passes_no_local_login_on() {
    let database = database();
    keeper(&database);
    let pooler = Pooler::start(&database);
    let (mut a, mut b) = (pooler.connect(), pooler.connect());
    let read = "SELECT tag FROM keeper WHERE id = 2";
    a.run("BEGIN");
    let token =
        a.value(&format!("SELECT bsse_login('acme', '{MEMBER}', '{PASSWORD}', local => true)"));
    let backend = a.value("SELECT pg_backend_pid()");
    assert_eq!(ids(&mut a, "tag = 'vole'"), "2");
    a.run("COMMIT");

    assert_eq!(b.value("SELECT pg_backend_pid()"), backend);
    assert!(b.value(read).starts_with("bsse:"));
    b.fails("SELECT id FROM keeper WHERE tag = 'vole'::text", "28000");
    let again = format!("BEGIN; SET LOCAL bsse.session = {}; {read}; COMMIT", literal(&token));
    assert_eq!(a.value(&again), "vole");
    assert!(b.value(read).starts_with("bsse:"));
}

/// A value of any type, as bytes on the wire.
#[derive(Debug)]
struct Raw(Format, Vec<u8>);

type Outcome<T> = Result<T, Box<dyn std::error::Error + Sync + Send>>;

impl ToSql for Raw {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Outcome<IsNull> {
        out.extend_from_slice(&self.1);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        self.0
    }

    bsse_tests::postgres::types::to_sql_checked!();
}

impl FromSql<'_> for Raw {
    fn from_sql(_: &Type, raw: &[u8]) -> Outcome<Self> {
        Ok(Self(Format::Binary, raw.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
