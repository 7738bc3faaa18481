//! One trace from `enqueue` through the relay and each retry to the handler.

use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::kafka::{self, header, text};
use crate::support::process::{child_role, this_test_as};
use crate::support::until;
use crate::support::world::World;

#[tokio::test]
async fn a_trace_continues_through_the_relay_and_each_retry() {
    // The subscriber is global, so the test needs a process of its own.
    if child_role().is_none() {
        crate::support::process::Process::start(&mut this_test_as("traced")).succeeds().await;
        return;
    }
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();

    let world = World::new().await;
    let _consumer = world.consume(world.settings()).await;
    world.enqueue(["a/1 fails-twice"]).instrument(tracing::info_span!("request")).await;
    world.until_effects(1).await;
    let spans = async || exporter.get_finished_spans().unwrap();
    let count = |spans: &[SpanData], operation| spans.iter().filter(|span| span.name.starts_with(operation)).count();
    let spans = until(spans, |spans| count(spans, "process ") == 3 && count(spans, "send ") == 3).await;

    let named = |name: String| spans.iter().filter(|span| span.name == name).collect::<Vec<_>>();
    let (request, create) = (named("request".to_owned())[0], named(format!("create {}", world.topic))[0]);
    assert_eq!(create.parent_span_id, request.span_context.span_id());
    let attempts = named(format!("process {}", world.topic));
    let sends = [world.topic.clone(), world.retry_topic(0), world.retry_topic(1)]
        .map(|topic| named(format!("send {topic}"))[0]);
    for span in attempts.iter().chain(&sends) {
        assert_eq!(
            (span.span_context.trace_id(), span.parent_span_id),
            (request.span_context.trace_id(), create.span_context.span_id())
        );
    }
    assert_eq!(
        attempts.iter().map(|span| span.status == Status::error("a/1 failed")).collect::<Vec<_>>(),
        [true, true, false]
    );
    let attribute =
        |key| attempts[2].attributes.iter().find(|pair| pair.key.as_str() == key).unwrap().value.to_string();
    let keys =
        ["messaging.system", "messaging.operation.type", "messaging.message.id", "messaging.consumer.group.name"];
    assert_eq!(keys.map(attribute), ["kafka", "process", "a/1", &world.name]);
    let traceparent = format!("00-{}-{}-01", create.span_context.trace_id(), create.span_context.span_id());
    assert_eq!(text(header(&kafka::records(&world.retry_topic(1)).await[0], "traceparent")), traceparent);
}
