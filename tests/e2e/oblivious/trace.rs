//! All that a real server sees of very different workloads: the statements that it runs, those of
//! the extension included, and every message between it and the worker.

use bsse_client::{Profile, Vault, VaultShape};
use bsse_tests::sealed::Login;
use bsse_tests::tap::{Tap, Turn};
use bsse_tests::{Cluster, Options};
use bsse_wire::vault::VaultNeed;
use bsse_wire::{Answer, Message, Need, frame};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{find, get, put};

const REQUESTS: usize = 1000;
const CAPACITY: u32 = 128;

/// The leaves are the buckets from this number up to its double. Each bucket is one row.
const LEAVES: u64 = 64;

/// What the server saw of one request.
#[derive(Default)]
struct Sighting {
    /// All but the positions of the tree's rows.
    shape: Vec<String>,
    read: Vec<u64>,
    written: Vec<u64>,
}

#[test]
fn the_server_tells_workloads_apart_on_a_standard_vault_and_not_on_an_oblivious_one() {
    let cluster = Options::for_tests()
        .tcp()
        .set("autovacuum", "off")
        .set("log_line_prefix", "")
        .set("log_checkpoints", "off")
        .set("log_statement", "all")
        .set("session_preload_libraries", "auto_explain")
        .set("auto_explain.log_min_duration", "0")
        .set("auto_explain.log_nested_statements", "on")
        .start();
    let tap = Tap::install(&cluster);
    let watch = |profile, requests: usize| {
        let repeated = vec![get(7); requests];
        [repeated, mixed(requests)].map(|workload| watch(&cluster, &tap, profile, &workload))
    };

    let oblivious = Profile::Oblivious { capacity: CAPACITY, document_size: 100, top: 20 };
    let [repeated, mixed] = watch(oblivious, REQUESTS);
    for (n, (ours, theirs)) in repeated.iter().zip(&mixed).enumerate() {
        assert_eq!(ours.shape, theirs.shape, "request {n}");
        assert!(ours.shape.iter().any(|event| event.contains("INSERT INTO bsse.vault_rows")));
        for Sighting { read, written, .. } in [ours, theirs] {
            let leaf = read[6];
            assert!(read.iter().copied().eq((0..7).rev().map(|height| leaf >> height)));
            // Then comes the next record of the ring, which the first batch has filled.
            assert_eq!(*written, [&read[..], &[2 * LEAVES + n as u64 % 128]].concat());
        }
    }
    assert_eq!(randomness(&places(&repeated)), Ok(()));
    assert_eq!(randomness(&places(&mixed)), Ok(()));

    let [repeated, mixed] = watch(Profile::Standard, REQUESTS / 10);
    let differing = repeated.iter().zip(&mixed).filter(|(a, b)| a.shape != b.shape);
    assert!(differing.count() > repeated.len() / 4);
    assert!(randomness(&places(&repeated)).is_err());
}

#[test]
fn the_test_of_randomness_fails_what_is_skewed_or_dependent() {
    let mut rng = Rng::with_seed(1);
    let fair: Vec<_> = (0..REQUESTS).map(|_| rng.u64(..LEAVES)).collect();
    assert_eq!(randomness(&fair), Ok(()));
    let flaws: [&dyn Fn(usize) -> u64; 4] =
        [&|n| fair[n] / 2, &|n| n as u64 % LEAVES, &|n| fair[n - n % 2], &|n| {
            if n % 6 < 3 { fair[n] } else { fair[n - 3] }
        }];
    for flaw in flaws {
        assert!(randomness(&(0..REQUESTS).map(flaw).collect::<Vec<_>>()).is_err());
    }
}

/// Every kind of request, with results of every size, and refusals.
fn mixed(requests: usize) -> Vec<Value> {
    let mut rng = Rng::with_seed(2);
    let request = |_| {
        let id = rng.u32(..2 * CAPACITY);
        match rng.u32(..12) {
            0..3 => put(id, &"cedar ".repeat(rng.usize(..12))),
            3 => put(id, &"too long ".repeat(20)),
            4..6 => get(id),
            6 => json!({"op": "delete", "id": id}),
            7 => find("amber OR cedar"),
            8 => find("absent"),
            9 => find("(malformed"),
            10 => json!({"op": "check"}),
            _ => json!({"op": "unknown"}),
        }
    };
    (0..requests).map(request).collect()
}

