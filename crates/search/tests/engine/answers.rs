//! Answers equal the oracle's, whatever the history and the thresholds.

use bsse_search::query::{Node, Query, Sort};
use bsse_search::*;
use fastrand::Rng;

use crate::corpus::Corpus;
use crate::harness::*;

/// Thresholds small enough that a few hundred rows cross them all, or else the usual ones.
fn random_world(rng: &mut Rng, layout: Layout) -> World {
    let mut pick = |choices: &[usize]| choices[rng.usize(..choices.len())];
    let tuning = Tuning {
        batch_bytes: pick(&[0, 2000, 2000, 1 << 18]),
        buffer_bytes: pick(&[30_000, 300_000, 1 << 25]),
        run_blocks: pick(&[1, 7, 256]),
        window_blocks: pick(&[1, 16, 1024]),
        decoded_bytes: pick(&[0, 3000, 1 << 23, 1 << 23]),
        ..Tuning::for_memory(MEMORY)
    };
    World::tuned(layout, pick(&[0, 200_000, MEMORY, MEMORY]), tuning)
}

fn random_layout(rng: &mut Rng) -> Layout {
    let language = if rng.bool() { "simple" } else { "english" };
    layout(language, rng.usize(1..=3), rng.usize(..=2), rng.u8(..4) > 0)
}

fn check_some(world: &mut World, corpus: &mut Corpus, count: usize) -> usize {
    let (mut queries, rng) = (corpus.queries(), &mut corpus.rng);
    let hits = (0..count).map(|_| {
        let order = [Order::Key, BM25, BM25, Order::Score(Scoring::TfIdf)][rng.usize(..4)];
        world.check(&queries.query(), order, [0, 1, 3, 10, 100][rng.usize(..5)])
    });
    hits.filter(|hits| !hits.is_empty()).count()
}

#[test]
fn random_histories() {
    let mut answered = 0;
    for seed in 0..24 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let layout = random_layout(&mut rng);
        let (mut corpus, mut world) = (Corpus::new(seed, &layout), random_world(&mut rng, layout));
        let mut live = corpus.rows(0..rng.u32(..300));
        let (mut next, mut gone) = (1000, Vec::new());
        if rng.bool() {
            world.build(&live);
        } else {
            world.write(&adds(&live));
        }
        // Writes reach the server late and out of order, so deletes overtake their adds.
        let mut late: Vec<Vec<Change>> = Vec::new();
        for _ in 0..20 {
            let mut changes = Vec::new();
            for _ in 0..[1, 1, 3, 80][rng.usize(..4)] {
                match rng.u8(..8) {
                    0..=2 if !live.is_empty() => {
                        let recent = if rng.bool() { live.len().saturating_sub(5) } else { 0 };
                        gone.push(live.remove(rng.usize(recent..live.len())));
                        changes.extend(gone.last().map(delete));
                        continue;
                    }
                    3 | 4 if !gone.is_empty() => live.extend(gone.pop()),
                    _ => live.push(corpus.row(next)),
                }
                next += 1;
                changes.extend(live.last().cloned().map(Change::Add));
            }
            rng.shuffle(&mut changes);
            late.push(changes);
            while !late.is_empty() && rng.u8(..3) > 0 {
                world.write(&late.swap_remove(rng.usize(..late.len())));
            }
            rng.shuffle(&mut world.server.pending);
            match rng.u8(..10) {
                0 => drop(world.try_merge(MergeMode::Full).unwrap()),
                1..=3 => drop(world.try_merge(MergeMode::Background).unwrap()),
                4 => world.restart(),
                _ => {}
            }
            answered += check_some(&mut world, &mut corpus, 2);
        }
        late.iter().for_each(|changes| drop(world.write(changes)));
        world.settle(MergeMode::Full);
        assert!(world.server.segments().len() <= 1 && world.server.pending.is_empty());
        assert_eq!(world.count("*"), Ok(live.len() as u64));
        answered += check_some(&mut world, &mut corpus, 4);
    }
    assert!(answered > 500, "only {answered} queries had hits");
}

