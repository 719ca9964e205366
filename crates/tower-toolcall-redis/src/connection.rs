//! One connection, and the task that replaces it.
//!
//! The client's own `ConnectionManager` makes each request wait for the next attempt to connect. Here a
//! request fails at once while its shard is known to be down, and only the task pays the timeouts.
//!
//! The other shards keep the connection until a new one has reached the shard that was down. They could not share one
//! that is trying to reach it, as the cluster client holds back all requests while it looks for a node.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{select_all, select_ok},
};
use redis::{ErrorKind, Pipeline, RedisResult, ServerErrorKind, ToRedisArgs, Value};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Error,
    script::Script,
    shards::Shards,
    wire::{Connect, Wire},
};

const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// Finds a connection that died while idle, before a write is refused for it.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Added to the timeout for connecting. By default the cluster client waits twice for 1 s on a node that hangs.
const TIME_TO_SKIP_NODES: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) connect: Connect,
    /// What every key begins with.
    pub(crate) prefix: Arc<str>,
    pub(crate) timeout: Duration,
}

struct Link {
    wire: Arc<dyn Wire>,
    shards: Arc<Shards>,
    /// For each shard, why it is down.
    outages: Vec<Option<Error>>,
}

/// `None` until the first attempt to connect has ended, or has outlasted a request.
type Status = Option<Result<Link, Error>>;

pub(crate) struct Connection {
    shared: Arc<Shared>,
    task: OnceLock<AbortOnDropHandle<()>>,
}

impl Connection {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { shared: Arc::new(Shared { settings, status: watch::Sender::new(None) }), task: OnceLock::new() }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Runs `script` on keys of one slot.
    pub(crate) async fn run(
        &self,
        script: &Script,
        keys: &[&str],
        arguments: impl ToRedisArgs,
    ) -> Result<Value, Error> {
        self.start().await;
        let request = |wire: Arc<dyn Wire>| async move {
            match wire.send(&script.by_digest(keys, &arguments)).await {
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                    wire.send(&script.in_full(keys, &arguments)).await
                }
                answer => answer,
            }
        };
        self.shared.request(keys[0], request).await
    }

    /// Sends `commands`, whose only key is `key`.
    pub(crate) async fn send_all(&self, key: &str, commands: &Pipeline) -> Result<Value, Error> {
        self.start().await;
        self.shared.request(key, |wire| async move { wire.send_all(commands).await }).await
    }

    /// Succeeds if any shard takes writes.
    pub(crate) async fn ping(&self) -> Result<(), Error> {
        self.start().await;
        let shards = self.shared.with_link(|link| Ok(link.shards.clone()))?;
        select_ok(shards.probes().iter().map(|key| self.shared.request(key, |wire| probe(wire, key)).boxed())).await?;
        Ok(())
    }

    async fn start(&self) {
        self.task.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(self.shared.clone().maintain())));
        let (status, limit) = (&self.shared.status, self.settings().timeout);
        if timeout(limit, status.subscribe().wait_for(Option::is_some)).await.is_err() {
            status.send_modify(|status| _ = status.get_or_insert_with(|| Err(Error::timeout(limit))));
        }
    }
}

/// What requests share with the task.
struct Shared {
    settings: Settings,
    status: watch::Sender<Status>,
}

impl Shared {
    fn with_link<T>(&self, read: impl FnOnce(&Link) -> Result<T, Error>) -> Result<T, Error> {
        match &*self.status.borrow() {
            Some(link) => read(link.as_ref().map_err(Error::clone)?),
            None => Err(Error::timeout(self.settings.timeout)),
        }
    }

    fn change_link(&self, change: impl FnOnce(&mut Link)) {
        self.status.send_modify(|status| {
            if let Some(Ok(link)) = status {
                change(link);
            }
        });
    }

    fn wire_for(&self, key: &str) -> Result<Arc<dyn Wire>, Error> {
        self.with_link(|link| link.outages[link.shards.of(key)].clone().map_or_else(|| Ok(link.wire.clone()), Err))
    }

