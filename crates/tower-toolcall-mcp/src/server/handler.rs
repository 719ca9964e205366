use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams, RequestId,
        ServerConfig, SubscriptionFilter,
    },
    service::{RequestContext, SubscriptionContext},
};
use serde::Deserialize;
use serde_json::Value;
use tower::ServiceExt;
use tower_toolcall::{Call, Catalogue, Error, Invocation, Reply, Search, Tools, plan::Dispatcher};
use tracing::{Instrument, Span};

use super::{
    Aliases, Identify, Server,
    awaited::Awaited,
    changes::ListWatch,
    disconnect, key,
    listing::{Listing, Listings},
    numbers::refuse_rounded,
    pages::page,
    progress::Reporter,
    result,
};
use crate::TraceContext;

/// Answers `tools/list`, `tools/call` and `subscriptions/listen`, on any transport.
#[derive(Clone)]
pub(super) struct Handler(Arc<Shared>);

struct Shared {
    dispatcher: Dispatcher,
    listings: Listings,
    searching: Option<Searching>,
    info: ServerConfig,
    identify: Identify,
    aliases: Aliases,
    page_size: usize,
    awaited: Awaited,
}

/// The fixed few functions that are listed in place of all the others.
struct Searching {
    search: Search,
    tools: Tools,
    listings: Listings,
}

impl Handler {
    pub(super) fn new(server: &Server) -> Self {
        let Server { dispatcher, search, mut info, identify, aliases, page_size, .. } = server.clone();
        if let Some(tools) = info.capabilities.tools.as_mut() {
            tools.list_changed = changing(&dispatcher, search.is_some()).map(|_| true);
        }
        let searching = search.map(|search| {
            let tools = search.tools(dispatcher.catalogue().cloned().unwrap_or_else(|| dispatcher.tools().into()));
            Searching { search, tools, listings: Listings::default() }
        });
        Self(Arc::new(Shared {
            dispatcher,
            listings: Listings::default(),
            searching,
            info,
            identify,
            aliases,
            page_size,
            awaited: Awaited::default(),
        }))
    }

    pub(super) fn awaited(&self) -> &Awaited {
        &self.0.awaited
    }

    /// Takes note of `notifications/cancelled` over HTTP, which rmcp drops where there is no session.
    pub(super) fn notice(&self, message: &[u8], extensions: http::Extensions) -> Option<()> {
        let message: Value = serde_json::from_slice(message).ok()?;
        let request = (message["method"] == "notifications/cancelled").then(|| &message["params"]["requestId"])?;
        let sender = self.0.identify.call_with(extensions).ok()?;
        self.0.awaited.give_up(sender.caller(), &RequestId::deserialize(request).ok()?);
        Some(())
    }

    /// Follows the list of `caller`, if that can change.
    pub(super) fn watch(&self, caller: Call<()>) -> Option<ListWatch> {
        Some(ListWatch::new(changing(&self.0.dispatcher, self.0.searching.is_some())?, caller))
    }

    /// Finds where a call goes, and checks what only this server can. The outer error is one of the protocol.
    fn route(&self, asked: Invocation, call: &Call<()>) -> Result<Result<Routed, Error>, ErrorData> {
        let dispatcher = self.0.dispatcher.snapshot();
        let unknown = |error: Error| ErrorData::invalid_params(error.message().to_owned(), None);
        let fixed = self.0.searching.as_ref().filter(|searching| searching.tools.get(asked.name()).is_some());
        let Some(Searching { search, tools, listings }) = fixed else {
            dispatcher.tools().get_for(asked.name(), call).map_err(unknown)?;
            return Ok(Routed::to(dispatcher, &self.0.listings, asked, call));
        };
        Ok(search.unwrap_call(&dispatcher.tools(), &asked, call).and_then(|real| match real {
            // A model that has been told to wrap its calls may wrap the search too.
            Some(real) if tools.get(real.name()).is_some() => Routed::to(tools.clone().into(), listings, real, call)
                .map(|routed| Routed { is_wrapped: true, ..routed }),
            // The name is an argument here, so a wrong one is for the model to correct.
            Some(real) => {
                Routed::to(dispatcher, &self.0.listings, real, call).map(|routed| Routed { is_wrapped: true, ..routed })
            }
            None => Routed::to(tools.clone().into(), listings, asked, call),
        }))
    }
}

