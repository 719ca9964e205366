//! From a name and argument text to the text of the result.

use bench::work::{self, ARGUMENTS, Forecast, TIMEOUT, Unit};
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_toolcall::{
    Arguments, Call, Envelope, Invocation, State, Tools,
    layer::{CircuitBreakerLayer, FallbackLayer, RetryLayer, TimeoutLayer},
    tool,
};

use crate::{
    rig, rmcp,
    timing::{Row, batch, per_call},
};

/// The function that is called when the sides are compared. It is one of [`names`].
pub const CALLED: &str = "get_forecast_0025";

pub const RESULT: &str = r#"{"city":"Seattle","high":4,"unit":"celsius"}"#;

/// The forecast for a city.
#[tool(read_only)]
async fn get_forecast(
    State(yields): State<bool>,
    city: String,
    #[arg(range(min = 1, max = 14))] days: u32,
    unit: Unit,
) -> Forecast {
    work::forecast(city, days, unit, yields).await
}

pub fn names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("get_forecast_{index:04}")).collect()
}

pub fn registry(names: &[String], yields: bool) -> Tools {
    names.iter().map(|name| get_forecast::with_state(yields).named(name)).collect()
}

async fn dispatch(tools: &mut Tools, name: &str) -> String {
    let call = Call::new(Invocation::new(name, Arguments::from_text(ARGUMENTS)));
    serde_json::to_string(&Envelope::from(tools.ready().await.unwrap().call(call).await)).unwrap()
}

/// Calls each of `names` in turn.
fn ours<'a>(mut tools: Tools, names: impl Iterator<Item = &'a str> + Clone) -> impl FnMut() {
    let (mut names, expected) = (names.cycle(), format!(r#"{{"success":true,"data":{RESULT}}}"#));
    batch(async move || assert_eq!(dispatch(&mut tools, names.next().unwrap()).await, expected))
}

pub fn beside_peers(yields: bool) -> [Row; 3] {
    let names = names(50);
    let layered = registry(&names, yields).layer(
        ServiceBuilder::new()
            .layer(FallbackLayer::json("No forecast is available."))
            .layer(RetryLayer::new())
            .layer(CircuitBreakerLayer::new())
            .layer(TimeoutLayer::new(TIMEOUT)),
    );
    let (router, set) = (rmcp::Router::new(&names, yields), rig::tool_set(&names, yields));
    let [bare, rmcp, rmcp_message, full, rig] = per_call([
        &mut ours(registry(&names, yields), [CALLED].into_iter()),
        &mut batch(async || assert_eq!(rmcp::text(router.dispatch(CALLED, ARGUMENTS).await), RESULT)),
        &mut batch(async || assert!(rmcp::message(router.dispatch(CALLED, ARGUMENTS).await).contains(RESULT))),
        &mut ours(layered, [CALLED].into_iter()),
        &mut batch(async || assert_eq!(rig::dispatch(&set, CALLED, ARGUMENTS).await, RESULT)),
    ]);
    [
        Row::new("dispatch_vs_rmcp", yields, [bare, rmcp]),
        Row::new("dispatch_vs_rmcp_message", yields, [bare, rmcp_message]),
        Row::new("full_vs_rig", yields, [full, rig]),
    ]
}

/// Calling 50 functions shows the cost of the registry's size. Calling all 5,000 adds that of cold caches.
pub fn growth() -> [Row; 2] {
    let (few, many) = (names(50), names(5_000));
    let large = registry(&many, false);
    let [small, spread, all] = per_call([
        &mut ours(registry(&few, false), few.iter().map(String::as_str)),
        &mut ours(large.clone(), many.iter().step_by(100).map(String::as_str)),
        &mut ours(large, many.iter().map(String::as_str)),
    ]);
    [Row::new("registry_growth", false, [spread, small]), Row::new("registry_growth_calling_all", false, [all, small])]
}
