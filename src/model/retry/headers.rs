//! Writes and reads the headers of retry and DLT records.
//!
//! They are Spring Kafka's, byte for byte, so that its listeners and tools can read our records and we can read theirs.
//! A hop is one forwarding of a record to a retry topic or the DLT.

use std::time::Duration;

use crate::model::queue::{Phase, Progress};
use crate::model::text::sanitize;
use crate::{Header, Record};

const ATTEMPTS: &str = "retry_topic-attempts";
const DUE_AT: &str = "retry_topic-backoff-timestamp";
const FIRST_TIMESTAMP: &str = "retry_topic-original-timestamp";
const GROUP: &str = "kafka_dlt-original-consumer-group";
/// `@RetryableTopic` uses the first prefix on every hop, a plain recoverer the second.
const PREFIXES: [&str; 2] = ["kafka_", "kafka_dlt-"];

/// The record's own headers, then ours. Those of earlier hops are dropped, so the set never grows.
pub(crate) fn for_next_hop(record: &Record, group: &str, progress: &Progress, due_ms: i64) -> Vec<Header> {
    let mut headers: Vec<_> = record.headers.iter().filter(|header| !is_about_a_hop(&header.name)).cloned().collect();
    let first_timestamp = record.timestamp_ms.unwrap_or(due_ms);
    headers.extend([
        Header::new(ATTEMPTS, (progress.attempts + 1).to_be_bytes()),
        Header::new(DUE_AT, shortest_bytes(due_ms)),
        Header::new(FIRST_TIMESTAMP, shortest_bytes(first_timestamp)),
        Header::new(GROUP, group),
    ]);
    let class = format!("oncebox.{}", progress.cause.map_or("retry", |cause| cause.name()));
    for prefix in if progress.phase == Phase::DltHandler { &PREFIXES[..] } else { &PREFIXES[..1] } {
        headers.extend([
            Header::new(format!("{prefix}original-topic"), &*record.topic),
            Header::new(format!("{prefix}original-partition"), record.partition.to_be_bytes()),
            Header::new(format!("{prefix}original-offset"), record.offset.to_be_bytes()),
            Header::new(format!("{prefix}original-timestamp"), first_timestamp.to_be_bytes()),
            Header::new(format!("{prefix}exception-fqcn"), &*class),
            Header::new(format!("{prefix}exception-message"), progress.error.as_deref().unwrap_or_default()),
        ]);
    }
    headers
}

fn is_about_a_hop(name: &str) -> bool {
    let mut unprefixed = PREFIXES.iter().filter_map(|prefix| name.strip_prefix(prefix));
    [ATTEMPTS, DUE_AT, FIRST_TIMESTAMP].contains(&name)
        || unprefixed
            .any(|rest| ["original-", "exception-", "key-exception-"].iter().any(|kind| rest.starts_with(kind)))
}

/// How long a retry record has yet to wait. No header or clock can stretch that past `delay`.
pub(crate) fn remaining_wait(record: &Record, delay: Duration, now_ms: i64) -> Duration {
    let Some(due_ms) = record.header(DUE_AT).and_then(integer) else { return Duration::ZERO };
    let millis_until = |time: i64| Duration::from_millis(time.saturating_sub(now_ms).try_into().unwrap_or(0));
    let delay_ms = i64::try_from(delay.as_millis()).unwrap_or(i64::MAX);
    let latest = record.timestamp_ms.map_or(delay, |written| millis_until(written.saturating_add(delay_ms)));
    millis_until(due_ms).min(latest).min(delay)
}

/// Gives a retry or DLT record the partition, offset and timestamp of its original. Returns `false` if its headers
/// do not name them.
pub(crate) fn restore_origin(record: &mut Record) -> bool {
    let number = |name| original(record, name).and_then(integer);
    let partition = number("original-partition").and_then(|partition| partition.try_into().ok());
    let (Some(partition), Some(offset)) = (partition, number("original-offset")) else { return false };
    record.timestamp_ms = number("original-timestamp").or(record.timestamp_ms);
    (record.partition, record.offset) = (partition, offset);
    true
}

/// Whether oncebox wrote this retry or DLT record, after storing its message.
pub(crate) fn is_ours(record: &Record) -> bool {
    record.header("kafka_exception-fqcn").is_some_and(|class| class.starts_with(b"oncebox."))
}

/// The error with which another program gave the record up.
pub(crate) fn last_error(record: &Record) -> Option<String> {
    let message = PREFIXES.iter().rev().find_map(|prefix| record.header(&format!("{prefix}exception-message")))?;
    Some(sanitize(&String::from_utf8_lossy(message)))
}

/// The topic and the consumer that a retry or DLT record of ours came from.
pub(crate) fn origin(headers: &[Header]) -> Option<(String, String)> {
    let text =
        |name: &str| Some(sanitize(str::from_utf8(headers.iter().find(|header| header.name == name)?.value()?).ok()?));
    text("kafka_original-topic").zip(text(GROUP))
}

