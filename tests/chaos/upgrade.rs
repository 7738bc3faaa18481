//! The upgrade from release 0.1.0, with which a run may begin. Producers post all the while.
//!
//! The release's processes run alone, then through the migration, then beside new ones under faults, and are then
//! replaced. The run goes on as any other, and the checker reads all of it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use oncebox::BoxError;
use tokio::process::Command;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::database::Database;
use crate::history::count;
use crate::ledger::{ACCOUNTS, GROUPS, epoch_ms};
use crate::schedule::{Actor, Fault, GUEST, QUIET, Strike, residents};
use crate::stage::Stage;
use crate::support::plain_sql::rows;
use crate::support::{until, variable};

/// A transaction that has enqueued stays open for this long when the migration begins, which is its worst case.
const OPEN_FOR: Duration = Duration::from_secs(3);
const PROBE_INTERVAL: Duration = Duration::from_millis(10);
const ENQUEUE: &str = "BEGIN; INSERT INTO oncebox_outbox (topic) VALUES ('never-committed')";

/// Knows which actors still run the release.
#[derive(Clone)]
pub struct Upgrade(Arc<Mutex<HashSet<Actor>>>);

fn released(arguments: &[&str]) -> Command {
    let mut command = Command::new(variable("TEST_RELEASED_LEDGER"));
    command.args(arguments);
    command
}

async fn run_to_its_end(command: &mut Command, url: &Url) -> Result<(), BoxError> {
    let output = command.env("DATABASE_URL", url.as_str()).kill_on_drop(true).output().await?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

impl Upgrade {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(residents().collect())))
    }

    /// `None` once the actor has been replaced.
    pub fn released_command(&self, actor: Actor, seed: u64, rate: u32) -> Option<Command> {
        self.0.lock().unwrap().contains(&actor).then(|| match actor {
            Actor::Producer(_) => released(&["produce", &seed.to_string(), &rate.to_string()]),
            Actor::Relay(_) => released(&["relay"]),
            Actor::Consumer(_) => released(&["consume", &actor.group().unwrap().to_string()]),
        })
    }

    /// Those of the release. The archived rows have ids below any that the outbox gives.
    pub async fn create_tables<D: Database>(&self, url: &Url, thousands_archived: u32) -> Result<(), BoxError> {
        run_to_its_end(&mut released(&["migrate"]), url).await?;
        let mut conn = D::Conn::establish(url.as_str()).await?;
        for first in (-i64::from(thousands_archived) * ACCOUNTS..0).step_by((ACCOUNTS * ACCOUNTS) as usize) {
            let id = format!("{first} + a.id * {ACCOUNTS} + b.id");
            conn.batch_execute(&format!(
                "{} INSERT INTO oncebox_outbox_archive
                     (id, topic, message_key, payload, message_id, enqueued_at, attempts, kafka_partition, kafka_offset)
                 SELECT {id}, 'earlier', 'key', '{}', {id}, CURRENT_TIMESTAMP, 0, 0, 0 FROM account a, account b
                 WHERE {id} < 0 ORDER BY 1",
                D::BEFORE_BULK_LOAD,
                "x".repeat(100)
            ))
            .await?;
        }
        Ok(())
    }

    /// Returns what it has measured. It fails if the release and this version have not both worked in each group.
    pub async fn play<D: Database>(&self, stage: &Stage, strikes: &[Strike]) -> Result<String, BoxError> {
        let url = stage.database.url();
        until(async || count(url, "effect").await, |&effects| effects > 0).await;
        let archived = count(url, "oncebox_outbox_archive").await;
        let usual = longest_enqueue_during::<D, _>(url, sleep(QUIET)).await?.1;
        let (migration, longest) = longest_enqueue_during::<D, _>(url, migrate::<D>(url)).await?;
        let migration = migration?;

        for actor in [Actor::Producer(0), Actor::Relay(0), Actor::Consumer(0)] {
            self.replace::<D>(stage, actor).await;
        }
        // It joins the other group, whose only consumer is still of the release.
        stage.players[&GUEST].start().await;
        let since = epoch_ms();
        stage.play::<D>(strikes).await;
        let side_by_side = format!(
            "SELECT consumer, version, count(*) FROM effect WHERE started_ms > {since} GROUP BY 1, 2 ORDER BY 1, 2"
        );
        let shares = until(async || rows(url, &side_by_side).await, |shares| shares.len() == 2 * GROUPS.len()).await;

        for actor in residents() {
            self.replace::<D>(stage, actor).await;
        }
        stage.note_upgraded();
        stage.stop(|actor| actor == GUEST).await;
        Ok(format!(
            "the migration took {migration:.1?} with {archived} rows archived, and the slowest enqueue {longest:.0?} \
             ({usual:.0?} before it); under {} faults side by side, the effects were {}",
            strikes.len(),
            shares.iter().map(|row| format!("{} of {} by {}", row[2], row[0], row[1])).collect::<Vec<_>>().join(", "),
        ))
    }

    async fn replace<D: Database>(&self, stage: &Stage, actor: Actor) {
        if self.0.lock().unwrap().remove(&actor) {
            stage.strike::<D>(&Strike { at: Duration::ZERO, fault: Fault::Leave(actor), lasts: Duration::ZERO }).await;
        }
    }
}

/// Returns how long `oncebox migrate` has taken.
async fn migrate<D: Database>(url: &Url) -> Result<Duration, BoxError> {
    let (mut open, began) = (D::Conn::establish(url.as_str()).await?, Instant::now());
    open.batch_execute(ENQUEUE).await?;
    let end_it = async {
        sleep(OPEN_FOR).await;
        Ok(open.batch_execute("ROLLBACK").await?)
    };
    let mut command = Command::new(env!("CARGO_BIN_EXE_oncebox"));
    tokio::try_join!(run_to_its_end(command.arg("migrate"), url), end_it)?;
    Ok(began.elapsed())
}

/// Enqueues and rolls back, again and again, until `work` has ended and the enqueue that was under way has too.
async fn longest_enqueue_during<D: Database, T>(
    url: &Url,
    work: impl Future<Output = T>,
) -> Result<(T, Duration), BoxError> {
    let (mut conn, has_ended) = (D::Conn::establish(url.as_str()).await?, std::cell::Cell::new(false));
    let probe = async {
        let mut longest = Duration::ZERO;
        while !has_ended.get() {
            let began = Instant::now();
            conn.batch_execute(&format!("{ENQUEUE}; ROLLBACK")).await?;
            longest = longest.max(began.elapsed());
            sleep(PROBE_INTERVAL).await;
        }
        Ok::<_, BoxError>(longest)
    };
    let work = async {
        let result = work.await;
        has_ended.set(true);
        result
    };
    let (result, longest) = tokio::join!(work, probe);
    Ok((result, longest?))
}
