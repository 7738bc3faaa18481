//! Turns libpq's parameters into the driver's settings. One that cannot be honoured is refused by its name.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use super::super::CONNECT_TIMEOUT;
use super::tls::{self, Tls};
use crate::settings::libpq::Parameters;
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 5432;
/// Where the distributions' builds of libpq look for the socket. Others use `/tmp`.
const USUAL_SOCKET_FOLDER: &str = "/var/run/postgresql";

/// Parameters that the driver has nothing for, each with the values that ask for nothing, and the reason.
const UNSUPPORTED: &[(&str, &[&str], &str)] = &[
    ("gssencmode", &["disable", "prefer"], "the driver has no Kerberos; use `sslmode`"),
    ("min_protocol_version", &["3.0"], "the driver speaks version 3.0"),
    ("oauth_client_id", &[], "the driver has no OAuth login"),
    ("oauth_client_secret", &[], "the driver has no OAuth login"),
    ("oauth_issuer", &[], "the driver has no OAuth login"),
    ("oauth_scope", &[], "the driver has no OAuth login"),
    ("replication", &["0", "false", "no", "off"], "oncebox needs an ordinary connection"),
    ("require_auth", &[], "the driver takes any method; `channel_binding=require` demands SCRAM over TLS"),
    ("requirepeer", &[], "the driver does not ask who owns a socket"),
    ("scram_client_key", &[], "the driver needs the password"),
    ("scram_server_key", &[], "the driver needs the password"),
    ("sslcertmode", &["allow", "disable"], "the driver cannot tell whether a server asks for the certificate"),
    ("sslkeylogfile", &[], "oncebox writes no keys"),
];

pub(in crate::driver) struct Options {
    /// All but the host and its password.
    pub(super) config: Config,
    pub(super) hosts: Vec<Host>,
    /// For each host.
    pub(super) timeout: Duration,
    pub(super) is_shuffled: bool,
    pub(super) role: Role,
    pub(super) tls: Tls,
}

pub(super) struct Host {
    /// A name or an address, or the folder of a socket.
    pub name: String,
    pub address: Option<IpAddr>,
    pub port: u16,
    pub password: Option<String>,
}

impl Host {
    pub(super) fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }
}

/// What `target_session_attrs` asks of a server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Any,
    Writable,
    ReadOnly,
    Primary,
    Standby,
    StandbyIfAny,
}

impl Options {
    pub(super) fn new(given: &Parameters, tls_client: &tls::Client) -> Result<Self> {
        for (key, harmless, why) in UNSUPPORTED {
            if given.get(key).is_some_and(|value| !harmless.contains(&value)) {
                return Err(given.refusal(key, &format_args!("it cannot be honoured, since {why}")));
            }
        }
        let own_name = || whoami::username().map_err(|_| Error::settings("DATABASE_URL and PGUSER name no user"));
        let user = given.get("user").map_or_else(own_name, |user| Ok(user.to_owned()))?;
        let database = given.get("dbname").unwrap_or(&user);
        let hosts = hosts(given, database, &user)?;
        let roles = [
            ("any", Role::Any),
            ("read-write", Role::Writable),
            ("read-only", Role::ReadOnly),
            ("primary", Role::Primary),
            ("standby", Role::Standby),
            ("prefer-standby", Role::StandbyIfAny),
        ];
        let usual_role = if hosts.len() > 1 { Role::Writable } else { Role::Any };
        let timeout = duration(given, "connect_timeout", Duration::from_secs)?.unwrap_or(CONNECT_TIMEOUT);
        let mut config = config(given)?;
        config.user(&user).dbname(database).connect_timeout(timeout);
        Ok(Self {
            config,
            timeout,
            is_shuffled: given.choice("load_balance_hosts", &[("disable", false), ("random", true)])? == Some(true),
            role: given.choice("target_session_attrs", &roles)?.unwrap_or(usual_role),
            // libpq uses no TLS on a socket, whatever the mode.
            tls: if hosts.iter().all(Host::is_socket) { Tls::Never } else { tls_client.for_parameters(given)? },
            hosts,
        })
    }
}

/// `client_encoding` is left out, since diesel sets UTF-8 on every connection.
fn config(given: &Parameters) -> Result<Config> {
    let mut config = Config::new();
    if let Some(options) = given.get("options") {
        config.options(options);
    }
    if let Some(name) = given.get("application_name").or(given.get("fallback_application_name")) {
        config.application_name(name);
    }
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    config.channel_binding(given.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer));
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    config.ssl_negotiation(given.choice("sslnegotiation", &negotiations)?.unwrap_or(SslNegotiation::Postgres));
    config.keepalives(given.number("keepalives")? != Some(0));
    if let Some(idle) = duration(given, "keepalives_idle", Duration::from_secs)? {
        config.keepalives_idle(idle);
    }
    if let Some(interval) = duration(given, "keepalives_interval", Duration::from_secs)? {
        config.keepalives_interval(interval);
    }
    if let Some(count) = positive(given, "keepalives_count")? {
        config.keepalives_retries(count);
    }
    if let Some(timeout) = duration(given, "tcp_user_timeout", Duration::from_millis)? {
        config.tcp_user_timeout(timeout);
    }
    Ok(config)
}

fn hosts(given: &Parameters, database: &str, user: &str) -> Result<Vec<Host>> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|key| given.list(key));
    let count = names.len().max(addresses.len()).max(1);
    if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
        return Err(given.refusal("hostaddr", &"it must have as many items as `host`"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(given.refusal("port", &"it must have one item, or one for each host"));
    }
    let socket_folder = if Path::new(USUAL_SOCKET_FOLDER).is_dir() { USUAL_SOCKET_FOLDER } else { "/tmp" };
    let host = |index: usize| {
        let [name, address, port] =
            [names.get(index), addresses.get(index), ports.get(index).or(ports.first())].map(|it| it.copied());
        let [name, address, port] = [name, address, port].map(|item| item.filter(|item| !item.is_empty()));
        let name = name.or(address).unwrap_or(socket_folder);
        if name.starts_with('@') {
            return Err(given.refusal("host", &"it cannot be honoured, since the driver has no abstract sockets"));
        }
        let address =
            address.map(str::parse).transpose().map_err(|_| given.refusal("hostaddr", &"it is no IP address"));
        let port = port.map_or(Some(DEFAULT_PORT), |port| port.trim().parse().ok().filter(|&port| port > 0));
        let port = port.ok_or_else(|| given.refusal("port", &"it must be a number from 1 to 65535"))?;
        let in_password_file = if name == socket_folder { "localhost" } else { name };
        let password = given.password([in_password_file, &port.to_string(), database, user]);
        Ok(Host { name: name.to_owned(), address: address?, port, password })
    };
    (0..count).map(host).collect()
}

/// Zero and less ask for the default.
fn positive(given: &Parameters, key: &str) -> Result<Option<u32>> {
    Ok(given.number(key)?.and_then(|number| number.try_into().ok()).filter(|&number| number > 0))
}

fn duration(given: &Parameters, key: &str, unit: fn(u64) -> Duration) -> Result<Option<Duration>> {
    Ok(positive(given, key)?.map(|number| unit(number.into())))
}
