//! This module sends logs to standard error, so that standard output has only a command's result. For `oncebox relay`
//! it also exports spans by OTLP, if OpenTelemetry's standard variables name a collector.

use std::io::IsTerminal;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{FilterExt, LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use super::stop::Stop;

const SPAN_TARGET: &str = "oncebox::trace";

/// Dropping it exports the last spans.
pub struct Telemetry(Option<SdkTracerProvider>);

pub fn start(may_export_spans: bool) -> Result<Telemetry, Stop> {
    let provider = if may_export_spans { span_provider()? } else { None };
    let only_spans = || Targets::new().with_target(SPAN_TARGET, LevelFilter::INFO);
    let spans = provider.as_ref().map(|it| tracing_opentelemetry::layer().with_tracer(it.tracer("oncebox")));
    let levels = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry()
        .with(logs.with_filter(levels.and(only_spans().not())))
        .with(spans.map(|spans| spans.with_filter(only_spans())))
        .init();
    Ok(Telemetry(provider))
}

fn span_provider() -> Result<Option<SdkTracerProvider>, Stop> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let setting = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    if setting("ENDPOINT").is_none() {
        return Ok(None);
    }
    if setting("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
        // The variables are often set for a whole cluster, and publishing matters more than its spans.
        eprintln!(
            "warning: no spans are exported: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, usually on port 4318"
        );
        return Ok(None);
    }
    // The exporter's error would quote the URL, which may hold a password.
    let exporter = SpanExporter::builder().with_http().build().map_err(|_| {
        let hint =
            "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as http://collector:4318, and there is no compression";
        Stop::Error(format!("cannot export spans: {hint}"))
    })?;
    let service = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| "oncebox-relay".to_owned());
    let resource = Resource::builder().with_service_name(service).build();
    Ok(Some(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build()))
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(SdkTracerProvider::shutdown) {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}
