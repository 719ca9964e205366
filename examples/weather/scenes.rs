//! Each scene checks what reached the model and what reached the weather API.

use std::time::Duration;

use anyhow::{Result, ensure};
use examples::run_and_print;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower_toolcall::{Agent, Envelope, layer::CircuitState};
use tower_toolcall_test::ScriptedModel;

use crate::{
    forecast::{PAUSE, Weather},
    upstream::Upstream,
};

const FORECAST: &str = "weather-get_forecast";

pub async fn play(upstream: Upstream, weather: Weather) -> Result<()> {
    println!("The model is scripted and the weather API is a mock. Both are reached over HTTP on loopback.");
    let stage = Stage { upstream, weather };
    stage.direct_call().await?;
    stage.passing_faults().await?;
    stage.wrong_calls().await?;
    stage.unknown_city().await?;
    stage.outage().await?;
    stage.recovery().await?;
    println!("\nEvery scene turned out as described.");
    Ok(())
}

struct Stage {
    upstream: Upstream,
    weather: Weather,
}

impl Stage {
    async fn direct_call(&self) -> Result<()> {
        println!("\n1. A direct call, with no model");
        let arguments = json!({"city": "Seattle"});
        println!("  call     {FORECAST} {arguments}");
        let envelope = Envelope::from(self.weather.tools.invoke(FORECAST, arguments).await);
        println!("  envelope {envelope}");
        ensure!(serde_json::to_value(envelope)? == live("rain", &[14]));
        self.expect_upstream(&[200], CircuitState::Closed)
    }

    async fn passing_faults(&self) -> Result<()> {
        println!("\n2. A 503, then a 429 with Retry-After: 2. The model sees only the answer");
        self.upstream.fail_next(&[503, 429]);
        let start = Instant::now();
        let seen = self.ask_about("Oslo", "Snow, with a high of -2 °C.").await?;
        println!("  took     {:.1?}", start.elapsed());
        ensure!(seen == live("snow", &[-2]));
        ensure!(start.elapsed() >= Duration::from_secs(2), "Retry-After was not waited for");
        self.expect_upstream(&[503, 429, 200], CircuitState::Closed)
    }

    async fn wrong_calls(&self) -> Result<()> {
        println!("\n3. An invented function, then a value out of range: each is refused, then corrected");
        let calls = [
            ("weather-get_outlook", json!({"city": "Seattle", "days": 30})),
            (FORECAST, json!({"city": "Seattle", "days": 30})),
            (FORECAST, json!({"city": "Seattle", "days": 7})),
        ];
        let seen = self.ask("What is next month like in Seattle?", &calls, "I can see only a week: rain.").await?;
        ensure!(seen[0]["error"]["code"] == "UNKNOWN_FUNCTION");
        ensure!(seen[1]["error"]["code"] == "INVALID_ARGUMENTS" && seen[1]["error"]["problems"][0]["path"] == "/days");
        ensure!(seen[2] == live("rain", &[14, 13, 15, 16, 14, 12, 13]));
        self.expect_upstream(&[200], CircuitState::Closed)
    }

    async fn unknown_city(&self) -> Result<()> {
        println!("\n4. An unknown city: no retry and no fallback");
        let seen = self.ask_about("Atlantis", "I cannot find Atlantis.").await?;
        ensure!(seen["error"]["code"] == "NOT_FOUND" && seen["error"]["retryable"] == false);
        self.expect_upstream(&[404], CircuitState::Closed)
    }

    async fn outage(&self) -> Result<()> {
        println!("\n5. An outage: the last good answer, with its age");
        self.upstream.set_down(true);
        let seen = self.ask_about("Seattle", "Rain, as of a moment ago.").await?;
        ensure!(seen["source"] == "stale" && seen["data"]["sky"] == "rain" && seen["ageSeconds"].as_u64() >= Some(2));
        self.expect_upstream(&[503; 3], CircuitState::Closed)?;

        println!("\n6. A city never seen gets the static default, and the sixth failure opens the circuit");
        let seen = self.ask_about("Lima", "I have no forecast for Lima just now.").await?;
        ensure!(seen["source"] == "fallback" && seen["data"]["sky"] == "unknown");
        self.expect_upstream(&[503; 3], CircuitState::Open)?;

        println!("\n7. While the circuit is open, the weather API is left alone");
        let seen = self.ask_about("Oslo", "Snow, as of a moment ago.").await?;
        ensure!(seen["source"] == "stale" && seen["data"]["sky"] == "snow");
        self.expect_upstream(&[], CircuitState::Open)
    }

    async fn recovery(&self) -> Result<()> {
        println!("\n8. Recovery: after {PAUSE:?}, one probe closes the circuit");
        self.upstream.set_down(false);
        sleep(PAUSE).await;
        ensure!(self.ask_about("Lima", "Sun, with a high of 24 °C.").await? == live("sun", &[24]));
        self.expect_upstream(&[200], CircuitState::Closed)
    }

    async fn ask_about(&self, city: &str, answer: &str) -> Result<Value> {
        let question = format!("What is tomorrow like in {city}?");
        Ok(self.ask(&question, &[(FORECAST, json!({"city": city}))], answer).await?.remove(0))
    }

    /// Runs an agent on a script, and gives the envelope that the model received for each call.
    async fn ask(&self, question: &str, calls: &[(&str, Value)], answer: &str) -> Result<Vec<Value>> {
        let model =
            calls.iter().fold(ScriptedModel::new(), |model, (name, arguments)| model.call(name, arguments)).say(answer);
        let server = model.serve().await;
        run_and_print(Agent::new(server.client(), self.weather.tools.clone()).run(question)).await?;
        let received = model.prompts().pop().unwrap_or_default().conversation;
        let seen: Vec<_> = received.results().map(|result| json!(result.envelope)).collect();
        ensure!(seen.len() == calls.len(), "the model did not get one envelope for each call");
        Ok(seen)
    }

    fn expect_upstream(&self, statuses: &[u16], circuit: CircuitState) -> Result<()> {
        let (served, state) = (self.upstream.take_served(), self.weather.breaker.state());
        println!("  upstream served {served:?}; the circuit is {state:?}");
        ensure!(served == statuses && state == circuit, "expected {statuses:?} and a circuit that is {circuit:?}");
        Ok(())
    }
}

fn live(sky: &str, highs: &[i32]) -> Value {
    json!({"success": true, "data": {"sky": sky, "highs_celsius": highs}})
}
