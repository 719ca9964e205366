//! Rust values as JSON and stored JSON as values, where serde_json alone would lose something.

mod data;
mod read;
mod tree;
mod write;

use serde::Serialize;

pub(crate) use self::{
    data::Data,
    read::deep_value,
    tree::Tree,
    write::{Unwritable, to_value},
};
use crate::Error;

/// How deep a result may be nested.
const MAX_DEPTH: usize = 500;
/// How deep stored JSON may be nested. A debug build parses a level in 2 KB of stack, and a thread has 2 MiB.
const MAX_STORED_DEPTH: usize = 640;

/// What a function returned, as JSON.
#[inline]
pub(crate) fn result(returned: impl Serialize) -> Result<Tree, Error> {
    write::build(&returned, tree::ToTree).map_err(lost_result)
}

/// The error of a function that ran to its end, and whose result cannot be written.
pub(crate) fn lost_result(fault: Unwritable) -> Error {
    fault.in_result().after_write()
}