/// The catalogue behind a list that can change.
fn changing(dispatcher: &Dispatcher, has_search: bool) -> Option<&Catalogue> {
    dispatcher.catalogue().filter(|_| !has_search)
}

/// A call, with the one snapshot that it is checked and run in.
struct Routed {
    dispatcher: Dispatcher,
    listing: Arc<Listing>,
    invocation: Invocation,
    /// It came through a tool that lists no schema for its results.
    is_wrapped: bool,
}

impl Routed {
    fn to(dispatcher: Dispatcher, listings: &Listings, invocation: Invocation, call: &Call<()>) -> Result<Self, Error> {
        let tools = dispatcher.tools();
        let listing = listings.of(tools.get_for(invocation.name(), call)?.definition(), &tools);
        invocation.arguments().as_value().map_or(Ok(()), |arguments| refuse_rounded(arguments, &listing.input))?;
        Ok(Self { dispatcher, listing, invocation, is_wrapped: false })
    }
}

async fn run(
    dispatcher: Dispatcher,
    call: Call<Invocation>,
    request: &RequestContext<RoleServer>,
) -> Result<Reply, Error> {
    let Some(token) = request.meta.get_progress_token() else { return dispatcher.oneshot(call).await };
    let reporter = Reporter::new(request.peer.clone(), token, call.id());
    let (call, events) = call.with_events();
    reporter.during(dispatcher.oneshot(call), events).await
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        self.0.info.clone()
    }

    async fn list_tools(
        &self,
        params: Option<PaginatedRequestParams>,
        mut request: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let call = self.0.identify.call(&mut request)?;
        let (tools, listings) = match &self.0.searching {
            Some(searching) => (searching.tools.clone(), &searching.listings),
            None => (self.0.dispatcher.tools(), &self.0.listings),
        };
        let cursor = params.and_then(|params| params.cursor);
        let (functions, next_cursor) = page(&tools, &call, cursor.as_deref(), self.0.page_size)?;
        let listed =
            functions.into_iter().map(|function| self.0.aliases.list(listings.of(function, &tools).tool.clone()));
        Ok(ListToolsResult {
            // What a caller sees may depend on who it is, and change at any time.
            ttl_ms: Some(0),
            cache_scope: Some(CacheScope::Private),
            next_cursor,
            ..ListToolsResult::with_all_items(listed.collect())
        })
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        changing(&self.0.dispatcher, self.0.searching.is_some())
            .map(|_| SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut request = subscription.request_context().clone();
        disconnect::cancels(&request);
        let watch = self.watch(self.0.identify.call(&mut request)?);
        let Some(mut watch) = watch.filter(|_| subscription.accepted().tools_list_changed == Some(true)) else {
            return Ok(());
        };
        let telling = async {
            while watch.changed().await.is_some() && subscription.sink().notify_tool_list_changed().await.is_ok() {}
        };
        request.ct.run_until_cancelled(telling).await;
        Ok(())
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        mut request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        disconnect::cancels(&request);
        let (name, arguments) =
            (self.0.aliases.resolve(params.name), Value::Object(params.arguments.unwrap_or_default()));
        let (sent, trace) = (key::Sent::read(&request)?, TraceContext::of_request(&request));
        let call = sent.key.clone().into_iter().fold(self.0.identify.call(&mut request)?, Call::with_idempotency_key);
        let Routed { dispatcher, listing, invocation, is_wrapped } =
            match self.route(Invocation::new(name, arguments), &call)? {
                Ok(routed) => routed,
                Err(error) => return Ok(result::failure(error, &call).into()),
            };
        let context = call.context().clone();
        let _listed = self.0.awaited.list(request.id.clone(), context.clone());
        let span = trace.as_ref().map_or_else(Span::none, TraceContext::span);
        let call = trace.into_iter().fold(call, Call::with_extension);
        let running = run(dispatcher, call.map(|()| invocation), &request).instrument(span);
        match request.ct.run_until_cancelled(running).await {
            Some(Ok(reply)) => Ok(result::success(reply, listing.output.as_ref().filter(|_| !is_wrapped)).into()),
            Some(Err(error)) => {
                tracing::trace!(target: "tower_toolcall::details", ?error, "a call over MCP failed");
                Ok(result::failure(sent.explain(error), &context).into())
            }
            None => Err(ErrorData::internal_error("The call was cancelled. A write that had started goes on.", None)),
        }
    }
}
