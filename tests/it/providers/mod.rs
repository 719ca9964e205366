//! The clients for each API, against servers that are as strict as the real ones.

mod attachments;
mod attempts;
mod caching;
mod canned;
mod clouds;
mod conversations;
mod cuts;
mod cutting;
mod errors;
mod failover;
mod gemini;
mod interrupted;
mod markup;
mod order;
mod own;
mod profiles;
mod quirks;
mod recordings;
mod refusals;
mod rejections;
mod replies;
mod rules;
mod secrets;
mod server;
mod settings;
mod sizes;
mod streams;
mod wholeness;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{
    Call, Definition, Effect, Error, Reply, Tool, Tools,
    model::{Client, Dialect, Model, Prompt, Turn},
};

use self::Api::{Anthropic, Chat, Gemini, Responses};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

const APIS: [Api; 4] = [Chat, Responses, Anthropic, Gemini];

impl Api {
    /// Its server and key are the environment's.
    fn client(self) -> Client {
        match self {
            Chat => Client::chat_completions("small"),
            Responses => Client::responses("small"),
            Anthropic => Client::anthropic("small"),
            Gemini => Client::gemini("small"),
        }
    }

    fn dialect(self) -> Dialect {
        match self {
            Chat => Dialect::ChatCompletions,
            Responses => Dialect::Responses,
            Anthropic => Dialect::Anthropic,
            Gemini => Dialect::Gemini,
        }
    }

    fn path(self) -> &'static str {
        match self {
            Chat => "/v1/chat/completions",
            Responses => "/v1/responses",
            Anthropic => "/v1/messages",
            Gemini => "/v1/models/small:generateContent",
        }
    }
}

/// Each API, streamed and not.
fn modes() -> impl Iterator<Item = (Api, bool)> {
    APIS.into_iter().flat_map(|api| [(api, false), (api, true)])
}

/// One function, `crm-find_user`, which keeps the arguments of its runs.
#[derive(Clone, Default)]
struct Crm(Arc<Mutex<Vec<Value>>>);

const FIND: &str = "crm-find_user";

impl Crm {
    fn tools(&self) -> Tools {
        let id = json!({"type": "integer", "minimum": 1, "format": "uint32"});
        let schema = json!({"type": "object", "properties": {"id": id}});
        let runs = self.0.clone();
        let definition = Definition::new(FIND, "Finds a user.", schema).with_effect(Effect::ReadOnly);
        Tools::new().tool(Tool::from_fn(definition, move |arguments, _| {
            runs.lock().unwrap().push(arguments.clone());
            async move { Ok(arguments) }
        }))
    }

    fn runs(&self) -> Value {
        self.0.lock().unwrap().clone().into()
    }
}

async fn ask(model: impl Model) -> Result<Turn, Error> {
    model.oneshot(Call::new(Prompt::new("Hi"))).await.map(Reply::into_data).map_err(|error| Error::from(error.into()))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
