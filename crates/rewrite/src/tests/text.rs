//! Spellings, positions and limits.

use super::{Connection, rendered};
use crate::{Refusal, standard_pattern};

#[test]
fn every_spelling_of_a_string_is_decoded() {
    Connection::new().check(
        r"
        UPDATE keeper SET tag = 'it''s', memo = E'a\x62\'' ==> it's>keeper.tag ab'>keeper.memo
        UPDATE keeper SET tag = U&'m\00FCsli', memo = u&'!0061' UESCAPE '!' ==> müsli>keeper.tag a>keeper.memo
        UPDATE keeper SET tag = $$a'$$, memo = $x$ $$ $x$ ==> a'>keeper.tag  $$ >keeper.memo
        UPDATE keeper SET tag = 'a'⏎  'b', memo = N'c' ==> ab>keeper.tag c:bpchar>keeper.memo
        ",
    );
}

#[test]
fn replacements_leave_the_rest_alone() {
    Connection::new().check_text(
        r#"
        SELECT 'é', id FROM keeper WHERE tag LIKE'ü'OR memo=U&'!0061' UESCAPE '!' AND id=1 ==> SELECT 'é', id FROM keeper WHERE tag LIKE '#'::bsse_text OR memo='#'::bsse_text AND id=1
        UPDATE keeper SET tag = 'a'⏎'b' WHERE memo = U&'c'; ==> UPDATE keeper SET tag = '#'::bsse_text WHERE memo = '#'::bsse_text
        UPDATE kinds SET n = -(/*5*/ 5), big = - -6, day = DATE '2001-01-01' ==> UPDATE kinds SET n = '#'::bsse_int4, big = '#'::bsse_int8, day =  '#'::bsse_date
        UPDATE mail SET sent_at = '2001-01-01'::timestamp(3) with time zone, body = CAST('a' AS character varying(9)) ==> UPDATE mail SET sent_at = '#'::bsse_timestamptz, body = CAST('#' AS bsse_text)
        UPDATE kinds SET labels = '{a}'::pg_catalog.text[], price = 1.5::numeric(9, 2) ==> UPDATE kinds SET labels = '#'::bsse_text[], price = '#'::bsse_numeric
        UPDATE kinds SET labels = ARRAY[]::varchar ARRAY, email = NULL::text ==> UPDATE kinds SET labels = ARRAY[]::bsse_text[], email = NULL::bsse_citext
        SELECT 1 FROM keeper WHERE tag LIKE 'a' ESCAPE '/' OR false ==> SELECT 1 FROM keeper WHERE tag LIKE '#'::bsse_text  OR false
        SELECT bsse_count(public.bsse_plain_query('a')) ==> SELECT bsse_count(('#'::bsse_query))
        /* a */ SELECT/* b */id FROM keeper -- c⏎WHERE id = 1; -- d ==> SELECT  id FROM keeper  ⏎WHERE id = 1
        SELECT 1 /* UPDATE keeper SET tag = 'a' */ + 1 ==> SELECT 1   + 1
        "#,
    );
    Connection::extended().check_text(
        "UPDATE keeper SET tag = $2::varchar, memo = 'a' WHERE tag <> $2 AND id = $1 ==> UPDATE keeper SET tag = $2::bsse_text, memo = $3::bsse_text WHERE tag <> $4::bsse_text AND id = $1",
    );
}

#[test]
fn comments_stay_where_nothing_is_protected() {
    Connection::new().check(
        "
        /*+ SeqScan(wings) */ SELECT * FROM wings ==> verbatim
        -- ping ==> verbatim
        -- INSERT INTO keeper VALUES (1, 'a') ==>
        ",
    );
}

#[test]
fn ciphertext_and_schemas_are_quoted() {
    let mut connection = Connection::new();
    connection.catalog.home = Some("a\"b".to_owned());
    let plan = connection.plan("UPDATE keeper SET tag = 'a'").unwrap();
    let sent = plan.render(|_| Ok::<_, Refusal>(r"'\".to_owned())).unwrap();
    assert_eq!(sent, r#"UPDATE keeper SET tag = E'''\\'::"a""b".bsse_text"#);
}

#[test]
fn strings_that_depend_on_the_setting_are_refused() {
    Connection { standard_strings: false, ..Connection::new() }.check(
        r"
        UPDATE keeper SET tag = E'a\\', memo = 'b' ==> a\>keeper.tag b>keeper.memo
        UPDATE keeper SET tag = 'a\n' ==> !0A000
        SELECT '\', '; UPDATE keeper SET tag = $$a$$; --' ==> !0A000
        ",
    );
}

#[test]
fn patterns_take_the_standard_escape() {
    assert_eq!(standard_pattern(r"a!%\!!_!\", Some('!')), r"a\%\\\!_\\");
    assert_eq!(standard_pattern(r"a\%", None), r"a\\%");
    assert_eq!(standard_pattern(r"a\%\\\", Some('\\')), r"a\%\\\");
}

#[test]
fn refusals_point_at_the_place_in_characters() {
    let refusal = Connection::new().plan("SELECT 'é' FROM keeper WHERE tga = 'a'").unwrap_err();
    assert_eq!((refusal.position, refusal.stale), (Some(30), true));
}

#[test]
fn deep_statements_are_refused_on_a_small_stack() {
    let shapes = [
        ("(SELECT ", ")"),
        ("1 + ", ""),
        ("lower(", ")"),
        ("NOT ", ""),
        ("ARRAY[", "]"),
        ("", "::text"),
        ("1 UNION SELECT ", ""),
        ("CASE WHEN true THEN ", " END"),
    ];
    let check = move || {
        let connection = Connection::new();
        for (before, after) in shapes {
            let nest = |n| format!("SELECT {}1{}", before.repeat(n), after.repeat(n));
            for depth in 1..=12 {
                assert_eq!(connection.outcome(&nest(depth)), "verbatim", "{before}");
            }
            for depth in [16, 24, 32, 46, 100] {
                assert!(["verbatim", "!54000"].contains(&&*connection.outcome(&nest(depth))));
            }
            assert_eq!(connection.outcome(&nest(30_000)), "!54000", "{before}");
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn wide_statements_are_analysed() {
    let connection = Connection::new();
    let rows = vec!["(1, 'a', 'b', 2)"; 2000].join(",");
    let plan = connection.plan(&format!("INSERT INTO keeper VALUES {rows}")).unwrap();
    assert_eq!(rendered(&plan).matches('#').count(), 4000);

    let doubling: String =
        (1..60).map(|n| format!(", c{n} AS (SELECT *, * FROM c{})", n - 1)).collect();
    assert_eq!(connection.outcome(&format!("WITH c0 AS (SELECT 1){doubling} SELECT")), "!54000");
    assert_eq!(connection.outcome("SELECT '\0'"), "!42601");
}
