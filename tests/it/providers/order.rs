//! A typed answer's fields reach the model in the order of their declaration.

#![allow(dead_code, reason = "the types are only described")]

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use tower_toolcall::{Agent, Tools};

use super::{APIS, Api, Responses};

#[derive(Deserialize, JsonSchema)]
struct Verdict {
    reasoning: Option<String>,
    evidence: Vec<Evidence>,
    #[serde(flatten)]
    scores: Scores,
    next: Step,
    answer: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Evidence {
    source: String,
    #[serde(default)]
    quote: String,
    page: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Scores {
    risk: u8,
    gain: Option<u8>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "verb")]
enum Step {
    Ask { why: Option<String>, about: String },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Tree {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    why_so: Option<String>,
    leaves: BTreeMap<String, Option<Leaf>>,
    children: Vec<Tree>,
}

#[derive(Deserialize, JsonSchema)]
enum Leaf {
    Fact {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sources: Vec<String>,
        claim: String,
    },
}

/// The request's bytes, since parsing them would sort the keys.
async fn request_for<T: JsonSchema + DeserializeOwned + Send + 'static>(api: Api) -> String {
    let sent = Arc::new(Mutex::new(Bytes::new()));
    let kept = sent.clone();
    let server = tower::service_fn(move |request: http::Request<Full<Bytes>>| {
        let kept = kept.clone();
        async move {
            let body = request.into_body().collect().await?.to_bytes();
            *kept.lock().unwrap() = body;
            Ok::<_, Infallible>(http::Response::new(String::new()))
        }
    });
    let client = api.client().base_url("http://model.test/v1").strict(true).http_service(server);
    assert!(Agent::new(client, Tools::new()).run("Judge.").typed::<T>().await.is_err());
    String::from_utf8(sent.lock().unwrap().to_vec()).unwrap()
}

/// `quote` is how a quotation mark is written there: plainly in the schema, and escaped in the instructions.
#[track_caller]
fn assert_order(request: &str, quote: &str, names: &str) {
    let places: Vec<_> =
        names.split(' ').map(|name| request.find(&format!("{quote}{name}{quote}:{{")).expect(name)).collect();
    assert!(places.is_sorted(), "{request}");
}

#[tokio::test]
async fn fields_keep_their_order_at_every_depth_in_the_schema_and_in_the_instructions() {
    for api in APIS {
        let request = request_for::<Verdict>(api).await;
        for quote in ["\"", "\\\""] {
            assert_order(&request, quote, "reasoning evidence source quote page risk gain next verb why about answer");
        }
    }
}

#[tokio::test]
async fn fields_that_may_be_skipped_keep_their_place_in_maps_enums_and_recursive_types() {
    assert_order(&request_for::<Tree>(Responses).await, "\\\"", "whySo leaves sources claim children");
}
