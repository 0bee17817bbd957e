//! tantivy's side of `make bench-engine`, which drives it from `tools/src/engine.rs`.
//!
//! Each line of input is a command, and times are in seconds:
//!
//! | Command | Answer |
//! |---|---|
//! | `row WORDS` | |
//! | `build` | the time and the bytes that an index of the rows takes |
//! | `query TEXT` | |
//! | `count`, `top` | a line for each query: its time, and its number of matches or of hits |

use std::hint::black_box;
use std::io::{BufWriter, Write, stdin, stdout};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use tantivy::collector::TopDocs;
use tantivy::indexer::NoMergePolicy;
use tantivy::query::{Query, QueryParser};
use tantivy::schema::{FAST, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{Index, IndexWriter, Searcher, doc};

/// What a bsse worker has by default.
const MEMORY: usize = 192 << 20;

fn main() -> Result<()> {
    let mut lines = stdin().lines();
    let mut out = BufWriter::new(stdout());
    let mut rows = Vec::new();
    while let Some(row) = lines.next().context("no build command")??.strip_prefix("row ") {
        rows.push(row.to_owned());
    }
    let start = Instant::now();
    let index = build(rows)?;
    let seconds = start.elapsed().as_secs_f64();
    let searcher = index.reader()?.searcher();
    writeln!(out, "{seconds} {}", searcher.space_usage()?.total().get_bytes())?;
    out.flush()?;

    let parser = QueryParser::for_index(&index, vec![index.schema().get_field("text")?]);
    let ids = searcher.segment_reader(0).fast_fields().u64("id")?;
    let top = |query: &dyn Query, searcher: &Searcher| {
        let hits = searcher.search(query, &TopDocs::with_limit(10).order_by_score())?;
        let named = hits.iter().map(|(score, address)| (*score, ids.first(address.doc_id)));
        Ok(black_box(named.collect::<Vec<_>>()).len())
    };
    let mut queries = Vec::new();
    for line in lines {
        let line = line?;
        let run: &dyn Fn(&dyn Query, &Searcher) -> tantivy::Result<usize> = match &*line {
            "count" => &|query, searcher| query.count(searcher),
            "top" => &top,
            _ => {
                let Some(text) = line.strip_prefix("query ") else { bail!("unknown command") };
                queries.push(parser.parse_query(text)?);
                continue;
            }
        };
        // Nothing is written before the end, so that the reader sleeps while the clock runs.
        let mut answers = Vec::with_capacity(queries.len());
        for query in &queries {
            let start = Instant::now();
            let found = run(query.as_ref(), &searcher)?;
            answers.push((start.elapsed().as_secs_f64(), found));
        }
        answers.iter().try_for_each(|(seconds, found)| writeln!(out, "{seconds} {found}"))?;
        out.flush()?;
    }
    Ok(())
}

/// One segment in memory, with positions and with each row's number, written by one thread.
fn build(rows: Vec<String>) -> Result<Index> {
    let indexing = TextFieldIndexing::default()
        .set_tokenizer("whitespace")
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    let mut schema = Schema::builder();
    let text = schema.add_text_field("text", TextOptions::default().set_indexing_options(indexing));
    let id = schema.add_u64_field("id", FAST);
    let index = Index::create_in_ram(schema.build());

    let mut writer: IndexWriter = index.writer_with_num_threads(1, MEMORY)?;
    writer.set_merge_policy(Box::new(NoMergePolicy));
    for (row, number) in rows.into_iter().zip(0u64..) {
        writer.add_document(doc!(text => row, id => number))?;
    }
    writer.commit()?;
    let segments = index.searchable_segment_ids()?;
    if segments.len() > 1 {
        writer.merge(&segments).wait()?;
    }
    writer.wait_merging_threads()?;
    Ok(index)
}
