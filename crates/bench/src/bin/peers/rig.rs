//! rig's tool set, with no agent or hooks around it.

use std::convert::Infallible;

use bench::work::{self, Forecast, Unit};
use rig_agent::tool::{DynamicTool, Tool, ToolContext, ToolOutput, ToolSet};
use serde_json::{Value, json};

use crate::dispatch::CALLED;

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
