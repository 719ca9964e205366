//! Runs a write at most once for each key.
#![allow(dead_code, unused_imports)]

mod erased;
mod memory;
mod once;
mod store;

pub(crate) use self::{erased::AnyStore, once::claim_once};
pub use self::{
    memory::MemoryStore,
    store::{Claim, IdempotencyStore, Lease},
};
