//! An HTTP service in memory, for control over each byte and over the clock. It opens no socket.

use std::{
    convert::Infallible,
    future::ready,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use serde_json::Value;
use tower_toolcall::model::Client;

use super::{
    Api,
    replies::{says, sse},
};

/// A body's chunks. `None` is silence for ever.
pub type Chunks = Vec<Option<Bytes>>;

pub fn whole(status: u16, body: impl ToString) -> Response<Chunks> {
    Response::builder().status(status).body(vec![Some(body.to_string().into())]).unwrap()
}

pub fn chunked<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Response<Chunks> {
    let chunks = chunks.into_iter().map(|chunk| Some(Bytes::copy_from_slice(chunk))).collect();
    Response::builder().header("content-type", "text/event-stream").body(chunks).unwrap()
}

pub fn streamed(events: &[Value]) -> Response<Chunks> {
    chunked([sse(events).as_bytes()])
}

/// Gives its replies in order, and repeats the last.
#[derive(Clone)]
pub struct Canned {
    replies: Vec<Response<Chunks>>,
    requests: Arc<Mutex<Vec<Request<Value>>>>,
}

impl Canned {
    pub fn new(replies: impl IntoIterator<Item = Response<Chunks>>) -> Self {
        Self { replies: replies.into_iter().collect(), requests: Arc::default() }
    }

    pub fn client(&self, api: Api) -> Client {
        self.behind(api.client().base_url("http://model.test/v1"))
    }

    pub fn behind(&self, client: Client) -> Client {
        let Self { replies, requests } = self.clone();
        client.http_service(tower::service_fn(move |request: Request<Full<Bytes>>| {
            let mut requests = requests.lock().unwrap();
            let reply = replies[requests.len().min(replies.len() - 1)].clone();
            let bytes = |body: Full<Bytes>| body.collect().now_or_never().unwrap().unwrap().to_bytes();
            requests.push(request.map(|body| serde_json::from_slice(&bytes(body)).unwrap()));
            let frame = |chunk: Option<Bytes>| async {
                let Some(chunk) = chunk else { return std::future::pending().await };
                Ok::<_, Infallible>(Frame::data(chunk))
            };
            ready(Ok::<_, Infallible>(reply.map(|chunks| StreamBody::new(stream::iter(chunks).then(frame)))))
        }))
    }

    pub fn requests(&self) -> Vec<Request<Value>> {
        self.requests.lock().unwrap().clone()
    }

    pub fn last(&self) -> Request<Value> {
        self.requests().pop().unwrap()
    }
}

pub fn greeter(api: Api) -> Canned {
    Canned::new([whole(200, says("Hi.").whole(api, "s"))])
}
