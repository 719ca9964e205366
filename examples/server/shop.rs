//! The functions and their layers.

use std::time::Duration;

use serde_json::{Value, json};
use tower::ServiceBuilder;
use tower_toolcall::{
    Classify, Error, SendWrite, State, Tool, Tools,
    layer::{CircuitBreakerLayer, IdempotencyLayer, RetryLayer},
    tool,
};
use tower_toolcall_redis::RedisStore;

#[derive(Clone)]
struct Api {
    client: reqwest::Client,
    url: String,
}

/// The weather forecast for a city, from tomorrow on.
#[tool(read_only)]
async fn get_forecast(
    State(api): State<Api>,
    /// The city, such as "Oslo".
    city: String,
    /// How many days to cover.
    #[arg(default = 1, range(min = 1, max = 14))]
    days: u8,
) -> Result<Value, Error> {
    let request = api.client.get(format!("{}/forecast", api.url)).query(&[("city", city), ("days", days.to_string())]);
    Ok(request.send().await.classify()?.json().await?)
}

/// Places an order.
#[tool(writes)]
async fn place_order(
    State(api): State<Api>,
    /// What to order, such as "umbrella".
    item: String,
    /// How many.
    #[arg(range(min = 1))]
    quantity: u32,
) -> Result<Value, Error> {
    let request = api.client.post(format!("{}/orders", api.url)).json(&json!({"item": item, "quantity": quantity}));
    Ok(request.send_write().await?.json().await?)
}

pub fn tools(upstream_url: String, redis: Option<RedisStore>) -> reqwest::Result<Tools> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let api = Api { client, url: upstream_url.trim_end_matches('/').to_owned() };
    let protect = |tool: Tool| {
        let (once, breaker) = (IdempotencyLayer::new(), CircuitBreakerLayer::new());
        let (once, breaker) = match &redis {
            Some(redis) => (once.store(redis.clone()), breaker.store(redis.clone(), tool.definition().name())),
            None => (once, breaker.shared()),
        };
        // Reads pass through the idempotency layer.
        tool.timeout(Duration::from_secs(2))
            .layer(ServiceBuilder::new().layer(once).layer(RetryLayer::new()).layer(breaker))
    };
    Ok(Tools::new().tool(get_forecast::with_state(api.clone())).tool(place_order::with_state(api)).map(protect))
}
