//! rig's tool set, with no hooks around it, and its agent.

use std::{convert::Infallible, future::ready};

use bench::work::{self, Forecast, Unit};
use bytes::Bytes;
use http::{Request, Response};
use rig_agent::{
    Agent, AgentBuilder,
    core::{
        http_client::{self, HttpClientExt, LazyBody, MultipartForm, StreamingResponse},
        providers::openai::OpenAIConfig,
    },
    tool::{DynamicTool, Tool, ToolContext, ToolOutput, ToolSet},
};
use serde_json::{Value, json};
use tower_toolcall::Definition;

use crate::{
    dispatch::CALLED,
    turn::{BASE_URL, INSTRUCTIONS, MODEL, Server},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Query {
    city: String,
    days: u32,
    unit: Unit,
}

struct GetForecast {
    yields: bool,
}

impl Tool for GetForecast {
    const NAME: &'static str = CALLED;
    type Args = Query;
    type Output = Forecast;
    type Error = Infallible;

    fn description(&self) -> String {
        "The forecast for a city.".into()
    }

    fn parameters(&self) -> Value {
        schemars::schema_for!(Query).into()
    }

    async fn call(&self, _: &mut ToolContext, query: Query) -> Result<Forecast, Infallible> {
        Ok(work::forecast(query.city, query.days, query.unit, self.yields).await)
    }
}

/// A typed tool's name is a constant, so the tools that are never called are dynamic ones.
pub fn tool_set(names: &[String], yields: bool) -> ToolSet {
    let mut set = ToolSet::from_tools(vec![GetForecast { yields }]);
    for name in names.iter().filter(|name| *name != CALLED) {
        let name = name.as_str().try_into().unwrap();
        set.add_dynamic_tool(DynamicTool::new(
            name,
            "Repeats its arguments.",
            json!({"type": "object"}),
            |arguments| Box::pin(async { Ok(ToolOutput::json(arguments)) }),
        ));
    }
    set
}

pub async fn dispatch(set: &ToolSet, name: &str, arguments: &str) -> String {
    set.execute(name, arguments, &mut ToolContext::default()).await.output().render()
}

/// An agent that offers these definitions, each with the body of every side's function.
pub fn agent(manifest: &[Definition], server: Server) -> Agent {
    let tools = manifest.iter().map(|definition| {
        let name = definition.name().try_into().unwrap();
        DynamicTool::new(name, definition.description(), definition.parameters().clone(), |arguments| {
            Box::pin(async {
                let Query { city, days, unit } = serde_json::from_value(arguments).unwrap();
                Ok(ToolOutput::json(json!(work::forecast(city, days, unit, false).await)))
            })
        })
    });
    let model = OpenAIConfig::new("key").with_base_url(BASE_URL).connect(server).chat(MODEL);
    AgentBuilder::new(model).preamble(INSTRUCTIONS).default_max_turns(3).dynamic_tools(tools.collect()).build()
}

impl HttpClientExt for Server {
    fn send<T: Into<Bytes> + Send, U: From<Bytes> + Send + 'static>(
        &self,
        request: Request<T>,
    ) -> impl Future<Output = http_client::Result<Response<LazyBody<U>>>> + Send + 'static {
        let response = self.answer(request.into_body().into());
        ready(Ok(response.map(|body| Box::pin(ready(Ok(body.into()))) as LazyBody<U>)))
    }

    fn send_multipart<U: From<Bytes> + Send + 'static>(
        &self,
        _: Request<MultipartForm>,
    ) -> impl Future<Output = http_client::Result<Response<LazyBody<U>>>> + Send + 'static {
        std::future::poll_fn(|_| unreachable!("a turn uploads nothing"))
    }

    async fn send_streaming<T: Into<Bytes> + Send>(&self, _: Request<T>) -> http_client::Result<StreamingResponse> {
        unreachable!("neither side asks for a stream")
    }
}
