//! Looks up the terms of a query in the dictionaries of all segments together.

use std::sync::Arc;

use super::plan::Plan;
use super::reading::Allowance;
use crate::error::{Error, MALFORMED, Result};
use crate::fetch::Fetcher;
use crate::index::{Hash, WordOrder};
use crate::manifest::Part;
use crate::segment::{Entry, Fences, Lengths, Page, PageFences, Segment, SortedReader};
use crate::{Index, Reservation};

/// The lists that one segment has for each term of a plan.
pub(super) struct Lists(pub Vec<TermLists>);

pub(super) struct TermLists {
    /// Of the term's stems. Those that the segment lacks are left out.
    pub stems: Vec<Entry>,
    /// Of the words with the term's prefix, in byte order.
    pub words: Vec<Entry>,
    pub allowance: Allowance,
}

/// Caches, in one round trip, the small tables that every later step of a search starts from.
pub(super) fn load_tables(
    fetcher: &Fetcher,
    plan: &Plan,
    parts: &[Part],
    names_hits: bool,
) -> Result<()> {
    let has_prefixes = plan.terms.iter().any(|term| term.prefix.is_some());
    let segments = |needed: bool| parts.iter().filter(move |_| needed).map(|part| &*part.segment);
    let (scored, named) = (segments(plan.scoring.is_some()), segments(names_hits));
    scored.clone().for_each(|segment| fetcher.plan_decoded::<Lengths>(segment));
    named.clone().for_each(|segment| fetcher.plan_decoded::<Fences<true>>(segment));
    segments(!plan.terms.is_empty())
        .for_each(|segment| fetcher.plan_decoded::<PageFences>(segment));
    segments(has_prefixes).for_each(|segment| fetcher.plan_decoded::<Fences<false>>(segment));
    // Lengths and row fences are needed last. Until they are read they would take up the fetcher's window.
    for segment in scored {
        fetcher.decoded::<Lengths>(segment)?;
    }
    for segment in named {
        fetcher.decoded::<Fences<true>>(segment)?;
    }
    Ok(())
}

/// If cold, takes a round trip for the dictionary pages, and one before it for prefixes.
pub(super) fn look_up(
    index: &Index,
    order: &WordOrder,
    fetcher: &Fetcher,
    plan: &Plan,
    parts: &[Part],
    memory: &mut Reservation,
) -> Result<Vec<Lists>> {
    if plan.terms.is_empty() {
        return Ok(parts.iter().map(|_| Lists(Vec::new())).collect());
    }
    let segments: Vec<&Segment> = parts.iter().map(|part| &*part.segment).collect();
    let fences = segments.iter().map(|segment| fetcher.decoded(segment));
    let fences = fences.collect::<Result<Vec<Arc<PageFences>>>>()?;
    let expansions = expand(index, order, fetcher, plan, &segments)?;
    let words: usize = expansions.iter().flatten().map(Vec::len).sum();
    memory.grow(words * 4 * size_of::<Entry>());

    let each_segment = || segments.iter().zip(&fences).zip(&expansions);
    for ((segment, fences), expansions) in each_segment() {
        for (term, words) in plan.terms.iter().zip(expansions) {
            let pages = term.hashes.iter().chain(words).filter_map(|&hash| fences.page_of(hash));
            pages.for_each(|page| fetcher.plan(Page::span(segment, page)));
        }
    }
    let lists = each_segment().map(|((segment, fences), expansions)| {
        let find = |&hash: &Hash| {
            let page = fences.page_of(hash)?;
            Page::open(fetcher, segment, page).and_then(|page| page.find(hash)).transpose()
        };
        let terms = plan.terms.iter().zip(expansions).map(|(term, words)| {
            Ok(TermLists {
                stems: term.hashes.iter().filter_map(find).collect::<Result<_>>()?,
                words: words
                    .iter()
                    .map(|word| find(word).ok_or(MALFORMED)?)
                    .collect::<Result<_>>()?,
                allowance: Allowance::default(),
            })
        });
        terms.collect::<Result<_>>().map(Lists)
    });
    lists.collect()
}

/// For each segment and term, the hashes of the words with the term's prefix.
fn expand(
    index: &Index,
    order: &WordOrder,
    fetcher: &Fetcher,
    plan: &Plan,
    segments: &[&Segment],
) -> Result<Vec<Vec<Vec<Hash>>>> {
    let mut expansions = vec![vec![Vec::new(); plan.terms.len()]; segments.len()];
    let prefixes = plan.terms.iter().enumerate();
    let prefixes: Vec<_> =
        prefixes.filter_map(|(n, term)| Some((n, term.prefix?.as_bytes()))).collect();
    if prefixes.is_empty() {
        return Ok(expansions);
    }
    let fences = segments.iter().map(|segment| fetcher.decoded(segment));
    let fences = fences.collect::<Result<Vec<Arc<Fences<false>>>>>()?;
    for (segment, fences) in segments.iter().zip(&fences) {
        for (_, prefix) in &prefixes {
            fetcher.plan(fences.span(segment, fences.with_prefix(prefix)));
        }
    }

    let (limit, mut word) = (index.engine.tuning.prefix_words, Vec::new());
    for ((segment, fences), expansions) in segments.iter().zip(&fences).zip(&mut expansions) {
        let mut count = 0;
        for &(n, prefix) in &prefixes {
            let mut words =
                SortedReader::chunks(fetcher, segment, fences, fences.with_prefix(prefix));
            while words.word(&mut word)? {
                if word.starts_with(prefix) {
                    expansions[n].push(order.word(&word));
                    count += 1;
                }
                if count > limit {
                    return Err(Error::Limit(format!(
                        "the prefixes of a query may stand for at most {limit} words; make them longer"
                    )));
                }
            }
        }
    }
    Ok(expansions)
}
