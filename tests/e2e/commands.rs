//! `make demo`, the benchmarks and `make install`, on the build that the tests run with.

use std::fs;
use std::process::Command;

use bsse_tests::{repository, succeed};

pub fn make(arguments: &[&str]) -> Command {
    let mut make = Command::new("make");
    for setting in ["MAKEFLAGS", "DATA", "QUERY"] {
        make.env_remove(setting);
    }
    make.current_dir(repository()).args(["--assume-old=build", "PROFILE=debug"]).args(arguments);
    make
}

/// The ids of the ranked hits that the demo printed.
fn hits(output: &str) -> Vec<&str> {
    let lines = output.lines().filter(|line| line.contains(". score "));
    lines.filter_map(|line| line.split_once(" id ")?.1.split(' ').next()).collect()
}

#[test]
fn the_demo_searches_its_sample_and_shows_what_is_stored() {
    let output = succeed(&mut make(&["demo"]));
    assert!(output.contains("100%  16 of 16 rows"), "{output}");
    let (searches, storage) = output.split_once("What the server stores").unwrap();
    let mut found: Vec<Vec<u32>> = (searches.split("Query: ").skip(1))
        .map(|search| hits(search).iter().map(|id| id.parse().unwrap()).collect())
        .collect();
    found.iter_mut().for_each(|ids| ids.sort());
    assert_eq!(found, [vec![1, 5, 6, 11, 14], vec![2, 7, 15], vec![9, 10, 14]]);
    assert!(searches.contains("«lamp»") && !storage.contains("lamp"), "{output}");
    assert_eq!(storage.matches("bytes each").count(), 1, "{output}");
}

#[test]
fn the_demo_takes_any_file_and_query_as_they_are() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("it's $my `file`.csv");
    fs::write(
        &file,
        "Order;Select\r\nA;O'Brien paid $HOME\r\nB;\"an id\n\\.\nand a shell\"\r\nC;none\r\n",
    )
    .unwrap();
    succeed(Command::new("gzip").arg(&file));
    let data = format!("DATA={}.gz", file.display());
    let query =
        r#""o'brien paid $HOME" OR `id` OR $(shell echo none) OR 100% OR \"#.to_owned() + "\\ #x";

    let output = succeed(&mut make(&["demo", &data, &format!("QUERY={query}")]));
    assert!(output.contains(&format!("Query: {query}\n")), "{output}");
    assert_eq!(hits(&output), ["2", "1"]);

    let malformed = make(&["demo", &data, "QUERY=(open"]).output().unwrap();
    assert!(!malformed.status.success());
    assert!(String::from_utf8_lossy(&malformed.stderr).contains("42601"));
}

#[test]
fn the_benchmarks_run_and_find_the_right_rows() {
    // Their verdicts on speed mean nothing in an unoptimised build, so those are not looked at.
    let output = make(&["bench-traffic", "ROWS=200", "DURATION=5", "CLIENTS=4"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    for check in
        ["no client aborted", "the server and the merger", "every row", "the index answers"]
    {
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(report.contains(&format!("ok      {check}")), "{report}{complaint}");
        assert!(!report.contains(&format!("FAILED  {check}")), "{report}");
    }

    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("one word.csv");
    fs::write(&file, "subject,body\nTime,it is high time\nTide,waits for nobody\n").unwrap();
    let output =
        make(&["bench", &format!("DATA={}", file.display()), "DURATION=1"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let complaint = String::from_utf8_lossy(&output.stderr);
    for line in [
        "ok      both sides find the same rows",
        "ok      the proxy gives",
        "with a cold worker, through the proxy",
        "insert, 8 at once",
    ] {
        assert!(report.contains(line), "{report}{complaint}");
    }
}

#[test]
fn the_vault_benchmark_gets_the_right_answers() {
    let report = succeed(&mut make(&["bench-vault", "ROWS=60", "REQUESTS=8"]));
    assert_eq!(report.matches("   ok   ").count(), 2, "{report}");
}

#[test]
fn the_benchmarks_of_scale_get_the_right_answers() {
    let report = succeed(&mut make(&["bench-scale", "ROWS=100", "TIMES=3"]));
    assert_eq!(report.matches("   ok   ").count(), 2, "{report}");
    let report = succeed(&mut make(&["bench-bisen", "PAIRS=50000"]));
    assert_eq!(report.matches("   ok   ").count(), 6, "{report}");
}

#[test]
fn install_puts_everything_under_destdir() {
    let dir = tempfile::tempdir().unwrap();
    let destdir = format!("DESTDIR={}", dir.path().join("a root").display());
    let output = succeed(&mut make(&["install", &destdir, "PREFIX=/opt/bsse"]));
    let installed: Vec<_> =
        output.lines().filter_map(|line| line.strip_prefix("installed ")).collect();
    for name in ["/bsse.so", "/extension/bsse.control", ".sql", "/a root/opt/bsse/bin/bsse-worker"]
    {
        let path = installed.iter().find(|path| path.ends_with(name)).expect(name);
        assert!(path.starts_with(dir.path().to_str().unwrap()));
        assert!(fs::metadata(path).unwrap().len() > 0);
    }
}
