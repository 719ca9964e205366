//! The futures and helpers that the services are built from.

mod erased;
mod ready;
pub(crate) mod text;
mod timer;

pub use self::erased::ResponseFuture;
pub(crate) use self::{
    erased::{Contained, Erased, Route},
    ready::{ReadyTimer, WhenReady, wait_until_ready},
    timer::{Limit, Timed, after},
};