/// How often the handler had failed when one of our records was sent on its hop, and with which error.
pub(crate) fn failure(headers: &[Header]) -> (u32, String) {
    let value = |name: &str| headers.iter().find(|header| header.name == name).and_then(Header::value);
    let next_attempt = value(ATTEMPTS).and_then(integer).and_then(|number| u32::try_from(number).ok());
    let error = String::from_utf8_lossy(value("kafka_exception-message").unwrap_or_default());
    (next_attempt.unwrap_or_default().saturating_sub(1), sanitize(&error))
}

/// Later hops append, so the first header is the original.
fn original<'r>(record: &'r Record, name: &str) -> Option<&'r [u8]> {
    let with_prefix = |prefix| record.headers.iter().find(|header| header.name.strip_prefix(prefix) == Some(name));
    PREFIXES.into_iter().find_map(with_prefix)?.value()
}

/// Java's `BigInteger.toByteArray`: two's complement, big-endian, no byte to spare.
fn shortest_bytes(value: i64) -> Vec<u8> {
    let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
    value.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}

fn integer(bytes: &[u8]) -> Option<i64> {
    let (first, rest) = bytes.split_first().filter(|_| bytes.len() <= size_of::<i64>())?;
    Some(rest.iter().fold(first.cast_signed().into(), |value: i64, &byte| value << 8 | i64::from(byte)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Cause, in_little_memory};

    const NOW: i64 = 1_700_000_000_000;

    fn record(headers: Vec<Header>) -> Record {
        Record {
            topic: "orders".into(),
            partition: 3,
            offset: 9,
            timestamp_ms: Some(NOW),
            key: None,
            payload: None,
            headers,
        }
    }

    #[test]
    fn the_first_retry_has_springs_bytes() {
        let progress = Progress { attempts: 1, error: Some("boom".into()), ..Progress::default() };
        let retry = record(for_next_hop(&record(vec![]), "billing", &progress, NOW));
        assert_eq!(retry.header(ATTEMPTS), Some(&[0, 0, 0, 2][..]));
        assert_eq!(retry.header(DUE_AT), Some(&[0x01, 0x8b, 0xcf, 0xe5, 0x68, 0x00][..]));
        assert_eq!(retry.header("kafka_original-partition"), Some(&[0, 0, 0, 3][..]));
        assert_eq!(retry.header("kafka_original-topic"), Some(&b"orders"[..]));
        assert_eq!(last_error(&retry).as_deref(), Some("boom"));
    }

    #[test]
    fn later_hops_replace_our_headers_and_keep_the_users_and_the_origin() {
        let dead = Progress { phase: Phase::DltHandler, cause: Some(Cause::Permanent), ..Progress::default() };
        let once = for_next_hop(&record(vec![Header::new("tenant", "acme")]), "billing", &dead, NOW);
        let mut read_back = Record { partition: 0, offset: 0, timestamp_ms: None, ..record(once.clone()) };
        assert!(restore_origin(&mut read_back));
        assert_eq!(for_next_hop(&read_back, "billing", &dead, NOW), once);
        assert_eq!(once[0], Header::new("tenant", "acme"));
    }

    #[test]
    fn a_record_waits_until_it_is_due_but_never_past_its_tiers_delay() {
        let wait = |due_ms, now_ms| {
            let record = record(vec![Header::new(DUE_AT, [1]), Header::new(DUE_AT, shortest_bytes(due_ms))]);
            remaining_wait(&record, Duration::from_secs(5), now_ms).as_millis()
        };
        assert_eq!([wait(NOW + 700, NOW), wait(NOW - 1, NOW), wait(i64::MAX, NOW + 1000)], [700, 0, 4000]);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn integers_survive_their_shortest_form(value: i64, shift in 0..64) {
            let (value, bytes) = (value >> shift, shortest_bytes(value >> shift));
            prop_assert_eq!(integer(&bytes), Some(value));
            prop_assert_ne!(integer(&bytes[1..]), Some(value));
        }

        #[test]
        fn arbitrary_headers_cannot_panic_or_stretch_a_wait(
            values in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..12), 5),
            timestamp_ms: Option<i64>,
        ) {
            let names = [DUE_AT, "kafka_original-partition", "kafka_dlt-original-offset", "kafka_original-timestamp", "kafka_exception-message"];
            let headers = names.into_iter().zip(values).map(|(name, value)| Header::new(name, value)).collect();
            let mut record = Record { timestamp_ms, ..record(headers) };
            prop_assert!(in_little_memory(|| remaining_wait(&record, Duration::from_secs(5), NOW)) <= Duration::from_secs(5));
            prop_assert!(in_little_memory(|| restore_origin(&mut record)) || (record.partition, record.offset) == (3, 9));
            prop_assert!(!in_little_memory(|| last_error(&record)).unwrap().contains(char::is_control));
            in_little_memory(|| for_next_hop(&record, "billing", &Progress::default(), NOW));
        }
    }
}
