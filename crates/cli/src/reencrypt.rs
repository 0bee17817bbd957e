//! `bsse keyring reencrypt`.

use anyhow::{Result, ensure};
use bsse_client::postgres::{Client, types::Type};
use bsse_client::server_error;
use clap::Args;
use serde_json::json;

use crate::common::{Common, Login, printable};

/// The tables that hold anything under an old epoch, with how many such values and index records.
const OUTDATED: &str = "
    SELECT source::text, sum(stored_values)::int8, sum(index_records)::int8
    FROM bsse_epochs($1::regclass) WHERE NOT is_newest GROUP BY 1 ORDER BY 1";

#[derive(Args)]
pub struct Arguments {
    /// The tables to move [default: all that need it, and that your role owns]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
}

impl Arguments {
    pub fn run(self, common: &Common) -> Result<()> {
        let Login { sql, .. } = &mut common.login()?;
        let tables = match self.tables.is_empty() {
            true => outdated(sql, None)?.into_iter().map(|(table, ..)| table).collect(),
            false => self.tables,
        };
        let (mut objects, mut lines, mut is_done) = (Vec::new(), Vec::new(), true);
        for table in &tables {
            let name = printable(table);
            eprintln!("bsse: re-encrypting {name}");
            let call = "CALL bsse_reencrypt($1::regclass)";
            sql.query_typed(call, &[(table, Type::TEXT)]).map_err(server_error)?;
            let (_, values, records) = outdated(sql, Some(table))?.pop().unwrap_or_default();
            is_done &= (values, records) == (0, 0);
            objects
                .push(json!({"table": table, "old_values": values, "old_index_records": records}));
            lines.push(format!(
                "{name}: {values} values and {records} index records under old epochs"
            ));
        }
        if tables.is_empty() {
            lines.push("No table that your role owns holds anything under an old epoch.".into());
        }
        let printed = common.print(&objects.into(), &lines);
        ensure!(
            is_done,
            "some data is still under an old epoch: rebuild any stale search index, set encrypted \
             column defaults again, and repeat this command"
        );
        printed
    }
}

fn outdated(sql: &mut Client, table: Option<&str>) -> Result<Vec<(String, i64, i64)>> {
    let rows = sql.query_typed(OUTDATED, &[(&table, Type::TEXT)]).map_err(server_error)?;
    rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?))).collect()
}
