//! A real primary and its standby, for one test or one fault run to break.
//!
//! `./dev replica-set` runs the servers. It deletes them when its input ends, which happens even if
//! this process is killed.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::Mutex;
use url::Url;

use super::plain_sql::{rows, value};
use super::until;

/// A server keeps its name after a promotion.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Member {
    Primary,
    Standby,
}

pub struct ReplicaSet {
    pub primary: Url,
    script: Script,
}

impl ReplicaSet {
    /// Starts the primary of `postgres` or `mysql`. Without a folder, the logs are deleted with the data.
    pub async fn start(database: &str, logs: Option<&Path>) -> Self {
        let script = Script::start(database, logs);
        Self { primary: script.ask("start", Member::Primary).await, script }
    }

    /// Starts a read-only standby, which replicates asynchronously and has all that is committed now.
    pub async fn add_standby(&self) -> Standby {
        let standby = Standby { url: self.script.ask("start", Member::Standby).await, primary: self.primary.clone() };
        if standby.is_mysql() {
            let source = format!(
                "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}, SOURCE_USER = 'root',
                 SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 86400",
                self.primary.port().unwrap()
            );
            standby.tell_mysql(&["SET GLOBAL super_read_only = ON", &source, "START REPLICA"]).await;
        }
        standby.until_caught_up().await;
        standby
    }

    /// SIGKILL, as in a crash.
    pub async fn kill(&self, member: Member) {
        self.script.ask("kill", member).await;
    }

    /// Starts a killed server with its data.
    pub async fn restart(&self, member: Member) {
        self.script.ask("start", member).await;
    }
}

pub struct Standby {
    pub url: Url,
    primary: Url,
}

impl Standby {
    /// The standby keeps all that was committed before the call, and gets nothing that is committed after it.
    pub async fn stop_replication(&self) {
        self.until_caught_up().await;
        if self.is_mysql() {
            return self.tell_mysql(&["STOP REPLICA"]).await;
        }
        rows(&self.url, "ALTER SYSTEM SET primary_conninfo = ''").await;
        rows(&self.url, "SELECT pg_reload_conf()").await;
        self.until_true("SELECT count(*) = 0 FROM pg_stat_wal_receiver").await;
    }

    /// Makes it writable.
    pub async fn promote(&self) {
        if self.is_mysql() {
            return self.tell_mysql(&["STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF"]).await;
        }
        assert_eq!(value(&self.url, "SELECT pg_promote()").await, "t");
    }

    async fn until_caught_up(&self) {
        let has_it_all = if self.is_mysql() {
            let executed = value(&self.primary, "SELECT @@global.gtid_executed").await;
            format!("SELECT gtid_subset('{executed}', @@global.gtid_executed)")
        } else {
            // This commit flushes the log, and with it the commits that did not wait for the disk.
            rows(&self.primary, "SELECT pg_logical_emit_message(true, 'flush', '')").await;
            let flushed = value(&self.primary, "SELECT pg_current_wal_flush_lsn()").await;
            format!("SELECT pg_last_wal_replay_lsn() >= '{flushed}'")
        };
        self.until_true(&has_it_all).await;
    }

    async fn until_true(&self, query: &str) {
        until(async || (query, value(&self.url, query).await), |(_, answer)| answer == "t" || answer == "1").await;
    }

    fn is_mysql(&self) -> bool {
        self.url.scheme() == "mysql"
    }

    /// Before 8.0.23, MySQL knows these statements only by their older words.
    async fn tell_mysql(&self, statements: &[&str]) {
        let has_new_words = value(&self.url, "SELECT 0 /*!80023 + 1 */").await == "1";
        for statement in statements {
            let older = statement.replace("REPLICATION SOURCE", "MASTER").replace("SOURCE", "MASTER");
            let older = older.replace("REPLICA", "SLAVE");
            rows(&self.url, if has_new_words { statement } else { &older }).await;
        }
    }
}

struct Script {
    /// Declared before `_process`, so that the input ends before the wait for the exit begins.
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    _process: AwaitedOnDrop,
    errors: NamedTempFile,
}

impl Script {
    fn start(database: &str, logs: Option<&Path>) -> Self {
        let errors = NamedTempFile::new().unwrap();
        let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("dev"));
        command.args(["replica-set", database]).args(logs);
        // In a group of its own, it survives a signal to ours, and can still clean up.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.reopen().unwrap());
        let mut process = command.spawn().unwrap();
        let requests = ChildStdin::from_std(process.stdin.take().unwrap()).unwrap();
        let answers = BufReader::new(ChildStdout::from_std(process.stdout.take().unwrap()).unwrap());
        Self { pipes: Mutex::new((requests, answers)), _process: AwaitedOnDrop(process), errors }
    }

    async fn ask(&self, action: &str, member: Member) -> Url {
        let (request, mut answer) = (format!("{action} {member:?}\n").to_lowercase(), String::new());
        let (requests, answers) = &mut *self.pipes.lock().await;
        // A script that has died gives no answer, and its errors say why.
        requests.write_all(request.as_bytes()).await.ok();
        answers.read_line(&mut answer).await.unwrap();
        let errors = || std::fs::read_to_string(self.errors.path()).unwrap();
        answer.trim().parse().unwrap_or_else(|_| panic!("./dev could not {request}{}", errors()))
    }
}

struct AwaitedOnDrop(Child);

impl Drop for AwaitedOnDrop {
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}
