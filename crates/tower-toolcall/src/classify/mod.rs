//! Turns statuses, headers and transport errors into an [`Error`](crate::Error).

mod errors;
