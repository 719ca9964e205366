//! rmcp's router, called as a server's `call_tool` calls it, with no transport in between.

use bench::work::{self, Forecast, Unit, runtime};
use rmcp::{
    Json, Peer, RoleServer, ServerHandler,
    handler::server::{
        router::tool::{ToolRoute, ToolRouter},
        tool::ToolCallContext,
        wrapper::Parameters,
    },
    model::{CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, RequestId},
    service::{RequestContext, serve_directly},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Query {
    city: String,
    days: u32,
    unit: Unit,
}

#[derive(Clone)]
struct Weather {
    yields: bool,
}

impl Weather {
    /// The forecast for a city.
    #[rmcp::tool]
    async fn get_forecast(&self, Parameters(query): Parameters<Query>) -> Json<Forecast> {
        Json(work::forecast(query.city, query.days, query.unit, self.yields).await)
    }
}

impl ServerHandler for Weather {}

pub struct Router {
    router: ToolRouter<Weather>,
    server: Weather,
    peer: Peer<RoleServer>,
}

impl Router {
    pub fn new(names: &[String], yields: bool) -> Self {
        let mut router = ToolRouter::new();
        for name in names {
            let mut definition = Weather::get_forecast_tool_attr();
            definition.name = name.clone().into();
            router.add_route(ToolRoute::new(definition, Weather::get_forecast));
        }
        let server = Weather { yields };
        // A request's context needs a peer, and only a running server has one.
        let peer =
            runtime().block_on(async { serve_directly(server.clone(), tokio::io::duplex(1).0, None).peer().clone() });
        Self { router, server, peer }
    }

    pub async fn dispatch(&self, name: &str, arguments: &str) -> CallToolResult {
        let request =
            CallToolRequestParams::new(name.to_owned()).with_arguments(serde_json::from_str(arguments).unwrap());
        let context = RequestContext::new(RequestId::Number(1), self.peer.clone());
        let response = self.router.call(ToolCallContext::new(&self.server, request, context)).await;
        let Ok(CallToolResponse::Complete(result)) = response else { panic!("the call should complete") };
        result
    }
}

/// The text that rmcp has already made of the function's result.
pub fn text(mut result: CallToolResult) -> String {
    let Some(ContentBlock::Text(content)) = result.content.pop() else { panic!("the result should have text") };
    content.text
}

/// rmcp's counterpart of our envelope. It holds the function's result twice.
pub fn message(result: CallToolResult) -> String {
    serde_json::to_string(&result).unwrap()
}
