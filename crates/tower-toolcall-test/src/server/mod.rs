mod reply;
mod request;

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value;
#[cfg(feature = "client")]
use tower_toolcall::model::Client;
use tower_toolcall::{Error, ErrorKind};
use wiremock::{
    Mock, MockServer, Request, ResponseTemplate,
    matchers::{method, path},
};

use crate::ScriptedModel;

/// A [`ScriptedModel`] behind OpenAI's Chat Completions API on loopback. It stops when it is dropped.
///
/// It streams when a request asks it to. A failure is sent as the nearest HTTP status, and each
/// request is read back into a [prompt](ScriptedModel::prompts).
///
/// ```
/// use tower_toolcall::{Agent, Tools};
/// use tower_toolcall_test::ScriptedModel;
///
/// # #[cfg(not(feature = "client"))] fn main() {}
/// # #[cfg(feature = "client")] #[tokio::main] async fn main() {
/// let server = ScriptedModel::saying(["Hello."]).serve().await;
/// let answer = Agent::new(server.client().temperature(0.5), Tools::new()).run("Hi.").await.unwrap();
///
/// assert_eq!(answer.text(), "Hello.");
/// assert_eq!(server.requests().await[0]["temperature"], 0.5);
/// # }
/// ```
#[derive(Debug)]
pub struct ModelServer {
    server: MockServer,
    model: ScriptedModel,
}

impl ScriptedModel {
    /// Serves this model over HTTP. Real sockets need a clock that is not paused.
    pub async fn serve(&self) -> ModelServer {
        // Not one from wiremock's pool, where a client that outlived its test would reach another's script.
        let (server, model) = (MockServer::builder().start().await, self.clone());
        let respond = move |request: &Request| model.respond(request).unwrap_or_else(|error| reply::failure(&error));
        Mock::given(method("POST")).and(path("/chat/completions")).respond_with(respond).mount(&server).await;
        ModelServer { server, model: self.clone() }
    }

    fn respond(&self, request: &Request) -> Result<ResponseTemplate, Error> {
        let body: Value = request.body_json().unwrap_or_default();
        let prompt = request::prompt(&body)?;
        // A dropped connection would be retried, and the failed assertion lost.
        let turn = catch_unwind(AssertUnwindSafe(|| self.answer(prompt)))
            .map_err(|_| Error::new(ErrorKind::Internal, "The model's script panicked."))??;
        Ok(if body["stream"] == true { reply::streamed(&turn) } else { reply::whole(&turn) })
    }
}

impl ModelServer {
    /// Returns the library's own client, pointed at this server. The client sends no key from the environment.
    #[cfg(feature = "client")]
    pub fn client(&self) -> Client {
        Client::chat_completions("scripted").base_url(self.url())
    }

    /// Returns the base URL, for use with any other client.
    pub fn url(&self) -> String {
        self.server.uri()
    }

    /// Returns the model that this server serves.
    pub fn model(&self) -> &ScriptedModel {
        &self.model
    }

    /// Returns the body of every request as it arrived, or `null` for a body that was not JSON.
    pub async fn requests(&self) -> Vec<Value> {
        let requests = self.server.received_requests().await.unwrap_or_default();
        requests.iter().map(|request| request.body_json().unwrap_or_default()).collect()
    }
}
