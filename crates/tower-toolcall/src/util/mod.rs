//! Helpers that know nothing of calls.

mod digest;
pub(crate) mod text;
mod timer;
pub(crate) mod versioned;

pub(crate) use self::{
    digest::digest,
    timer::{Limit, Timed, after},
};
