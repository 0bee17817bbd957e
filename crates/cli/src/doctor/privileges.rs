//! Grants that undo what `docs/privileges.md` promises.

use bsse_client::Error;

use super::{Finding, Patient};

/// Each role that has too much, what that lets it do, and what to revoke on which object.
const QUERY: &str = "
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, what, privilege, object
    FROM (
        SELECT grantee, 'can change the tables of keyrings and indexes',
               'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER', 'ALL TABLES IN SCHEMA bsse'
        FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = 'bsse'::regnamespace AND relkind <> 'S' AND grantee <> relowner
          AND privilege_type IN ('INSERT', 'UPDATE', 'DELETE', 'TRUNCATE', 'TRIGGER')
        UNION ALL
        SELECT grantee, 'can create functions in schema ' || n.oid::regnamespace || ' that capture calls of bsse''s',
               'CREATE', 'SCHEMA ' || n.oid::regnamespace
        FROM pg_extension, pg_namespace n, aclexplode(nspacl)
        WHERE extname = 'bsse' AND privilege_type = 'CREATE'
          AND (n.oid = extnamespace AND grantee = 0 OR nspname = 'bsse' AND grantee <> nspowner)
    ) grants (grantee, what, privilege, object) ORDER BY 1, 2";

pub(super) fn check(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    let finding = |[role, what, privilege, object]: [String; 4]| {
        let fix = format!("As a superuser: REVOKE {privilege} ON {object} FROM {role};");
        Finding::warning(format!("{role} {what}"), fix)
    };
    let findings = patient.ask(QUERY)?.into_iter().map(finding).collect();
    Ok(Finding::or_ok(findings, "no grant lets a role tamper with bsse"))
}
