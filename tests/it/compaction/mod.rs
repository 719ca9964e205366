//! Long conversations: compaction, and results that are read by reference.

mod fixture;
mod limit;
mod overflow;
mod reading;
mod summaries;
mod together;
mod wire;
