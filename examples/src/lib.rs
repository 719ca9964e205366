//! What the examples share.

mod real;
mod transcript;

pub use self::{real::RealModel, transcript::run_and_print};
