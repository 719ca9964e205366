//! Spans and metrics, named as OpenTelemetry's GenAI conventions have them where they have a name.
//!
//! Every label comes from a definition or from a fixed set, never from what a model wrote.

pub(crate) mod meter;

use std::{error::Error as StdError, iter, time::Duration};

use serde_json::Value;
use tokio::time::Instant;
use tracing::{Span, field::Empty};

pub(crate) use self::meter::record;
use self::meter::{Labels, function_label};
use crate::{Call, CallContext, Definition, Error, ErrorKind, Event, Repair, Reply, Source};

/// The label of a function that does not exist, and of a call that is not a function's.
const UNKNOWN: &str = "_unknown";

/// The target of the events that may quote an argument. They are all at the level `TRACE`.
pub(crate) const DETAILS: &str = "tower_toolcall::details";

const TOOL: &str = "gen_ai.tool.name";
const ERROR: &str = "error.type";

/// One timed operation. If it is dropped before it has ended, it was cancelled.
pub(crate) struct Operation {
    pub(crate) span: Span,
    metric: &'static str,
    labels: Vec<(&'static str, String)>,
    start: Instant,
    error: Option<&'static str>,
}

impl Operation {
    pub(crate) fn start(span: Span, metric: &'static str, labels: &Labels<'_>) -> Self {
        let labels = labels.iter().filter_map(|(key, value)| Some((*key, (*value)?.to_owned()))).collect();
        Self { span, metric, labels, start: Instant::now(), error: Some("CANCELLED") }
    }

    pub(crate) fn labels(&self) -> Vec<(&'static str, Option<&str>)> {
        self.labels.iter().map(|(key, value)| (*key, Some(value.as_str()))).collect()
    }

    pub(crate) fn end(mut self, error: Option<&'static str>) {
        self.error = error;
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if let Some(error) = self.error {
            self.span.record(ERROR, error);
            if !UNFINISHED.contains(&error) {
                self.span.record("otel.status_code", "ERROR");
            }
        }
        let mut labels = self.labels();
        labels.push((ERROR, self.error));
        record(self.metric, &labels, self.start.elapsed().as_secs_f64());
        if self.metric == TOOL_DURATION {
            meter::count(CALLS, &labels);
        }
    }
}

/// The codes of work that has not failed, and continues later.
const UNFINISHED: [&str; 2] = ["IN_PROGRESS", "WAITING"];

const TOOL_DURATION: &str = "gen_ai.execute_tool.duration";
const CALLS: &str = "tower_toolcall.calls";

/// The span and the measurements of one call to a function.
pub(crate) struct Execution {
    operation: Operation,
    records_content: bool,
}

impl Execution {
    /// Gives `None` if nobody listens, so that the call's future need not be wrapped.
    #[inline]
    pub(crate) fn start(call: &Call) -> Option<Self> {
        let name = function_label(call);
        let span = tracing::info_span!(
            "execute_tool",
            otel.name = format!("execute_tool {name}"),
            otel.kind = "internal",
            otel.status_code = Empty,
            "gen_ai.operation.name" = "execute_tool",
            "gen_ai.tool.name" = name,
            "gen_ai.tool.type" = "function",
            "gen_ai.tool.call.id" = call.given_id(),
            "gen_ai.tool.call.arguments" = Empty,
            "gen_ai.tool.call.result" = Empty,
            "error.type" = Empty,
        );
        if span.is_disabled() && !cfg!(feature = "metrics") {
            return None;
        }
        let records_content = !span.is_disabled() && call.binding().is_some_and(|binding| binding.records_content);
        if records_content {
            span.record("gen_ai.tool.call.arguments", call.input().to_string());
        }
        Some(Self { operation: Operation::start(span, TOOL_DURATION, &[(TOOL, Some(name))]), records_content })
    }

    pub(crate) fn span(&self) -> &Span {
        &self.operation.span
    }

