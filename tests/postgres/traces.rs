//! One trace from `enqueue` through the relay and each retry to the handler, and the spans that `oncebox relay` exports.

use axum::Router;
use axum::body::Bytes;
use oncebox::{Entry, Outbox};
use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use prost::Message;
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::kafka::{self, header, text};
use crate::support::process::{child_role, this_test_as};
use crate::support::world::World;
use crate::support::{assert_mentions, hook, until};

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

#[tokio::test]
async fn the_relay_command_exports_its_spans_by_otlp_and_the_last_ones_when_it_stops() {
    let (world, (sender, exports)) = (World::new().await, std::sync::mpsc::channel());
    let collect = async move |body: Bytes| sender.send(ExportTraceServiceRequest::decode(body).unwrap()).unwrap();
    let (url, _collector) = hook::serve(Router::new().route("/v1/traces", axum::routing::post(collect))).await;
    let (trace, parent) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
    let entries = [Entry::new(&1).header("traceparent", format!("00-{trace}-{parent}-01")), Entry::new(&2)];
    Outbox::json(&world.topic).unwrap().enqueue_all(&mut world.connect().await, entries).await.unwrap();

    let mut command = world.command("relay");
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &url)
        .env("OTEL_BSP_SCHEDULE_DELAY", "600000")
        .env("NO_PROXY", "127.0.0.1");
    let relay = world.start(command.env("RUST_LOG", "warn"));
    world.until_outbox_is_empty().await;
    relay.terminate().await;
    let exported = exports.try_recv().unwrap().resource_spans.remove(0);
    assert_mentions(format!("{:?}", exported.resource), &["oncebox-relay"]);
    let [span] = &exported.scope_spans[0].spans[..] else { panic!("{exported:?}") };
    assert_eq!(span.name, format!("send {}", world.topic));
    assert_eq!([&span.trace_id, &span.parent_span_id].map(hex::encode), [trace, parent]);

    let relay = world.start(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://a:s3cret@ no url"));
    world.enqueue(["a/1"]).await;
    world.until_outbox_is_empty().await;
    let log = relay.terminate().await;
    assert!(log.contains("OTEL_EXPORTER_OTLP_ENDPOINT must be") && !log.contains("s3cret"), "{log}");
}
