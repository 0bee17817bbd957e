//! Which segments a merge rewrites.

use super::MergeMode;
use crate::manifest::Part;
use crate::segment::{PAYLOAD, Stream};

/// Segments of one tier join when they are this many, and each tier's are this many times larger.
/// So a row is rewritten about once a tier, and a tier keeps three segments at most.
const FAN_IN: usize = 4;

/// Segments below this many blocks make the lowest tier.
const SMALL: u64 = 64;

/// Marks the parts that go into the new segment, beside the `fresh` rows from pending batches.
pub(super) fn choose(parts: &[Part], fresh: Option<&Part>, mode: MergeMode) -> Vec<bool> {
    if mode == MergeMode::Full {
        let is_compact =
            fresh.is_none() && parts.len() <= 1 && parts.iter().all(|p| waste(p) == 0.0);
        return vec![!is_compact; parts.len()];
    }
    let mut chosen: Vec<bool> = parts.iter().map(|part| waste(part) >= 0.2).collect();
    let mut tiers: Vec<u32> = parts.iter().map(|part| tier(live_blocks(part))).collect();
    tiers.sort_unstable();
    tiers.dedup();
    for level in tiers {
        let picked = parts.iter().zip(&chosen).filter(|(_, chosen)| **chosen).map(|(part, _)| part);
        let output = picked.chain(fresh).map(live_blocks).reduce(|a, b| a + b).map(tier);
        let is_peer = |&n: &usize| !chosen[n] && tier(live_blocks(&parts[n])) == level;
        let peers: Vec<usize> = (0..parts.len()).filter(is_peer).collect();
        if peers.len() + usize::from(output == Some(level)) >= FAN_IN {
            peers.into_iter().for_each(|n| chosen[n] = true);
        }
    }
    chosen
}

/// The share of a segment that deleted rows take: of its rows, its words or its bytes.
fn waste(part: &Part) -> f64 {
    let segment = &part.segment;
    let share = |some: u64, all: u64| some as f64 / all.max(1) as f64;
    let (rows, words) = (segment.rows(), segment.descriptor.words);
    share((rows - part.live_rows).into(), rows.into())
        .max(share(words.saturating_sub(part.live_words), words))
        .max(share(segment.size(Stream::Deletes), segment.descriptor.blocks * PAYLOAD as u64))
}

/// About the blocks that the live rows need. Filler, and the ends of short streams, do not count:
/// tiny segments that join make a tiny segment.
fn live_blocks(part: &Part) -> u64 {
    const SHORT_STREAMS: u64 = 8;
    let filler = part.segment.span(Stream::Filler).extent().count;
    let used = part.segment.descriptor.blocks.saturating_sub(filler + SHORT_STREAMS);
    (used as f64 * (1.0 - waste(part))) as u64
}

fn tier(blocks: u64) -> u32 {
    (blocks / SMALL).checked_ilog(FAN_IN as u64).map_or(0, |tier| tier + 1)
}