#[test]
fn lists_of_many_blocks_stream_through_any_window() {
    for (seed, window_blocks, memory) in [(0, 4, 0), (1, 24, 400_000), (2, 1024, MEMORY)] {
        let layout = layout(if seed == 1 { "english" } else { "simple" }, 2, 1, true);
        let (decoded_bytes, buffer_bytes) = (window_blocks * 4000, 2 << 20);
        let tuning = Tuning {
            window_blocks,
            decoded_bytes,
            buffer_bytes,
            run_blocks: 9,
            ..Tuning::for_memory(MEMORY)
        };
        let (mut corpus, mut world) =
            (Corpus::new(seed, &layout), World::tuned(layout, memory, tuning));
        let rows = corpus.rows(0..8000);
        world.build(&rows);
        assert!(world.server.segments().len() > 1);
        world.write(&rows.iter().step_by(3).map(delete).collect::<Vec<_>>());
        assert!(check_some(&mut world, &mut corpus, 8) > 2);
        world.settle(MergeMode::Full);
        assert!(check_some(&mut world, &mut corpus, 8) > 2);
        let mut reads = world.server.calls.iter().rev().map_while(|call| match call {
            Call::Read(labels) => Some(labels.len()),
            _ => None,
        });
        assert!(reads.all(|labels| labels <= window_blocks.max(9)));
    }
}

#[test]
fn scores_are_the_same_to_the_bit_after_any_history() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let layout = random_layout(&mut rng);
        let mut corpus = Corpus::new(seed, &layout);
        let (rows, passing) = (corpus.rows(0..200), corpus.rows(200..300));

        let mut built = World::new(layout.clone());
        built.build(&rows);
        let mut pending = World::new(layout.clone());
        adds(&rows).chunks(7).for_each(|changes| drop(pending.write(changes)));
        let mut churned = random_world(&mut rng, layout);
        let mut changes =
            [adds(&rows), adds(&passing), passing.iter().map(delete).collect()].concat();
        rng.shuffle(&mut changes);
        for changes in changes.chunks(13) {
            churned.write(changes);
            if rng.u8(..3) == 0 {
                churned.try_merge(MergeMode::Background).unwrap();
            }
        }

        let mut queries = corpus.queries();
        for scoring in [Scoring::Bm25, Scoring::TfIdf].repeat(15) {
            let text = queries.query();
            let [a, b, c] = [&mut built, &mut pending, &mut churned]
                .map(|world| world.search(&text, Order::Score(scoring), Limit::All).unwrap());
            assert!(a == b && a == c, "seed {seed}: {text}");
        }
    }
}

/// Runs `check` while the changes are pending, and again once they are merged.
fn pending_and_merged(layout: Layout, changes: &[Change], check: impl Fn(&mut World)) {
    for batch_bytes in [usize::MAX, 0] {
        let mut world = World::tuned(
            layout.clone(),
            MEMORY,
            Tuning { batch_bytes, ..Tuning::for_memory(MEMORY) },
        );
        changes.chunks(100).for_each(|changes| drop(world.write(changes)));
        check(&mut world);
        world.settle(MergeMode::Full);
        check(&mut world);
    }
}

#[test]
fn what_counts_in_a_score() {
    let row = |key, first: &str, second: &str| Row {
        words: vec![Some(first.into()), Some(second.into())],
        ..row(key, first)
    };
    let rows = [
        row(1, "gas natural", "gas oil oil"),
        row(2, "natural gas", "coal"),
        row(3, "running", "runs"),
    ];
    pending_and_merged(layout("english", 2, 0, true), &adds(&rows), |world| {
        let mut scores = |text| {
            let hits = world.check(text, Order::Score(Scoring::TfIdf), 1);
            hits.iter().map(|hit| (hit.key[3], hit.score)).collect::<Vec<_>>()
        };
        let (rare, common) = (3f64.ln(), 1.5f64.ln());
        assert_eq!(scores("\"natural gas\""), [(2, rare)], "no phrase crosses columns");
        assert_eq!(scores("w1:gas"), [(1, rare)], "a column term counts that column alone");
        assert_eq!(scores("oil oil"), [(1, 4.0 * rare)]);
        assert_eq!(
            scores("coal OR (natural absent)"),
            [(2, rare + common)],
            "a failed branch still scores"
        );
        assert_eq!(scores("coal NOT (NOT natural)"), [(2, rare)]);
        assert_eq!(scores("run"), [(3, 2.0 * rare)]);
        assert_eq!(scores("runn*"), [(3, rare)], "a prefix matches unstemmed words");
    });
}

