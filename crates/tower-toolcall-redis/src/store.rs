use std::{fmt, sync::Arc, time::Duration};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, IntoConnectionInfo, RedisResult, ToRedisArgs, aio::ConnectionLike,
};

use crate::{
    Error, Risk,
    connection::{Connection, Settings},
    replication::Replication,
    script::Script,
    wire::{Connect, Wire},
};

/// Everything but a plain word is escaped, so that no text can add a `:`, a `{hash tag}` or a pattern to a key.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A store in Redis or Valkey for idempotency records, rate limits and circuits. Clones share their connections.
///
/// It connects on first use, in a task on the runtime that uses it, and again whenever the connection fails. While it
/// has no connection to a server, every request for that server fails at once. The task ends with the last clone.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::{Tools, layer::IdempotencyLayer};
/// use tower_toolcall_redis::RedisStore;
///
/// let redis = RedisStore::open("redis://localhost", "shop")?.timeout(Duration::from_millis(500));
/// let tools = Tools::new().layer(IdempotencyLayer::new().store(redis));
/// # Ok::<(), tower_toolcall_redis::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct RedisStore {
    pub(crate) connection: Arc<Connection>,
    pub(crate) replication: Arc<Replication>,
    pub(crate) replica_grace: Duration,
    accepted: Vec<Risk>,
}

impl RedisStore {
    /// Makes a store for the server at a URL such as `redis://user:password@host:6379/0`. It does not connect yet.
    ///
    /// Replicas with the same `namespace` share their state, so give each application its own.
    ///
    /// # Errors
    ///
    /// Only if the URL is not valid. To find out whether the server answers, use [`ping`](Self::ping).
    pub fn open(server: impl IntoConnectionInfo, namespace: &str) -> Result<Self, Error> {
        let client = Client::open(server).map_err(Error::redis)?;
        Ok(Self::with_connector(namespace, move || {
            let client = client.clone();
            // The store's own timeout covers both.
            let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
            async move { client.get_multiplexed_async_connection_with_config(&config).await }
        }))
    }

    /// Makes a store that gets its connections from `connect`, for a cluster, Sentinel or your own certificates.
    ///
    /// `connect` should make a new connection each time, as waiting for a server's replicas blocks one.
    ///
    /// ```
    /// use redis::cluster::ClusterClient;
    /// use tower_toolcall_redis::RedisStore;
    ///
    /// fn on_cluster(cluster: ClusterClient) -> RedisStore {
    ///     RedisStore::with_connector("shop", move || {
    ///         let cluster = cluster.clone();
    ///         async move { cluster.get_async_connection().await }
    ///     })
    /// }
    /// ```
    pub fn with_connector<F, C>(namespace: &str, connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = RedisResult<C>> + Send + 'static,
        C: ConnectionLike + Clone + Send + Sync + 'static,
    {
        let connect: Connect = Arc::new(move || {
            let connecting = connect();
            Box::pin(async move { Ok(Arc::new(connecting.await?) as Arc<dyn Wire>) })
        });
        let prefix = format!("tower-toolcall:v1:{}", utf8_percent_encode(namespace, ESCAPED)).into();
        let settings = Settings { connect, prefix, timeout: Duration::from_secs(1) };
        Self {
            connection: Arc::new(Connection::new(settings.clone())),
            replication: Arc::new(Replication::new(settings)),
            replica_grace: Duration::from_secs(5 * 60),
            accepted: Vec::new(),
        }
    }

    /// Sets how long a request may take before the server counts as down. The default is 1 s.
    ///
    /// The server's replicas get half of this time to confirm a record. The store that is returned shares no
    /// connections with earlier clones.
    pub fn timeout(self, timeout: Duration) -> Self {
        let settings = Settings { timeout, ..self.connection.settings().clone() };
        Self {
            connection: Arc::new(Connection::new(settings.clone())),
            replication: Arc::new(Replication::new(settings)),
            ..self
        }
    }

    /// Lets keyed writes run in spite of `risk`. A write whose record is lost that way can run a second time.
    ///
    /// ```
    /// use tower_toolcall_redis::{RedisStore, Risk};
    ///
    /// let for_development = RedisStore::open("redis://localhost", "shop")?.accept_risk(Risk::NoAppendOnlyFile);
    /// # Ok::<(), tower_toolcall_redis::Error>(())
    /// ```
    pub fn accept_risk(mut self, risk: Risk) -> Self {
        self.accepted.push(risk);
        self
    }

    /// Sets how long a replica that has lost its link to the primary still counts. Keyed writes are refused meanwhile.
    ///
    /// Make it as long as such a replica could be promoted. The default, 5 minutes, covers the default settings of
    /// Sentinel and of a cluster.
    pub fn replica_grace(self, replica_grace: Duration) -> Self {
        Self { replica_grace, ..self }
    }

    /// Checks that the server takes writes now, for a health check or to find a wrong password at start-up.
    ///
    /// In a cluster, one primary is enough, as its keys still work.
    ///
    /// # Errors
    ///
    /// If the server cannot be reached in time, refuses the password, is loading its data, or is a read-only replica.
    pub async fn ping(&self) -> Result<(), Error> {
        self.connection.ping().await
    }

    pub(crate) fn accepts(&self, risk: Risk) -> bool {
        self.accepted.contains(&risk)
    }

    pub(crate) fn key(&self, kind: &str, name: &str) -> String {
        format!("{}:{kind}:{}", self.connection.settings().prefix, utf8_percent_encode(name, ESCAPED))
    }

    /// Runs `script` on the one key that `kind` and `name` make.
    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        kind: &str,
        name: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<T, Error> {
        let answer = self.connection.run(script, &[&self.key(kind, name)], arguments).await?;
        redis::from_redis_value(answer).map_err(Error::redis)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { prefix, timeout, .. } = self.connection.settings();
        f.debug_struct("RedisStore")
            .field("prefix", prefix)
            .field("timeout", timeout)
            .field("replica_grace", &self.replica_grace)
            .field("accepted", &self.accepted)
            .finish_non_exhaustive()
    }
}
