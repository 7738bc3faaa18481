//! An event that tells its handler how to behave, and that handler.
//!
//! A step is written `key/n script`, as in `a/1 fails-twice`. The handler first writes `a/1` to
//! the table `effect` and then follows the script, so every failure has something to roll back.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use diesel::prelude::*;
use diesel_async::{RunQueryDsl, SimpleAsyncConnection, TransactionManager};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use oncebox::{Alert, AlertKind, AlertSink, BoxError, Consumer, DeadLetter, Decoder, Failure, Message};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::until;
use crate::database::{self, Conn};

pub const SCHEMA: &str = r#"{"type": "record", "name": "Step", "namespace": "test", "fields": [
    {"name": "name", "type": "string"}, {"name": "script", "type": "string"}]}"#;
/// An error that tries to mention a channel, add a mail header, clear a terminal and run in a browser.
pub const HOSTILE: &str = "<!channel> & <@U1>\r\nBcc: eve@example.com\r\n\x1b[2J\u{9b}2J <img src=x onerror=alert(1)>";
pub const THROTTLED_FOR: Duration = Duration::from_millis(200);
pub const LATER: Duration = Duration::from_millis(1500);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub script: String,
}

impl Step {
    pub fn new(text: &str) -> Self {
        let (name, script) = text.split_once(' ').unwrap_or((text, ""));
        Self { name: name.to_owned(), script: script.to_owned() }
    }

    pub fn key(&self) -> &str {
        self.name.split('/').next().unwrap()
    }
}

diesel::table! {
    effect (seq) { seq -> BigInt, what -> Text }
}

pub async fn write_effect(conn: &mut Conn, what: &str) -> QueryResult<()> {
    diesel::insert_into(effect::table).values(effect::what.eq(what)).execute(conn).await.map(drop)
}

/// What the scripted handlers need of their driver.
pub trait ScriptedConn: Send + 'static {
    fn write<'a>(&'a mut self, effect: &'a str) -> BoxFuture<'a, Result<(), Failure>>;
    fn run<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, Result<(), Failure>>;
    /// Begins a nested transaction, and drops that future before the answer, as a timeout would.
    fn cancel_a_begin(&mut self);
}

impl ScriptedConn for Conn {
    fn write<'a>(&'a mut self, effect: &'a str) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async { Ok(write_effect(self, effect).await?) })
    }

    fn run<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async { Ok(self.batch_execute(sql).await?) })
    }

    fn cancel_a_begin(&mut self) {
        diesel_async::AnsiTransactionManager::begin_transaction(self).now_or_never();
    }
}

/// Sees what a rollback would hide, and lets a test mend what is broken.
#[derive(Clone, Default)]
pub struct Probe {
    runs: Arc<Mutex<Vec<(String, u32, Instant)>>>,
    alerts: Arc<Mutex<Vec<Alert>>>,
    mended: Arc<watch::Sender<bool>>,
}

impl Probe {
    pub fn attach<C: ScriptedConn>(&self, consumer: Consumer<C>, topic: &str) -> Consumer<C> {
        self.attach_with(consumer, topic, SCHEMA.into())
    }

    pub fn attach_with<C: ScriptedConn>(
        &self,
        consumer: Consumer<C>,
        topic: &str,
        decoder: Decoder<Step>,
    ) -> Consumer<C> {
        let probe = self.clone();
        let handler = async move |conn: &mut C, message: Message<Step>| probe.handle(conn, message).await;
        consumer.on(topic, decoder, handler).on_dead_letter(mark_fail).alert(self.clone())
    }

