//! The layers, on a paused clock.

mod breaker;
mod extremes;
mod fallback;
mod from_fn;
mod keyed;
mod operating;
mod retry;
mod sockets;
mod stale;
mod time;
mod writes;
