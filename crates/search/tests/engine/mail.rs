//! The engine against the oracle on real mail.

use bsse_oracle::Generator;
use bsse_search::*;

use crate::harness::*;

#[test]
fn generated_queries_on_the_mail() {
    let Some(mail) = bsse_tests::data::records("mail.csv.gz") else { return };
    let rows = mail.into_iter().zip(0..).map(|(mut fields, n)| Row {
        words: vec![fields.remove("subject"), fields.remove("body")],
        filters: vec![fields.remove("sender").map(String::into_bytes)],
        ..row(n, "")
    });
    let rows: Vec<Row> = rows.collect();
    let mut world = World::new(layout("simple", 2, 1, true));
    world.build(&rows);

    let mut queries = Generator::new(1, Vec::new());
    let mut senders = Vec::new();
    for row in rows.iter().step_by(200) {
        let mut words = Vec::new();
        world
            .layout
            .analyzer
            .words(row.words[1].as_ref().unwrap(), |word| words.push(word.to_owned()));
        if let [.., first, second, _, _] = &words[..words.len() / 2] {
            queries.phrases.push(format!("{first} {second}"));
            queries.words.push(second.clone());
        }
        senders.push(String::from_utf8(row.filters[0].clone().unwrap()).unwrap());
    }
    queries.columns = vec!["w0".into(), "w1".into()];
    queries.filters = vec![("f0".into(), senders)];

    assert!(world.check("a*", BM25, 10).len() > rows.len() / 2);
    world.write(&rows.iter().step_by(11).map(delete).collect::<Vec<_>>());
    for _ in 0..2 {
        let answered = (0..20).filter(|_| !world.check(&queries.query(), BM25, 10).is_empty());
        assert!(answered.count() > 5);
        world.settle(MergeMode::Full);
    }
    assert!(world.server.blocks.len() * BLOCK_SIZE < 50_000_000);
}
