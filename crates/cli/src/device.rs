//! `bsse device`.

use anyhow::Result;
use bsse_client::{postgres::Row, server_error};
use clap::Subcommand;
use serde_json::json;

use crate::common::{Common, Login, printable};

#[derive(Subcommand)]
pub enum Arguments {
    /// Create a device key, and print it, this once
    Create {
        name: String,
        /// The length of each filter
        #[arg(long, value_name = "N", default_value_t = 128)]
        bits: i32,
        /// How many bits a word sets
        #[arg(long, value_name = "N", default_value_t = 9)]
        hashes: i32,
    },
    /// Print each key's name, id, bits, hashes, most words in a filter, and state
    List,
    /// Let sealed sessions compare a key's readings; its thief could then guess at their probes
    AllowComparisons { name: String },
    /// Have the server take no more readings under a key; earlier ones stay readable
    Withdraw { name: String },
    /// Remove a withdrawn key, so that none of its readings opens again
    Drop { name: String },
}

impl Arguments {
    pub fn run(self, common: &Common) -> Result<()> {
        let Login { sql, session } = &mut common.login()?;
        let name = match self {
            Self::Create { name, bits, hashes } => {
                let key = session.create_device_key(sql, &name, bits, hashes)?;
                return common.print(&json!({"name": name, "key": *key}), &[key.to_string()]);
            }
            Self::List => {
                let query = "SELECT name, id::text, bits, hashes, words, withdrawn, comparable \
                             FROM bsse_device_keys() ORDER BY name";
                let rows = sql.query(query, &[]).map_err(server_error)?;
                let (objects, lines): (Vec<_>, Vec<_>) =
                    rows.iter().map(listed).collect::<Result<_>>()?;
                return common.print(&objects.into(), &lines);
            }
            Self::AllowComparisons { name } => {
                session.allow_device_comparisons(sql, &name).map(|()| name)?
            }
            Self::Withdraw { name } => session.withdraw_device_key(sql, &name).map(|()| name)?,
            Self::Drop { name } => session.drop_device_key(sql, &name).map(|()| name)?,
        };
        common.print(&json!({"name": name}), &[])
    }
}

fn listed(row: &Row) -> Result<(serde_json::Value, String)> {
    let (name, id): (&str, &str) = (row.try_get(0)?, row.try_get(1)?);
    let (bits, hashes, words): (i32, i32, i32) =
        (row.try_get(2)?, row.try_get(3)?, row.try_get(4)?);
    let (withdrawn, comparable): (bool, bool) = (row.try_get(5)?, row.try_get(6)?);
    let state = if withdrawn { "withdrawn" } else { "active" };
    let state = format!("{state}{}", if comparable { ", comparable" } else { "" });
    Ok((
        json!({"name": name, "id": id, "bits": bits, "hashes": hashes, "words": words, "withdrawn": withdrawn, "comparable": comparable}),
        format!("{}\t{}\t{bits}\t{hashes}\t{words}\t{state}", printable(name), printable(id)),
    ))
}
