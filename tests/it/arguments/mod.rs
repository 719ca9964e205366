//! Reading, repairing and explaining arguments.

mod advice;
mod feedback;
mod fixture;
mod integers;
mod limits;
mod names;
mod nullable;
mod properties;
mod reader;
mod references;
mod repairs;
mod reporting;
mod schemas;
mod shapes;
mod unions;
