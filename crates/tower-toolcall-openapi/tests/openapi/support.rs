use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{Call, Error, ErrorKind, Invocation, Reply, Tools};
use tower_toolcall_openapi::OpenApi;

pub fn document(value: Value) -> OpenApi {
    OpenApi::from_text(&value.to_string()).unwrap()
}

/// A document with one operation, which is called `op`.
pub fn one(method: &str, path: &str, operation: Value) -> OpenApi {
    with_schemas(method, path, operation, json!({}))
}

pub fn with_schemas(method: &str, path: &str, mut operation: Value, schemas: Value) -> OpenApi {
    operation["operationId"] = "op".into();
    document(json!({"openapi": "3.0.3", "paths": {path: {method: operation}}, "components": {"schemas": schemas}}))
}

pub fn with_body(media_type: &str, content: Value) -> Value {
    json!({"requestBody": {"required": true, "content": {media_type: content}}})
}

pub fn response(status: u16, media_type: &str, body: impl Into<Bytes>) -> Option<Response<Bytes>> {
    Some(Response::builder().status(status).header("content-type", media_type).body(body.into()).unwrap())
}

pub fn status(status: u16) -> Option<Response<Bytes>> {
    response(status, "application/json", "{}")
}

/// Tools whose requests are recorded.
pub struct Api {
    pub tools: Tools,
    sent: Arc<Mutex<Vec<Request<Bytes>>>>,
}

impl Api {
    pub fn new(api: OpenApi) -> Self {
        Self::answering(api, [status(200)])
    }

    /// Gives the answers in turn, and the last one from then on. `None` is no answer at all.
    pub fn answering(api: OpenApi, answers: impl Into<Vec<Option<Response<Bytes>>>>) -> Self {
        let (sent, answers) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(answers.into()));
        let record = sent.clone();
        let transport = tower::service_fn(move |request: Request<Full<Bytes>>| {
            let (sent, answers) = (record.clone(), answers.clone());
            async move {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect().await?.to_bytes());
                let earlier = sent.lock().unwrap().len();
                sent.lock().unwrap().push(request);
                match &answers[earlier.min(answers.len() - 1)] {
                    Some(answer) => Ok::<_, Infallible>(answer.clone().map(Full::new)),
                    None => std::future::pending().await,
                }
            }
        });
        let functions = api.transport(transport).build().unwrap();
        assert_eq!(functions.skipped, []);
        Self { tools: functions.tools, sent }
    }

    pub fn sent(&self) -> Vec<Request<Bytes>> {
        self.sent.lock().unwrap().clone()
    }

    pub fn schema(&self) -> &Value {
        self.tools.get("op").unwrap().definition().parameters()
    }

    pub fn arguments(&self) -> Vec<&str> {
        self.schema()["properties"].as_object().unwrap().keys().map(String::as_str).collect()
    }

    pub async fn call(&self, arguments: Value) -> Result<Reply, Error> {
        self.tools.clone().oneshot(Call::new(Invocation::new("op", arguments))).await
    }

    pub async fn request(&self, arguments: Value) -> Request<Bytes> {
        self.call(arguments).await.unwrap();
        self.sent().pop().unwrap()
    }

    pub async fn uri(&self, arguments: Value) -> String {
        self.request(arguments).await.uri().to_string()
    }

    pub async fn body(&self, body: Value) -> String {
        String::from_utf8_lossy(self.request(json!({"body": body})).await.body()).into_owned()
    }

    pub async fn assert_refuses(&self, arguments: Value) {
        let before = self.sent().len();
        let outcome = self.call(arguments.clone()).await.map(drop).map_err(|error| error.kind());
        assert_eq!((outcome, self.sent().len()), (Err(ErrorKind::InvalidArguments), before), "{arguments}");
    }
}
