//! The futures and helpers that the services are built from.

mod digest;
mod erased;
mod ready;
pub(crate) mod text;
mod timer;
pub(crate) mod versioned;

pub use self::erased::ResponseFuture;
pub(crate) use self::{
    digest::digest,
    erased::{Contained, Erased, Route},
    ready::{ReadyTimer, WhenReady, wait_until_ready},
    timer::{Limit, Timed, after},
};
