//! One test's own tables, topics and consumer group on the shared servers.

use std::time::Duration;

use diesel_async::AsyncConnection;
use futures_util::future::BoxFuture;
use oncebox::{Consumer, Decoder, Entry, Outbox, Registry, Settings, SettingsBuilder};
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::pools::{self, PoolKind};
use super::process::Process;
use super::proxy::Proxy;
use super::script::{Probe, SCHEMA, Step, mark_fail};
use super::{kafka, patiently, until, until_it_reaches, variable};
use crate::database::{self, Conn, Sandbox};

pub struct World {
    /// The prefix of all its topics, and its usual consumer's name.
    pub name: String,
    pub topic: String,
    pub database: Sandbox,
    pub probe: Probe,
    /// What [`relay`](Self::relay) and [`consume`](Self::consume) run on.
    pub pool: PoolKind,
}

impl World {
    /// With oncebox's tables, and a topic of three partitions.
    pub async fn new() -> Self {
        Self::with_topic(3, &[]).await
    }

    pub async fn with_topic(partitions: usize, settings: &[(&str, &str)]) -> Self {
        let world = Self::empty().await;
        oncebox::migrate(&mut world.connect().await).await.unwrap();
        world.rows(&format!("CREATE TABLE effect (seq {}, what text NOT NULL)", database::SERIAL_KEY)).await;
        kafka::create_topic(&world.topic, partitions, settings).await;
        world
    }

    /// With no table and no topic.
    pub async fn empty() -> Self {
        Self::named(format!("test{:016x}", fastrand::u64(..))).await
    }

    pub async fn named(name: String) -> Self {
        let log_level = std::env::var("RUST_LOG").unwrap_or_else(|_| "oncebox=info".to_owned());
        tracing_subscriber::fmt().with_env_filter(log_level).with_test_writer().try_init().ok();
        Self {
            topic: format!("{name}-steps"),
            database: Sandbox::create(&name).await,
            probe: Probe::default(),
            pool: PoolKind::from_env(),
            name,
        }
    }

    /// The defaults, with shorter waits.
    pub fn settings(&self) -> SettingsBuilder {
        quick_settings().set("database.url", &self.database.url)
    }

    pub async fn connect(&self) -> Conn {
        Conn::establish(self.database.url.as_str()).await.unwrap()
    }

    pub async fn database_proxy(&self) -> Proxy {
        Proxy::to_url(&self.database.url, database::DEFAULT_PORT).await
    }

    pub async fn kafka_proxy(&self) -> Proxy {
        Proxy::to_kafka(kafka::brokers().await).await
    }

    pub async fn registry_proxy(&self) -> Proxy {
        Proxy::to_url(&variable("SCHEMA_REGISTRY_URL").parse().unwrap(), 80).await
    }

    pub fn registry(&self) -> Registry {
        Registry::new(&self.settings().build().unwrap()).unwrap()
    }

    pub async fn outbox(&self) -> Outbox<Step> {
        Outbox::avro(&self.topic, SCHEMA, &self.registry(), &mut self.connect().await).await.unwrap()
    }

