//! The work that is timed in one binary and has its heap counted in another.

use std::{fmt::Debug, hint::black_box, io, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};
use tower::{Service, ServiceBuilder, ServiceExt, service_fn};
use tower_resilience::{circuitbreaker, fallback, retry, timelimiter};
use tower_toolcall::{
    Call, Error, Reply,
    layer::{CircuitBreakerLayer, FallbackLayer, RetryLayer, TimeoutLayer},
};

/// How long every side lets an attempt run.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// The arguments of every dispatched call.
pub const ARGUMENTS: &str = r#"{"city": "Seattle", "days": 3, "unit": "celsius"}"#;

/// The unit of a temperature.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Unit {
    Celsius,
    Fahrenheit,
}

/// The result of every dispatched call.
#[derive(Serialize, JsonSchema)]
pub struct Forecast {
    city: String,
    high: u32,
    unit: Unit,
}

/// The body of every side's function.
pub async fn forecast(city: String, days: u32, unit: Unit, yields: bool) -> Forecast {
    Forecast { city, high: add_one(days, yields).await, unit }
}

/// The body of every side's plain service.
pub async fn add_one(number: u32, yields: bool) -> u32 {
    if yields {
        tokio::task::yield_now().await;
    }
    black_box(number) + 1
}

/// A plain service in our vocabulary.
pub fn our_service(
    yields: bool,
) -> impl Service<Call<u32>, Response = Reply<u32>, Error = Error, Future: Send> + Clone + Send + Sync {
    service_fn(move |call: Call<u32>| async move { Ok(Reply::new(add_one(call.into_input(), yields).await)) })
}

/// The same service in nobody's.
pub fn plain_service(
    yields: bool,
) -> impl Service<u32, Response = u32, Error = io::Error, Future: Send> + Clone + Send {
    service_fn(move |number| async move { Ok(add_one(number, yields).await) })
}

/// [`our_service`] under our fallback, retry, breaker and timeout.
pub fn our_stack(yields: bool) -> impl Service<Call<u32>, Response = Reply<u32>, Error = Error> {
    ServiceBuilder::new()
        .layer(FallbackLayer::value(0))
        .layer(RetryLayer::new())
        .layer(CircuitBreakerLayer::new())
        .layer(TimeoutLayer::new(TIMEOUT))
        .service(our_service(yields))
}

/// [`plain_service`] under tower-resilience's same four, from its presets.
pub fn resilience_stack(yields: bool) -> impl Service<u32, Response = u32, Error: Debug> {
    ServiceBuilder::new()
        .layer(fallback::FallbackLayer::value(0))
        .layer(retry::RetryLayer::exponential_backoff().build())
        .layer(circuitbreaker::CircuitBreakerLayer::standard().build().unwrap())
        .layer(timelimiter::TimeLimiterLayer::builder().timeout_duration(TIMEOUT).build())
        .service(plain_service(yields))
}

/// Makes a [`Call`] and sends it through a service around [`our_service`].
pub async fn call_ours(service: &mut impl Service<Call<u32>, Response = Reply<u32>, Error = Error>) {
    assert_eq!(service.ready().await.unwrap().call(Call::new(1)).await.unwrap().into_data(), 2);
}

/// Sends a bare number through a service around [`plain_service`].
pub async fn call_plain(service: &mut impl Service<u32, Response = u32, Error: Debug>) {
    assert_eq!(service.ready().await.unwrap().call(1).await.unwrap(), 2);
}

/// A runtime on this thread, with the real clock.
pub fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

/// A runtime with a paused clock. From then on, tokio's clock is slower to read in the whole process.
pub fn paused_runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}
