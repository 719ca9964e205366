//! Compiles the library's layers and providers from outside it, so that one which uses a private item fails the build.
//!
//! Here `crate::` leads to the library's public API and to the few helpers below, which are compiled here too and so
//! can use nothing private either. If this does not compile, make the item public, with docs.

// The layers' tests and examples run in the library.
#![cfg(not(any(test, doctest)))]

use tower_toolcall::*;

#[macro_use]
#[path = "../../tower-toolcall/src/macros.rs"]
mod macros;

#[path = "../../tower-toolcall/src/layer/mod.rs"]
pub mod layer;

#[path = "../../tower-toolcall/src/background/mod.rs"]
pub mod background;

#[allow(dead_code, reason = "no client is made of them here")]
#[path = "../../tower-toolcall/src/model"]
mod model {
    pub(crate) use tower_toolcall::model::*;

    mod anthropic;
    mod chat;
    mod fields;
    mod fragments;
    mod gemini;
    mod responses;
}

#[allow(dead_code, unused_imports, reason = "the layers use only a part")]
#[path = "../../tower-toolcall/src/json/mod.rs"]
mod json;

#[allow(dead_code, unused_imports, reason = "the layers use only a part")]
#[path = "../../tower-toolcall/src/util/mod.rs"]
mod util;

#[allow(dead_code, reason = "the layers use only a part")]
#[path = "../../tower-toolcall/src/telemetry"]
mod telemetry {
    pub(crate) mod meter;
}
