//! Finds and stores the position from which a partition is read, before any of its records is read.
//!
//! It compares the stored position, Kafka's offset and the log. It also counts the processes that have died at that
//! position, since the fetch itself may be what kills them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use crate::driver::Session;
use crate::driver::database::Database;
use crate::kafka::{End, FetchMode, Logs, OffsetsClient};
use crate::model::position::{self, Checkpoint, Committed, Partition, Position, Resumption};
use crate::monitor::REMIND_AFTER;
use crate::store::consumers::instances;
use crate::store::consumers::owners::{self, Owner};
use crate::store::consumers::positions::{self, Positions, ServerId};
use crate::store::monitor::alerts::{self, NewAlert};
use crate::store::monitor::stalls::{self, Stall};
use crate::{AlertKind, Error, ErrorKind, Result, Settings};

/// After this many deaths at one position, the partition is read batch by batch: a fetch may be what kills.
const CRASHES_BEFORE_SMALL_FETCHES: u32 = 2;
const CRASHES_BEFORE_ALERT: u32 = 3;
/// The next fetch may end the process again, so its alert gets this long to go out first.
const TIME_TO_ALERT: Duration = Duration::from_secs(3);

pub(crate) struct Request {
    pub partition: Partition,
    pub assignment: i64,
    /// What this process stored last under this assignment. Kafka's offset is no newer, since only the owner can
    /// commit.
    pub stored: Option<Checkpoint>,
    pub diverged_at: Option<i64>,
    pub is_source: bool,
    /// No other partition is being read batch by batch.
    pub may_take_turn: bool,
}

pub(crate) struct Resumed {
    pub position: Position,
    /// Effects count only on the server that has this position.
    pub server: ServerId,
    pub fetching: FetchMode,
}

pub(crate) enum Outcome {
    Resumed(Resumed),
    /// It must be read batch by batch, and another partition has the turn. A further crash then points to one
    /// partition.
    AwaitsTurn,
    /// Another process changed the position meanwhile.
    Overtaken,
    Failed(Arc<Error>),
}

/// What is known before the decision. The database is asked first, so that no position is newer than its log.
struct Facts {
    stored: Positions,
    logs: Logs,
    committed: HashMap<Partition, Committed>,
}

/// Gives one outcome for each request.
pub(crate) async fn resume(
    mut database: Database,
    settings: &Settings,
    owner: Owner<'_>,
    requests: &[Request],
) -> Vec<Outcome> {
    let resumed = async {
        let facts = gather(&mut database, settings, owner.consumer, requests).await?;
        let storing = database.transact_durably(|db| Box::pin(store_all(db, settings, owner, requests, &facts)));
        let (outcomes, has_alerted) = storing.await?;
        if has_alerted {
            tokio::time::sleep(TIME_TO_ALERT).await;
        }
        Ok(outcomes)
    };
    resumed
        .await
        .map_err(Arc::new)
        .unwrap_or_else(|error: Arc<Error>| requests.iter().map(|_| Outcome::Failed(error.clone())).collect())
}

async fn gather(database: &mut Database, settings: &Settings, consumer: &str, requests: &[Request]) -> Result<Facts> {
    let stored = database.transact(|db| Box::pin(positions::of_consumer(db, consumer))).await?;
    let offsets_client = OffsetsClient::new(settings, consumer, End::Written)?;
    let logs =
        offsets_client.logs(requests.iter().map(|it| it.partition.topic.clone()).collect::<BTreeSet<_>>()).await?;
    let is_new = |request: &&Request| request.stored.is_none() && logs.found.contains_key(&request.partition);
    let committed =
        offsets_client.committed(requests.iter().filter(is_new).map(|it| it.partition.clone()).collect()).await?;
    Ok(Facts { stored, logs, committed })
}

