//! Rust functions as tools.
