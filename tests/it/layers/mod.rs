//! The layers, on a paused clock.

mod backups;
mod breaker;
mod extremes;
mod fallback;
mod from_fn;
mod idempotent;
mod keyed;
mod operating;
mod retry;
mod sockets;
mod stale;
mod time;
mod writes;
