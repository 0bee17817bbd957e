//! Where and how to connect, as psql would decide it.

use std::{collections::BTreeMap, env, path::PathBuf};

use bsse_crypto::tls::{Connector, Verify};
use postgres::{Client, Config, config::SslMode};
use postgres_openssl::MakeTlsConnector;

use crate::{Code, Error, server_error};

/// libpq's keywords that are understood here, each with the variable that gives its default.
const KEYWORDS: [(&str, &str); 14] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// Where Debian's libpq looks for the server's socket.
const DEFAULT_HOST: &str = "/var/run/postgresql";

type Settings = BTreeMap<String, String>;

/// Connects to [`Target::parse`] of `target`. Also returns the database's name.
pub fn connect(target: Option<&str>) -> Result<(Client, String), Error> {
    let target = Target::parse(target)?;
    Ok((target.connect()?, target.database().to_owned()))
}

/// A PostgreSQL server and how to reach it.
#[derive(Clone)]
pub struct Target {
    /// All but the certificates. Its host, user and database are always set.
    pub config: Config,
    checks_host: bool,
    root_certificate: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

impl Target {
    /// Reads a URI, a `keyword=value` string or a database's name. What that leaves open comes from
    /// the `PG*` variables, then from libpq's defaults. Password and service files are not read.
    pub fn parse(target: Option<&str>) -> Result<Self, Error> {
        Self::resolve(target.unwrap_or_default(), |name| env::var(name).ok())
    }

    /// The database's name.
    pub fn database(&self) -> &str {
        self.config.get_dbname().unwrap_or_default()
    }

    /// TLS as `sslmode` and the certificate settings ask for it, for the proxy.
    #[doc(hidden)]
    pub fn connector(&self) -> Result<Connector, Error> {
        let verify = match (self.root_certificate.as_deref(), self.checks_host) {
            (roots, true) => Verify::Full(roots),
            (Some(roots), false) => Verify::Ca(roots),
            (None, false) => Verify::Nothing,
        };
        let identity = self.identity.as_ref().map(|(cert, key)| (cert.as_path(), key.as_path()));
        Connector::new(verify, identity).map_err(|error| {
            Error::new(Code::CONFIG_FILE_ERROR, format!("could not set up TLS: {error}"))
                .hint("Check the files that sslrootcert, sslcert and sslkey name.")
        })
    }

    /// Opens a connection.
    pub fn connect(&self) -> Result<Client, Error> {
        let (connector, checks_host) = self.connector()?.into_parts();
        let mut tls = MakeTlsConnector::new(connector);
        tls.set_callback(move |connection, _| {
            connection.set_verify_hostname(checks_host);
            Ok(())
        });
        self.config.connect(tls).map_err(server_error)
    }

    fn resolve(target: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let mut settings = read(target).ok_or_else(|| invalid("it is malformed"))?;
        settings.retain(|_, value| !value.is_empty());
        for (keyword, name) in KEYWORDS {
            if let Some(value) = variable(name).filter(|value| !value.is_empty()) {
                settings.entry(keyword.into()).or_insert(value);
            }
        }
        let user = settings.get("user").cloned().or_else(|| variable("USER"));
        let user = user.ok_or_else(|| invalid("it names no user, and PGUSER is not set"))?;
        let host = settings.get("hostaddr").map_or(DEFAULT_HOST, String::as_str).to_owned();
        for (keyword, default) in [("user", &user), ("dbname", &user), ("host", &host)] {
            settings.entry(keyword.into()).or_insert_with(|| default.clone());
        }

        let mode = settings.remove("sslmode");
        let mut file = |keyword, default| {
            let default =
                || Some(PathBuf::from(variable("HOME")?).join(".postgresql").join(default));
            settings.remove(keyword).map(PathBuf::from).or_else(|| default().filter(|f| f.exists()))
        };
        let root_certificate = file("sslrootcert", "root.crt");
        let identity = file("sslcert", "postgresql.crt").zip(file("sslkey", "postgresql.key"));
        let (mode, checks_host) = match mode.as_deref().unwrap_or("prefer") {
            "disable" => (SslMode::Disable, false),
            "allow" | "prefer" => (SslMode::Prefer, false),
            "verify-ca" if root_certificate.is_none() => {
                return Err(invalid("sslmode=verify-ca needs sslrootcert"));
            }
            "require" | "verify-ca" => (SslMode::Require, false),
            "verify-full" => (SslMode::Require, true),
            _ => return Err(invalid("its sslmode is unknown")),
        };
        // As in libpq, a UNIX socket needs no TLS. But the mode holds for all hosts alike.
        let is_local = !settings.contains_key("hostaddr")
            && settings["host"].split(',').all(|host| host.starts_with('/'));
        let mode = if is_local { SslMode::Disable } else { mode };

        let quote = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
        let pairs =
            settings.iter().map(|(keyword, value)| format!("{keyword}='{}' ", quote(value)));
        let mut config: Config =
            pairs.collect::<String>().parse().map_err(|e| invalid(&server_error(e).message))?;
        config.ssl_mode(mode);
        Ok(Self { config, checks_host, root_certificate, identity })
    }
}

/// The `postgres` crate reads both forms too, but knows neither certificates nor `verify-full`, and
/// does not tell what was left open.
fn read(target: &str) -> Option<Settings> {
    match target.strip_prefix("postgresql://").or_else(|| target.strip_prefix("postgres://")) {
        Some(uri) => read_uri(uri),
        None if target.contains('=') => read_keywords(target),
        None => Some([("dbname".into(), target.into())].into()),
    }
}

fn read_uri(uri: &str) -> Option<Settings> {
    let (uri, query) = uri.split_once('?').unwrap_or((uri, ""));
    let (authority, dbname) = uri.split_once('/').unwrap_or((uri, ""));
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers
        .split(',')
        .map(|server| {
            server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, ""))
        })
        .map(|(host, port)| (host.trim_matches(['[', ']']), port))
        .unzip();
    let (host, port) = (hosts.join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &host),
        ("port", &port),
        ("dbname", dbname),
    ];
    let parameters =
        query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let pairs = parts.into_iter().map(Some).chain(parameters);
    pairs.map(|pair| Some((keyword(pair?.0)?, unescape(pair?.1)?))).collect()
}

