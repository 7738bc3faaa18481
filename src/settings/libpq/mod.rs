//! Finds the parameters of a PostgreSQL connection as libpq does: in the connection string, then in its service file,
//! then in the `PG*` variables. The Rust drivers' own parsers differ from libpq, in ways that can drop TLS.
//!
//! [`connection_string`] parses the string, and [`files`] the service and password files. No error repeats a value,
//! which may be part of a badly written password.

mod connection_string;
mod files;
#[cfg(all(test, feature = "kafka"))]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::{Error, Result};

/// Every parameter that libpq 18 knows, with its variable.
const KEYWORDS: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", "PGCLIENTENCODING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssdelegation", "PGGSSDELEGATION"),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", "PGGSSLIB"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("krbsrvname", "PGKRBSRVNAME"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION"),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("oauth_client_id", ""),
    ("oauth_client_secret", ""),
    ("oauth_issuer", ""),
    ("oauth_scope", ""),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("scram_client_key", ""),
    ("scram_server_key", ""),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcompression", "PGSSLCOMPRESSION"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslkeylogfile", ""),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

const IN_URL: &str = "DATABASE_URL";
const IN_SERVICE_FILE: &str = "the service file";

/// The parameters of one connection. It has no `Debug`, since it holds the password.
pub(crate) struct Parameters {
    /// Each value with the place that it came from.
    values: BTreeMap<&'static str, (String, &'static str)>,
    home: Option<PathBuf>,
}

impl Parameters {
    /// Like libpq, it reads the process's environment whichever sources the settings have.
    pub(crate) fn resolve(connection_string: &str) -> Result<Self> {
        Self::resolve_in(connection_string, &|name| std::env::var(name).ok(), std::env::home_dir())
    }

    fn resolve_in(text: &str, variable: &dyn Fn(&str) -> Option<String>, home: Option<PathBuf>) -> Result<Self> {
        let filled = |name: &str| variable(name).filter(|it| !it.is_empty());
        let refuse = |why| Error::settings(format!("DATABASE_URL is refused: {why}"));
        let given = connection_string::parse(text).map_err(refuse)?;
        let mut this = Self { values: given.into_iter().map(|(key, value)| (key, (value, IN_URL))).collect(), home };
        if let Some(service) = this.get("service").map(str::to_owned).or_else(|| filled("PGSERVICE")) {
            for (key, value) in files::service(&service, &filled, this.home.as_deref()).map_err(Error::settings)? {
                this.values.entry(key).or_insert((value, IN_SERVICE_FILE));
            }
        }
        for &(key, name) in KEYWORDS.iter().filter(|(_, name)| !name.is_empty()) {
            if let Some(value) = variable(name) {
                this.values.entry(key).or_insert((value, name));
            }
        }
        if variable("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            this.values.entry("sslmode").or_insert(("require".to_owned(), "PGREQUIRESSL"));
        }
        Ok(this)
    }

    /// An empty value asks for the default.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(|(value, _)| &**value).filter(|value| !value.is_empty())
    }

    /// The items of `host`, `hostaddr` or `port`. An empty one asks for the default.
    pub(crate) fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).map(|items| items.split(',').collect()).unwrap_or_default()
    }

    pub(crate) fn number(&self, key: &str) -> Result<Option<i32>> {
        let parse = |value: &str| value.trim().parse().map_err(|_| self.refusal(key, &"it must be a whole number"));
        self.get(key).map(parse).transpose()
    }

    /// What the parameter's value stands for among `choices`. As in libpq, an empty `sslmode` is refused: a template
    /// with a missing value must not lead to a weaker default.
    pub(crate) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let find = |value: &str| {
            let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|&(_, choice)| choice);
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            found.ok_or_else(|| self.refusal(key, &format_args!("it must be one of {}", names.join(", "))))
        };
        let may_be_empty = key.ends_with("_protocol_version");
        self.values
            .get(key)
            .map(|(value, _)| &**value)
            .filter(|it| !(may_be_empty && it.is_empty()))
            .map(find)
            .transpose()
    }

    /// The file that the parameter names, or else this one in the home folder if it is there.
    pub(crate) fn file(&self, key: &str, in_home: &str) -> Option<PathBuf> {
        self.get(key).map(PathBuf::from).or_else(|| Some(self.home.as_ref()?.join(in_home)).filter(|it| it.exists()))
    }

    /// The password for this host, port, database and user.
    pub(crate) fn password(&self, login: [&str; 4]) -> Option<String> {
        self.get("password").map(str::to_owned).or_else(|| files::password(&self.file("passfile", ".pgpass")?, login))
    }

    /// The parameter with the place that it came from.
    pub(crate) fn origin(&self, key: &str) -> String {
        self.values.get(key).map_or_else(|| format!("the default `{key}`"), |(_, place)| format!("`{key}` in {place}"))
    }

    pub(crate) fn refusal(&self, key: &str, why: &dyn fmt::Display) -> Error {
        Error::settings(format!("{}: {why}", self.origin(key)))
    }
}

fn keyword(name: &str) -> Option<&'static str> {
    KEYWORDS.iter().map(|&(keyword, _)| keyword).find(|keyword| *keyword == name)
}
