//! A tour: load a CSV file into encrypted columns, search it, and see what the server has.

use std::collections::BTreeMap;
use std::env;
use std::time::Instant;

use anyhow::{Result, anyhow};
use bsse_tests::postgres::Error;
use bsse_tests::{Database, Options, Session, identifier, literal};
use bsse_value::Kind;

use crate::load;
use crate::report::{grouped, heading, seconds, size};
use crate::sheet::{Column, Sheet};

const SAMPLE: &[u8] = include_bytes!("../sample.csv");
const SAMPLE_QUERIES: [&str; 3] = [
    "lamp OR lens",
    r#""supply boat" (fog OR storm) NOT cancelled"#,
    "generat* sent_at:>=2024-03-01",
];

pub fn run() -> Result<()> {
    let (sheet, mut queries) = match crate::data_file() {
        Some(path) => {
            let sheet = Sheet::read(&path)?;
            let query = common_word(sheet.body());
            (sheet, vec![query])
        }
        None => (Sheet::parse(SAMPLE)?, SAMPLE_QUERIES.map(String::from).to_vec()),
    };
    if let Some(query) = env::var("QUERY").ok().filter(|query| !query.is_empty()) {
        queries = vec![query];
    }

    heading("1. Start a throwaway PostgreSQL, worker and proxy, and log in to a new keyring");
    let options = Options::for_tests().set("timezone", "UTC").set("max_wal_size", "4GB");
    let cluster = options.try_start()?;
    let database = Database::new(&cluster, "bsse");
    println!("   All of this goes through bsse proxy, so PostgreSQL gets only ciphertext.");
    let mut sql = database.sealed().connect();
    execute(&mut sql, "CREATE EXTENSION bsse")?;
    execute(&mut sql, "SELECT bsse_create_keyring('demo', 'me', 'a long passphrase')")?;
    execute(&mut sql, "SELECT bsse_login('demo', 'me', 'a long passphrase')")?;

    heading("2. Load the rows into encrypted columns, and index them");
    load_and_index(&mut sql, &sheet)?;

    heading("3. Search");
    for (i, query) in queries.iter().enumerate() {
        search(&mut sql, &sheet, query, i == 0)?;
    }

    heading("4. What the server stores, as a superuser with no login sees it");
    show_storage(&mut database.connect(), &sheet)?;

    println!("\nThat is all; the cluster is being removed. To search a file of your own:");
    println!("   make demo DATA=file.csv QUERY='\"a phrase\" (this OR that) NOT other'");
    Ok(())
}

fn load_and_index(sql: &mut Session, sheet: &Sheet) -> Result<()> {
    println!("   Integers and dates become filters; all else is searched as text.");
    for note in &sheet.notes {
        println!("   {note}");
    }
    let definitions = sheet.columns.iter().map(|column| {
        let type_name = match column.kind {
            Kind::Int8 => "bsse_int8",
            Kind::Timestamptz => "bsse_timestamptz",
            _ => "bsse_text",
        };
        format!(",\n    {} {type_name}", identifier(&column.name))
    });
    let definitions: String = definitions.collect();
    execute(sql, &format!("CREATE TABLE doc (\n    id bigint PRIMARY KEY{definitions})"))?;

    println!("   COPY doc FROM STDIN;");
    let values: Vec<_> = sheet.columns.iter().map(|column| &column.values[..]).collect();
    let loading = seconds(|| load::copy(sql, "doc", &sheet.ids, &values))?;

    let names = |text: bool| {
        let columns = sheet.columns.iter().filter(|column| (column.kind == Kind::Text) == text);
        let names: Vec<_> = columns
            .map(|column| match column.name.as_str() {
                "null" => "\"null\"",
                name => name,
            })
            .collect();
        literal(&format!("{{{}}}", names.join(",")))
    };
    let (words, filters) = (names(true), names(false));
    let create = format!(
        "SELECT bsse_create_search_index('doc', words => {words},\n    filters => {filters})"
    );
    let indexing = seconds(|| execute(sql, &create))?;
    println!(
        "\n   Encrypted {} rows ({}) in {loading:.1} s, and indexed them in {indexing:.1} s.",
        grouped(sheet.ids.len()),
        size(sheet.columns.iter().map(Column::bytes).sum::<usize>() as f64),
    );
    Ok(())
}

