//! The attribute macros of `tower-toolcall`.
