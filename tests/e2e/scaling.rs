//! Past one machine: real clusters on loopback must answer as one does.

mod shards;
mod standbys;

use bsse_tests::Session;

/// Some rows in a segment, and one pending.
fn fill(sql: &mut Session, rows: u32) {
    sql.run("CREATE TABLE note (id int PRIMARY KEY, tag bsse_text, body bsse_text)");
    sql.run("SELECT bsse_create_blind_index('note', 'tag')");
    sql.run(&format!(
        "INSERT INTO note SELECT n, 'tag' || n % 50, concat_ws(' ',
             (ARRAY['teal', 'grey', 'teal heron'])[n % 3 + 1], md5(n::text), md5('a' || n), md5('b' || n))
         FROM generate_series(1, {rows}) n"
    ));
    sql.run("SELECT bsse_create_search_index('note', '{body}')");
    sql.run("INSERT INTO note VALUES (0, 'tag7', 'a teal egret')");
}

/// The results of a read of each kind.
fn answers(sql: &mut Session) -> Vec<Vec<String>> {
    let reads = [
        "SELECT id FROM bsse_search('teal NOT heron')",
        "SELECT id, rank, score FROM bsse_search('\"teal heron\" OR egret', top => 10)",
        "SELECT bsse_count('grey OR c4*')",
        "SELECT id, body FROM note WHERE tag = 'tag7' ORDER BY id",
    ];
    let answers = reads.map(|read| sql.rows(read));
    assert!(answers.iter().all(|rows| !rows.is_empty()));
    answers.into()
}

/// Changes some rows, and in every fourth round rewrites the whole index.
fn churn(sql: &mut Session, round: u32) {
    let body = ["teal", "grey"][round as usize % 2];
    sql.run(&format!("UPDATE note SET body = '{body}' WHERE id % 97 = {round} + 1"));
    sql.run(&format!("INSERT INTO note VALUES (-1 - {round}, 'tag7', '{body} egret')"));
    if round % 4 == 3 {
        sql.run("SELECT bsse_merge('note')");
    }
}

/// Checks a search against the table, under one snapshot.
fn assert_agrees(sql: &mut Session) {
    let agrees = "SELECT ARRAY(SELECT id::int FROM bsse_search('teal'))
                       = ARRAY(SELECT id FROM note WHERE body::text ~ 'teal' ORDER BY id)";
    assert_eq!(sql.value(agrees), "t");
}
