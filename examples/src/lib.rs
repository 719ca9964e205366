//! What the examples share.

mod real;
mod scripted;
mod transcript;

pub use self::{real::RealModel, scripted::ScriptedModel, transcript::run_and_print};
