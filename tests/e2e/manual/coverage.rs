//! The manual as a whole: nothing in it is untried or dangling, and nothing is missing from it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use bsse_tests::{database, repository, succeed};

#[test]
fn every_block_of_commands_is_named_by_a_test_or_says_why_not() {
    let tests: Vec<_> = files("tests/e2e", "rs").iter().map(|file| read(file)).collect();
    let mut untried = Vec::new();
    for page in pages() {
        let (text, file) = (read(&page), page.file_name().unwrap().to_str().unwrap());
        let is_tried = |name: &str| {
            let wanted = [format!("{file}\""), format!("\"{name}\"")];
            name.starts_with("not run here: ")
                || tests.iter().any(|test| wanted.iter().all(|part| test.contains(part)))
        };
        for (number, (before, line)) in (2..).zip(text.lines().zip(text.lines().skip(1))) {
            let name = before.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->"));
            if ["```sql", "```sh", "```console"].contains(&line.trim())
                && !name.is_some_and(is_tried)
            {
                untried.push(format!("{file}:{number}"));
            }
        }
    }
    assert!(untried.is_empty(), "{untried:?}");
}

#[test]
fn every_link_leads_somewhere_and_the_readme_leads_to_every_page() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).contains(anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    let readme = read(&repository().join("README.md"));
    for page in files("docs", "md") {
        let path = page.strip_prefix(repository()).unwrap().display();
        if !readme.contains(&format!("]({path})")) {
            broken.push(format!("the README lacks {path}"));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_reference_has_every_function_type_setting_and_command() {
    let database = database();
    let mut sql = database.connect();
    let in_catalog: BTreeSet<_> = (sql.rows(
        r"SELECT proname FROM pg_proc WHERE proname LIKE 'bsse\_%' AND pronamespace = 'public'::regnamespace
          UNION SELECT typname FROM pg_type WHERE typname LIKE 'bsse\_%' AND typnamespace = 'public'::regnamespace",
    ))
    .into_iter()
    .collect();
    let reference = read(&repository().join("docs/sql.md"));
    let names = reference.split('`').filter(|name| name.starts_with("bsse_"));
    assert_eq!(names.map(String::from).collect::<BTreeSet<_>>(), in_catalog);

    sql.run("SELECT bsse_status()");
    let settings = sql.rows("SELECT name FROM pg_settings WHERE name LIKE 'bsse.%'");
    let help = succeed(database.command("bsse").arg("--help"));
    let commands = help.split("Commands:\n").nth(1).unwrap().lines();
    let commands = commands.map_while(|line| line.split_whitespace().next());
    let commands = commands.filter(|&name| name != "help").map(|name| format!("bsse {name}"));
    for (page, names) in [("keyrings.md", settings), ("cli.md", commands.collect())] {
        let text = read(&repository().join("docs").join(page));
        assert!(!names.is_empty());
        for name in names {
            assert!(text.contains(&format!("| `{name}")), "{page} lacks {name}");
        }
    }
}

fn pages() -> Vec<PathBuf> {
    [files("docs", "md"), vec![repository().join("README.md")]].concat()
}

/// The files under a folder of the repository that have this extension.
fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(repository().join(folder)).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found
}

/// The names that code forges give to a page's headings.
fn anchors(page: &Path) -> BTreeSet<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    read(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}
