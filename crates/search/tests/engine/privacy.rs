//! What the server can observe. The harness itself checks that no label is ever written twice,
//! that all blocks have one size, and that every call's labels are sorted.

use std::collections::BTreeSet;

use bsse_search::*;

use crate::corpus::Corpus;
use crate::harness::*;

/// The number of labels in each read, and in each write.
fn shape(calls: &[Call]) -> (Vec<usize>, Vec<usize>) {
    let reads = calls
        .iter()
        .filter_map(|call| if let Call::Read(labels) = call { Some(labels.len()) } else { None });
    let writes = calls
        .iter()
        .filter_map(|call| if let Call::Write(labels) = call { Some(labels.len()) } else { None });
    (reads.collect(), writes.collect())
}

fn labels_read(calls: &[Call]) -> BTreeSet<Label> {
    calls
        .iter()
        .flat_map(|call| if let Call::Read(labels) = call { &labels[..] } else { &[] })
        .copied()
        .collect()
}

#[test]
fn a_search_says_nothing_of_later_writes() {
    let mut world = World::new(layout("simple", 1, 0, true));
    let rows: Vec<Row> = (0..9000).map(|n| row(n, "amber")).collect();
    world.build(&rows);
    world.check("amber", BM25, 10);
    let seen = labels_read(&world.server.calls);
    assert!(seen.len() > 4);

    // The very same rows again, as a large write and through a merge.
    world.restart();
    world.write(&[rows.iter().map(delete).collect(), adds(&rows)].concat());
    assert!(
        world.server.calls.iter().all(|call| matches!(call, Call::Write(_))),
        "a write reads nothing"
    );
    world.settle(MergeMode::Full);
    assert!(world.server.blocks.keys().all(|label| !seen.contains(label)));
    assert!(
        world
            .server
            .blocks
            .values()
            .all(|(_, block)| !block.windows(5).any(|bytes| bytes == b"amber"))
    );
}

#[test]
fn small_writes_of_equal_public_size_look_alike() {
    let mut world = World::new(layout("english", 1, 0, true));
    let distinct: String = (0..200).map(|n| format!("w{n} ")).collect();
    let changes = [
        Change::Add(row(1, &distinct)),
        Change::Add(row(2, &"a ".repeat(498))),
        Change::Add(Row { words: vec![None], ..row(3, "") }),
        delete(&row(1, &distinct)),
    ];
    let sizes = changes.map(|change| world.write_sized(&[change], |_| 1000).sealed.len());
    assert_eq!(sizes, [sizes[0]; 4]);
    assert_eq!(world.server.calls, []);

    // The public size alone makes a write large, and then small contents give the least segment.
    let traces = [Change::Add(row(4, &distinct)), Change::Add(row(5, "")), delete(&row(2, ""))]
        .map(|change| {
            world.restart();
            (world.write_sized(&[change], |_| 1 << 20).sealed.len(), shape(&world.server.calls))
        });
    assert!(traces.iter().all(|trace| *trace == (traces[0].0, (vec![], vec![16]))), "{traces:?}");
}

#[test]
fn writes_and_merges_move_whole_segments_in_equal_runs() {
    let layout = layout("simple", 2, 1, true);
    let tuning = Tuning { run_blocks: 10, ..Tuning::for_memory(MEMORY) };
    let (mut corpus, mut world) = (Corpus::new(1, &layout), World::tuned(layout, MEMORY, tuning));
    let runs = |blocks: usize| {
        (0..blocks).step_by(10).map(|done| (blocks - done).min(10)).collect::<Vec<_>>()
    };
    world.build(&corpus.rows(0..4000));
    let before: BTreeSet<Label> = world.server.blocks.keys().copied().collect();
    assert_eq!(before.len(), bsse_crypto::size_class(before.len()));
    assert_eq!(shape(&world.server.calls), (vec![], runs(before.len())));

    world.write(&[Change::Add(corpus.row(4000))]);
    world.restart();
    world.settle(MergeMode::Full);
    let directory = before.len().div_ceil(100);
    let reads = [runs(directory), runs(before.len() - directory)].concat();
    assert_eq!(shape(&world.server.calls), (reads, runs(world.server.blocks.len())));
    assert_eq!(labels_read(&world.server.calls), before);
}

#[test]
fn what_a_search_reads_does_not_show_how_lists_intersect() {
    // The lists stream, or are decoded.
    [0, MEMORY].into_iter().for_each(reads_hide_intersections);
}

