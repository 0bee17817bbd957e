//! Whether the extension, the worker and this client are there, and fit together.

use bsse_client::{Anchor, Code, Error};

use super::{Finding, Patient};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) fn extension(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    let [schema, created, files] = patient.ask_one(
        "SELECT extnamespace::regnamespace, extversion, default_version
         FROM (VALUES ('bsse'::name)) bsse (name) LEFT JOIN pg_available_extensions USING (name)
         LEFT JOIN pg_extension ON extname = name",
    )?;
    let finding = if files.is_empty() {
        let fix = "Run make install on the server's host, with PG_CONFIG naming its pg_config.";
        Finding::problem("the server does not have the extension's files", fix)
    } else if schema.is_empty() {
        Finding::problem("this database lacks it", "As a superuser, run CREATE EXTENSION bsse.")
    } else if created != files {
        let detail = format!("this database's is {created}, but the installed files are {files}");
        Finding::problem(detail, "Run ALTER EXTENSION bsse UPDATE.")
    } else {
        // The other checks look at ciphertext.
        patient.ask::<0>("SET bsse.session = ''")?;
        patient.home.clone_from(&schema);
        Finding::ok(format!("in schema {schema}"))
    };
    Ok(vec![finding])
}

pub(super) fn worker(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    let query = format!("SELECT attestation FROM {}.bsse_status()", patient.home);
    Ok(vec![match patient.ask_one(&query) {
        Ok([attestation]) => Finding::ok(format!("it answers; attestation: {attestation}")),
        Err(error) if error.code == Code::new("57P03") => Finding::problem(
            error.message,
            "Start bsse-worker on the server's host, and set bsse.worker to where it listens.",
        ),
        Err(error) => error.into(),
    }])
}

pub(super) fn versions(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    let [files, worker, server] = patient.ask_one(&format!(
        "SELECT default_version, worker_version, current_setting('server_version')
         FROM pg_available_extensions, {}.bsse_status() WHERE name = 'bsse'",
        patient.home
    ))?;
    let against = |part: &str, version: &str| {
        (version != files)
            .then(|| format!("{part} is {version}, but the extension's files are {files}"))
    };
    let findings = [
        against("the worker", &worker)
            .map(|detail| Finding::problem(detail, "Install that bsse-worker, and restart it.")),
        against("this command", VERSION)
            .map(|detail| Finding::warning(detail, "Install that version here.")),
    ];
    let findings = findings.into_iter().flatten().collect();
    Ok(Finding::or_ok(findings, format!("all are {VERSION}, on PostgreSQL {server}")))
}

pub(super) fn trust(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    let path = patient.common.trust_path();
    let path = path.map_err(|error| Error::new(Code::CONFIG_FILE_ERROR, error.to_string()))?;
    if !path.exists() {
        let detail = format!("{} is missing, so only direct connections work", path.display());
        let fix = "Run bsse trust --key HEX, with the key that bsse-worker public-key prints.";
        return Ok(vec![Finding::warning(detail, fix)]);
    }
    let anchor = bsse_client::Trust::open(&path, "").anchor()?;
    bsse_client::check_worker(&mut patient.sql, &anchor)?;
    Ok(vec![Finding::ok(match anchor {
        Anchor::Pinned(_) => format!("the worker has the key that {} pins", path.display()),
        _ => format!("the enclave meets the policy in {}", path.display()),
    })])
}

pub(super) fn login(patient: &mut Patient) -> Result<Vec<Finding>, Error> {
    if !patient.common.names_member() {
        return Ok(vec![Finding::skipped("pass --keyring and --member to try one")]);
    }
    Ok(vec![match patient.common.login() {
        Ok(login) => {
            Finding::ok(format!("{} in {}", login.session.member(), login.session.keyring()))
        }
        Err(error) => {
            let hint = error.downcast_ref::<Error>().and_then(|error| error.hint.clone());
            let fix = hint.unwrap_or_else(|| "Check --keyring, --member and the password.".into());
            Finding::problem(error.to_string(), fix)
        }
    }])
}
