//! Parses a MySQL URL. It takes the parameters of plain diesel with the variables of MySQL's client library, and those
//! of the driver. Any other is refused by its name.

use std::collections::HashMap;

use mysql_async::{Opts, OptsBuilder};
use url::Url;

use super::refusal;
use crate::model::text::sanitize;
use crate::settings::ServerUrl;
use crate::{Error, Result};

/// Those that the driver does not know.
const OWN_PARAMETERS: [&str; 9] = [
    "charset",
    "local_infile",
    "ssl_ca",
    "ssl_cert",
    "ssl_key",
    "ssl_mode",
    "ssl_pkcs12",
    "ssl_pkcs12_password",
    "unix_socket",
];

/// The driver heeds the last two only together with the first.
const DEMANDS_FOR_TLS: [&str; 3] = ["require_ssl", "verify_ca", "verify_identity"];

/// Ours, and the driver's demands for TLS that are set.
pub(super) type Parameters = HashMap<&'static str, String>;

pub(super) fn parse(given: &ServerUrl) -> Result<(Opts, Parameters)> {
    let is_unambiguous = |url: &Url| ServerUrl::new(url.as_str()).without_secrets().is_some();
    let url = Url::parse(given.with_secrets()).ok().and_then(with_host).filter(is_unambiguous);
    let mut url = url.filter(|url| url.scheme() == "mysql" && url.path().len() > 1).ok_or_else(|| {
        Error::settings(
            "DATABASE_URL must look like mysql://user:password@host:3306/database, \
             with special characters in the password percent-encoded",
        )
    })?;
    // The driver would leave a loopback port, which may be a tunnel, for a local server's socket.
    let (mut own, mut drivers) = (Parameters::new(), vec![("prefer_socket".to_owned(), "false".to_owned())]);
    for (name, value) in url.query_pairs().into_owned() {
        match OWN_PARAMETERS.into_iter().find(|known| *known == name.replace('-', "_")) {
            Some(known) => _ = own.insert(known, value),
            None => {
                drivers.retain(|(earlier, _)| *earlier != name);
                drivers.push((name, value));
            }
        }
    }
    if !own.contains_key("ssl_ca") && drivers.iter().any(|(name, value)| name == "require_ssl" && value == "false") {
        own.entry("ssl_mode").or_insert("disabled".to_owned());
    }
    let is_set = |demand: &&str| drivers.iter().any(|(name, value)| name == demand && value == "true");
    own.extend(DEMANDS_FOR_TLS.into_iter().filter(is_set).map(|demand| (demand, String::new())));
    for (name, only) in [("charset", "utf8mb4"), ("local_infile", "false")] {
        if own.get(name).is_some_and(|value| value != only) {
            return Err(refusal(name, &format_args!("it cannot be honoured, since the driver has only {only}")));
        }
    }
    url.query_pairs_mut().clear().extend_pairs(drivers);
    let options = Opts::from_url(url.as_str())
        .map_err(|error| Error::settings(sanitize(&format!("DATABASE_URL is refused: {error}"))))?;
    Ok((complete(&options, &url, &own), own))
}

fn with_host(mut url: Url) -> Option<Url> {
    if url.host().is_none() {
        url.set_host(Some("localhost")).ok()?;
    }
    Some(url)
}

fn complete(options: &Opts, url: &Url, own: &Parameters) -> Opts {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    // The driver has no TLS on a socket, so a URL that demands it stays on TCP.
    let usual_socket = || variable("MYSQL_UNIX_PORT").filter(|_| !super::tls::is_demanded(own));
    // MySQL's client library uses a socket only for this name.
    let socket = own.get("unix_socket").cloned().or_else(usual_socket);
    let socket = socket.filter(|_| url.host_str() == Some("localhost"));
    let port = url.port().or_else(|| variable("MYSQL_TCP_PORT")?.parse().ok());
    let sends_cleartext =
        variable("LIBMYSQL_ENABLE_CLEARTEXT_PLUGIN").is_some_and(|it| it.starts_with(['1', 'Y', 'y']));
    // The last two are what diesel-async's own `establish` sets.
    OptsBuilder::from_opts(options.clone())
        .socket(options.socket().map(str::to_owned).or(socket))
        .tcp_port(port.unwrap_or(options.tcp_port()))
        .user(options.user().map(str::to_owned).or_else(|| whoami::username().ok()))
        .pass(options.pass().map(str::to_owned).or_else(|| variable("MYSQL_PWD")))
        .enable_cleartext_plugin(options.enable_cleartext_plugin() || sends_cleartext)
        .stmt_cache_size(0)
        .client_found_rows(true)
        .into()
}