fn search(sql: &mut Session, sheet: &Sheet, query: &str, show_sql: bool) -> Result<()> {
    let quoted = literal(query);
    let column = |column: &Column| format!("d.{}", identifier(&column.name));
    let title = sheet.title().map_or("NULL".into(), column);
    let body = column(sheet.body());
    let statement = format!(
        "SELECT s.rank, s.score, id, {title},
       bsse_headline({body}, {quoted},
           start_sel => '«', stop_sel => '»', max_words => 16, escape_html => false)
FROM bsse_search({quoted}, top => 10) s
JOIN doc d USING (id) ORDER BY s.rank"
    );
    if show_sql {
        show(&statement);
    }
    println!("\n   Query: {query}");
    let start = Instant::now();
    let hits = sql.try_table(&statement).map_err(explain)?;
    let milliseconds = start.elapsed().as_secs_f64() * 1e3;
    let total = sql.number(&format!("SELECT bsse_count({quoted})")) as usize;
    println!("   Matching rows: {} ({milliseconds:.1} ms)\n", grouped(total));
    for hit in &hits {
        let [rank, score, id, title, snippet] = std::array::from_fn(|i| one_line(&hit[i], 150));
        let score = score.parse().map_or(String::new(), |score: f64| format!("score {score:.2}  "));
        println!("   {rank:>2}. {score}id {id}  {title}\n       {snippet}");
    }
    Ok(())
}

fn show_storage(sql: &mut Session, sheet: &Sheet) -> Result<()> {
    println!("   Values are ciphertext, padded so that similar lengths look the same:\n");
    let body = identifier(&sheet.body().name);
    let rows = format!("SELECT id, {body} FROM doc WHERE {body} IS NOT NULL ORDER BY id LIMIT 3");
    for row in execute(sql, &rows)? {
        // Values open with the same header, so show the end too.
        let value = row[1].as_deref().unwrap_or_default();
        let end = &value[value.len().saturating_sub(48)..];
        let (id, start) = (one_line(&row[0], 20), one_line(&row[1], 16));
        println!("   {id:>5}  {start}{end}  ({} characters)", grouped(value.len()));
    }

    println!("\n   The index is an ordinary table of pseudorandom labels and sealed blocks:\n");
    let blocks = sql.value("SELECT storage FROM bsse_indexes WHERE kind = 'search'");
    for row in execute(sql, &format!("SELECT label, value FROM {blocks} ORDER BY label LIMIT 3"))? {
        println!("   {}  {}", one_line(&row[0], 34), one_line(&row[1], 55));
    }
    println!();
    for row in execute(sql, &format!("SELECT count(*), length(value) FROM {blocks} GROUP BY 2"))? {
        println!("   {} blocks of {} bytes each", one_line(&row[0], 20), one_line(&row[1], 20));
    }

    println!("\n   And without the keys there is no searching:\n");
    match execute(sql, "SELECT id FROM bsse_search('anything')") {
        Ok(_) => return Err(anyhow!("a search with no login succeeded")),
        Err(refusal) => println!("   ERROR: {}", refusal.to_string().replace('\n', "\n   ")),
    }
    Ok(())
}

/// A query for a file that we know nothing of: a frequent word, and a long one if there is any.
fn common_word(body: &Column) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    let words = body.values.iter().take(500).flat_map(|text| text.split_whitespace());
    for word in words.filter(|word| word.chars().all(char::is_alphabetic)) {
        *counts.entry(word.to_lowercase()).or_default() += 1;
    }
    let best = counts.into_iter().max_by_key(|(word, count)| (word.len() >= 7, *count));
    best.map_or("*".into(), |(word, _)| word)
}

fn execute(sql: &mut Session, statement: &str) -> Result<Vec<Vec<Option<String>>>> {
    show(statement);
    sql.try_table(statement).map_err(explain)
}

fn show(statement: &str) {
    println!("   {};", statement.replace('\n', "\n   "));
}

fn explain(error: Error) -> anyhow::Error {
    let Some(error) = error.as_db_error() else {
        return error.into();
    };
    let advice = [error.detail(), error.hint()].into_iter().flatten();
    let advice: String = advice.map(|line| format!("\n{line}")).collect();
    anyhow!("{} (SQLSTATE {}){advice}", error.message(), error.code().code())
}

/// Shortens a value to one line, with no control characters for the terminal to obey.
fn one_line(value: &Option<String>, limit: usize) -> String {
    let words =
        value.iter().flat_map(|text| text.split(|c: char| c.is_whitespace() || c.is_control()));
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
