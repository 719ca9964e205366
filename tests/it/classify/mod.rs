//! HTTP failures as errors.
