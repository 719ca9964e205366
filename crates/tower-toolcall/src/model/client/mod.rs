use std::{
    env, fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use http_body_util::{BodyExt, Limited};
use serde_json::Value;
use tower::Service;

use super::{Prompt, Turn, chat};
use crate::{
    Call, Effect, Error, ErrorKind, Reply, ResponseFuture,
    classify::classify_status,
    util::{Limit, Timed, text::shortened},
};

const MAX_REPLY_BYTES: usize = 32 << 20;

/// A model behind an HTTP API. It makes one request per call: wrap it in layers for more.
#[derive(Clone)]
pub struct Client(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    http: reqwest::Client,
    model: String,
    base_url: String,
    api_key: Option<String>,
    key_is_from_env: bool,
    timeout: Duration,
}

impl Client {
    /// A client for OpenAI's Chat Completions, or a server that copies it.
    ///
    /// It reads `OPENAI_BASE_URL` and `OPENAI_API_KEY`.
    pub fn chat_completions(model: impl Into<String>) -> Self {
        let var = |name| env::var(name).ok().filter(|value| !value.is_empty());
        // A redirect would carry the key to another host.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build();
        Self(Arc::new(Settings {
            http: http.expect("the TLS backend could not start"),
            model: model.into(),
            base_url: var("OPENAI_BASE_URL").unwrap_or_else(|| "https://api.openai.com/v1".into()),
            api_key: var("OPENAI_API_KEY"),
            key_is_from_env: true,
            timeout: Duration::from_secs(600),
        }))
    }

    /// Sets the server, such as `http://127.0.0.1:8080/v1`. It is not sent the key from the environment.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        let settings = Arc::make_mut(&mut self.0);
        settings.base_url = url.into();
        settings.api_key.take_if(|_| settings.key_is_from_env);
        self
    }

    /// Sets the key.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        let settings = Arc::make_mut(&mut self.0);
        (settings.api_key, settings.key_is_from_env) = (Some(key.into()), false);
        self
    }

    /// Sets how long one reply may take. The default is 10 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.0).timeout = timeout;
        self
    }
}

impl Settings {
    async fn send(&self, prompt: &Prompt) -> Result<Turn, Error> {
        let url = format!("{}/chat/completions", self.base_url.trim_end_matches('/'));
        let origin = format!("{url} {}", self.model);
        let body = chat::encode(prompt, &self.model, &origin).to_string();
        let request = self.http.post(url).header(http::header::CONTENT_TYPE, "application/json").body(body);
        let response = self.api_key.iter().fold(request, |request, key| request.bearer_auth(key)).send().await?;
        let (head, body) = http::Response::from(response).into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes();
        let Some(mut error) = classify_status(head.status, &head.headers) else {
            return chat::decode(&serde_json::from_slice::<Value>(&body)?, &origin);
        };
        if matches!(head.status.as_u16(), 401 | 403 | 404) {
            error = ErrorKind::Misconfigured.into();
        }
        let body = String::from_utf8_lossy(&body).into_owned();
        let body = self.api_key.iter().fold(body, |body, key| body.replace(key, "[key]"));
        Err(error.with_source(format!("{}: {}", head.status, shortened(&body, 2000))))
    }
}

impl Service<Call<Prompt>> for Client {
    type Response = Reply<Turn>;
    type Error = Error;
    type Future = ResponseFuture<Turn>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Prompt>) -> Self::Future {
        let (settings, call) = (self.0.clone(), call.with_effect(Effect::ReadOnly));
        ResponseFuture::new(async move {
            let limit = Limit { wait: settings.timeout, deadline: call.deadline() };
            Timed::new(settings.send(call.input()), limit).await.ok_or(ErrorKind::Timeout)?.map(Reply::new)
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("model", &self.0.model).finish_non_exhaustive()
    }
}