#[test]
fn very_long_words_keys_and_values() {
    let (long, huge) = ("k".repeat(5000), "k".repeat(2 << 20));
    let rows = (0..150).map(|n| Row {
        key: format!("{long}{n}").into_bytes(),
        filters: vec![Some(format!("{long}{}", n % 7).into_bytes())],
        ..row(n, &format!("before {}{n} after", if n == 70 { &huge } else { &long }))
    });
    let rows: Vec<Row> = rows.collect();
    let changes = [adds(&rows), vec![delete(&rows[64]), delete(&rows[149])]].concat();
    pending_and_merged(layout("simple", 1, 1, true), &changes, |world| {
        assert_eq!(world.check(&format!("{long}1*"), BM25, 3).len(), 60);
        assert_eq!(world.check(&format!("before'{long}k*"), BM25, 3).len(), 1);
        assert_eq!(world.check("k* sort:-f0", BM25, 30).len(), 148);
        let query = Query {
            root: Node::Phrase { column: None, stems: vec![format!("{huge}70")] },
            sort: None,
        };
        assert_eq!(world.request(|index, server, state| index.count(server, state, &query)), Ok(1));
    });
}

#[test]
fn copies_of_one_version_count_one_by_one() {
    let (twice, other) = (row(1, "amber"), row(2, "slate"));
    let mut changes = vec![Change::Add(twice.clone()); 200];
    changes.extend(vec![delete(&twice); 198]);
    changes.extend([delete(&other), delete(&other), Change::Add(other.clone())]);
    pending_and_merged(layout("simple", 1, 0, true), &changes, |world| {
        assert_eq!(world.check("*", Order::Key, 1).len(), 2);
    });
}

#[test]
fn indexes_without_rows_words_or_columns() {
    let mut world = World::new(layout("simple", 1, 0, true));
    assert_eq!(world.search("NOT gas", BM25, Limit::All), Ok(Vec::new()));
    assert_eq!(world.try_merge(MergeMode::Full), Ok(false));
    world.build(&[]);
    world.write(&[]);
    assert_eq!(world.settle(MergeMode::Full), 1);
    assert_eq!((world.count("*"), world.server.blocks.len()), (Ok(0), 0));

    for words in [vec![], vec![None], vec![Some(String::new())]] {
        let rows = [Row { key: Vec::new(), words: words.clone(), ..row(0, "") }];
        pending_and_merged(layout("simple", words.len(), 0, true), &adds(&rows), |world| {
            assert_eq!(world.check("gas OR pipe* OR NOT \"natural gas\"", BM25, 1).len(), 1);
        });
    }
}

#[test]
fn what_does_not_fit_the_index_is_refused() {
    let tuning = Tuning { prefix_words: 2, ..Tuning::for_memory(MEMORY) };
    let mut world = World::tuned(layout("simple", 1, 0, false), MEMORY, tuning);
    world.build(&[row(1, "ab abc ad")]);
    assert_eq!(world.count("ab*"), Ok(1));
    assert!(matches!(world.count("a*"), Err(Error::Limit(_))));
    let sort = Order::Sort(Sort { filter: 0, descending: false }, None);
    assert!(matches!(world.search("ab", sort, Limit::All), Err(Error::Limit(_))));

    world.request(|index, server, state| {
        for (column, stems) in
            [(Some(1), vec!["ab".into()]), (None, vec!["ab".into(), "abc".into()])]
        {
            let query = Query { root: Node::Phrase { column, stems }, sort: None };
            assert!(matches!(index.count(server, state, &query), Err(Error::Limit(_))));
        }
        let wide = Row { words: vec![None, None], ..row(1, "") };
        assert!(index.writer().push(server, Change::Add(wide), 100).is_err());
        assert!(index.writer().push(server, Change::Add(row(1, "amber")), 8).is_err());
        let mut build = index.writer();
        build.push(server, delete(&row(1, "")), 4).unwrap();
        assert!(build.finish_as_manifest(server).is_err());
    });
}
