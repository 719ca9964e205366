//! [Tower] middleware between a language model and its functions.
//!
//! A model's request may be wrong, and the function it names may fail. This crate checks the
//! request before anything runs, keeps the function working through faults, and tells the model
//! what happened in a form it can act on.
//!
//! Everything here is a `Service<Call<T>, Response = Reply<U>, Error = Error>`, so the same
//! [layers](layer) wrap all of it:
//!
//! | service | takes | gives |
//! |---|---|---|
//! | [`Tool`], one function | [`Arguments`] | its result |
//! | [`Tools`], the registry | an [`Invocation`] | the result |
//! | [`Catalogue`], a registry that changes | an [`Invocation`] | the result |
//! | [`ValidatePlanLayer`](plan::ValidatePlanLayer) around an [`Executor`](plan::Executor) | a [`Plan`](plan::Plan) | an outcome per step |
//! | a [`Model`](model::Model) | a [`Prompt`](model::Prompt) | a [`Turn`](model::Turn) |
//! | [`Agent`] (call by call), [`Planner`] (whole plans) | a [`Conversation`](model::Conversation) | an answer and its transcript |
//!
//! [Tower]: https://docs.rs/tower

#![cfg_attr(docsrs, feature(doc_cfg))]

#[macro_use]
mod macros;

mod arguments;
mod call;
mod call_key;
mod definition;
mod envelope;
mod error;
mod event;
mod json;
pub mod message;
mod problem;
mod repair;
mod reply;
mod telemetry;
mod util;
pub mod write;

pub mod classify;
pub mod kit;

pub mod layer;

pub mod schema;

mod check;
pub mod tool;
mod tools;

pub mod background;
pub mod plan;

pub mod conversation;

pub mod model;

pub mod agent;

#[cfg(feature = "http")]
pub mod serve;

#[doc(inline)]
pub use agent::{Agent, Planner};
pub use arguments::Arguments;
pub use call::{Call, CallContext, Caller};
pub use call_key::CallKey;
pub use classify::{Classify, ClassifyWrite, Reword};
#[doc(inline)]
#[cfg(feature = "reqwest")]
pub use classify::{QuoteErrors, SendWrite};
pub use definition::{Definition, DefinitionError, Effect};
pub use envelope::Envelope;
pub use error::{Error, ErrorKind};
pub use event::{Event, Events, Progress};
#[doc(inline)]
pub use kit::ResponseFuture;
pub use problem::{Problem, ProblemKind};
pub use repair::{Repair, RepairKind};
pub use reply::{Reply, Source};
#[doc(inline)]
pub use tool::{Extension, Items, Plugin, State, Tool};
pub use tools::{
    Invocation, Tools,
    catalogue::{self, Catalogue},
    search::{self, Search},
};

pub use {schemars, serde_json};

#[cfg(feature = "macros")]
#[doc(hidden)]
pub use tool::generated as __private;
#[cfg(feature = "macros")]
#[doc = include_str!("tool/plugin.md")]
pub use tower_toolcall_macros::plugin;
#[cfg(feature = "macros")]
#[doc = include_str!("tool/tool.md")]
pub use tower_toolcall_macros::tool;
