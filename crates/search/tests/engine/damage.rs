//! Whatever the server changes, a request fails as corrupt or gives the right answer.

use bsse_crypto::Key;
use bsse_search::query::Sort;
use bsse_search::*;

use crate::corpus::Corpus;
use crate::harness::*;

/// An index with dead rows in a merged segment, an announced segment, and small batches.
fn world() -> World {
    let layout = layout("simple", 2, 1, true);
    let tuning = Tuning { batch_bytes: 4000, run_blocks: 16, ..Tuning::for_memory(MEMORY) };
    let (mut corpus, mut world) = (Corpus::new(7, &layout), World::tuned(layout, MEMORY, tuning));
    let rows = corpus.rows(0..1200);
    world.build(&rows);
    world.write(&[delete(&rows[0])]);
    world.settle(MergeMode::Background);
    world.write(&[adds(&corpus.rows(1200..1300)), vec![delete(&rows[1])]].concat());
    world.write(&[Change::Add(corpus.row(1300)), delete(&rows[2])]);
    world.write(&[Change::Add(corpus.row(1301))]);
    world
}

fn search(world: &mut World) -> Result<Vec<Hit>, Error> {
    world.restart();
    let order = Order::Sort(Sort { filter: 0, descending: true }, Some(Scoring::Bm25));
    world.search("\"the run\" OR pri* NOT f0:b", order, Limit::First(20))
}

fn is_corrupt<T>(result: Result<T, Error>) -> bool {
    matches!(result, Err(Error::Corrupt(_)))
}

#[test]
fn every_block_changed_swapped_cut_or_missing() {
    let mut world = world();
    let right = search(&mut world).unwrap();
    let intact = world.server.clone();
    let was_read = |label| {
        intact.calls.iter().any(|call| matches!(call, Call::Read(read) if read.contains(label)))
    };
    let labels: Vec<&Label> = intact.blocks.keys().collect();
    assert!(
        labels.iter().any(|label| was_read(label)) && !labels.iter().all(|label| was_read(label))
    );
    for (n, &label) in labels.iter().enumerate() {
        for damage in 0..4 {
            world.server = intact.clone();
            let block = &mut world.server.blocks.get_mut(label).unwrap().1;
            match damage {
                0 => block[n * 37 % BLOCK_SIZE] ^= 1,
                1 => block.clone_from(&intact.blocks[labels[(n + 1) % labels.len()]].1),
                2 => block.truncate(n % 20),
                _ => drop(world.server.blocks.remove(label)),
            }
            match search(&mut world) {
                Ok(hits) => assert!(hits == right && !was_read(label)),
                error => assert!(is_corrupt(error) && was_read(label)),
            }
            if damage == n % 4 {
                assert!(
                    is_corrupt(world.try_merge(MergeMode::Full)),
                    "a full merge reads every block"
                );
            }
        }
    }
}

#[test]
fn damaged_records() {
    type Damage = fn(&mut Server);
    let damages: [Damage; 9] = [
        |server| server.manifest.as_mut().unwrap().sealed[40] ^= 1,
        |server| server.manifest.as_mut().unwrap().sealed.clear(),
        |server| server.manifest.as_mut().unwrap().id[0] ^= 1,
        |server| server.batches.get_mut(&server.pending[1]).unwrap()[40] ^= 1,
        |server| drop(server.batches.remove(&server.pending[2])),
        |server| {
            drop(
                server
                    .batches
                    .insert(server.pending[1], server.batches[&server.pending[2]].clone()),
            )
        },
        |server| server.pending.push(server.pending[1]),
        |server| {
            let Record { id, sealed } = server.manifest.clone().unwrap();
            server.pending.push(id);
            server.batches.insert(id, sealed);
        },
        |server| {
            server.manifest = Some(Record {
                id: server.pending[0],
                sealed: server.batches[&server.pending[0]].clone(),
            })
        },
    ];
    let mut world = world();
    let intact = world.server.clone();
    for (n, damage) in damages.iter().enumerate() {
        world.server = intact.clone();
        damage(&mut world.server);
        assert!(is_corrupt(search(&mut world)), "damage {n}");
        assert!(is_corrupt(world.try_merge(MergeMode::Background)), "damage {n}");
    }
}

#[test]
fn an_announcement_that_outlives_its_merge() {
    let mut world = world();
    let announcement = world.write(&adds(&Corpus::new(8, &world.layout).rows(2000..2100)));
    world.settle(MergeMode::Background);
    world.server.pending.push(announcement.id);
    world.server.batches.insert(announcement.id, announcement.sealed);
    assert!(is_corrupt(search(&mut world)));
}

#[test]
fn the_cache_gives_no_index_the_records_of_another() {
    let mut world = world();
    assert!(world.count("the").unwrap() > 0);
    (world.secret, world.sealer) = (Key::random(), KeySealer(Key::random()));
    assert!(is_corrupt(world.count("the")));
    world.server.manifest = None;
    assert!(is_corrupt(world.count("the")));
}

#[test]
fn a_newer_format_is_named() {
    let mut world = world();
    let Record { id, sealed } = world.server.manifest.as_mut().unwrap();
    let context = [&[1], &id[..]].concat();
    let mut plain = world.sealer.open(&context, sealed).unwrap();
    plain[0] = 2;
    *sealed = world.sealer.seal(&context, &plain);
    assert_eq!(search(&mut world), Err(Error::Version(2)));
}

#[test]
fn a_store_that_fails_at_any_call_spoils_nothing() {
    let mut world = world();
    let right = search(&mut world);
    for call in 0..world.server.calls.len() {
        world.server.fails_at = Some(call);
        assert_eq!(search(&mut world), Err(Error::Store));
        world.server.fails_at = None;
        world.check("\"the run\" OR pri* NOT f0:b", BM25, 5);
    }
    for call in 0.. {
        world.restart();
        world.server.fails_at = Some(call);
        match world.try_merge(MergeMode::Full) {
            Ok(_) => break,
            error => assert_eq!(error, Err(Error::Store)),
        }
    }
    world.server.fails_at = None;
    assert_eq!(search(&mut world), right);
}
