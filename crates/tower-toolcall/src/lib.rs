#![doc = include_str!("crate.md")]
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
mod invocation;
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
pub use invocation::Invocation;
#[doc(inline)]
pub use kit::ResponseFuture;
pub use problem::{Problem, ProblemKind};
pub use repair::{Repair, RepairKind};
pub use reply::{Reply, Source};
#[doc(inline)]
pub use tool::{Extension, Items, Plugin, State, Tool};
pub use tools::{
    Tools,
    catalogue::{self, Catalogue},
    search::{self, Search},
};

pub use {schemars, serde_json};

#[cfg(feature = "macros")]
#[doc = include_str!("tool/plugin.md")]
pub use tower_toolcall_macros::plugin;
#[cfg(feature = "macros")]
#[doc = include_str!("tool/tool.md")]
pub use tower_toolcall_macros::tool;

/// For the code that the macros write, and for this project's other crates. It may change in any release.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "macros")]
    pub use crate::tool::generated::*;
    pub use crate::{
        definition::name::{MAX_NAME_LEN, is_name_char, name_with_digest, with_name_chars},
        util::{lock, short_digest},
    };
}