    pub(crate) fn end(self, result: &Result<Reply, Error>) {
        if let Some(reply) = result.as_ref().ok().filter(|_| self.records_content) {
            self.span().record("gen_ai.tool.call.result", reply.data().to_string());
        }
        self.operation.end(result.as_ref().err().map(|error| error.kind().code()));
    }
}

/// A call that was refused before it reached a tool. `function` is a registered name.
pub(crate) fn refused(function: Option<&str>, kind: ErrorKind) {
    let function = function.unwrap_or(UNKNOWN);
    tracing::info!(function, code = kind.code(), "call refused");
    meter::count(CALLS, &[(TOOL, Some(function)), (ERROR, Some(kind.code()))]);
}

pub(crate) fn repaired(definition: &Definition, repair: &Repair) {
    let function = definition.name();
    tracing::info!(function, repair = repair.kind().name(), path = ?masked(repair.path(), definition.parameters()), "call repaired");
    meter::count("tower_toolcall.repairs", &[(TOOL, Some(function)), ("repair", Some(repair.kind().name()))]);
}

/// `path` with `*` for all but the names in `schema`, as the keys of a map are part of the arguments.
fn masked(path: &str, schema: &Value) -> String {
    path.split('/').skip(1).flat_map(|name| ["/", if has_property(schema, name) { name } else { "*" }]).collect()
}

fn has_property(schema: &Value, name: &str) -> bool {
    match schema {
        Value::Array(members) => members.iter().any(|member| has_property(member, name)),
        Value::Object(keywords) => {
            schema["properties"].get(name).is_some() || keywords.values().any(|inner| has_property(inner, name))
        }
        _ => false,
    }
}

/// The model is told nothing of an internal error, so the host has to be.
pub(crate) fn internal_error(context: &CallContext, error: &Error) {
    const MAX_CAUSES: usize = 16;
    let causes = || iter::successors(error.source(), |cause| StdError::source(*cause)).take(MAX_CAUSES);
    let cause = || causes().map(ToString::to_string).reduce(|outer, inner| format!("{outer}: {inner}"));
    tracing::error!(
        function = function_label(context),
        id = ?context.id(),
        cause = ?cause().as_deref().unwrap_or(error.message()),
        "call failed with an internal error",
    );
}

impl CallContext {
    /// Reports, from a layer, that attempt number `attempt` has failed and that another follows after `wait`.
    ///
    /// The retry is logged, counted and sent as an [`Event::Retrying`]. Any text that the attempt streamed is
    /// retracted.
    pub fn report_retry(&self, attempt: u32, wait: Duration, cause: ErrorKind) {
        let function = function_label(self);
        tracing::debug!(function, attempt, ?wait, code = cause.code(), "retrying");
        meter::count("tower_toolcall.retries", &[(TOOL, Some(function)), (ERROR, Some(cause.code()))]);
        self.settle_text("");
        let name = self.function().map(|function| function.name().to_owned());
        self.notify(|| Event::Retrying { id: self.id().to_owned(), name, attempt, cause, wait });
    }

    /// Logs and counts, from a layer, that the call failed with `cause` and is answered from `source`.
    pub fn report_degraded(&self, source: Source, cause: ErrorKind) {
        let (function, source) = (function_label(self), if source == Source::Fallback { "fallback" } else { "stale" });
        tracing::debug!(function, source, code = cause.code(), "gave a degraded answer");
        meter::count(
            "tower_toolcall.fallbacks",
            &[(TOOL, Some(function)), ("source", Some(source)), (ERROR, Some(cause.code()))],
        );
    }

    /// Logs and counts, from a layer, that this call's job has ended, with `error` if it failed.
    pub fn report_job_ended(&self, error: Option<ErrorKind>) {
        let (function, error) = (function_label(self), error.map(|kind| kind.code()));
        tracing::info!(function, error, "job ended");
        meter::count("tower_toolcall.jobs", &[(TOOL, Some(function)), (ERROR, error)]);
    }
}
