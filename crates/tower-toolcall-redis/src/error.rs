use std::{sync::Arc, time::Duration};

use redis::{ErrorKind, RedisError, ServerErrorKind};

/// The error of a [`RedisStore`](crate::RedisStore) that could not be opened or got no usable answer. It never holds
/// the URL or the password.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Arc<Cause>);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("Redis: {0}")]
    Redis(RedisError),
    #[error("Redis did not answer within {0:?}")]
    Timeout(Duration),
    #[error("Redis holds a record that this release cannot read: {0}")]
    Unreadable(String),
    #[error("only {confirmed} of the {replicas} replicas of the Redis primary confirmed the record in time")]
    Unconfirmed { confirmed: usize, replicas: usize },
    #[error("the Redis primary changed before its replicas confirmed the record")]
    PrimaryChanged,
}

impl Error {
    pub(crate) fn redis(error: impl Into<RedisError>) -> Self {
        Self(Arc::new(Cause::Redis(error.into())))
    }

    pub(crate) fn timeout(limit: Duration) -> Self {
        Self(Arc::new(Cause::Timeout(limit)))
    }

    pub(crate) fn unreadable(what: String) -> Self {
        Self(Arc::new(Cause::Unreadable(what)))
    }

    pub(crate) fn unconfirmed(confirmed: usize, replicas: usize) -> Self {
        Self(Arc::new(Cause::Unconfirmed { confirmed, replicas }))
    }

    pub(crate) fn primary_changed() -> Self {
        Self(Arc::new(Cause::PrimaryChanged))
    }

    /// Whether the next request on this connection would fare no better.
    pub(crate) fn ends_connection(&self) -> bool {
        match &*self.0 {
            // After a failover the old primary is read-only, and its name leads to another server.
            Cause::Redis(error) => {
                error.is_io_error()
                    || error.is_unrecoverable_error()
                    || error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly)
            }
            Cause::Timeout(_) => true,
            Cause::Unreadable(_) | Cause::Unconfirmed { .. } | Cause::PrimaryChanged => false,
        }
    }
}
