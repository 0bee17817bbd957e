//! Stored state is damaged in every way that a writer of the tables can, each time in a transaction
//! that is rolled back.

use bsse_tests::{Session, database};

const TRIALS: usize = 1000;
const BACKUPS: usize = 5;

/// Each can alter an answer. In them, `{n}` is any number, `{b}` a backup's, `$x` is the index's
/// table x, and `@` tests for the n-th row of the table that is changed.
const HARMFUL: &[&str] = &[
    "UPDATE $blocks SET value = flip(value, {n}) WHERE @",
    "UPDATE $blocks SET value = substr(value, 1, {n} % 1952) WHERE @",
    "UPDATE $blocks SET label = flip(label, {n}) WHERE @",
    "DELETE FROM $blocks WHERE @",
    "CALL swap('$blocks', 'value', {n})",
    "UPDATE $blocks SET value = (SELECT value FROM $blocks WHERE ctid = pick('$blocks', {n} + 1)) WHERE @",
    "CALL put_back({b}, 'blocks')",
    "UPDATE $pending SET value = flip(value, {n}) WHERE @",
    "DELETE FROM $pending WHERE @",
    "CALL swap('$pending', 'value', {n})",
    "INSERT INTO $pending SELECT keyring, gen_random_uuid(), value FROM $pending WHERE @",
    "INSERT INTO $pending SELECT * FROM backup{b}.pending WHERE ctid = pick('backup{b}.pending', {n})",
    "CALL put_back({b}, 'pending')",
    "UPDATE $parts SET manifest = flip(manifest, {n}) WHERE @",
    "UPDATE $parts SET manifest_id = gen_random_uuid() WHERE @",
    "DELETE FROM $parts WHERE @",
    "DELETE FROM $parts; DELETE FROM $pending",
    "UPDATE $parts p SET (manifest_id, manifest) = (o.manifest_id, o.manifest) FROM $parts o WHERE o.keyring <> p.keyring",
    "UPDATE $parts p SET manifest = o.manifest FROM backup{b}.parts o WHERE o.keyring = p.keyring",
    "CALL put_back({b}, 'parts')",
    "CALL put_back({b}, 'parts', 'pending', 'blocks', 'history', 'owners')",
    "CALL unwatch(); CALL put_back({b}, 'parts', 'pending', 'blocks', 'history', 'owners', 'note')",
    "UPDATE $owners SET keyring = gen_random_uuid()",
    "UPDATE bsse.search_indexes SET id = gen_random_uuid()",
    "UPDATE bsse.search_indexes SET words = '{body, title}'",
    "UPDATE bsse.search_indexes SET language = 'english'",
    "UPDATE bsse.keyrings SET record = flip(record, {n}) WHERE name = 'acme'",
    "UPDATE bsse.keyrings k SET record = o.record FROM bsse.keyrings o WHERE o.id <> k.id",
    "DELETE FROM bsse.keyrings WHERE name = 'acme'",
    "CALL unwatch(); UPDATE note SET body = cooked(flip(raw(body), {n})) WHERE @",
    "CALL unwatch(); UPDATE note SET body = NULL WHERE @",
    "CALL unwatch(); UPDATE note SET body = 'teal kettle' WHERE @",
    "CALL unwatch(); UPDATE note SET kind = -1 WHERE @",
    "CALL unwatch(); UPDATE note SET id = -id WHERE @",
    "CALL unwatch(); UPDATE note SET title = body, body = title WHERE @",
    "CALL unwatch(); CALL swap('note', 'body', {n})",
    "CALL unwatch(); CALL swap('note', 'size', {n})",
    "CALL unwatch(); UPDATE note t SET (title, body, size) = (o.title, o.body, o.size) FROM note o \
     WHERE o.id = 5000 AND t.ctid = pick('note', {n})",
    "CALL unwatch(); UPDATE note SET body = (SELECT body FROM backup{b}.note WHERE id = 1) WHERE id = 1",
    "CALL unwatch(); DELETE FROM note WHERE @",
    "CALL unwatch(); DELETE FROM note WHERE id = 100",
    "CALL unwatch(); INSERT INTO note SELECT 99, title, body, size, kind, sender FROM note WHERE @",
    "CALL unwatch(); INSERT INTO note SELECT * FROM backup{b}.note WHERE id = 20 - {b}",
    "CALL unwatch(); CALL put_back({b}, 'note')",
    "CALL unwatch(); UPDATE note SET sender = cooked(forge(raw(sender), 45 + {n} % 2)) WHERE @",
    "CALL unwatch(); UPDATE note SET sender = cooked(forge(raw(sender), 20 + {n} % 24)) WHERE @",
];

/// These need not be found, as long as they alter no answer.
const HARMLESS: &[&str] = &[
    "INSERT INTO $blocks SELECT keyring, segment, flip(label, {n}), value FROM $blocks WHERE @",
    "INSERT INTO $blocks TABLE backup{b}.blocks ON CONFLICT DO NOTHING",
    "UPDATE $history SET nodes = flip(nodes, {n})",
    "DELETE FROM $history WHERE @",
    "CALL swap('$history', 'nodes', {n})",
    "INSERT INTO $history SELECT keyring, 1000, nodes FROM $history WHERE @",
    "CALL put_back({b}, 'history')",
    "UPDATE bsse.keyrings k SET record = o.record FROM old_keyrings o WHERE o.id = k.id",
];

