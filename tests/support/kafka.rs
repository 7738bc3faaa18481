//! Kafka as another program sees it.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;

use super::{until, variable};

const TIMEOUT: Duration = Duration::from_secs(30);

pub fn config() -> ClientConfig {
    // These clients may start OpenSSL before oncebox does, and its cleanup at exit would crash those still closing.
    openssl::init();
    ClientConfig::new().set("bootstrap.servers", variable("KAFKA_BROKERS")).clone()
}

fn admin() -> AdminClient<DefaultClientContext> {
    config().create().unwrap()
}

/// Runs blocking calls with a client of `group` that never joins it.
async fn inspect<T: Send + 'static>(group: &str, look: impl FnOnce(&BaseConsumer) -> T + Send + 'static) -> T {
    let mut config = config();
    config.set("group.id", group).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
    spawn_blocking(move || {
        look(&config.set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "10").create().unwrap())
    })
    .await
    .unwrap()
}

pub fn partitions_of(client: &BaseConsumer, topic: &str, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for partition in client.fetch_metadata(Some(topic), TIMEOUT).unwrap().topics()[0].partitions() {
        list.add_partition_offset(topic, partition.id(), offset).unwrap();
    }
    list
}

pub async fn partition_count(topic: &str) -> usize {
    let topic = topic.to_owned();
    inspect("observer", move |client| partitions_of(client, &topic, Offset::Invalid).count()).await
}

/// The addresses that the brokers advertise.
pub async fn brokers() -> Vec<(String, u16)> {
    inspect("observer", |client| {
        let metadata = client.fetch_metadata(Some("__consumer_offsets"), TIMEOUT).unwrap();
        metadata.brokers().iter().map(|broker| (broker.host().to_owned(), broker.port() as u16)).collect()
    })
    .await
}

pub async fn create_topic(name: &str, partitions: usize, settings: &[(&str, &str)]) {
    let topic = NewTopic::new(name, partitions as i32, TopicReplication::Fixed(-1));
    let topic = settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value));
    admin().create_topics([&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
    until(async || partition_count(name).await, |&count| count == partitions).await;
}

pub async fn add_partitions(name: &str, total: usize) {
    let change = rdkafka::admin::NewPartitions::new(name, total);
    admin().create_partitions([&change], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
}

/// Replaces all of a topic's own settings.
pub async fn configure_topic(name: &str, key: &str, value: &str) {
    let change = AlterConfig::new(ResourceSpecifier::Topic(name)).set(key, value);
    admin().alter_configs([&change], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
}

pub async fn delete_topics(prefix: &str) {
    let admin = admin();
    let Ok(metadata) = admin.inner().fetch_metadata(None, TIMEOUT) else { return };
    let names: Vec<_> = metadata.topics().iter().map(|topic| topic.name()).filter(|n| n.starts_with(prefix)).collect();
    if !names.is_empty() {
        admin.delete_topics(&names, &AdminOptions::new()).await.ok();
    }
}

/// Deletes the topic, and creates an empty one of the same name.
pub async fn replace_topic(name: &str, partitions: usize) {
    admin().delete_topics(&[name], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
    let topic = NewTopic::new(name, partitions as i32, TopicReplication::Fixed(-1));
    until(async || admin().create_topics([&topic], &AdminOptions::new()).await.unwrap().remove(0), Result::is_ok)
        .await
        .ok();
    until(async || partition_count(name).await, |&count| count == partitions).await;
}

/// Deletes the records of partition 0 before this offset, as retention would.
pub async fn delete_records(topic: &str, before: i64) {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Offset(before)).unwrap();
    admin().delete_records(&list, &AdminOptions::new()).await.unwrap().elements()[0].error().unwrap();
}

/// Commits an offset in partition 0 as another client would, for a group with no members.
pub async fn commit(group: &str, topic: &str, offset: i64) {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
    let commit = async || {
        let list = list.clone();
        inspect(group, move |client| client.commit(&list, rdkafka::consumer::CommitMode::Sync)).await
    };
    until(commit, Result::is_ok).await.ok();
}

/// Writes steps such as `a/1` as JSON, in order. With `has_ids`, each has its name in an `id` header.
pub async fn produce_steps(topic: &str, steps: &[impl AsRef<str>], has_ids: bool) {
    let producer: FutureProducer =
        config().set("partitioner", "murmur2_random").set("enable.idempotence", "true").create().unwrap();
    let mut deliveries = Vec::new();
    for text in steps {
        let (name, script) = text.as_ref().split_once(' ').unwrap_or((text.as_ref(), ""));
        let payload = serde_json::json!({ "name": name, "script": script }).to_string();
        let id = Header { key: if has_ids { "id" } else { "name" }, value: Some(name) };
        let record = FutureRecord::to(topic).key(name.split('/').next().unwrap()).payload(&payload);
        deliveries.push(producer.send_result(record.headers(OwnedHeaders::new().insert(id))).unwrap());
    }
    for delivery in deliveries {
        delivery.await.unwrap().unwrap();
    }
}

/// Writes a record with Java's partitioner, and returns its partition.
pub async fn produce(topic: &str, key: &str, payload: &[u8], headers: &[(&str, &[u8])]) -> i32 {
    let producer: FutureProducer = config().set("partitioner", "murmur2_random").create().unwrap();
    let headers =
        headers.iter().fold(OwnedHeaders::new(), |all, &(key, value)| all.insert(Header { key, value: Some(value) }));
    let record = FutureRecord::to(topic).key(key).payload(payload).headers(headers);
    producer.send(record, TIMEOUT).await.unwrap().partition
}

/// Everything in the topic now, in order within each partition.
pub async fn records(topic: &str) -> Vec<OwnedMessage> {
    fold(topic, Vec::new(), |records, record| records.push(record.detach())).await
}

/// Like [`records`], for a topic too large to keep.
pub async fn fold<T: Send + 'static>(topic: &str, mut state: T, visit: fn(&mut T, &BorrowedMessage<'_>)) -> T {
    let topic = topic.to_owned();
    inspect("observer", move |client| {
        let partitions = partitions_of(client, &topic, Offset::Beginning);
        client.assign(&partitions).unwrap();
        let mut unfinished = vec![true; partitions.count()];
        while unfinished.contains(&true) {
            match client.poll(TIMEOUT).expect("Kafka does not answer") {
                Ok(record) => visit(&mut state, &record),
                Err(KafkaError::PartitionEOF(partition)) => unfinished[partition as usize] = false,
                Err(error) => panic!("cannot read {topic}: {error}"),
            }
        }
        state
    })
    .await
}

/// The sum of the group's committed offsets in the topic.
pub async fn committed(group: &str, topic: &str) -> i64 {
    let topic = topic.to_owned();
    inspect(group, move |client| {
        let offsets = client.committed_offsets(partitions_of(client, &topic, Offset::Invalid), TIMEOUT).unwrap();
        offsets.elements().iter().filter_map(|partition| partition.offset().to_raw()).map(|at| at.max(0)).sum()
    })
    .await
}

/// Waits until the group has settled with this many members.
pub async fn until_members(group: &str, count: usize) {
    let describe = async || {
        let name = group.to_owned();
        inspect("observer", move |client| {
            let list = client.fetch_group_list(Some(&name), TIMEOUT).ok()?;
            list.groups().first().filter(|group| group.state() == "Stable").map(|group| group.members().len())
        })
        .await
    };
    until(describe, |&members| members == Some(count)).await;
}

/// The value of the record's last header of this name.
pub fn header<'r>(record: &'r OwnedMessage, name: &str) -> Option<&'r [u8]> {
    record.headers()?.iter().filter(|header| header.key == name).last()?.value
}