fn read_keywords(mut rest: &str) -> Option<Settings> {
    let mut settings = Settings::new();
    while !rest.trim().is_empty() {
        let (name, after) = rest.split_once('=')?;
        let quoted = after.trim_start().strip_prefix('\'');
        let (mut chars, mut value) = (quoted.unwrap_or(after.trim_start()).chars(), String::new());
        loop {
            match (chars.next(), quoted) {
                (Some('\\'), _) => value.push(chars.next()?),
                (Some('\''), Some(_)) | (None, None) => break,
                (Some(c), None) if c.is_whitespace() => break,
                (c, _) => value.push(c?),
            }
        }
        settings.insert(keyword(name.trim())?, value);
        rest = chars.as_str();
    }
    Some(settings)
}

fn keyword(name: &str) -> Option<String> {
    name.bytes().all(|c| c.is_ascii_lowercase() || c == b'_').then(|| name.to_owned())
}

fn unescape(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.extend(hex::decode(digits).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

/// The target may hold a password, so it is not quoted.
fn invalid(why: &str) -> Error {
    Error::new(Code::UNABLE_TO_CONNECT, format!("could not use the connection string: {why}"))
}

#[cfg(test)]
mod tests {
    use postgres::config::Host;

    use super::*;

    fn resolve(target: &str) -> Result<Target, Error> {
        let variables = [("PGHOST", "db"), ("PGPORT", "6000"), ("PGUSER", "ana")];
        Target::resolve(target, |name| variables.iter().find(|v| v.0 == name).map(|v| v.1.into()))
    }

    #[test]
    fn variables_fill_what_the_target_leaves_open() {
        let summary = |target| {
            let config = resolve(target).ok().unwrap().config;
            let [Host::Tcp(host)] = config.get_hosts() else { panic!("one host") };
            let password = config.get_password().unwrap_or_default().escape_ascii();
            let (user, dbname) = (config.get_user().unwrap(), config.get_dbname().unwrap());
            format!("{user} {password} {host} {:?} {dbname}", config.get_ports())
        };
        assert_eq!(summary(""), "ana  db [6000] ana");
        assert_eq!(summary("mail"), "ana  db [6000] mail");
        assert_eq!(summary("postgres:///mail?port=1"), "ana  db [1] mail");
        assert_eq!(summary("postgresql://kim:a%40b@[::1]/x"), "kim a@b ::1 [6000] x");
        assert_eq!(summary(r"host = h password='a \'b' dbname=x"), r"ana a \'b h [6000] x");
    }

    #[test]
    fn a_mode_that_verifies_never_becomes_one_that_does_not() {
        let full = resolve("sslmode=verify-full").ok().unwrap();
        assert!(full.checks_host && full.config.get_ssl_mode() == SslMode::Require);
        let mode = |hosts| {
            resolve(&format!("sslmode=verify-full {hosts}")).ok().unwrap().config.get_ssl_mode()
        };
        assert_eq!(mode("host=/run,/tmp"), SslMode::Disable);
        assert_eq!(mode("host=/run,db"), SslMode::Require);
        assert_eq!(mode("host=/run hostaddr=192.0.2.1"), SslMode::Require);
        assert!(
            resolve("sslmode=verify-ca sslrootcert=/missing").ok().unwrap().connector().is_err()
        );
        for target in ["sslmode=verify-ca", "sslmode=yes", "password='hunter2", "postgres://%zz"] {
            assert!(!resolve(target).err().unwrap().message.contains("hunter2"));
        }
    }
}
