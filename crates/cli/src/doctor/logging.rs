//! Settings that write down statements, which on a direct connection hold passwords and values.

use bsse_client::Error;

use super::{Finding, Patient};

/// Each setting with its harmless values, of which the first is the one to recommend.
const SETTINGS: [(&str, &[&str]); 10] = [
    ("log_statement", &["none", "ddl"]),
    ("log_min_duration_statement", &["-1"]),
    ("log_min_duration_sample", &["-1"]),
    ("log_transaction_sample_rate", &["0"]),
    ("debug_print_parse", OFF),
    ("debug_print_rewritten", OFF),
    ("debug_print_plan", OFF),
    ("auto_explain.log_min_duration", &["-1"]),
    ("pg_stat_statements.track_utility", OFF),
    ("pgaudit.log", &["none"]),
];
const OFF: &[&str] = &["off", "false", "no", "0"];

/// What this connection has, unless a role or database set it; then what any role gets in this
/// database. Each comes with the command that sets it.
const QUERY: &str = "
    SELECT name, setting, 'ALTER SYSTEM' FROM pg_catalog.pg_settings
    WHERE source NOT IN ('database', 'user', 'database user', 'global')
    UNION ALL
    SELECT option_name, option_value, CASE
        WHEN setrole = 0 AND setdatabase <> 0 THEN 'ALTER DATABASE ' || here
        ELSE pg_catalog.concat_ws(' ', 'ALTER ROLE',
            coalesce(nullif(setrole, 0)::pg_catalog.regrole::text, 'ALL'),
            CASE WHEN setdatabase <> 0 THEN 'IN DATABASE ' || here END) END
    FROM pg_catalog.pg_db_role_setting, pg_catalog.pg_options_to_table(setconfig),
         pg_catalog.pg_database d, pg_catalog.quote_ident(datname) here
    WHERE datname = pg_catalog.current_database() AND setdatabase IN (0, d.oid)";

pub(super) fn check(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    let finding = |[name, value, alter]: [String; 3]| {
        let (_, harmless) = SETTINGS.iter().find(|setting| setting.0 == name)?;
        let reload = if alter == "ALTER SYSTEM" { " SELECT pg_reload_conf();" } else { "" };
        (!harmless.contains(&value.to_lowercase().as_str())).then(|| {
            Finding::problem(
                format!("{name} = {value} records secrets of connections that are not sealed"),
                format!("{alter} SET {name} = '{}';{reload}", harmless[0]),
            )
        })
    };
    let findings = patient.ask(QUERY)?.into_iter().filter_map(finding).collect();
    Ok(Finding::or_ok(findings, "no setting records statements"))
}