    /// Commits the steps in order. Each has its name as its message id.
    pub fn enqueue(&self, steps: impl IntoIterator<Item: AsRef<str>>) -> BoxFuture<'_, ()> {
        let steps: Vec<_> = steps.into_iter().map(|text| Step::new(text.as_ref())).collect();
        Box::pin(async move {
            let entries: Vec<_> = steps.iter().map(|step| Entry::new(step).key(step.key()).id(&step.name)).collect();
            self.outbox().await.enqueue_all(&mut self.connect().await, entries).await.unwrap();
        })
    }

    /// Commits the steps as scheduled events, each with its delay. Each has its name as its message id.
    pub async fn schedule(&self, steps: &[(impl AsRef<str>, Duration)]) {
        let steps: Vec<_> = steps.iter().map(|(text, delay)| (Step::new(text.as_ref()), *delay)).collect();
        let entries: Vec<_> =
            steps.iter().map(|(step, delay)| Entry::new(step).key(step.key()).id(&step.name).delay(*delay)).collect();
        self.outbox().await.enqueue_all(&mut self.connect().await, entries).await.unwrap();
    }

    pub async fn relay(&self, settings: SettingsBuilder) -> Running {
        let settings = settings.build().unwrap();
        let relay = pools::relay(self.pool, &settings).await.alert(self.probe.clone());
        Running::start(|stop| relay.run(stop))
    }

    /// A consumer with no handler yet.
    pub async fn bare_consumer(&self, name: &str, settings: SettingsBuilder) -> Consumer<Conn> {
        let settings = settings.build().unwrap();
        Consumer::new(name, database::pool(&settings).await.unwrap(), &settings)
    }

    pub async fn scripted_consumer(&self, settings: SettingsBuilder) -> Consumer<Conn> {
        self.probe.attach(self.bare_consumer(&self.name, settings).await, &self.topic)
    }

    /// The scripted consumer with a second topic, whose name is returned. Both take the records of
    /// `kafka::produce_steps`.
    pub async fn consumer_of_two_topics(&self, settings: SettingsBuilder) -> (Consumer<Conn>, String) {
        let (consumer, other) = (self.bare_consumer(&self.name, settings).await, format!("{}-other", self.name));
        let consumer = self.probe.attach_with(consumer, &self.topic, Decoder::json());
        let probe = self.probe.clone();
        let handler = async move |conn: &mut Conn, message| probe.handle(conn, message).await;
        (consumer.on(&other, Decoder::json(), handler).on_dead_letter(mark_fail), other)
    }

    /// Runs the scripted consumer, and with it a relay.
    pub async fn consume(&self, settings: SettingsBuilder) -> Running {
        pools::consume(self, SCHEMA.into(), &settings.build().unwrap()).await
    }

    /// Like [`consume`](Self::consume), for the records of `kafka::produce_steps`.
    pub async fn consume_json(&self, settings: SettingsBuilder) -> Running {
        pools::consume(self, Decoder::json(), &settings.build().unwrap()).await
    }

    /// Settings under which a wait is a stall after 3 s, and a refusal after half a second.
    pub fn impatient(&self) -> SettingsBuilder {
        self.settings().set("alerts.stall-age-ms", 3000).set("alerts.check-interval-ms", 200)
    }

    /// Starts a program with this world's database.
    pub fn start(&self, command: &mut Command) -> Process {
        Process::start(command.env("DATABASE_URL", self.database.url.as_str()))
    }

    pub fn retry_topic(&self, tier: usize) -> String {
        format!("{}-{}-retry-{tier}", self.topic, self.name)
    }

    pub fn dlt(&self) -> String {
        format!("{}-{}-dlt", self.topic, self.name)
    }

    pub async fn rows(&self, sql: &str) -> Vec<String> {
        self.database.rows(sql).await
    }

    pub async fn until_rows(&self, sql: &str, expected: &[&str]) {
        until(async || self.rows(sql).await, |rows| rows == expected).await;
    }

    pub async fn until_outbox_is_empty(&self) {
        self.until_rows("SELECT count(*) FROM oncebox_outbox", &["0"]).await;
    }

    /// The committed effects, in the order of their writes. Between keys, that need not be the order of their commits.
    pub async fn effects(&self) -> Vec<String> {
        self.rows("SELECT what FROM effect ORDER BY seq").await
    }

    /// Waits for as long as new effects keep coming.
    pub async fn until_effects(&self, count: usize) -> Vec<String> {
        until_it_reaches(count, async || self.effects().await.len().min(count)).await;
        self.effects().await
    }

    /// Waits until the usual consumer has committed this many records of the topic, for as long as it moves.
    pub async fn until_committed(&self, records: i64) {
        until_it_reaches(records, async || kafka::committed(&self.name, &self.topic).await).await;
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let remove = async { tokio::join!(Sandbox::remove(&self.name), kafka::delete_topics(&self.name)) };
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::scope(|scope| scope.spawn(|| runtime().block_on(remove)).join().ok());
    }
}

pub fn quick_settings() -> SettingsBuilder {
    Settings::builder()
        .env()
        .set("outbox.poll-interval-ms", 50)
        .set("outbox.retry-backoff-ms", 20)
        .set("consumer.retry-delays-ms", "50,100,150")
        .set("alerts.max-delay-ms", 0)
        .set("registry.unknown-id-wait-ms", 200)
        .set("kafka.consumer.heartbeat-interval-ms", 200)
        .set("kafka.consumer.session-timeout-ms", 6000)
        .set("kafka.consumer.auto-commit-interval-ms", 100)
}

/// Sorts names such as `a/1` by key alone, which keeps the order within each key.
pub fn by_key(mut names: Vec<String>) -> Vec<String> {
    names.sort_by_key(|name| Step::new(name).key().to_owned());
    names
}

/// `count` steps for each of `keys` keys, with the keys in turn.
pub fn steps(keys: usize, count: usize) -> Vec<String> {
    (0..count).flat_map(|n| (0..keys).map(move |key| format!("k{key}/{n}"))).collect()
}

/// A relay or a consumer in a task of its own. Dropping it is a crash: nothing is wound up.
pub struct Running {
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<oncebox::Result<()>>,
}

impl Running {
    pub fn start<F>(run: impl FnOnce(oneshot::Receiver<()>) -> F) -> Self
    where
        F: Future<Output = oncebox::Result<()>> + Send + 'static,
    {
        let (stop, stopped) = oneshot::channel();
        Self { stop: Some(stop), task: tokio::spawn(run(stopped)) }
    }

    /// Creates the consumer's topics first.
    pub async fn consumer<C: Send + 'static>(consumer: Consumer<C>) -> Self {
        consumer.create_topics(3).await.unwrap();
        Self::start(|stop| consumer.run(stop))
    }

    /// Fails unless it was still running, and shuts down without an error.
    pub async fn stop(mut self) {
        let was_running = self.stop.take().unwrap().send(()).is_ok();
        patiently(&mut self.task).await.unwrap().unwrap();
        assert!(was_running);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}
