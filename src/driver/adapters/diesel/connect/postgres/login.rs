//! Connects to one PostgreSQL host: tries each of its addresses, with and without TLS as the mode allows, and checks
//! that the server has the wanted role.

use std::hash::{BuildHasher, RandomState};

use diesel_async::AsyncPgConnection;
use postgres_openssl::MakeTlsConnector;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::TlsStream;
use tokio_postgres::{Client, Config, Connection, NoTls, SimpleQueryMessage, Socket};

use super::super::{Failure, FailureKind};
use super::options::{Host, Options, Role};
use super::tls::Tls;
use crate::driver::encoding;
use crate::model::error::describe;

type Connected = Result<AsyncPgConnection, Failure>;

pub(super) async fn connect(options: &Options, host: &Host, role: Role, password: Option<&str>) -> Connected {
    let mut config = options.config.clone();
    config.host(&host.name).port(host.port);
    if let Some(password) = password.or(host.password.as_deref()) {
        config.password(password);
    }
    if host.is_socket() {
        return Attempt { config, role }.without_tls().await.map_err(failure);
    }
    let mut addresses: Vec<_> = match host.address {
        Some(address) => vec![address],
        None => tokio::net::lookup_host((&*host.name, host.port))
            .await
            .map_err(|error| Failure::other(error.to_string()))?
            .map(|address| address.ip())
            .collect(),
    };
    if options.is_shuffled {
        let random = RandomState::new();
        addresses.sort_by_key(|address| random.hash_one(address));
    }
    let mut worst = Failure::other("the host has no address");
    for address in addresses {
        let mut config = config.clone();
        config.hostaddr(address);
        match (Attempt { config, role }).by_mode(&options.tls).await {
            Ok(conn) => return Ok(conn),
            // A server that has answered tells more than an address at which none listens.
            Err(failure) if failure.kind >= worst.kind => worst = failure,
            Err(_) => {}
        }
    }
    Err(worst)
}

struct Attempt {
    config: Config,
    role: Role,
}

enum Refusal {
    Driver(tokio_postgres::Error),
    Other(String),
}

impl Attempt {
    /// As in libpq, `allow` and `prefer` try the other way when the handshake fails or `pg_hba.conf` refuses.
    async fn by_mode(&self, tls: &Tls) -> Connected {
        let (first, second) = match tls {
            Tls::Never => return self.without_tls().await.map_err(failure),
            Tls::Required(tls, origin) => {
                return self.with_tls(SslMode::Require, tls).await.map_err(failure).map_err(|failure| match failure {
                    Failure { kind: kind @ FailureKind::Tls, cause } => {
                        Failure { kind, cause: format!("{cause}, and {origin} demands TLS") }
                    }
                    other => other,
                });
            }
            Tls::Allowed(tls) => match self.without_tls().await {
                Err(first) if other_way_may_work(&first) => (first, self.with_tls(SslMode::Require, tls).await),
                done => return done.map_err(failure),
            },
            Tls::Preferred(tls) => match self.with_tls(SslMode::Prefer, tls).await {
                Err(first) if other_way_may_work(&first) => (first, self.without_tls().await),
                done => return done.map_err(failure),
            },
        };
        second.map_err(|second| match [first, second].map(failure) {
            [first, second] if first.cause == second.cause => first,
            [first, second] => {
                Failure { kind: first.kind.max(second.kind), cause: format!("{}; then {}", first.cause, second.cause) }
            }
        })
    }

    async fn without_tls(&self) -> Result<AsyncPgConnection, Refusal> {
        let mut config = self.config.clone();
        config.ssl_mode(SslMode::Disable).ssl_negotiation(SslNegotiation::Postgres);
        self.accept(config.connect(NoTls).await.map_err(Refusal::Driver)?).await
    }

    async fn with_tls(&self, mode: SslMode, tls: &MakeTlsConnector) -> Result<AsyncPgConnection, Refusal> {
        self.accept(self.config.clone().ssl_mode(mode).connect(tls.clone()).await.map_err(Refusal::Driver)?).await
    }

    async fn accept<S: TlsStream + Unpin + Send + 'static>(
        &self,
        (client, mut connection): (Client, Connection<Socket, S>),
    ) -> Result<AsyncPgConnection, Refusal> {
        tokio::select! {
            checked = check_role(&client, self.role) => checked?,
            _ = &mut connection => return Err(Refusal::Other("the server closed the connection".to_owned())),
        }
        if let Some(name) = connection.parameter("server_encoding") {
            encoding::note(name);
        }
        let conn = AsyncPgConnection::try_from_client_and_connection(client, connection).await;
        conn.map_err(|error| Refusal::Other(describe(&error)))
    }
}

async fn check_role(client: &Client, role: Role) -> Result<(), Refusal> {
    const IS_READ_ONLY: &str = "SHOW transaction_read_only";
    const IS_STANDBY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
    let (question, wanted, otherwise) = match role {
        Role::Any => return Ok(()),
        Role::Writable => (IS_READ_ONLY, "off", "the server does not allow writes"),
        Role::ReadOnly => (IS_READ_ONLY, "on", "the server is not read-only"),
        Role::Primary => (IS_STANDBY, "f", "the server is a standby"),
        Role::Standby | Role::StandbyIfAny => (IS_STANDBY, "t", "the server is not a standby"),
    };
    let is_wanted =
        |it: &_| matches!(it, SimpleQueryMessage::Row(row) if row.try_get(0).ok().flatten() == Some(wanted));
    let answer = client.simple_query(question).await.map_err(Refusal::Driver)?;
    if answer.iter().any(is_wanted) { Ok(()) } else { Err(Refusal::Other(otherwise.to_owned())) }
}

fn other_way_may_work(refusal: &Refusal) -> bool {
    matches!(refusal, Refusal::Driver(error)
        if is_about_tls(error) || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION))
}

/// The driver shows the kind of an error only in its text.
fn is_about_tls(error: &tokio_postgres::Error) -> bool {
    error.to_string().contains("TLS handshake")
}

fn failure(refusal: Refusal) -> Failure {
    let error = match refusal {
        Refusal::Driver(error) => error,
        Refusal::Other(cause) => return Failure::other(cause),
    };
    let cause = describe(&error);
    let kind = if is_about_tls(&error) {
        FailureKind::Tls
    } else if error.code().is_some_and(|state| state.code().starts_with("28")) || cause.contains("password missing") {
        FailureKind::Login
    } else {
        FailureKind::Other
    };
    Failure { kind, cause }
}
