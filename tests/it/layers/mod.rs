//! The layers, on a paused clock.

mod breaker;
mod fallback;
mod from_fn;
mod retry;
mod stale;
mod time;
mod writes;
