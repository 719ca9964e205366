//! OpenAI's Chat Completions, and the servers that copy it.

mod reply;
mod request;

pub(super) use self::{reply::decode, request::encode};
