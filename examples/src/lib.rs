//! What the examples share.

mod real;
mod signal;
mod transcript;

pub use self::{
    real::{RealModel, real_model},
    signal::stop_signal,
    transcript::run_and_print,
};
