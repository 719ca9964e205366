//! A key goes to its own server, and nowhere else.

use std::{
    env,
    fmt::Debug,
    io,
    process::Command,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::Full;
use serde_json::json;
use tower::Layer;
use tower_toolcall::{Agent, ErrorKind, Tools, layer::RetryLayer, model::Client};
use tracing::{Event, Subscriber, field::Field, span};
use tracing_subscriber::layer::{self, Context, SubscriberExt};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use super::{
    APIS, Anthropic, Chat, Gemini, Responses, ask,
    canned::{Canned, streamed, whole},
};

fn with_secrets(client: Client) -> Client {
    client
        .base_url("http://model.test/v1?key=SECRET%2Fquery")
        .api_key("SECRET-key")
        .header("x-proxy", "Bearer SECRET-header")
}

/// Every field of every span and event.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl tracing::field::Visit for Log {
    fn record_debug(&mut self, _: &Field, value: &dyn Debug) {
        *self.0.lock().unwrap() += &format!("{value:?}\n");
    }
}

impl<S: Subscriber> layer::Layer<S> for Log {
    fn on_new_span(&self, span: &span::Attributes<'_>, _: &span::Id, _: Context<'_, S>) {
        span.record(&mut self.clone());
    }

    fn on_record(&self, _: &span::Id, values: &span::Record<'_>, _: Context<'_, S>) {
        values.record(&mut self.clone());
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut self.clone());
    }
}

/// Runs the calling test again, alone in a process with these variables. Gives `true` in that process.
fn is_alone_with(variables: &[(&str, &str)]) -> bool {
    if env::var_os("TEST_IS_ALONE").is_some() {
        return true;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]).env("TEST_IS_ALONE", "1");
    let report = String::from_utf8(child.envs(variables.iter().copied()).output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_quoted_back_reaches_no_error_or_log() {
    if !is_alone_with(&[]) {
        return;
    }
    let log = Log::default();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(log.clone())).unwrap();
    let error =
        json!({"type": "error", "error": {"message": "Saw SECRET-key SECRET-header SECRET%2Fquery SECRET/query"}});
    for api in APIS {
        for reply in [whole(500, &error), whole(200, &error), streamed(std::slice::from_ref(&error))] {
            let model = Canned::new([reply]);
            let client = with_secrets(model.client(api));
            let agent = Agent::new(RetryLayer::new().layer(client.clone()), Tools::new());
            let failed = agent.run("Hi").await.unwrap_err();
            let shown = format!("{client:?} {agent:?} {failed} {failed:?} {:?}", model.last().headers());
            assert!(shown.contains("Saw [redacted]") && !shown.contains("SECRET"), "{shown}");
        }
    }
    let log = log.0.lock().unwrap();
    assert!(log.contains("TRANSIENT") && !log.contains("SECRET"), "{log}");
}

#[tokio::test]
async fn a_transport_that_prints_its_request_leaks_no_key() {
    let transport = tower::service_fn(|request: http::Request<Full<Bytes>>| async move {
        Err::<http::Response<Full<Bytes>>, _>(io::Error::other(format!("no route to {}", request.uri())))
    });
    let error = ask(with_secrets(Anthropic.client()).http_service(transport)).await.unwrap_err();
    let shown = format!("{error:?}");
    assert!(
        error.kind() == ErrorKind::NetworkError && shown.contains("no route") && !shown.contains("SECRET"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (server, other) = (MockServer::start().await, MockServer::start().await);
    Mock::given(any())
        .respond_with(ResponseTemplate::new(307).insert_header("location", other.uri()))
        .mount(&server)
        .await;
    let error = ask(Anthropic.client().base_url(server.uri()).api_key("SECRET-key")).await.unwrap_err();
    assert_eq!((error.kind(), other.received_requests().await.unwrap().len()), (ErrorKind::UpstreamError, 0));
}

#[tokio::test]
async fn the_environments_key_goes_only_to_the_environments_server() {
    if !is_alone_with(&[
        ("OPENAI_BASE_URL", "https://home.test/v1"),
        ("OPENAI_API_KEY", "for-openai"),
        ("ANTHROPIC_BASE_URL", "https://home.test"),
        ("ANTHROPIC_API_KEY", "for-anthropic"),
        ("GOOGLE_GEMINI_BASE_URL", "https://home.test/v1"),
        ("GEMINI_API_KEY", "for-gemini"),
    ]) {
        return;
    }
    for api in APIS {
        let (name, key) = match api {
            Chat | Responses => ("authorization", "Bearer for-openai"),
            Anthropic => ("x-api-key", "for-anthropic"),
            Gemini => ("x-goog-api-key", "for-gemini"),
        };
        for (client, host, is_sent) in [
            (api.client(), "home.test", true),
            (api.client().base_url("https://home.test/v1/"), "home.test", true),
            (api.client().base_url("http://home.test/v1"), "home.test", false),
            (api.client().base_url("https://home.test/other/v1"), "home.test", false),
            (api.client().base_url("https://other.test/v1"), "other.test", false),
        ] {
            let model = Canned::new([whole(401, "")]);
            ask(model.behind(client)).await.unwrap_err();
            let request = model.last();
            let sent = request.headers().get(name).map(|value| value.to_str().unwrap());
            assert_eq!((request.uri().host(), sent), (Some(host), is_sent.then_some(key)));
        }
    }
}
