//! A program that has used Kafka ends with its own exit code, whatever its other threads are doing.

use std::sync::Barrier;

use oncebox::operator::Operator;

use crate::support::assert_mentions;
use crate::support::process::{Process, child_role, this_test_as};
use crate::support::world::quick_settings;

const BUSY_THREADS: usize = 4;

/// librdkafka's threads call OpenSSL only now and then, so a crash would show once in a thousand exits. These threads
/// stand in for them, and call it all the time.
fn keep_openssl_busy() {
    static STARTED: Barrier = Barrier::new(BUSY_THREADS + 1);
    for _ in 0..BUSY_THREADS {
        std::thread::spawn(|| {
            let mut connector = openssl::ssl::SslConnector::builder(openssl::ssl::SslMethod::tls_client());
            STARTED.wait();
            while connector.is_ok() {
                connector = openssl::ssl::SslConnector::builder(openssl::ssl::SslMethod::tls_client());
            }
            std::process::abort();
        });
    }
    STARTED.wait();
}

#[tokio::test]
async fn a_program_exits_cleanly_while_other_threads_are_inside_openssl() {
    if child_role().is_some() {
        // Kafka's client must be the first to use OpenSSL here, so no pool or registry client comes before it.
        let operator = Operator::new(&quick_settings().build().unwrap());
        let needs = operator.needs_of_producer(&["no-such-topic"]).unwrap();
        assert_eq!(operator.missing_topics(&needs).await.unwrap(), ["no-such-topic"]);
        return keep_openssl_busy();
    }
    for _ in 0..3 {
        assert_mentions(Process::start(&mut this_test_as("exiting")).succeeds().await, &["1 passed"]);
    }
}
