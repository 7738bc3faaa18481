//! Makes spans with OpenTelemetry's messaging names, and joins them by the W3C `traceparent` header.
//!
//! The header is written once, by `enqueue`. Each send and each attempt is a child of that span.

use tracing::Span;

use crate::model::header::Header;

#[cfg(feature = "opentelemetry")]
mod propagation {
    use std::collections::HashMap;

    use opentelemetry::propagation::TextMapPropagator;
    use opentelemetry_sdk::propagation::TraceContextPropagator;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    use super::*;

    const NAMES: [&str; 2] = ["traceparent", "tracestate"];

    pub(super) fn is_traced(headers: &[Header]) -> bool {
        headers.iter().any(|header| header.name == NAMES[0])
    }

    pub(super) fn inject(span: &Span, headers: &mut Vec<Header>) {
        let mut fields = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.context(), &mut fields);
        headers.extend(
            fields.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| Header::new(name, value)),
        );
    }

    #[cfg(feature = "kafka")]
    pub(super) fn adopt(span: &Span, headers: &[Header]) {
        let field = |header: &Header| Some((header.name.clone(), str::from_utf8(header.value()?).ok()?.to_owned()));
        let fields: HashMap<_, _> =
            headers.iter().filter(|header| NAMES.contains(&&*header.name)).filter_map(field).collect();
        span.set_parent(TraceContextPropagator::new().extract(&fields)).ok();
    }
}

/// Without the feature, a `traceparent` that the caller sets travels like any other header.
#[cfg(not(feature = "opentelemetry"))]
#[allow(dead_code, clippy::ptr_arg, reason = "the same signatures as with the feature")]
mod propagation {
    use super::*;

    pub(super) fn is_traced(_: &[Header]) -> bool {
        true
    }

    pub(super) fn inject(_: &Span, _: &mut Vec<Header>) {}

    pub(super) fn adopt(_: &Span, _: &[Header]) {}
}

/// `tracing` keeps each span's name in the binary, so OpenTelemetry's goes in a field.
macro_rules! span {
    ($operation:literal, $kind:literal, $topic:expr, $id:expr $(, $($field:tt)+)?) => {
        if cfg!(feature = "opentelemetry") {
            tracing::info_span!(
                target: "oncebox::trace",
                $operation,
                otel.name = format_args!("{} {}", $operation, $topic),
                otel.kind = $kind,
                otel.status_description = tracing::field::Empty,
                messaging.system = "kafka",
                messaging.operation.name = $operation,
                "messaging.operation.type" = $operation,
                messaging.destination.name = $topic,
                messaging.message.id = $id,
                $($($field)+)?
            )
        } else {
            Span::none()
        }
    };
}

/// Marks the making of an event, and writes its trace into its headers.
pub(crate) fn create(topic: &str, id: &str, headers: &mut Vec<Header>) {
    if !propagation::is_traced(headers) {
        propagation::inject(&span!("create", "producer", topic, id), headers);
    }
}

/// Lasts until Kafka answers. An event with no trace gets no span.
#[cfg(feature = "kafka")]
pub(crate) fn send(topic: &str, id: &str, headers: &[Header]) -> Option<Span> {
    let span =
        propagation::is_traced(headers).then(|| span!("send", "client", topic, id)).filter(|it| !it.is_disabled())?;
    propagation::adopt(&span, headers);
    Some(span)
}

/// One attempt of a handler or a DLT handler. A record with no trace gets no span.
#[cfg(feature = "kafka")]
pub(crate) fn process(consumer: &str, id: &str, record: &crate::Record) -> Span {
    if !propagation::is_traced(&record.headers) {
        return Span::none();
    }
    let span = span!(
        "process",
        "consumer",
        record.topic(),
        id,
        messaging.consumer.group.name = consumer,
        messaging.destination.partition.id = %record.partition,
        messaging.kafka.offset = record.offset,
    );
    propagation::adopt(&span, &record.headers);
    span
}

#[cfg(feature = "kafka")]
pub(crate) fn fail(span: &Span, error: &str) {
    span.record("otel.status_description", error);
}
