//! `bsse search`.

use anyhow::Result;
use bsse_client::Hit;
use clap::Args;
use serde_json::json;

use crate::common::{Common, Login, printable};

#[derive(Args)]
pub struct Arguments {
    /// In the query language, such as 'gas (price OR prices) NOT power'
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// The table to search, if several have a search index
    #[arg(long, value_name = "TABLE")]
    table: Option<String>,
    /// How many matches to print
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(i32).range(0..))]
    top: i32,
    /// Print every match, unranked
    #[arg(long, conflicts_with = "top")]
    all: bool,
}

impl Arguments {
    pub fn run(self, common: &Common) -> Result<()> {
        let Login { sql, session } = &mut common.login()?;
        let top = (!self.all).then_some(self.top);
        let hits = session.search(sql, &self.query, self.table.as_deref(), top)?;

        let object =
            |hit: &Hit| json!({"id": hit.id, "key": hit.key, "rank": hit.rank, "score": hit.score});
        let line = |hit: &Hit| {
            let (rank, score) = (
                hit.rank.map(|rank| rank.to_string()),
                hit.score.map(|score| format!("{score:.4}")),
            );
            [rank, Some(printable(&hit.key)), score]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("\t")
        };
        common.print(&hits.iter().map(object).collect(), &hits.iter().map(line).collect::<Vec<_>>())
    }
}
