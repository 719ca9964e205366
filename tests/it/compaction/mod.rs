//! Long conversations: compaction, and results that are read by reference.

pub mod fixture;
mod limit;
mod overflow;
mod properties;
mod reading;
mod summaries;
mod together;
mod wire;