    pub async fn handle<C: ScriptedConn>(&self, conn: &mut C, message: Message<Step>) -> Result<(), Failure> {
        let tombstone = Step::new("tombstone fails");
        let (Step { name, script }, attempt) = (message.event().unwrap_or(&tombstone), message.attempt());
        conn.write(name).await?;
        self.runs.lock().unwrap().push((name.clone(), attempt, Instant::now()));
        let is_mended = *self.mended.borrow();
        match script.split(' ').next().unwrap() {
            "fails" => Err(format!("{name} failed"))?,
            "fails-once" if attempt <= 1 => Err(format!("{name} failed"))?,
            "fails-twice" if attempt <= 2 => Err(format!("{name} failed"))?,
            "fails-at-length" => Err("long ".repeat(100_000))?,
            "broken" if !is_mended => Err(format!("{name} is broken"))?,
            "hostile" if !is_mended => Err(Failure::permanent(HOSTILE))?,
            "later" if attempt <= 1 => Err(Failure::retry_after(LATER, "not yet"))?,
            "throttled" if self.attempts(name).len() <= 6 => {
                Err(Failure::postpone(THROTTLED_FOR, "too many requests"))?
            }
            "unavailable" if !is_mended => Err(Failure::unavailable("the bank is closed"))?,
            "permanent" | "unmarkable" => Err(Failure::permanent(format!("{name} is invalid")))?,
            "gated" => self.until_mended().await,
            "slow-at-last" if attempt < 4 => Err(format!("{name} failed"))?,
            "slow-at-last" if !is_mended => conn.run(database::SLEEP).await?,
            "disk-full" if !is_mended => conn.run(database::DISK_FULL).await?,
            "dawdles" => tokio::time::sleep(Duration::from_millis(300)).await,
            "blocks" => std::thread::sleep(Duration::from_secs(4)),
            "panics" => panic!("{name} is too much"),
            "hangs" => std::future::pending().await,
            "swallows" => drop(conn.run(database::LOSE_TRANSACTION).await),
            "rolls-back" => conn.run("ROLLBACK").await?,
            "cancels-a-begin" if attempt <= 1 => {
                conn.cancel_a_begin();
                conn.write(&format!("{name} after the begin")).await.ok();
                Err(format!("{name} failed"))?
            }
            "ignores-a-cancelled-begin" if attempt <= 1 => conn.cancel_a_begin(),
            "disconnects" => conn.run(database::KILL_OWN_CONNECTION).await?,
            "aborts" => std::process::abort(),
            _ => {}
        }
        Ok(())
    }

    async fn until_mended(&self) {
        self.mended.subscribe().wait_for(|&mended| mended).await.unwrap();
    }

    pub fn mend(&self) {
        self.mended.send_replace(true);
    }

    /// The attempt numbers with which the handler ran for this step.
    pub fn attempts(&self, name: &str) -> Vec<u32> {
        self.runs.lock().unwrap().iter().filter(|(run, ..)| run == name).map(|&(_, attempt, _)| attempt).collect()
    }

    /// The time between the step's first two runs.
    pub fn first_wait(&self, name: &str) -> Duration {
        let times: Vec<_> = self.runs.lock().unwrap().iter().filter(|run| run.0 == name).map(|run| run.2).collect();
        times[1] - times[0]
    }

    /// When the handler ran for the steps whose names start so.
    pub fn run_times(&self, prefix: &str) -> Vec<Instant> {
        self.runs.lock().unwrap().iter().filter(|run| run.0.starts_with(prefix)).map(|run| run.2).collect()
    }

    /// Waits until no handler waits at the gate any more, though it is still shut.
    pub async fn until_gated_runs_are_cancelled(&self) {
        until(async || self.mended.receiver_count(), |&waiting| waiting == 0).await;
    }

    pub async fn until_runs(&self, name: &str, count: usize) {
        until(async || self.attempts(name), |attempts| attempts.len() >= count).await;
    }

    /// The alerts of this kind so far.
    pub fn alerts_of(&self, kind: AlertKind) -> Vec<Alert> {
        self.alerts.lock().unwrap().iter().filter(|alert| alert.kind() == kind).cloned().collect()
    }

    /// Waits for an alert of this kind whose text has `part`.
    pub async fn until_alert(&self, kind: AlertKind, part: &str) -> Alert {
        let is_wanted = |alert: &Alert| alert.kind() == kind && alert.to_string().contains(part);
        let all = until(async || self.alerts.lock().unwrap().clone(), |all| all.iter().any(is_wanted)).await;
        all.into_iter().find(is_wanted).unwrap()
    }

    pub async fn until_alerts(&self, count: usize) -> Vec<Alert> {
        until(async || self.alerts.lock().unwrap().clone(), |alerts| alerts.len() >= count).await
    }
}

impl AlertSink for Probe {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        self.alerts.lock().unwrap().extend_from_slice(alerts);
        Ok(())
    }
}

/// Writes `a/1 FAIL: reason`, with `?` for the name if there is no event.
pub async fn mark_fail<C: ScriptedConn>(conn: &mut C, letter: DeadLetter<Step>) -> Result<(), Failure> {
    let name = letter.event().map_or("?", |step| &step.name);
    conn.write(&format!("{name} FAIL: {}", letter.reason())).await?;
    match letter.event() {
        Some(step) if step.script == "unmarkable" => Err("the record is locked".into()),
        _ => Ok(()),
    }
}