/// Also returns whether it has raised an alert about a crash loop.
async fn store_all(
    db: &mut dyn Session,
    settings: &Settings,
    owner: Owner<'_>,
    requests: &[Request],
    facts: &Facts,
) -> Result<(Vec<Outcome>, bool)> {
    let (server, mut outcomes, mut has_alerted) = (positions::server(db).await?, Vec::new(), false);
    instances::forget_stopped(db, owner.consumer).await?;
    let decisions: Vec<_> = requests.iter().map(|request| decide(request, facts, owner)).collect();
    let may_crash =
        |request: &Request, position: &Position| request.is_source && position.crashes >= CRASHES_BEFORE_SMALL_FETCHES;
    // The one with the fewest deaths goes first, so that the partition which causes them starves no other.
    let turn = (requests.iter().zip(&decisions))
        .filter_map(|(request, decision)| Some((request, &decision.as_ref().ok()?.position)))
        .filter(|(request, position)| request.may_take_turn && may_crash(request, position))
        .min_by_key(|(_, position)| position.crashes)
        .map(|(request, _)| &request.partition);
    for (request @ Request { partition, .. }, decision) in requests.iter().zip(decisions) {
        let mut resumption = match decision {
            Ok(resumption) => resumption,
            Err(error) => {
                outcomes.push(Outcome::Failed(error));
                continue;
            }
        };
        let awaits_turn = may_crash(request, &resumption.position) && turn != Some(partition);
        resumption.position.instance = (!awaits_turn).then(|| owner.instance.to_owned());
        let before = facts.stored.get(partition);
        if !positions::replace(db, owner.consumer, partition, before, &resumption).await? {
            outcomes.push(Outcome::Overtaken);
            continue;
        }
        let Resumption { position, .. } = resumption;
        // A process that got as far as a handler has left its marker, and the queue counts those deaths.
        if let Some(dead) = dead_instance(before, owner).filter(|_| request.is_source)
            && position.crashes >= CRASHES_BEFORE_ALERT
            && owners::marked_by(db, owner.consumer, partition).await?.as_deref() != Some(dead)
        {
            has_alerted |= report_crash_loop(db, settings, owner.consumer, partition, &position).await?;
        }
        let fetching =
            if position.crashes >= CRASHES_BEFORE_SMALL_FETCHES { FetchMode::BatchByBatch } else { FetchMode::InBulk };
        outcomes.push(if awaits_turn {
            Outcome::AwaitsTurn
        } else {
            Outcome::Resumed(Resumed { position, server, fetching })
        });
    }
    Ok((outcomes, has_alerted))
}

/// An instance that gives a partition up takes its name off the position.
fn dead_instance<'p>(stored: Option<&'p Position>, owner: Owner<'_>) -> Option<&'p str> {
    stored?.instance.as_deref().filter(|other| *other != owner.instance)
}

fn decide(request: &Request, facts: &Facts, owner: Owner<'_>) -> Result<Resumption, Arc<Error>> {
    let partition = &request.partition;
    let committed = request.stored.map(Committed::Checkpoint).or(facts.committed.get(partition).copied());
    let (Some(log), Some(committed)) = (facts.logs.found.get(partition), committed) else {
        let absent = format!("Kafka does not show partition {} of `{}`", partition.number, partition.topic);
        let error = facts.logs.errors.get(&partition.topic).cloned();
        return Err(error.unwrap_or_else(|| Arc::new(Error::new(ErrorKind::Unavailable, absent))));
    };
    let before = facts.stored.get(partition);
    let mut resumption = position::resume(before, committed, log, request.diverged_at);
    let Resumption { position, losses, skips } = &mut resumption;
    let had_records = position.checkpoint.offset < log.offsets.end;
    position.crashes += u32::from(had_records && dead_instance(before, owner).is_some());
    // Retry and DLT records are only timers. Their messages are in the database, or come again.
    if !request.is_source {
        losses.clear();
        skips.clear();
    }
    Ok(resumption)
}

async fn report_crash_loop(
    db: &mut dyn Session,
    settings: &Settings,
    consumer: &str,
    Partition { topic, number }: &Partition,
    Position { crashes, checkpoint: Checkpoint { offset, .. }, .. }: &Position,
) -> Result<bool> {
    let cause = format!(
        "the process has died {crashes} times before it could handle offset {offset} of partition {number}; if a record \
         there unpacks to more than its memory, give it more, or give that record up with \
         `oncebox seek --consumer={consumer} --topic={topic} --partition={number} --to={}`",
        offset + 1
    );
    let kind = AlertKind::Stalled.name();
    let stall = Stall {
        kind: kind.into(),
        consumer: Some(consumer.into()),
        topic: Some(topic.to_string()),
        cause,
        since: Utc::now(),
    };
    let is_new = stalls::renew(db, &stall, 2 * settings.0.alerts.stall_age, REMIND_AFTER).await?;
    if is_new {
        let alert = NewAlert { kind, consumer: Some(consumer), topic, detail: &stall.cause, ..NewAlert::default() };
        alerts::raise(db, alert).await?;
    }
    Ok(is_new)
}
