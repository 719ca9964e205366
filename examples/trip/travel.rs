//! The functions. Their result types are what a plan's references are checked against.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use tower_toolcall::{Classify, Error, SendWrite, State, Tools, tool};

#[derive(Clone)]
struct Api {
    client: reqwest::Client,
    url: String,
}

impl Api {
    async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T, Error> {
        let response = self.client.get(format!("{}/{path}", self.url)).query(query).send().await?;
        Ok(response.classify()?.json().await?)
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Flight {
    number: String,
    lands_at: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Hotel {
    name: String,
    address: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Forecast {
    sky: String,
    high_celsius: i32,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Route {
    minutes: u32,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Booking {
    reference: String,
}

/// Finds tomorrow's best flight to a city.
#[tool(read_only)]
async fn find_flight(State(api): State<Api>, city: String) -> Result<Flight, Error> {
    api.get("flights", &[("city", &city)]).await
}

/// Finds a hotel in a city.
#[tool(read_only)]
async fn find_hotel(State(api): State<Api>, city: String) -> Result<Hotel, Error> {
    api.get("hotels", &[("city", &city)]).await
}

/// Tomorrow's forecast for a city.
#[tool(read_only)]
async fn get_forecast(State(api): State<Api>, city: String) -> Result<Forecast, Error> {
    api.get("forecasts", &[("city", &city)]).await
}

/// How long it takes from the airport to an address.
#[tool(read_only)]
async fn get_route(State(api): State<Api>, address: String) -> Result<Route, Error> {
    api.get("routes", &[("address", &address)]).await
}

/// Books a flight, by its number, and a hotel, by its name.
#[tool(writes)]
async fn book(State(api): State<Api>, flight: String, hotel: String) -> Result<Booking, Error> {
    let request = api.client.post(format!("{}/bookings", api.url)).json(&json!({"flight": flight, "hotel": hotel}));
    Ok(request.send_write().await?.json().await?)
}

pub fn tools(url: String) -> anyhow::Result<Tools> {
    let api = Api { client: reqwest::Client::builder().no_proxy().build()?, url };
    Ok(Tools::new()
        .tool(find_flight::with_state(api.clone()))
        .tool(find_hotel::with_state(api.clone()))
        .tool(get_forecast::with_state(api.clone()))
        .tool(get_route::with_state(api.clone()))
        .tool(book::with_state(api)))
}
