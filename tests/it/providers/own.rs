//! A provider and a model service that a user has written.

use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tower::{ServiceExt, service_fn};
use tower_toolcall::{
    Agent, Call, Effect, Error, ErrorKind, Reply, Tools,
    model::{
        Client, Effort, Prompt, ToolChoice, Turn, Usage,
        provider::{self, Api, Decoder, Encoded, Payload, Provider, Request},
    },
};

use super::canned::{Canned, whole};
use crate::support::{code_of, definition};

struct Oracle;

impl Provider for Oracle {
    fn api(&self) -> Api {
        Api::new("oracle", "http://model.test")
    }

    fn url(&self, base: &str, _: &Request<'_>) -> String {
        format!("{base}/ask")
    }

    fn encode(&self, request: &Request<'_>) -> Result<Encoded, Error> {
        let must_call = *request.tool_choice() == ToolChoice::Required;
        let body = json!({"must_call": must_call, "effort": request.settings.effort.map(Effort::name)});
        Ok(Encoded::new(body, Answer::default()).header("oracle-version", "2"))
    }

    fn decode_error(&self, status: StatusCode, headers: &HeaderMap, body: &str) -> Error {
        if body == "asleep" {
            ErrorKind::QuotaExhausted.into()
        } else {
            provider::error_of_status(status, headers, body)
        }
    }
}

#[derive(Default)]
struct Answer(Turn);

impl Decoder for Answer {
    fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error> {
        self.0.usage = Usage::new(40, 2);
        self.0.text = reply.json["answer"].as_str().ok_or_else(|| provider::malformed("has no answer"))?.into();
        Ok(())
    }

    fn event(&mut self, _: &Payload<'_>) -> Result<bool, Error> {
        Err(provider::malformed("is a stream"))
    }

    fn text(&self) -> &str {
        &self.0.text
    }

    fn usage(&self) -> Usage {
        self.0.usage
    }

    fn finish(self: Box<Self>, _: bool) -> Result<(Turn, Value), Error> {
        Ok((self.0, Value::Null))
    }
}

fn oracle(status: u16, body: impl ToString) -> (Canned, Client) {
    let server = Canned::new([whole(status, body)]);
    let client = server.behind(Client::new(Oracle, "delphi").api_key("key"));
    (server, client)
}

#[tokio::test]
async fn a_request_has_the_providers_header_and_forces_a_call_only_if_there_is_a_function() {
    let (server, client) = oracle(200, json!({"answer": "Yes."}));
    for tools in [vec![], vec![definition(Effect::ReadOnly)]] {
        let (mut prompt, must_call) = (Prompt::new("Well?"), !tools.is_empty());
        (prompt.tools, prompt.tool_choice, prompt.settings.effort) =
            (tools.into(), ToolChoice::Required, Some(Effort::Low));
        assert_eq!(client.clone().oneshot(Call::new(prompt)).await.unwrap().data().text, "Yes.");
        assert_eq!(*server.last().body(), json!({"must_call": must_call, "effort": "low"}));
        assert_eq!(server.last().headers()["oracle-version"], "2");
    }
}

#[tokio::test]
async fn a_provider_reads_its_own_errors() {
    for (body, code) in [("asleep", "QUOTA_EXHAUSTED"), ("busy", "TRANSIENT")] {
        assert_eq!(code_of(oracle(503, body).1.oneshot(Call::new(Prompt::new("Well?"))).await), code);
    }
}

#[tokio::test]
async fn the_tokens_of_a_reply_that_cannot_be_read_are_counted() {
    let error = Agent::new(oracle(200, json!({})).1, Tools::new()).run("Well?").await.unwrap_err();
    assert_eq!(error.usage(), Usage::new(40, 2));
}

#[tokio::test]
async fn so_are_those_of_an_attempt_that_a_model_service_reports() {
    let model = service_fn(async |call: Call<Prompt>| {
        call.report_failed_attempt("delphi", Usage::new(40, 2));
        Ok::<_, Error>(Reply::new(Turn::text("Yes.")))
    });
    assert_eq!(Agent::new(model, Tools::new()).run("Well?").await.unwrap().usage(), Usage::new(40, 2));
}