/// Fills a new vault, and then records what the server sees of each request.
fn watch(cluster: &Cluster, tap: &Tap, profile: Profile, workload: &[Value]) -> Vec<Sighting> {
    let Login { sql, session, .. } = &mut Login::create(&cluster.database(), "acme");
    let mut shape = VaultShape::new(&["body"], &[]);
    shape.profile = profile;
    let vault = Vault::create(session, sql, "notes", &shape).unwrap();
    let docs: Vec<_> = (0..CAPACITY).map(|id| json!({"id": id, "body": "amber"})).collect();
    vault.put(sql, &docs).unwrap();

    tap.take();
    let log_start = cluster.log().len();
    let ask = |request: &Value| {
        let outcome = vault.request(sql, &request.to_string());
        (outcome.is_ok(), overheard(&tap.take()))
    };
    let (succeeded, mut sightings): (Vec<_>, Vec<_>) = workload.iter().map(ask).unzip();
    assert!(succeeded.contains(&true));

    let log = cluster.log().split_off(log_start);
    let entries: Vec<_> = log.split("LOG:  execute ").skip(1).collect();
    assert_eq!(entries.len(), workload.len());
    for (sighting, entry) in sightings.iter_mut().zip(entries) {
        sighting.shape.extend(entry.lines().filter_map(logged));
    }
    sightings
}

/// A line of the log, unless it is of a plan. Parameters are ciphertext, of which the length shows.
fn logged(line: &str) -> Option<String> {
    match line.trim() {
        line if line.starts_with("DETAIL:") => Some(format!("parameters of {}", line.len())),
        line if line.starts_with("Query Text:") || line.starts_with("ERROR:") => Some(line.into()),
        _ => None,
    }
}

fn overheard(turns: &[Turn]) -> Sighting {
    let mut seen = Sighting::default();
    for Turn { to_worker, bytes } in turns {
        let message = (!to_worker).then(|| frame::read(&mut &bytes[..]).unwrap());
        // A position's length on the wire depends on its value, so those messages are taken apart.
        let event = match message {
            Some(Message::Need(Need::Vault(VaultNeed::Rows(positions)))) => {
                seen.read.extend(&positions);
                format!("read {} rows", positions.len())
            }
            Some(Message::Need(Need::Vault(VaultNeed::SetRows(rows)))) => {
                seen.written.extend(rows.iter().map(|(position, _)| position));
                format!("write {:?}", rows.iter().map(|(_, row)| row.len()).collect::<Vec<_>>())
            }
            Some(Message::Need(Need::Vault(VaultNeed::Blocks(labels)))) => {
                seen.read.extend(labels.iter().map(|label| u64::from(label[0])));
                format!("read {} blocks", labels.len())
            }
            Some(_) => format!("{} bytes from the worker", bytes.len()),
            None => match frame::read(&mut &bytes[..]) {
                Ok(Answer::Values(rows)) => {
                    let sizes = rows.iter().map(|row| row.as_ref().map(|row| row.len()));
                    format!("found {:?}", sizes.collect::<Vec<_>>())
                }
                _ => format!("{} bytes to the worker", bytes.len()),
            },
        };
        seen.shape.push(event);
    }
    seen
}

/// The last place that each request read: a leaf, or a standard vault's label.
fn places(sightings: &[Sighting]) -> Vec<u64> {
    sightings.iter().map(|seen| seen.read.last().map_or(0, |place| place % LEAVES)).collect()
}

/// Pearson's test, of the places and of disjoint pairs of them at several distances. A seed deals
/// the places into classes in several ways.
///
/// Each of the 20 tests has 15 degrees of freedom. Truly random places pass 90 with a chance of
/// about 10⁻¹², which leaves room for the approximation's error.
fn randomness(places: &[u64]) -> Result<(), String> {
    let mut rng = Rng::with_seed(3);
    let mut dealt: Vec<usize> = (0..LEAVES as usize).collect();
    let pearson = |what: String, cells: Vec<usize>| {
        let expected = cells.len() as f64 / 16.0;
        let count = |cell| cells.iter().filter(|&&other| other == cell).count() as f64;
        let sum: f64 = (0..16).map(|cell| (count(cell) - expected).powi(2) / expected).sum();
        if sum < 90.0 { Ok(()) } else { Err(format!("{what}: χ² is {sum:.0}")) }
    };
    for _ in 0..4 {
        let classes: Vec<_> = places.iter().map(|&place| dealt[place as usize] / 4).collect();
        pearson("uniformity".into(), classes.clone())?;
        for distance in 1..=4 {
            let runs = classes.chunks_exact(2 * distance);
            let pairs = runs.flat_map(|run| run.iter().zip(&run[distance..]));
            let cells = pairs.map(|(first, second)| first / 4 * 4 + second / 4);
            pearson(format!("independence at distance {distance}"), cells.collect())?;
        }
        rng.shuffle(&mut dealt);
    }
    Ok(())
}
