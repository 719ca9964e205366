//! One connection, and the task that replaces it.
//!
//! The client's own `ConnectionManager` makes each request wait for the next attempt to connect. Here a
//! request fails at once while the server is known to be down, and only the task pays the timeouts.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::future::BoxFuture;
use redis::{RedisResult, ScriptInvocation, Value, aio::ConnectionLike};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::Error;

const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// Finds a connection that died while idle, before a write is refused for it.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Any of the client's connections, which all multiplex through their clones.
pub(crate) trait Wire: Send + Sync {
    fn invoke<'a>(&'a self, script: &'a ScriptInvocation<'a>) -> BoxFuture<'a, RedisResult<Value>>;
    fn ping(&self) -> BoxFuture<'_, RedisResult<()>>;
}

impl<C: ConnectionLike + Clone + Send + Sync> Wire for C {
    fn invoke<'a>(&'a self, script: &'a ScriptInvocation<'a>) -> BoxFuture<'a, RedisResult<Value>> {
        Box::pin(async move { script.invoke_async(&mut self.clone()).await })
    }

    fn ping(&self) -> BoxFuture<'_, RedisResult<()>> {
        // With a key, a cluster asks one node and not all, so that one dead node does not end the connection.
        Box::pin(async move { redis::cmd("EXISTS").arg("tower-toolcall").exec_async(&mut self.clone()).await })
    }
}

pub(crate) type Connect = Arc<dyn Fn() -> BoxFuture<'static, RedisResult<Arc<dyn Wire>>> + Send + Sync>;

/// `None` until the first attempt to connect has ended.
type Status = Option<Result<Arc<dyn Wire>, Error>>;

pub(crate) struct Connection {
    pub(crate) connect: Connect,
    pub(crate) timeout: Duration,
    status: watch::Sender<Status>,
    task: OnceLock<AbortOnDropHandle<()>>,
}

impl Connection {
    pub(crate) fn new(connect: Connect, timeout: Duration) -> Self {
        Self { connect, timeout, status: watch::Sender::new(None), task: OnceLock::new() }
    }

    /// Nothing is ever sent again, as a request that got no answer may have been carried out.
    pub(crate) async fn invoke(&self, script: &ScriptInvocation<'_>) -> Result<Value, Error> {
        let wire = self.wire().await?;
        within(self.timeout, wire.invoke(script)).await.inspect_err(|error| self.report(&wire, error))
    }

    pub(crate) async fn ping(&self) -> Result<(), Error> {
        let wire = self.wire().await?;
        within(self.timeout, wire.ping()).await.inspect_err(|error| self.report(&wire, error))
    }

    async fn wire(&self) -> Result<Arc<dyn Wire>, Error> {
        self.task.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(maintain(self.connect.clone(), self.timeout, self.status.clone())))
        });
        let mut changes = self.status.subscribe();
        let known = timeout(self.timeout, changes.wait_for(Option::is_some)).await;
        known.ok().and_then(|status| status.ok()?.clone()).unwrap_or_else(|| Err(Error::timeout(self.timeout)))
    }

    /// A late failure on a connection that was already replaced says nothing of the new one.
    fn report(&self, wire: &Arc<dyn Wire>, error: &Error) {
        self.status.send_if_modified(|status| {
            let ends = error.ends_connection() && matches!(status, Some(Ok(current)) if Arc::ptr_eq(current, wire));
            if ends {
                *status = Some(Err(error.clone()));
            }
            ends
        });
    }
}

async fn maintain(connect: Connect, limit: Duration, status: watch::Sender<Status>) {
    let mut is_reported = false;
    loop {
        // A server that is loading its data accepts connections, and refuses commands.
        let attempt = async {
            let wire = connect().await?;
            wire.ping().await.map(|()| wire)
        };
        let error = match within(limit, attempt).await {
            Ok(wire) => {
                tracing::info!("connected to Redis");
                is_reported = false;
                status.send_replace(Some(Ok(wire.clone())));
                failure_of(&*wire, limit, status.subscribe()).await
            }
            Err(error) => error,
        };
        if !std::mem::replace(&mut is_reported, true) {
            tracing::warn!(%error, "Redis is unavailable: limits and circuits are local, and keyed writes are refused");
        }
        status.send_replace(Some(Err(error)));
        sleep(RECONNECT_PAUSE).await;
    }
}

/// Waits until a request or a heartbeat finds the connection broken.
async fn failure_of(wire: &dyn Wire, limit: Duration, mut status: watch::Receiver<Status>) -> Error {
    loop {
        if let Some(Err(error)) = &*status.borrow_and_update() {
            return error.clone();
        }
        if timeout(HEARTBEAT, status.changed()).await.is_err()
            && let Err(error) = within(limit, wire.ping()).await
            && error.ends_connection()
        {
            return error;
        }
    }
}

async fn within<T>(limit: Duration, request: impl Future<Output = RedisResult<T>>) -> Result<T, Error> {
    timeout(limit, request).await.map_err(|_| Error::timeout(limit))?.map_err(Error::redis)
}