/// Rows from 1000 on are written after the checkpoint, and hold none of these words.
const COVERED: [&str; 2] = [
    "SELECT id FROM bsse_search('\"slate kettle\" OR oar* OR NOT (amber size:>=5) sort:-kind', \
         checkpoint => '{c}') WHERE id < 1000",
    "SELECT bsse_count('teal OR net', checkpoint => '{c}')",
];

const OTHERS: [&str; 3] = [
    "SELECT id, score FROM bsse_search('fresh OR title:amber OR *', top => 99)",
    "SELECT id, title, body, size, kind FROM note WHERE id < 5000 ORDER BY id",
    "SELECT id FROM note WHERE sender = 'kim' ORDER BY id",
];

/// A statement's rows, or its SQLSTATE.
type Outcome = Result<Vec<Vec<Option<String>>>, String>;

#[test]
fn what_a_checkpoint_covers_is_right_or_refused_and_verifying_finds_the_rest() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run("SET bsse.merge_after = 0; SET enable_seqscan = off; SET jit = off");
    sql.run(include_str!("damage.sql"));
    let mut other = database.logged_in("other");
    other.run("INSERT INTO note VALUES (5000, 'teal', 'net', 1); SELECT bsse_checkpoint('note')");
    for round in 0..BACKUPS {
        sql.run(&format!(
            "UPDATE note SET body = words({round} + id) WHERE id IN (1, 2 + {round})"
        ));
        sql.run(&format!("CALL back_up({round})"));
        sql.run(&format!("DELETE FROM note WHERE id = 20 - {round}"));
        sql.run("UPDATE note SET body = 'teal oar' WHERE id = 1; SELECT bsse_checkpoint('note')");
    }
    let checkpoint = sql.value("SELECT bsse_checkpoint('note')");
    let verify = format!("SELECT FROM bsse_verify('note', '{checkpoint}')");
    let covered = COVERED.map(|query| query.replace("{c}", &checkpoint));
    sql.run("INSERT INTO note VALUES (1000, 'fresh')");

    // A full merge makes a manifest and a segment that the worker has never had in its cache.
    let begin = |sql: &mut Session, cold: bool| {
        sql.run(if cold { "BEGIN; SELECT bsse_merge('note')" } else { "BEGIN" });
        sql.run("INSERT INTO note VALUES (1001, 'fresh'); INSERT INTO note VALUES (1002, 'fresh')");
    };
    let mut intact = |cold| {
        begin(&mut sql, cold);
        sql.run(&verify);
        let right = covered.each_ref().map(|query| Ok(sql.table(query)));
        let rest = OTHERS.map(|query| Ok(sql.table(query)));
        sql.run("ROLLBACK");
        (right, rest)
    };
    let (right, rest): ([Outcome; 2], [Outcome; 3]) = intact(false);
    assert_eq!(intact(true).0, right);

    let mut random = fastrand::Rng::with_seed(7);
    let damages = HARMFUL.iter().map(|it| (it, true)).chain(HARMLESS.iter().map(|it| (it, false)));
    let mut refusals = [0, 0];
    for (template, is_harmful) in damages.cycle().take(TRIALS) {
        let (cold, damage) = (random.u8(..3) == 0, fill(template, &mut random));
        let context = format!("{damage} (cold: {cold})");
        // Without its record, a keyring's session is over.
        let is_refusal =
            |code: &String| code == "XX001" || code == "28000" && damage.contains("keyrings");
        begin(&mut sql, cold);
        sql.run(&format!("{damage}; SAVEPOINT damaged"));
        for (query, right) in covered.iter().zip(&right) {
            match attempt(&mut sql, query) {
                Err(code) if is_refusal(&code) => refusals[usize::from(cold)] += 1,
                answer => assert_eq!(&answer, right, "{context}"),
            }
        }
        match attempt(&mut sql, &verify) {
            Err(code) => assert!(is_refusal(&code), "{context}: {code}"),
            Ok(_) => {
                assert!(!is_harmful, "{context} was not found");
                assert_eq!(OTHERS.map(|query| attempt(&mut sql, query)), rest, "{context}");
            }
        }
        sql.run("ROLLBACK");
        if damage.contains("keyrings") && sql.try_table(&covered[1]).is_err() {
            sql.login("acme");
        }
    }
    assert!(refusals.iter().all(|&count| count > TRIALS / 10), "{refusals:?}");
    sql.run(&verify);
}

fn fill(template: &str, random: &mut fastrand::Rng) -> String {
    let mut words = template.split(' ');
    let table = words.find(|word| word.starts_with('$') || *word == "note").unwrap_or_default();
    template
        .replace('@', &format!("ctid = pick('{table}', {{n}})"))
        .replace('$', "bsse.search_1_")
        .replace("{n}", &random.u16(..).to_string())
        .replace("{b}", &random.usize(..BACKUPS).to_string())
}

fn attempt(sql: &mut Session, query: &str) -> Outcome {
    let outcome = sql.try_table(query).map_err(|error| error.code().unwrap().code().to_owned());
    outcome.inspect_err(|_| sql.run("ROLLBACK TO damaged"))
}
