//! What a server sends.

use serde_json::{Value, json};
use tower_toolcall::Progress;

use super::salvage::{Outline, mend};
use crate::client::failure::{self, Failure, RpcError};

pub(super) enum Message {
    /// It has no id if the server left that out, or if it could not be read.
    Reply(Option<u64>, Result<Value, Failure>),
    Progress(u64, Progress),
    ListChanged,
    /// The server will announce changes from now on.
    Subscribed,
    /// The server asked for something, and this is our answer.
    Asked(Value),
}

impl Message {
    /// The messages in a line, a body or an event. What a server prints beside them is passed over.
    pub(super) fn read(bytes: &[u8]) -> Vec<Self> {
        let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes).trim_ascii();
        if !matches!(bytes.first(), Some(b'{' | b'[')) {
            return Vec::new();
        }
        match serde_json::from_slice(bytes).or_else(|_| serde_json::from_str(&mend(bytes))) {
            Ok(Value::Array(batch)) => batch.into_iter().filter_map(Self::of).collect(),
            Ok(message) => Vec::from_iter(Self::of(message)),
            Err(error) if bytes[0] == b'{' => {
                let mut outline = Outline::default();
                outline.feed(bytes);
                Vec::from_iter(outline.reply().map(|id| Self::Reply(id, Err(failure::unreadable(error).into()))))
            }
            Err(_) => Vec::new(),
        }
    }

    fn of(mut message: Value) -> Option<Self> {
        let (id, params, has_version) = (&message["id"], &message["params"], message.get("jsonrpc").is_some());
        Some(match message["method"].as_str() {
            Some("notifications/tools/list_changed") => Self::ListChanged,
            Some("notifications/subscriptions/acknowledged") if params["notifications"]["toolsListChanged"] == true => {
                Self::Subscribed
            }
            Some("notifications/progress") => {
                let mut progress = Progress::new(params["progress"].as_f64()?);
                progress.total = params["total"].as_f64();
                progress.message = params["message"].as_str().map(str::to_owned);
                Self::Progress(number(&params["progressToken"])?, progress)
            }
            Some(_) if !has_version || id.is_null() || id.to_string().len() > 1024 => return None,
            Some("ping") => Self::Asked(json!({"jsonrpc": "2.0", "id": id, "result": {}})),
            Some(_) => {
                let error = json!({"code": RpcError::METHOD_NOT_FOUND, "message": "This client only calls tools."});
                Self::Asked(json!({"jsonrpc": "2.0", "id": id, "error": error}))
            }
            None if !has_version && !is_bare_reply(&message) => return None,
            None if !id.is_null() && number(id).is_none() => return None,
            None if !message["error"].is_null() => {
                Self::Reply(number(id), Err(RpcError::read(&message["error"]).into()))
            }
            None => {
                let (id, result) = (number(id), message.get_mut("result").map(Value::take));
                Self::Reply(id, result.ok_or_else(|| failure::unreadable("it has no result and no error").into()))
            }
        })
    }
}

/// A reply that leaves out `jsonrpc`. A line of a JSON log may have the same members, but has others too.
fn is_bare_reply(message: &Value) -> bool {
    let has = |member| message.get(member).is_some();
    let mut members = message.as_object().into_iter().flat_map(|members| members.keys());
    (has("result") || (has("id") && has("error")))
        && members.all(|member| matches!(&**member, "id" | "result" | "error"))
}

/// Some servers give a number back as a string, or with a fraction of zero.
fn number(id: &Value) -> Option<u64> {
    id.as_str().map_or_else(|| id.as_f64().filter(|id| *id >= 0.0).map(|id| id as u64), |text| text.parse().ok())
}