fn reads_hide_intersections(decoded_bytes: usize) {
    let tuning = Tuning { window_blocks: 8, decoded_bytes, ..Tuning::for_memory(MEMORY) };
    let mut world = World::tuned(layout("simple", 1, 0, true), MEMORY, tuning);
    let text = |n| if n < 5000 { "early all" } else { "all late" };
    world.build(&(0..20_000).map(|n| row(n, text(n))).collect::<Vec<_>>());
    let mut read = |text: &str| {
        world.restart();
        world.count(text).unwrap();
        labels_read(&world.server.calls)
    };
    let lists: BTreeSet<Label> =
        ["early", "late", "absent"].into_iter().flat_map(&mut read).collect();
    for text in ["absent early late", "early OR late OR absent", "late NOT (early absent)"] {
        assert_eq!(read(text), lists, "{text}");
    }
    // Each of these fails at another point, and reads the same three words.
    let phrases =
        ["\"early all late\"", "\"late early all\"", "\"all late\" \"early all\""].map(&mut read);
    assert!(phrases.iter().all(|labels| *labels == phrases[0]));
    assert!(read("\"absent early all late\"").is_superset(&phrases[0]));
}

#[test]
fn a_full_merge_leaves_nothing_of_deleted_rows() {
    // With this limit, any prefix that still stands for a word is an error.
    let tuning = Tuning { prefix_words: 0, ..Tuning::for_memory(MEMORY) };
    let mut world = World::tuned(layout("english", 1, 0, true), MEMORY, tuning);
    let secret = |n| row(n, &(0..20).map(|word| format!("secret{n}x{word}s ")).collect::<String>());
    let secrets: Vec<Row> = (1..8000).map(secret).collect();
    world.build(&[&secrets[1..], &[row(0, "kept")]].concat());
    world.write(&adds(&secrets[..1]));
    world.write(&secrets.iter().map(delete).collect::<Vec<_>>());
    assert!(matches!(world.count("secret*"), Err(Error::Limit(_))));

    world.settle(MergeMode::Full);
    assert_eq!((world.count("secret*"), world.count("kept")), (Ok(0), Ok(1)));
    assert_eq!(world.server.blocks.len(), 16);
    let Record { id, sealed } = world.server.manifest.as_ref().unwrap();
    let plain = world.sealer.open(&[&[1], &id[..]].concat(), sealed).unwrap();
    assert!(
        plain[128..].iter().all(|&byte| byte == 0),
        "the manifest holds one segment and no deletes"
    );
}

#[test]
fn a_cold_search_takes_few_round_trips_and_a_warm_one_none() {
    let layout = layout("simple", 2, 1, true);
    let tuning = Tuning { buffer_bytes: 400_000, ..Tuning::for_memory(MEMORY) };
    let (mut corpus, mut world) = (Corpus::new(2, &layout), World::tuned(layout, MEMORY, tuning));
    let rows = corpus.rows(0..4000);
    world.build(&rows);
    assert!(world.server.segments().len() > 3);
    let trips = |world: &mut World, text: &str| {
        world.server.calls.clear();
        world.search(text, BM25, Limit::First(10)).unwrap();
        world.server.calls.len()
    };
    // The manifest, fences, word lists for a prefix, dictionary pages, lists, and keys.
    for (text, most) in [("rare1", 4), ("\"the run\" OR gas price f0:>a", 5), ("r* OR the'p*", 6)] {
        world.restart();
        assert!(trips(&mut world, text) <= most, "{text}");
        assert_eq!(trips(&mut world, text), 0, "{text}");
    }

    // A new batch costs itself and the rows that it deletes; other sets of batches cost nothing.
    world.search("*", Order::Key, Limit::All).unwrap();
    for n in 0..50 {
        world.write(&[delete(&rows[n as usize]), Change::Add(corpus.row(n))]);
        assert_eq!(trips(&mut world, "r* OR the'p*"), 1);
    }
    world.server.pending.retain(|id| id[0] % 2 == 0);
    assert_eq!(trips(&mut world, "r* OR the'p*"), 0);
}

#[test]
fn what_a_search_needs_late_does_not_block_its_window() {
    let tuning = Tuning { window_blocks: 32, buffer_bytes: 8 << 20, ..Tuning::for_memory(MEMORY) };
    let mut world = World::tuned(layout("simple", 1, 1, true), MEMORY, tuning);
    // The lengths and the sort column each outgrow the window, and the prefix is on every page.
    let row = |n| Row { filters: vec![Some(vec![0; 4])], ..row(n, &format!("w{}", n % 5000)) };
    world.build(&(0..60_000).map(row).collect::<Vec<_>>());
    world.restart();
    let order = Order::Sort(query::Sort { filter: 0, descending: false }, Some(Scoring::Bm25));
    assert_eq!(world.search("w1*", order, Limit::First(10)).unwrap().len(), 10);
    let (reads, _) = shape(&world.server.calls);
    assert!(reads.iter().sum::<usize>() >= 12 * reads.len(), "{reads:?}");
}
