//! What the suite needs to know about MySQL.

use std::sync::Mutex;

pub use diesel_async::AsyncMysqlConnection as Conn;
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Opts, Row};
pub use oncebox::mysql::pool;
use url::Url;

use crate::support::variable;

pub const NAME: &str = "mysql";
pub const DEFAULT_PORT: u16 = 3306;
pub const SERIAL_KEY: &str = "bigint AUTO_INCREMENT PRIMARY KEY";
/// What a deadlock does to a transaction, and a write that must not commit after it.
pub const LOSE_TRANSACTION: &str = "ROLLBACK NO RELEASE; INSERT INTO effect (what) VALUES ('after the end')";
/// MySQL has no deferred constraints.
#[allow(dead_code, reason = "the suite uses it")]
pub const REFUSE_AT_COMMIT: Option<&str> = None;
pub const KILL_OWN_CONNECTION: &str = "KILL connection_id()";
#[allow(dead_code, reason = "the drivers' tests use it")]
pub const PATIENT_IN_DEADLOCKS: &str = "DO 0";
pub const LANE: &str = "lane";
#[allow(dead_code, reason = "the suite uses it")]
pub const LOCK_OUTBOX: &str = "LOCK TABLES oncebox_outbox WRITE";
#[allow(dead_code, reason = "the suite uses it")]
pub const NOW: &str = "utc_timestamp(6)";
#[allow(dead_code, reason = "the suite uses it")]
pub const LOCK_EFFECTS: &str = "LOCK TABLES effect WRITE";
pub const LAX_MODE: &str = "SET sql_mode = ''";
pub const SLEEP: &str = "DO sleep(1000)";
pub const DISK_FULL: &str = "SIGNAL SQLSTATE '53100'";
/// A setting of the whole server under which oncebox cannot write, its repair, and the words that name it.
pub const REFUSE_WRITES: &[&str] = &["SET GLOBAL binlog_format = STATEMENT"];
pub const ACCEPT_WRITES: &[&str] = &["SET GLOBAL binlog_format = ROW"];
pub const WHY_WRITES_ARE_REFUSED: &str = "binlog_format";
#[allow(dead_code, reason = "the suite uses it")]
pub const REPEATABLE_READ: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ";
/// Each way in which the server refuses a write because it is read-only. Other tests share the
/// server, so the errors of its global settings are signalled, with the server's own texts.
#[allow(dead_code, reason = "the suite uses it")]
pub const READ_ONLY_ERRORS: &[&str] = &[
    "START TRANSACTION READ ONLY; DELETE FROM effect",
    "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1290, MESSAGE_TEXT =
     'The MySQL server is running with the --super-read-only option so it cannot execute this statement'",
    "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1836, MESSAGE_TEXT = 'Running in read-only mode'",
];
/// Errors that resemble an outage, and that a statement can cause each time that it runs.
#[allow(dead_code, reason = "the suite uses it")]
pub const OWN_FAULTS: &[&str] = &["SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1290, MESSAGE_TEXT =
     'The MySQL server is running with the --secure-file-priv option so it cannot execute this statement'"];

pub fn next_outbox_id(id: usize) -> String {
    format!("ALTER TABLE oncebox_outbox AUTO_INCREMENT = {id}")
}

/// Makes a role that may do all that a consumer needs, but for an INSERT on the outbox. Returns the statement that grants it.
pub async fn create_role_without_outbox(sandbox: &Sandbox, name: &str) -> String {
    let tables = "SELECT table_name FROM information_schema.tables WHERE table_schema = database() AND table_name <> 'oncebox_outbox'";
    let grant = |table| format!("GRANT INSERT ON {table} TO {name};");
    let grants: String = sandbox.rows(tables).await.into_iter().map(grant).collect();
    sandbox.rows(&format!("CREATE USER {name}; {grants} GRANT SELECT, UPDATE, DELETE ON {name}.* TO {name}")).await;
    grant("oncebox_outbox".to_owned())
}

#[allow(dead_code, reason = "the suite uses it")]
pub fn create_user_with_password(name: &str) -> String {
    format!("CREATE USER {name}; GRANT ALL ON {name}.* TO {name}")
}

#[allow(dead_code, reason = "the suite uses it")]
pub fn set_password(name: &str, password: &str) -> String {
    format!("ALTER USER {name} IDENTIFIED BY '{password}'")
}

pub fn dump(name: &str) -> tokio::process::Command {
    let (url, mut command) = (variable("MYSQL_URL").parse::<Url>().unwrap(), tokio::process::Command::new("mysqldump"));
    command.args(["-h", url.host_str().unwrap(), "-P", &url.port().unwrap().to_string(), "-u", url.username()]);
    command.args(["--hex-blob", "--skip-extended-insert", "--set-gtid-purged=OFF", name]);
    command
}

/// A URL's query for a verified server, given the folder of the certificates and the authority's file.
pub fn verified_tls(folder: &str, authority: &str) -> String {
    format!("ssl_mode=verify_identity&ssl_ca={folder}/{authority}")
}

pub fn client_certificate(folder: &str) -> String {
    format!("ssl_pkcs12={folder}/client.p12")
}

/// A database of a test's own.
pub struct Sandbox {
    pub url: Url,
    /// Taken out for each query: one that is cancelled would leave its answer for the next.
    idle: Mutex<Option<mysql_async::Conn>>,
}

impl Sandbox {
    pub async fn create(name: &str) -> Self {
        let mut url: Url = variable("MYSQL_URL").parse().unwrap();
        let mut client = connect(url.as_str()).await;
        client.query_drop(format!("CREATE DATABASE {name}; USE {name}")).await.unwrap();
        url.set_path(name);
        Self { url, idle: Some(client).into() }
    }

    /// Gives an empty sandbox this character set.
    #[allow(dead_code, reason = "the suite uses it")]
    pub async fn use_encoding(&mut self, name: &str, encoding: &str) {
        self.rows(&format!("ALTER DATABASE {name} CHARACTER SET {encoding}")).await;
    }

    pub async fn remove(name: &str) {
        let mut client = connect(&variable("MYSQL_URL")).await;
        // information_schema.processlist fails while any session's statement holds bytes that are not utf8mb3.
        let sessions = format!("SELECT processlist_id FROM performance_schema.threads WHERE processlist_db = '{name}'");
        for id in client.query::<Option<u64>, _>(sessions).await.unwrap().into_iter().flatten() {
            client.query_drop(format!("KILL {id}")).await.ok();
        }
        // By default, a session that was missed would keep this waiting for a year.
        client
            .query_drop(format!("SET lock_wait_timeout = 30; DROP DATABASE {name}; DROP USER IF EXISTS {name}"))
            .await
            .ok();
    }

    /// Each row as text, with `|` between its columns.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        let rows = self.query::<Row>(sql).await;
        let cell = |row: &Row, column| row.get::<Option<String>, _>(column).flatten().unwrap_or("NULL".to_owned());
        rows.iter().map(|row| (0..row.len()).map(|column| cell(row, column)).collect::<Vec<_>>().join("|")).collect()
    }

    pub async fn bytes(&self, sql: &str) -> Vec<Vec<u8>> {
        self.query(sql).await
    }

    async fn query<T: FromRow + Send + 'static>(&self, sql: &str) -> Vec<T> {
        let idle = self.idle.lock().unwrap().take();
        let mut client = match idle {
            Some(client) => client,
            None => connect(self.url.as_str()).await,
        };
        let rows = client.query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        *self.idle.lock().unwrap() = Some(client);
        rows
    }

    /// How many of this test's connections wait for a lock.
    pub async fn lock_waiters(&self) -> usize {
        let waiting = "SELECT 1 FROM performance_schema.data_locks
                       WHERE lock_status = 'WAITING' AND object_schema = database()";
        self.rows(waiting).await.len()
    }
}

async fn connect(url: &str) -> mysql_async::Conn {
    mysql_async::Conn::new(Opts::from_url(url).unwrap()).await.expect("MySQL is not running")
}

/// Counts the migrations that ask for the lock on this database's outbox.
pub fn migrations_that_wait(database: &str) -> String {
    format!(
        "SELECT count(*) FROM performance_schema.metadata_locks
         WHERE object_schema = '{database}' AND object_name = 'oncebox_outbox' AND lock_type = 'EXCLUSIVE'
           AND lock_status = 'PENDING'"
    )
}
