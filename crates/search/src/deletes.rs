//! Deletes, and finding the rows that they end.
//!
//! Each delete ends one copy of its version. Copies are alike, so it does not matter which, and
//! the outcome is the same in whatever order adds and deletes arrive.

use std::sync::Arc;

use bsse_crypto::{sha256, truncate};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Id;
use crate::cache::Item;
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::manifest::{Manifest, Part};
use crate::segment::{Fences, Lengths, Segment, SortedReader, Stream};

/// Names one version of one row. Segments keep their rows in this order.
#[derive(Default, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Version {
    pub key: Vec<u8>,
    pub version: [u8; 16],
}

/// Versions in order, each with the number of times that it was deleted.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Deletes(Vec<(Version, u32)>);

/// The deletes that found no row in any segment.
#[derive(Default)]
pub(crate) struct Unmatched(HashMap<Version, u32>);

/// A row of a segment that one of some [`Deletes`] names.
struct Found {
    part: u32,
    delete: u32,
    row: u32,
    length: u32,
}

impl Version {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 24 + self.key.len()
    }
}

impl Deletes {
    pub fn new(mut versions: Vec<Version>) -> Self {
        versions.sort_unstable();
        let mut counted: Vec<(Version, u32)> = Vec::with_capacity(versions.len());
        for version in versions {
            match counted.last_mut() {
                Some((last, count)) if *last == version => *count += 1,
                _ => counted.push((version, 1)),
            }
        }
        Self(counted)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Version, u32)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(version, _)| version.bytes()).sum()
    }
}

impl Unmatched {
    /// Kills the rows of `parts` that are deleted by the manifest, by `batches`, or by the
    /// segments that follow the manifest's own among the parts.
    pub fn after_applying<'a>(
        fetcher: &Fetcher,
        manifest: &'a Manifest,
        batches: impl Iterator<Item = (Id, &'a Deletes)>,
        parts: &mut [Part],
    ) -> Result<Self> {
        let mut unmatched = Self::default();
        let sources = batches.chain([(manifest.id, &manifest.unmatched)]);
        let sources: Vec<_> = sources.filter(|(_, deletes)| !deletes.is_empty()).collect();
        for group in sources.chunks(1024) {
            unmatched.apply(fetcher, group, parts)?;
        }
        for announced in manifest.parts.len()..parts.len() {
            let segment = parts[announced].segment.clone();
            if segment.size(Stream::Deletes) > 0 {
                let deletes = fetcher.decoded::<Deletes>(&segment)?;
                unmatched.apply(fetcher, &[(segment.id, &deletes)], parts)?;
            }
        }
        Ok(unmatched)
    }

    /// Uses up a delete of `version`, if one is left.
    pub fn take(&mut self, version: &Version) -> bool {
        let left = self.0.get_mut(version).filter(|count| **count > 0);
        left.map(|count| *count -= 1).is_some()
    }

    pub fn into_deletes(self) -> Deletes {
        let mut counted: Vec<_> = self.0.into_iter().filter(|(_, count)| *count > 0).collect();
        counted.sort_unstable();
        Deletes(counted)
    }

    fn apply(
        &mut self,
        fetcher: &Fetcher,
        sources: &[(Id, &Deletes)],
        parts: &mut [Part],
    ) -> Result<()> {
        let segments: Vec<&Segment> = parts.iter().map(|part| &*part.segment).collect();
        let located = locate(fetcher, sources, &segments)?;
        let mut left = Vec::new();
        for ((_, deletes), rows) in sources.iter().zip(located) {
            left.clear();
            left.extend(deletes.0.iter().map(|(_, count)| *count));
            for found in rows.iter() {
                let part = &mut parts[found.part as usize];
                let left = &mut left[found.delete as usize];
                if *left > 0 && !part.dead.contains(found.row) {
                    *left -= 1;
                    part.kill(found.row, found.length);
                }
            }
            for ((version, _), left) in deletes.0.iter().zip(&left).filter(|(_, left)| **left > 0) {
                *self.0.entry(version.clone()).or_default() += left;
            }
        }
        Ok(())
    }
}

/// Where the deletes of each source fall in the segments. Under write traffic there are hundreds of
/// sources, so each has one entry in the cache for all segments together.
fn locate(
    fetcher: &Fetcher,
    sources: &[(Id, &Deletes)],
    segments: &[&Segment],
) -> Result<Vec<Arc<Vec<Found>>>> {
    let ids: Vec<&[u8]> = segments.iter().map(|segment| &segment.id[..]).collect();
    let list = truncate(sha256(&ids));
    let item = |n: usize| Item::Located { segments: list, deletes: sources[n].0 };
    let mut located: Vec<Option<Arc<Vec<Found>>>> =
        (0..sources.len()).map(|n| fetcher.cache.get(&item(n))).collect();
    let missing: Vec<usize> = (0..located.len()).filter(|&n| located[n].is_none()).collect();
    if !missing.is_empty() {
        for segment in segments {
            fetcher.plan_decoded::<Fences<true>>(segment);
            fetcher.plan_decoded::<Lengths>(segment);
        }
        let tables = segments
            .iter()
            .map(|segment| Ok((fetcher.decoded(segment)?, fetcher.decoded(segment)?)))
            .collect::<Result<Vec<(Arc<Fences<true>>, Arc<Lengths>)>>>()?;

        let plan = |deletes: &Deletes| {
            let mut chunks = Vec::new();
            for (part, (fences, _)) in tables.iter().enumerate() {
                let around = deletes.0.iter().flat_map(|(version, _)| fences.around(&version.key));
                chunks.extend(around.map(|chunk| (part, chunk)));
            }
            chunks.sort_unstable();
            chunks.dedup();
            for &(part, chunk) in &chunks {
                fetcher.plan(tables[part].0.span(segments[part], chunk..chunk + 1));
            }
            chunks
        };
        let searches: Vec<_> = missing.into_iter().map(|n| (n, plan(sources[n].1))).collect();
        for (n, chunks) in searches {
            let (deletes, mut rows, mut version) = (sources[n].1, Vec::new(), Version::default());
            for (part, chunk) in chunks {
                let (fences, lengths) = &tables[part];
                let mut reader =
                    SortedReader::chunks(fetcher, segments[part], fences, chunk..chunk + 1);
                while let Some(row) = reader.row(&mut version)? {
                    if let Ok(delete) = deletes.0.binary_search_by(|(other, _)| other.cmp(&version))
                    {
                        let (part, delete) = (part as u32, delete as u32);
                        rows.push(Found { part, delete, row, length: lengths.of(row) });
                    }
                }
            }
            let bytes = size_of_val(&rows[..]);
            located[n] = Some(fetcher.cache.put(item(n), Arc::new(rows), bytes));
        }
    }
    Ok(located.into_iter().flatten().collect())
}
