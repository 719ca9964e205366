//! Helps you test code that uses [`tower_toolcall`], with no real model and no real outage.
//!
//! Add this crate as a dev-dependency. A typical test has three parts: a [`ScriptedModel`] says what the model does, a
//! [`FaultLayer`] makes a function fail, and a [`Recorder`] shows what ran. This one checks that a failed read is
//! retried:
//!
//! ```
//! use serde_json::json;
//! use tower_toolcall::{Agent, Definition, Effect, ErrorKind, Tool, Tools, layer::RetryLayer};
//! use tower_toolcall_test::{Fault, FaultLayer, Recorder, ScriptedModel};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let definition = Definition::new("today", "Today's high.", json!({"type": "object"}));
//! let attempts = Recorder::new();
//! let today = Tool::from_fn(definition.with_effect(Effect::ReadOnly), |_, _| async { Ok(14) })
//!     .layer(FaultLayer::script([Fault::error(ErrorKind::Transient)]))
//!     .layer(&attempts)
//!     .layer(RetryLayer::new());
//!
//! let model = ScriptedModel::new().call("today", json!({})).say("It is 14 degrees.");
//! Agent::new(model.clone(), Tools::new().tool(today)).run("How warm is it?").await.unwrap();
//!
//! assert_eq!(attempts.codes(), ["TRANSIENT", "OK"]);
//! model.assert_finished();
//! # }
//! ```
//!
//! The library takes its time from tokio. Under `#[tokio::test(start_paused = true)]`, which needs tokio's `test-util`
//! feature, backoffs and timeouts therefore cost no real time. A test that opens a socket needs the real clock.
//!
//! # What to use
//!
//! | to | use |
//! |---|---|
//! | stand in for a model | [`ScriptedModel`], and its `serve` with the `wiremock` feature |
//! | play back what a real model said | `Cassette`, with the `cassette` feature |
//! | make a function or a model fail | [`FaultLayer`] |
//! | see what was called | [`Recorder`] |
//! | find what a model or its provider would stumble on | [`lint()`] |
//! | test a layer of your own | [`check_layer`] |
//! | test an idempotency store of your own | [`check_store`] |
//! | test a gate's store of your own | [`check_gate_store`] |
//! | test a store of conversations of your own | [`check_conversation_store`] |
//!
//! # Features
//!
//! None is on by default.
//!
//! | feature | adds |
//! |---|---|
//! | `wiremock` | `ScriptedModel::serve`, which puts the model behind OpenAI's Chat Completions API on loopback |
//! | `client` | The same, and `ModelServer::client`, which gives the library's own client for that server |
//! | `cassette` | `Cassette`, which records a real model's HTTP traffic and plays it back |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "cassette")]
mod cassette;
mod contract;
mod conversations;
mod fault;
mod gate;
mod lint;
mod model;
mod recorder;
#[cfg(feature = "wiremock")]
mod server;
mod store;

use tower_toolcall::__private::lock;

#[cfg(feature = "cassette")]
pub use self::cassette::Cassette;
#[cfg(feature = "wiremock")]
pub use self::server::ModelServer;
pub use self::{
    contract::check_layer,
    conversations::check_conversation_store,
    fault::{Fault, FaultLayer, Faulty},
    gate::check_gate_store,
    lint::{Finding, FindingKind, lint},
    model::ScriptedModel,
    recorder::{Record, Recorder, Recording},
    store::check_store,
};

/// Keeps a check's records apart from whatever else is in the store.
fn random_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
