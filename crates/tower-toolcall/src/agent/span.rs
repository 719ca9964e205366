//! The span and the metrics of one run.

use tracing::field::Empty;

use super::Stop;
use crate::telemetry::{Operation, record};

pub(super) fn start(name: Option<&str>) -> Operation {
    let span = tracing::info_span!(
        "invoke_agent",
        otel.name = name.map_or_else(|| "invoke_agent".to_owned(), |name| format!("invoke_agent {name}")),
        otel.kind = "internal",
        otel.status_code = Empty,
        "gen_ai.operation.name" = "invoke_agent",
        "gen_ai.agent.name" = name,
        "error.type" = Empty,
    );
    Operation::start(span, "gen_ai.invoke_agent.duration", &[("gen_ai.agent.name", name)])
}

pub(super) fn end(operation: Operation, turns: usize, calls: usize, stop: Option<&Stop>) {
    record("gen_ai.invoke_agent.inference_calls", &operation.labels(), turns as f64);
    record("gen_ai.invoke_agent.tool_calls", &operation.labels(), calls as f64);
    operation.end(stop.map(Stop::code));
}