pub fn text(bytes: Option<&[u8]>) -> String {
    bytes.map_or("NULL".into(), String::from_utf8_lossy).into_owned()
}

pub fn ids(records: &[OwnedMessage]) -> Vec<String> {
    records.iter().map(|record| text(header(record, "id"))).collect()
}

/// The node that leads the partition, if a broker answers.
#[allow(dead_code, reason = "the fault run uses it")]
pub async fn leader(topic: &str, partition: usize) -> Option<i32> {
    let topic = topic.to_owned();
    inspect("observer", move |client| {
        let metadata = client.fetch_metadata(Some(&topic), TIMEOUT).ok()?;
        Some(metadata.topics().first()?.partitions().get(partition)?.leader())
    })
    .await
}

/// How many of the topic's records the group has not committed, or -1 while Kafka cannot tell.
#[allow(dead_code, reason = "the fault run uses it")]
pub async fn lag(group: &str, topic: &str) -> i64 {
    let topic = topic.to_owned();
    let lag = inspect(group, move |client| {
        let offsets = client.committed_offsets(partitions_of(client, &topic, Offset::Invalid), TIMEOUT).ok()?;
        let end = |partition| client.fetch_watermarks(&topic, partition, TIMEOUT).ok().map(|(_, end)| end);
        let lags = offsets.elements().into_iter().map(|at| Some(end(at.partition())? - at.offset().to_raw()?.max(0)));
        lags.sum::<Option<i64>>().filter(|_| offsets.count() > 0)
    });
    lag.await.unwrap_or(-1)
}

/// Writes a record with one header to partition 0, by hand: no Rust client takes a name of any bytes.
pub async fn produce_with_header_name(topic: &str, payload: &[u8], name: &[u8]) {
    let short =
        |bytes: &[u8]| [&[u8::try_from(bytes.len() * 2).ok().filter(|zigzag| *zigzag < 0x80).unwrap()], bytes].concat();
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let now = (std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64).to_be_bytes();
    // No attributes or deltas, a null key, the value, then one header with an empty value.
    let record = short(&[&[0, 0, 0, 1][..], &short(payload), &[2], &short(name), &[0]].concat());
    // No attributes or last delta, two timestamps, no producer, one record.
    let checked = [&[0; 6][..], &now, &now, &[0xff; 14], &[0, 0, 0, 1], &record].concat();
    let batch =
        [&[0; 8][..], &sized(&[&[0, 0, 0, 0, 2][..], &crc32c::crc32c(&checked).to_be_bytes(), &checked].concat())]
            .concat();
    // Produce version 3 with no client or transaction, acks=all, a timeout, one topic, one partition.
    let head =
        [&b"\0\0\0\x03\0\0\0\x01\xff\xff\xff\xff\xff\xff\0\0\x75\x30\0\0\0\x01\0"[..], &[topic.len() as u8]].concat();
    let request = sized(&[&head[..], topic.as_bytes(), &[0, 0, 0, 1, 0, 0, 0, 0], &sized(&batch)].concat());
    let store = async || {
        for broker in brokers().await {
            let mut stream = TcpStream::connect(broker).await.unwrap();
            stream.write_all(&request).await.unwrap();
            stream.read_u32().await.unwrap();
        }
        records(topic).await.len()
    };
    until(store, |&stored| stored > 0).await;
}
