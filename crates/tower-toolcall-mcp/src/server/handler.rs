use std::{collections::BTreeMap, sync::Arc};

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::Value;
use tower::ServiceExt;
use tower_toolcall::{Call, Error, Invocation, Reply, plan::Dispatcher};
use tracing::{Instrument, Span};

use super::{Identify, disconnect, key, listing::Listing, numbers::refuse_rounded, progress::Reporter, result};
use crate::TraceContext;

/// Answers `tools/list` and `tools/call`, on any transport.
#[derive(Clone)]
pub(super) struct Handler(Arc<Shared>);

struct Shared {
    dispatcher: Dispatcher,
    listings: BTreeMap<String, Listing>,
    info: ServerConfig,
    identify: Identify,
}

impl Handler {
    pub(super) fn new(dispatcher: Dispatcher, info: ServerConfig, identify: Identify) -> Self {
        let manifest = dispatcher.tools().manifest();
        let listings = manifest.iter().map(|function| (function.name().to_owned(), Listing::new(function))).collect();
        Self(Arc::new(Shared { dispatcher, listings, info, identify }))
    }

    async fn run(&self, call: Call<Invocation>, request: &RequestContext<RoleServer>) -> Result<Reply, Error> {
        let dispatcher = self.0.dispatcher.clone();
        let Some(token) = request.meta.get_progress_token() else { return dispatcher.oneshot(call).await };
        let reporter = Reporter::new(request.peer.clone(), token, call.id());
        let (call, events) = call.with_events();
        reporter.during(dispatcher.oneshot(call), events).await
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        self.0.info.clone()
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        mut request: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params("The list has one page, so no cursor is valid.", None));
        }
        let call = self.0.identify.call(&mut request)?;
        let visible = self.0.dispatcher.tools().visible_to(&call);
        let listings = self.0.listings.iter().filter(|(name, _)| visible.get(name).is_some());
        Ok(ListToolsResult {
            // What a caller sees may depend on who it is, and change at any time.
            ttl_ms: Some(0),
            cache_scope: Some(CacheScope::Private),
            ..ListToolsResult::with_all_items(listings.map(|(_, listing)| listing.tool.clone()).collect())
        })
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        mut request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        disconnect::cancels(&request);
        let (name, arguments) = (params.name, Value::Object(params.arguments.unwrap_or_default()));
        let (sent, trace) = (key::Sent::read(&request)?, TraceContext::of_request(&request));
        let call = sent.key.clone().into_iter().fold(self.0.identify.call(&mut request)?, Call::with_idempotency_key);
        if let Err(unknown) = self.0.dispatcher.tools().get_for(&name, &call) {
            return Err(ErrorData::invalid_params(unknown.message().to_owned(), None));
        }
        let listing = self.0.listings.get(&*name);
        if let Err(error) = refuse_rounded(&arguments, listing.map_or(&Value::Null, |listing| &listing.input)) {
            return Ok(result::failure(error, &call).into());
        }
        let context = call.context().clone();
        let span = trace.as_ref().map_or_else(Span::none, TraceContext::span);
        let call = trace.into_iter().fold(call, Call::with_extension);
        let running = self.run(call.map(|()| Invocation::new(name, arguments)), &request).instrument(span);
        match request.ct.run_until_cancelled(running).await {
            Some(Ok(reply)) => Ok(result::success(reply, listing.and_then(|listing| listing.output.as_ref())).into()),
            Some(Err(error)) => {
                tracing::trace!(target: "tower_toolcall::details", ?error, "a call over MCP failed");
                Ok(result::failure(sent.explain(error), &context).into())
            }
            None => Err(ErrorData::internal_error("The call was cancelled. A write that had started goes on.", None)),
        }
    }
}
