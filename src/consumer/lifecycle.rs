//! Checks a consumer's set-up, starts its parts, and stops them in order.
//!
//! A shutdown first lets running handlers finish, then stores the positions, and then stops the background tasks. All
//! of that fits into `consumer.shutdown-timeout-ms`.

use std::pin::pin;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Consumer;
use super::context::Context;
use super::context::health::HealthProbe;
use super::context::run_alone::RunAloneLock;
use super::context::topic::{Topic, TopicPlan};
use super::event_loop::EventLoop;
use super::intake::arrival::Identifier;
use super::intake::assignments::Assignments;
use super::intake::first_start;
use super::intake::positions::{Instance, PositionKeeper};
use super::queue::sweeper::{self, Due};
use super::routing::dispatch::Source;
use super::schedule::read_ahead::Load;
use super::{plan, stops};
use crate::codec::registry::WriterSchemas;
use crate::driver::database::{Database, Priority};
use crate::driver::pool::SharedConnector;
use crate::kafka::{Admin, Statistics, Subscription, topology};
use crate::model::message_id::IdSources;
use crate::monitor::{Monitor, Monitored, MonitoredConsumer, Progress, StoppedTopics};
use crate::relay::RelayLoop;
use crate::runtime::tasks::{Tasks, spawn_owned};
use crate::runtime::waits::Waits;
use crate::store::consumers::owners;
use crate::store::consumers::subscriptions::{self, Subscribed};
use crate::store::migrations;
use crate::{HoldKeys, Registry, Result, Settings};

/// Beside the pool. The embedded relay can read and settle while one is left for the consumer's own tasks.
const OWN_CONNECTIONS: usize = 3;

pub(super) async fn run<C: Send + 'static>(consumer: Consumer<C>, shutdown: impl Future) -> Result<()> {
    let plans = plan::topics(&consumer)?;
    let stages = plan::stages(&plans)?;
    plan::warn_of_unused_settings(&consumer);
    let Consumer { name, pool, settings, sources, extractor, middleware, split_value, monitor_options, .. } = consumer;
    let needs_registry = sources.values().any(Source::needs_registry);
    let with_cloud_events = sources.iter().filter(|(_, source)| source.reads_cloud_events());
    let cloud_event_topics: Vec<_> = with_cloud_events.map(|(topic, _)| topic.clone()).collect();
    let id_sources = |topic: &String| IdSources {
        own_function: extractor.as_ref().is_some_and(|extractor| extractor.overrides),
        cloud_events: cloud_event_topics.contains(topic),
    };
    let schemas = needs_registry.then(|| Registry::new(&settings)).transpose()?.map(WriterSchemas::new);
    let connector: SharedConnector = pool.clone();
    let (database, admin) = (Database::new(&connector, OWN_CONNECTIONS), Admin::new(&settings)?);
    let (own, statistics, mut tasks) = (&settings.0.consumer, Statistics::default(), Tasks::default());
    let waits = Waits::default().of_consumer(&name);
    let relay = own.embedded_relay.then(Statistics::default);
    let monitored_consumer = MonitoredConsumer {
        name: name.clone(),
        source_topics: sources.keys().map(|topic| topic.as_str().into()).collect(),
        progress: Progress::default(),
        statistics: statistics.clone(),
        stopped_topics: StoppedTopics {
            by_breaker: Waits::default().of_consumer(&name),
            by_pause: Waits::default().of_consumer(&name),
        },
    };
    let monitored =
        Monitored { relay: relay.clone(), consumer: Some(monitored_consumer.clone()), waits: waits.clone() };
    let monitor = Monitor::new(&database, &settings, monitored, monitor_options, &mut tasks)?;
    let checks = async {
        waits.until_answered(|| migrations::check(database.clone())).await?;
        waits.until_answered(|| register(database.clone(), &name, &stages, &plans, &id_sources, &settings)).await?;
        waits.until_answered(|| topology::check_access(&admin, &settings, &stages, &name)).await?;
        for TopicPlan { name: topic, settings: own, .. } in &plans {
            waits
                .until_answered(|| first_start::store(database.clone(), &settings, &name, topic, own.start_from))
                .await?;
        }
        waits.until_answered(|| topology::resume_from_spring(&settings, &stages, &name)).await
    };
    let mut shutdown = pin!(shutdown);
    tokio::select! {
        checked = checks => checked?,
        _ = &mut shutdown => return Ok(()),
    }
    drop(admin);

    let relay_loop =
        relay.map(|statistics| RelayLoop::new(&database, &settings, statistics, waits.of_relay())).transpose()?;
    let topics: Vec<_> = stages.keys().map(|topic| &**topic).collect();
    let subscription = Subscription::new(&settings, &name, &topics, &statistics)?;
    let read_ahead_limit = Load::limit(own, &plans.iter().map(|plan| &plan.settings).collect::<Vec<_>>());
    let unordered = plans.iter().filter(|plan| plan.settings.hold_keys == HoldKeys::Never);
    let unordered_topics = unordered.map(|plan| plan.name.clone()).collect();
    let cx = Arc::new(Context {
        name: name.clone(),
        instance: uuid::Uuid::now_v7().to_string(),
        settings: own.clone(),
        pool,
        read_ahead_limit,
        topics: plans
            .into_iter()
            .zip(sources.into_values())
            .map(|(plan, source)| Topic::new(&name, plan, source))
            .collect(),
        middleware,
        split_value,
        schemas,
        health_probe: HealthProbe::default(),
        run_alone: RunAloneLock::default(),
        stop: CancellationToken::new(),
        abort: CancellationToken::new(),
        waits: waits.clone(),
        schemas_withheld: Default::default(),
    });

    let stop_tasks = tasks.stop.clone();
    let ((found_overdue, overdue), (revoked, to_unmark)) = (mpsc::channel(1), mpsc::unbounded_channel());
    if let Some(relay_loop) = relay_loop {
        tasks.spawn(relay_loop.run(stop_tasks.clone(), own.shutdown_timeout / 8));
    }
    monitor.start(&mut tasks)?;
    tasks.spawn(run_background_tasks(cx.clone(), database.clone(), found_overdue, to_unmark, stop_tasks.clone()));

    let (id, has_id_function) = (cx.instance.clone(), extractor.is_some());
    let instance = Instance { consumer: name.clone(), id, has_id_function, settings: settings.clone(), database };
    let positions = PositionKeeper::new(instance, waits.begin());
    let identifier = Identifier { consumer: name.clone(), unordered_topics, cloud_event_topics, extractor };
    let assignments = Assignments::new(stages, identifier, cx.stop.clone(), waits);
    let event_loop =
        EventLoop::new(cx.clone(), subscription, assignments, positions, monitored_consumer, overdue, revoked);
    tracing::info!(consumer = &*name, instance = cx.instance, "consumer started");
    // As a task it shares a thread with the jobs. In `main` it would have one of its own, to be woken for each of them.
    let mut running = Box::pin(spawn_owned(event_loop.run_until_stopped()));
    let (mut event_loop, ran) = tokio::select! {
        failed = &mut running => failed?,
        stopped = async { tokio::select! { error = tasks.failure() => Err(error), _ = shutdown => Ok(()) } } => {
            cx.stop.cancel();
            let (event_loop, ran) = timeout(own.shutdown_timeout, running).await.map_err(|_| blocked())??;
            (event_loop, stopped.and(ran))
        }
    };

    // Handlers get most of the time. The rest is for their claims, the offsets and the relay.
    let stopping = Instant::now();
    let after_tenths = |tenths| stopping + own.shutdown_timeout * tenths / 10;
    cx.stop.cancel();
    let mut drained = timeout_at(after_tenths(6), event_loop.drain()).await;
    cx.abort.cancel();
    if drained.is_err() {
        drained = timeout_at(after_tenths(7), event_loop.drain()).await;
    }
    let stored = timeout_at(after_tenths(8), event_loop.give_up_partitions()).await;
    stop_tasks.cancel();
    let closing = timeout_at(after_tenths(10), event_loop.into_subscription().close());
    let (_, finished) = tokio::join!(closing, tasks.finish_within(after_tenths(10) - Instant::now()));
    tracing::info!(consumer = &*name, "consumer stopped");
    ran.and(drained.unwrap_or(Ok(()))).and(stored.unwrap_or(Ok(()))).and(finished)
}

