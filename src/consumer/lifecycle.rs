//! Starts a consumer's parts, and stops them in order.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::arrival::Registrar;
use super::assignments::Assignments;
use super::dispatch::Source;
use super::gate::Gate;
use super::health::Health;
use super::intake::Intake;
use super::positions::{Instance, PositionKeeper};
use super::sweeper::Due;
use super::worker::Worker;
use super::{Consumer, topology};
use crate::avro::WriterSchemas;
use crate::kafka::{Admin, Statistics, Subscription};
use crate::monitor::meters::TopicMeters;
use crate::monitor::{Consuming, Monitor, Progress, Roles};
use crate::relay::Pump;
use crate::store::link::{Link, check_migrated};
use crate::store::owners;
use crate::store::pool::SharedConnector;
use crate::store::subscriptions::{self, Subscribed};
use crate::tasks::Tasks;
use crate::waits::Waits;
use crate::{Registry, Result, Settings};

pub(super) async fn run<C: Send + 'static>(consumer: Consumer<C>, shutdown: impl Future) -> Result<()> {
    let stages = consumer.stages()?;
    let Consumer { name, pool, settings, sources, extractor, wishes, .. } = consumer;
    let reads_avro = sources.values().any(Source::reads_avro);
    let schemas = reads_avro.then(|| Registry::new(&settings)).transpose()?.map(WriterSchemas::new);
    let (connector, admin): (SharedConnector, _) = (pool.clone(), Admin::new(&settings)?);
    let (own, statistics, mut tasks) = (&settings.0.consumer, Statistics::default(), Tasks::default());
    let waits = Waits::default().of_consumer(&name);
    let relay = own.embedded_relay.then(Statistics::default);
    let progress = Progress::default();
    let consuming = Consuming {
        name: name.clone(),
        source_topics: sources.keys().map(|topic| topic.as_str().into()).collect(),
        progress: progress.clone(),
        statistics: statistics.clone(),
    };
    let roles = Roles { relay: relay.clone(), consumer: Some(consuming), waits: waits.clone() };
    let monitor = Monitor::new(&connector, &settings, roles, wishes, &mut tasks)?;
    let checks = async {
        waits.until_answered(|| check_migrated(&connector)).await?;
        waits.until_answered(|| register(&connector, &name, &stages, &settings)).await?;
        waits.until_answered(|| topology::check_access(&admin, &settings, &stages, &name)).await?;
        waits.until_answered(|| topology::resume_from_spring(&settings, &stages, &name)).await
    };
    let mut shutdown = pin!(shutdown);
    tokio::select! {
        checked = checks => checked?,
        _ = &mut shutdown => return Ok(()),
    }
    drop(admin);

    let pump = relay.map(|statistics| Pump::new(&connector, &settings, statistics, waits.of_relay())).transpose()?;
    let topics: Vec<_> = stages.keys().map(|topic| &**topic).collect();
    let subscription = Subscription::new(&settings, &name, &topics, &statistics)?;
    let worker = Arc::new(Worker {
        name: name.clone(),
        instance: uuid::Uuid::now_v7().to_string(),
        settings: own.clone(),
        pool,
        meters: sources.keys().map(|topic| (topic.clone(), TopicMeters::new(&name, topic))).collect(),
        topics: BTreeSet::from_iter(sources.keys().cloned()).into_iter().collect(),
        sources,
        schemas,
        health: Health::default(),
        gate: Gate::default(),
        stop: CancellationToken::new(),
        abort: CancellationToken::new(),
        waits: waits.clone(),
        schemas_withheld: Default::default(),
    });

    let last = tasks.stop.clone();
    let ((found_overdue, overdue), (revoked, to_unmark)) = (mpsc::channel(1), mpsc::unbounded_channel());
    if let Some(pump) = pump {
        tasks.spawn(pump.run(last.clone(), own.shutdown_timeout / 8));
    }
    monitor.start(&mut tasks)?;
    tasks.spawn(keep_house(worker.clone(), connector.clone(), found_overdue, to_unmark, last.clone()));

    let (id, has_id_function) = (worker.instance.clone(), extractor.is_some());
    let instance = Instance { consumer: name.clone(), id, has_id_function, settings: settings.clone(), connector };
    let positions = PositionKeeper::new(instance, waits.begin());
    let registrar = Registrar { consumer: name.clone(), hold_keys: own.hold_keys, extractor };
    let assignments = Assignments::new(stages, registrar, worker.stop.clone(), waits);
    let mut intake = Intake::new(worker.clone(), subscription, assignments, positions, progress, overdue, revoked);
    tracing::info!(consumer = &*name, instance = worker.instance, "consumer started");
    let ran = tokio::select! {
        failed = intake.run() => failed,
        error = tasks.failure() => Err(error),
        _ = shutdown => Ok(()),
    };

    // Handlers get most of the time. The rest is for their takes, the offsets and the relay.
    let stopping = Instant::now();
    let after_tenths = |tenths| stopping + own.shutdown_timeout * tenths / 10;
    worker.stop.cancel();
    let mut drained = timeout_at(after_tenths(6), intake.drain()).await;
    worker.abort.cancel();
    if drained.is_err() {
        drained = timeout_at(after_tenths(7), intake.drain()).await;
    }
    let stored = timeout_at(after_tenths(8), intake.give_up_partitions()).await;
    last.cancel();
    let closing = timeout_at(after_tenths(10), intake.into_subscription().close());
    let (_, finished) = tokio::join!(closing, tasks.finish_within(after_tenths(10) - Instant::now()));
    tracing::info!(consumer = &*name, "consumer stopped");
    ran.and(drained.unwrap_or(Ok(()))).and(stored.unwrap_or(Ok(()))).and(finished)
}

async fn register(
    connector: &SharedConnector,
    name: &str,
    stages: &topology::Stages,
    settings: &Settings,
) -> Result<()> {
    let subscribed = stages.iter().map(|(topic, (source, _))| Subscribed {
        consumer: name.to_owned(),
        topic: topic.to_string(),
        source: source.clone(),
        retention_days: settings.0.inbox.cleanup_retention_days,
        longest_wait: settings.0.consumer.retry_delays.iter().sum(),
    });
    let subscribed: Vec<_> = subscribed.collect();
    Link::new(connector).transact_durably(|db| Box::pin(subscriptions::register(db, name, &subscribed))).await
}

/// Watches the database, sweeps, and removes the markers of partitions that are no longer ours.
async fn keep_house<C: Send + 'static>(
    worker: Arc<Worker<C>>,
    connector: SharedConnector,
    overdue: mpsc::Sender<Due>,
    mut revoked: mpsc::UnboundedReceiver<i64>,
    stop: CancellationToken,
) {
    let (owner, mut link) = (worker.owner(), Link::new(&connector));
    let unmark_revoked = async {
        let mut assignments = Vec::new();
        while revoked.recv_many(&mut assignments, usize::MAX).await > 0 {
            // A marker that stays only makes the next owner careful.
            link.transact(|db| Box::pin(owners::unmark(db, owner, Some(std::mem::take(&mut assignments))))).await.ok();
        }
    };
    let chores = async {
        tokio::join!(
            worker.health.watch(Link::new(&connector)),
            worker.sweep(Link::new(&connector), overdue),
            unmark_revoked
        )
    };
    stop.run_until_cancelled(chores).await;
    Link::new(&connector).transact(|db| Box::pin(owners::unmark(db, owner, None))).await.ok();
}
