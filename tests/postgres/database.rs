//! What the suite needs to know about PostgreSQL.

pub use diesel_async::AsyncPgConnection as Conn;
pub use oncebox::postgres::pool;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};
use url::Url;

use crate::support::variable;

pub const NAME: &str = "postgres";
pub const DEFAULT_PORT: u16 = 5432;
pub const SERIAL_KEY: &str = "bigserial PRIMARY KEY";
pub const LOSE_TRANSACTION: &str = "SELECT no_such_column";
/// Makes the COMMIT fail after an effect whose name starts with `refused`, other than a FAIL mark.
#[allow(dead_code, reason = "the suite uses it")]
pub const REFUSE_AT_COMMIT: Option<&str> = Some(
    "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE check_violation; END $$;
     CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON effect INITIALLY DEFERRED FOR EACH ROW
     WHEN (NEW.what LIKE 'refused%/0') EXECUTE FUNCTION refuse()",
);
pub const KILL_OWN_CONNECTION: &str = "SELECT pg_terminate_backend(pg_backend_pid())";
#[allow(dead_code, reason = "the drivers' tests use it")]
pub const PATIENT_IN_DEADLOCKS: &str = "SET deadlock_timeout = '1h'";
pub const LANE: &str = "oncebox_lane_of(message_key, id)";
#[allow(dead_code, reason = "the suite uses it")]
pub const LOCK_OUTBOX: &str = "BEGIN; LOCK TABLE oncebox_outbox";
#[allow(dead_code, reason = "the suite uses it")]
pub const NOW: &str = "statement_timestamp()";
#[allow(dead_code, reason = "the suite uses it")]
pub const LOCK_EFFECTS: &str = "BEGIN; LOCK TABLE effect";
/// PostgreSQL has no such mode.
pub const LAX_MODE: &str = "SELECT 1";
pub const SLEEP: &str = "SELECT pg_sleep(1000)";
pub const DISK_FULL: &str = "DO $$ BEGIN RAISE disk_full; END $$";
/// A setting of the whole server under which oncebox cannot write, its repair, and the words that name it.
pub const REFUSE_WRITES: &[&str] = &["ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"];
pub const ACCEPT_WRITES: &[&str] = &["ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()"];
pub const WHY_WRITES_ARE_REFUSED: &str = "read-only";
#[allow(dead_code, reason = "the suite uses it")]
pub const REPEATABLE_READ: &str = "SET default_transaction_isolation = 'repeatable read'";
/// Each way in which the server refuses a write because it is read-only.
#[allow(dead_code, reason = "the suite uses it")]
pub const READ_ONLY_ERRORS: &[&str] = &["START TRANSACTION READ ONLY; DELETE FROM effect"];
/// Errors that resemble an outage, and that a statement can cause each time that it runs.
#[allow(dead_code, reason = "the suite uses it")]
pub const OWN_FAULTS: &[&str] = &["DO $$ BEGIN RAISE configuration_limit_exceeded; END $$"];

pub fn next_outbox_id(id: usize) -> String {
    format!("ALTER TABLE oncebox_outbox ALTER id RESTART WITH {id}")
}

/// Makes a role that may do all that a consumer needs, but for an INSERT on the outbox. Returns the statement that grants it.
pub async fn create_role_without_outbox(sandbox: &Sandbox, name: &str) -> String {
    let create = format!(
        "CREATE ROLE {name} LOGIN; GRANT USAGE ON SCHEMA {name} TO {name}; GRANT ALL ON ALL TABLES IN SCHEMA {name} TO {name};
         GRANT ALL ON ALL SEQUENCES IN SCHEMA {name} TO {name}; REVOKE INSERT ON oncebox_outbox FROM {name}"
    );
    sandbox.rows(&create).await;
    format!("GRANT INSERT ON oncebox_outbox TO {name}")
}

/// The server asks the members of `with_password` for theirs.
#[allow(dead_code, reason = "the suite uses it")]
pub fn create_user_with_password(name: &str) -> String {
    format!("CREATE ROLE {name} LOGIN SUPERUSER IN ROLE with_password")
}

#[allow(dead_code, reason = "the suite uses it")]
pub fn set_password(name: &str, password: &str) -> String {
    format!("ALTER ROLE {name} PASSWORD '{password}'")
}

pub fn dump(name: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::new("pg_dump");
    command.args(["--inserts", "--no-owner", "--schema", name, &variable("DATABASE_URL")]);
    command
}

/// A URL's query for a verified server, given the folder of the certificates and the authority's file.
pub fn verified_tls(folder: &str, authority: &str) -> String {
    format!("sslmode=verify-full&sslrootcert={folder}/{authority}")
}

pub fn client_certificate(folder: &str) -> String {
    format!("sslcert={folder}/client.pem&sslkey={folder}/client.key")
}

/// A schema of a test's own.
pub struct Sandbox {
    pub url: Url,
    client: Client,
}

impl Sandbox {
    pub async fn create(name: &str) -> Self {
        let mut url: Url = variable("DATABASE_URL").parse().unwrap();
        url.query_pairs_mut().append_pair("options", &format!("-csearch_path={name}"));
        url.query_pairs_mut().append_pair("application_name", name);
        let client = connect(url.as_str()).await;
        client.batch_execute(&format!("CREATE SCHEMA {name}")).await.unwrap();
        Self { url, client }
    }

    /// Moves an empty sandbox to a database of its own, with this encoding.
    #[allow(dead_code, reason = "the suite uses it")]
    pub async fn use_encoding(&mut self, name: &str, encoding: &str) {
        self.rows(&format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")).await;
        self.url.set_path(name);
        self.client = connect(self.url.as_str()).await;
        self.rows(&format!("CREATE SCHEMA {name}")).await;
    }

    pub async fn remove(name: &str) {
        let client = connect(&variable("DATABASE_URL")).await;
        client.batch_execute(&format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)")).await.ok();
        let evict = format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '{name}'");
        client.batch_execute(&format!("{evict}; DROP SCHEMA {name} CASCADE; DROP ROLE IF EXISTS {name}")).await.ok();
    }

    /// Each row as text, with `|` between its columns.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        let messages = self.client.simple_query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error:?}"));
        let text = |message: &SimpleQueryMessage| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            Some((0..row.len()).map(|column| row.get(column).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
        };
        messages.iter().filter_map(text).collect()
    }

    pub async fn bytes(&self, sql: &str) -> Vec<Vec<u8>> {
        self.client.query(sql, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
    }

    /// How many of this test's connections wait for a lock.
    pub async fn lock_waiters(&self) -> usize {
        let waiting = "SELECT pid FROM pg_stat_activity
                       WHERE wait_event_type = 'Lock' AND application_name = current_setting('application_name')";
        self.rows(waiting).await.len()
    }
}

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.expect("PostgreSQL is not running");
    tokio::spawn(connection);
    client
}

/// Counts the migrations that ask for the lock on this schema's outbox.
pub fn migrations_that_wait(schema: &str) -> String {
    format!(
        "SELECT count(*) FROM pg_locks
         WHERE relation = '{schema}.oncebox_outbox'::regclass AND mode = 'AccessExclusiveLock' AND NOT granted"
    )
}
