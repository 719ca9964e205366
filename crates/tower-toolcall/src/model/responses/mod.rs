//! OpenAI's Responses API, used without its server-side state.

mod reply;
mod request;

use super::client::wire::Api;

pub(super) const API: Api = Api {
    path: "/responses",
    encode: |request| (request::encode(request), Box::new(reply::Reply::default())),
    ..super::chat::API
};
