//! The function and its layers: the part that an application would write.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tower::ServiceBuilder;
use tower_toolcall::{
    Classify, Error, ErrorKind, Reword, State, Tools,
    layer::{CircuitBreaker, CircuitBreakerLayer, FallbackLayer, RetryLayer, StaleLayer},
    tool,
};

/// How long the circuit first stays open.
pub const PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct Api {
    client: reqwest::Client,
    url: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Forecast {
    sky: String,
    /// Each day's high, from tomorrow on.
    highs_celsius: Vec<i32>,
}

/// The weather forecast for a city, from tomorrow on.
#[tool(read_only)]
async fn get_forecast(
    State(api): State<Api>,
    /// The city, such as "Seattle".
    city: String,
    /// How many days to cover.
    #[arg(default = 1, range(min = 1, max = 7))]
    days: u8,
) -> Result<Forecast, Error> {
    let response = api.client.get(&api.url).query(&[("city", &city), ("days", &days.to_string())]).send().await;
    let response = response.classify().reword(ErrorKind::NotFound, format!("There is no city named '{city}'."))?;
    Ok(response.json().await?)
}

pub struct Weather {
    pub tools: Tools,
    pub breaker: CircuitBreaker,
}

impl Weather {
    pub fn new(url: String) -> reqwest::Result<Self> {
        let api = Api { client: reqwest::Client::builder().no_proxy().build()?, url };
        // Quicker to open and to close than the default, so that an outage fits in a few seconds.
        let breaker = CircuitBreakerLayer::new().consecutive(6).open_for(PAUSE, Duration::from_secs(60)).shared();
        let forecast = get_forecast::with_state(api).layer(
            ServiceBuilder::new()
                .layer(FallbackLayer::json(Forecast { sky: "unknown".into(), highs_celsius: Vec::new() }))
                .layer(StaleLayer::across_callers(Duration::from_secs(600)))
                .layer(RetryLayer::new())
                .layer(breaker.clone())
                .concurrency_limit(8),
        );
        Ok(Self { tools: Tools::new().nest("weather", Tools::new().tool(forecast)), breaker })
    }
}
