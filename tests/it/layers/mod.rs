//! The layers, on a paused clock.

mod accessors;
mod adaptive_limit;
mod backups;
mod breaker;
mod coalesce;
mod extremes;
mod fallback;
mod from_fn;
mod hedge;
mod idempotent;
mod keyed;
mod operating;
mod own;
mod retry;
mod sockets;
mod stale;
mod time;
mod writes;
