//! W3C trace context, which MCP carries in a request's `_meta`.

use serde_json::Value;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";

/// The length up to which the W3C asks that a `tracestate` be passed on.
const MAX_STATE_LEN: usize = 512;

/// The W3C trace context of a call, which travels as one of the call's extensions.
///
/// A [`Server`](crate::Server) attaches the one that its client sent, and a [`Client`](crate::Client) sends the one that it
/// finds. With the feature `opentelemetry` they also join their spans to it, and a call needs no such extension.
///
/// ```
/// use tower_toolcall::Call;
/// use tower_toolcall_mcp::TraceContext;
///
/// let trace = TraceContext::new("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01").unwrap();
/// let call = Call::new(()).with_extension(trace.with_state("shop=7"));
/// assert_eq!(call.extension::<TraceContext>().unwrap().state(), Some("shop=7"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TraceContext {
    trace_id: u128,
    parent_id: u64,
    flags: u8,
    state: Option<String>,
}

impl TraceContext {
    /// Parses a `traceparent`, or returns `None` if it is not valid.
    pub fn new(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.trim().split('-');
        let mut hex = |len| {
            let field = fields.next().filter(|field| field.len() == len)?;
            u128::from_str_radix(field, 16).ok().filter(|_| field.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        let (version, trace_id, parent_id, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)? as u8);
        // A later version may have more fields.
        let is_valid = version != 0xff && trace_id != 0 && parent_id != 0 && (version > 0 || fields.next().is_none());
        is_valid.then_some(Self { trace_id, parent_id, flags, state: None })
    }

    /// Adds a `tracestate`, unless it is empty, is not printable ASCII or has over 512 characters.
    #[must_use]
    pub fn with_state(self, tracestate: &str) -> Self {
        let is_usable = (1..=MAX_STATE_LEN).contains(&tracestate.len())
            && tracestate.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        Self { state: is_usable.then(|| tracestate.to_owned()), ..self }
    }

    /// Returns the `traceparent`.
    pub fn parent(&self) -> String {
        format!("00-{:032x}-{:016x}-{:02x}", self.trace_id, self.parent_id, self.flags)
    }

    /// Returns the `tracestate`, if there is one.
    pub fn state(&self) -> Option<&str> {
        self.state.as_deref()
    }
}

#[cfg(feature = "client")]
impl TraceContext {
    /// That of the current span if it is exported, and otherwise the call's.
    pub(crate) fn of_call(call: &tower_toolcall::CallContext) -> Option<Self> {
        #[cfg(feature = "opentelemetry")]
        {
            use opentelemetry::trace::TraceContextExt;
            use tracing_opentelemetry::OpenTelemetrySpanExt;

            let span = tracing::Span::current().context().span().span_context().clone();
            if let Some(trace) =
                Self::new(&format!("00-{}-{}-{:02x}", span.trace_id(), span.span_id(), span.trace_flags()))
            {
                return Some(trace.with_state(&span.trace_state().header()));
            }
        }
        call.extension().cloned()
    }

    pub(crate) fn write_to(self, meta: &mut Value) {
        meta[PARENT] = self.parent().into();
        if let Some(state) = self.state {
            meta[STATE] = state.into();
        }
    }
}

#[cfg(feature = "server")]
impl TraceContext {
    /// The one in a request's `_meta`, or else in the headers of its HTTP request. One that is not valid is passed over.
    pub(crate) fn of_request(request: &rmcp::service::RequestContext<rmcp::RoleServer>) -> Option<Self> {
        let read =
            |parent: Option<&str>, state: Option<&str>| Some(Self::new(parent?)?.with_state(state.unwrap_or_default()));
        let in_meta = |key| request.meta.get(key).and_then(Value::as_str);
        let in_header = |name| request.extensions.get::<http::request::Parts>()?.headers.get(name)?.to_str().ok();
        read(in_meta(PARENT), in_meta(STATE)).or_else(|| read(in_header(PARENT), in_header(STATE)))
    }

    /// A span for serving a call of this trace.
    pub(crate) fn span(&self) -> tracing::Span {
        let span = tracing::info_span!("tools/call", otel.kind = "server", traceparent = self.parent());
        #[cfg(feature = "opentelemetry")]
        {
            use opentelemetry::{
                Context,
                trace::{SpanContext, TraceContextExt, TraceFlags},
            };
            use tracing_opentelemetry::OpenTelemetrySpanExt;

            let state = self.state().and_then(|state| state.parse().ok()).unwrap_or_default();
            let parent =
                SpanContext::new(self.trace_id.into(), self.parent_id.into(), TraceFlags::new(self.flags), true, state);
            // It fails only if no span is exported.
            let _ = span.set_parent(Context::new().with_remote_span_context(parent));
        }
        span
    }
}
