//! Logs, traces and metrics.

use std::{
    env,
    io::{self, Write},
    time::Duration,
};

use anyhow::Context;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::Level;
use tracing_subscriber::{
    Layer,
    filter::{FilterExt, Targets, filter_fn},
    fmt,
    prelude::*,
};

use crate::{cli::LogFormat, secrets};

const FOR_A_SERVER: &str = "warn,toolcall=info,tower_toolcall=info";
/// What a source's process prints is often the only word on why it did not start.
const FOR_A_COMMAND: &str = "error,toolcall::sources::process=info";

/// In seconds.
const BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

/// Sends the last spans when it is dropped.
pub struct Traces(Option<SdkTracerProvider>);

impl Drop for Traces {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(SdkTracerProvider::shutdown) {
            tracing::warn!(%error, "the last traces were not sent");
        }
    }
}

/// Starts the log, and traces if OpenTelemetry's variables name a collector. Call it outside the runtime.
pub fn start(format: LogFormat, is_a_server: bool) -> anyhow::Result<Traces> {
    let usual = if is_a_server { FOR_A_SERVER } else { FOR_A_COMMAND };
    // Under `wrap` the variable may be meant for the server, in a form that only it knows.
    let asked = variable("RUST_LOG").and_then(|levels| levels.parse::<Targets>().ok());
    let levels = asked.map_or_else(|| usual.parse(), Ok)?;
    let log = fmt::layer().with_writer(|| RedactedStderr);
    let log = match format {
        LogFormat::Text => log.boxed(),
        LogFormat::Json => log.json().flatten_event(true).boxed(),
    };
    let provider = provider()?;
    // Events stay out of traces, where nothing would redact them. Spans stay out of the log, so that without a
    // collector a call makes none.
    let spans = Targets::new().with_target("tower_toolcall", Level::INFO).and(filter_fn(|meta| meta.is_span()));
    let traces =
        provider.as_ref().map(|provider| tracing_opentelemetry::layer().with_tracer(provider.tracer("toolcall")));
    tracing_subscriber::registry()
        .with(log.with_filter(levels.and(filter_fn(|meta| meta.is_event()))))
        .with(traces.map(|traces| traces.with_filter(spans)))
        .try_init()?;
    Ok(Traces(provider))
}

fn provider() -> anyhow::Result<Option<SdkTracerProvider>> {
    if variable("OTEL_EXPORTER_OTLP_ENDPOINT").or_else(|| variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_none() {
        return Ok(None);
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build().context("cannot export traces")?;
    let name = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| "toolcall".to_owned());
    let resource = Resource::builder().with_service_name(name).build();
    Ok(Some(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build()))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Starts to collect metrics, and gives what renders them.
pub fn collect_metrics() -> anyhow::Result<PrometheusHandle> {
    let metrics = PrometheusBuilder::new().with_recommended_naming(true).set_buckets(&BUCKETS)?.install_recorder()?;
    let kept = metrics.clone();
    // Without this, samples pile up until somebody scrapes them.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            kept.run_upkeep();
        }
    });
    Ok(metrics)
}

/// The log writes each event in one piece, so no secret is split between two writes.
struct RedactedStderr;

impl Write for RedactedStderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // A log that nobody reads any more is no reason to fail a call.
        let _ = io::stderr().write_all(secrets::redact(&String::from_utf8_lossy(event)).as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