fn blocked() -> crate::Error {
    let message = "the consumer could not stop in time, since something blocks its thread: move blocking calls into \
                   `spawn_blocking`";
    crate::Error::new(crate::ErrorKind::Fatal, message)
}

async fn register(
    mut database: Database,
    name: &str,
    stages: &topology::Stages,
    plans: &[TopicPlan],
    id_sources: &(impl Fn(&String) -> IdSources + Sync),
    settings: &Settings,
) -> Result<()> {
    let delays_of =
        |source: &str| plans.iter().find(|plan| plan.name == source).map(|plan| &plan.settings.retry_delays);
    let subscribed = stages.iter().map(|(topic, (source, _))| Subscribed {
        consumer: name.to_owned(),
        topic: topic.to_string(),
        source: source.clone(),
        retention_days: settings.0.inbox.cleanup_retention_days,
        longest_wait: delays_of(source).into_iter().flatten().sum(),
        id_sources: id_sources(source),
        max_attempts: delays_of(source).and_then(|delays| u32::try_from(delays.len() + 1).ok()),
    });
    let subscribed: Vec<_> = subscribed.collect();
    database.transact_durably(|db| Box::pin(subscriptions::register(db, name, &subscribed))).await
}

/// Runs the health probe, the sweeper and the breakers' count, and removes the crash markers of partitions that are no
/// longer ours.
async fn run_background_tasks<C: Send + 'static>(
    cx: Arc<Context<C>>,
    database: Database,
    overdue: mpsc::Sender<Due>,
    mut revoked: mpsc::UnboundedReceiver<i64>,
    stop: CancellationToken,
) {
    let (owner, mut urgent) = (cx.owner(), database.with_priority(Priority::Urgent));
    let unmark_revoked = async {
        let mut assignments = Vec::new();
        while revoked.recv_many(&mut assignments, usize::MAX).await > 0 {
            // A marker that stays only makes the next owner send some records through the queue.
            urgent
                .transact(|db| Box::pin(owners::unmark(db, owner, Some(std::mem::take(&mut assignments)))))
                .await
                .ok();
        }
    };
    let tasks = async {
        tokio::join!(
            cx.health_probe.run(database.with_priority(Priority::Urgent).reporting_disconnects()),
            sweeper::sweep(&cx, database.clone(), overdue),
            stops::count_failures_of_others(&cx, database.clone()),
            unmark_revoked
        )
    };
    stop.run_until_cancelled(tasks).await;
    urgent.transact(|db| Box::pin(owners::unmark(db, owner, None))).await.ok();
}
