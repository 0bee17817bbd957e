//! What a vault answers.

use bsse_wire::Failure;

use crate::MAX_ID;
use crate::document::quote;

/// What a request came to, once the changes that it made can be committed.
pub struct Answer {
    /// The reply as JSON; or a refusal that only the client may learn of.
    pub outcome: Result<String, Failure>,
    /// The size that the server sees it as. No outcome that it should hide is longer.
    pub room: usize,
}

/// A reply.
pub enum Reply {
    /// To a put: how many documents it held.
    Stored(usize),
    /// To a get.
    Document(Option<String>),
    /// To a delete: whether there was such a document.
    Deleted(bool),
    /// To a find: how many documents match, and those asked for.
    Found(u64, Vec<Hit>),
    /// To a check.
    Checked(Checked),
    /// To a compaction.
    Compacted,
}

/// A document that matches.
pub struct Hit {
    /// Its id.
    pub id: String,
    /// Its score.
    pub score: f64,
    /// The part of it that best shows why it matched, if the profile has summaries.
    pub summary: Option<String>,
}

/// A check that found every block it read to be whole.
pub struct Checked {
    /// The blocks that the vault has.
    pub blocks: u64,
    /// How many distinct ones were chosen, uniformly.
    pub samples: u64,
}

impl Reply {
    /// The longest reply that holds no document and no hit.
    pub const SHORT: usize = 192;

    /// What each hit adds to that at most, beside its summary's JSON between the quotes.
    pub const HIT: usize = MAX_ID + 64;

    /// As the caller gets it.
    pub fn json(&self) -> String {
        match self {
            Self::Stored(count) => format!(r#"{{"stored":{count}}}"#),
            Self::Document(json) => format!(r#"{{"doc":{}}}"#, json.as_deref().unwrap_or("null")),
            Self::Deleted(found) => format!(r#"{{"deleted":{found}}}"#),
            Self::Found(total, hits) => {
                let hits: Vec<_> = hits.iter().map(Hit::json).collect();
                format!(r#"{{"total":{total},"hits":[{}]}}"#, hits.join(","))
            }
            Self::Checked(checked @ Checked { blocks, samples }) => {
                let (loss, confidence) = checked.would_catch();
                let counts = format!(r#""blocks":{blocks},"samples":{samples}"#);
                format!(r#"{{"ok":true,{counts},"loss":{loss:?},"confidence":{confidence}}}"#)
            }
            Self::Compacted => r#"{"compacted":true}"#.into(),
        }
    }
}

impl Hit {
    fn json(&self) -> String {
        let summary = self.summary.as_deref().map(|text| format!(r#","summary":{}"#, quote(text)));
        let (id, summary) = (quote(&self.id), summary.unwrap_or_default());
        format!(r#"{{"id":{id},"score":{:?}{summary}}}"#, self.score)
    }
}

impl Checked {
    /// A share of the blocks, and the least chance that the check would have caught their loss.
    pub fn would_catch(&self) -> (f64, f64) {
        const CONFIDENCE: f64 = 0.998;
        if self.samples >= self.blocks {
            return (0.0, 1.0);
        }
        // All of n samples miss a share s with a chance of at most (1 - s)^n.
        let share = 1.0 - (1.0 - CONFIDENCE).powf(1.0 / self.samples as f64);
        ((share * 1e6).ceil() / 1e6, CONFIDENCE)
    }
}
