//! This module sends logs to standard error, so that standard output has only a command's result. For `oncebox relay`
//! it also exports spans by OTLP, if OpenTelemetry's standard variables name a collector.

use std::io::IsTerminal;

use opentelemetry::Key;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{FilterExt, LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

const SPAN_TARGET: &str = "oncebox::trace";

/// Dropping it exports the last spans.
pub struct Telemetry(Option<SdkTracerProvider>);

pub fn start(may_export_spans: bool) -> Telemetry {
    let (provider, mistake) = match may_export_spans.then(span_provider).flatten().transpose() {
        Ok(provider) => (provider, None),
        Err(mistake) => (None, Some(mistake)),
    };
    let only_spans = || Targets::new().with_target(SPAN_TARGET, LevelFilter::INFO);
    let spans = provider.as_ref().map(|it| tracing_opentelemetry::layer().with_tracer(it.tracer("oncebox")));
    let levels = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry()
        .with(logs.with_filter(levels.and(only_spans().not())))
        .with(spans.map(|spans| spans.with_filter(only_spans())))
        .init();
    // The variables are often set for a whole cluster, and publishing matters more than its spans.
    mistake.inspect(|mistake| tracing::warn!("no spans are exported: {mistake}"));
    Telemetry(provider)
}

/// `None` if no export is wanted.
fn span_provider() -> Option<Result<SdkTracerProvider, &'static str>> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let is = |name, value: &str| variable(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
    let setting = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    if setting("ENDPOINT").is_none() || is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return None;
    }
    if setting("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
        return Some(Err("set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, which a collector takes on port 4318"));
    }
    // The exporter's error would quote the URL, which may hold a password.
    let Ok(exporter) = SpanExporter::builder().with_http().build() else {
        return Some(Err(
            "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as http://collector:4318, with no compression",
        ));
    };
    let named = Resource::builder().build().get(&Key::new("service.name"));
    let resource = match named.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        true => Resource::builder(),
        false => Resource::builder().with_service_name("oncebox-relay"),
    };
    Some(Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build()))
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(SdkTracerProvider::shutdown) {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}
