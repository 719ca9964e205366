//! Reading, repairing and explaining arguments.

mod feedback;
mod fixture;
mod integers;
mod limits;
mod names;
mod properties;
mod reader;
mod repairs;
mod reporting;
mod schemas;
mod shapes;
mod unions;