    /// Nothing is ever sent again, as a request that got no answer may have been carried out.
    async fn request<F>(&self, key: &str, send: impl FnOnce(Arc<dyn Wire>) -> F) -> Result<Value, Error>
    where
        F: Future<Output = RedisResult<Value>>,
    {
        let wire = self.wire_for(key)?;
        within(self.settings.timeout, send(wire.clone())).await.inspect_err(|error| {
            if error.ends_connection() {
                self.report(&wire, key, error);
            }
        })
    }

    /// A late failure on a connection that was already replaced says nothing of the new one.
    fn report(&self, wire: &Arc<dyn Wire>, key: &str, error: &Error) {
        self.change_link(|link| {
            if Arc::ptr_eq(&link.wire, wire) {
                link.outages[link.shards.of(key)].get_or_insert_with(|| error.clone());
            }
        });
    }

    async fn maintain(self: Arc<Self>) {
        let mut link = self.first_link().await;
        tracing::info!("connected to Redis");
        loop {
            let shards = link.shards.clone();
            self.status.send_replace(Some(Ok(link)));
            link = select_all(shards.probes().iter().map(|key| self.keep_up(&shards, key).boxed())).await.0;
        }
    }

    async fn first_link(&self) -> Link {
        let mut is_reported = false;
        loop {
            let error = match self.open().await {
                Ok(link) => return link,
                Err(error) => error,
            };
            if !std::mem::replace(&mut is_reported, true) {
                warn(&error);
            }
            self.status.send_replace(Some(Err(error)));
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn open(&self) -> Result<Link, Error> {
        let Settings { connect, prefix, timeout } = &self.settings;
        let wire = within(timeout.saturating_add(TIME_TO_SKIP_NODES), connect()).await?;
        let slots = match within(*timeout, wire.send(redis::cmd("CLUSTER").arg("SLOTS"))).await {
            Err(error) if error.ends_connection() => return Err(error),
            // A server that is not a cluster refuses the command.
            answer => answer.ok(),
        };
        let shards = Arc::new(Shards::new(prefix, slots.as_ref()));
        Ok(Link { wire, outages: vec![None; shards.probes().len()], shards })
    }

    /// Brings the shard of `key` back after each outage. Ends with a new link if that finds that slots have moved.
    async fn keep_up(&self, shards: &Shards, key: &str) -> Link {
        let shard = shards.of(key);
        loop {
            warn(&self.outage_of(key).await);
            let wire = loop {
                sleep(RECONNECT_PAUSE).await;
                let reached = match self.open().await {
                    Ok(link) if *link.shards != *shards => return link,
                    Ok(Link { wire, .. }) => self.check(&wire, key).await.map(|()| wire),
                    Err(error) => Err(error),
                };
                match reached {
                    Ok(wire) => break wire,
                    Err(error) => self.change_link(|link| link.outages[shard] = Some(error)),
                }
            };
            tracing::info!("connected to Redis");
            self.change_link(|link| (link.wire, link.outages[shard]) = (wire, None));
        }
    }

    /// Waits until a request or a heartbeat finds the shard of `key` down.
    async fn outage_of(&self, key: &str) -> Error {
        let mut changes = self.status.subscribe();
        loop {
            changes.mark_unchanged();
            let wire = match self.wire_for(key) {
                Ok(wire) => wire,
                Err(error) => return error,
            };
            if let Err(error) = self.check(&wire, key).await {
                self.report(&wire, key, &error);
            }
            let _ = timeout(HEARTBEAT, changes.changed()).await;
        }
    }

    async fn check(&self, wire: &Arc<dyn Wire>, key: &str) -> Result<(), Error> {
        within(self.settings.timeout, probe(wire.clone(), key)).await.map(drop)
    }
}

/// A write that changes nothing. A read-only replica refuses it, as does a server that is loading its data; a full
/// server does not.
async fn probe(wire: Arc<dyn Wire>, key: &str) -> RedisResult<Value> {
    wire.send(redis::cmd("PEXPIRE").arg(key).arg(1)).await
}

fn warn(error: &Error) {
    tracing::warn!(%error, "a Redis server is unavailable: its limits and circuits are local, and its keyed writes are refused");
}

async fn within<T>(limit: Duration, request: impl Future<Output = RedisResult<T>>) -> Result<T, Error> {
    timeout(limit, request).await.map_err(|_| Error::timeout(limit))?.map_err(Error::redis)
}
