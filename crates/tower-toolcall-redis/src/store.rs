use std::{fmt, sync::Arc, time::Duration};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, IntoConnectionInfo, RedisResult, Script, ToRedisArgs,
    aio::ConnectionLike,
};

use crate::{
    Error,
    connection::{Connect, Connection, Wire},
};

/// Everything but a plain word is escaped, so that no text can add a `:`, a `{hash tag}` or a pattern to a key.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The store for idempotency records, rate limits and circuits. Clones share one connection.
///
/// It connects on first use, in a task on that runtime, and again whenever the connection fails. Until it has
/// one again, every request fails at once. The task ends with the last clone.
#[derive(Clone)]
pub struct RedisStore {
    connection: Arc<Connection>,
    prefix: Arc<str>,
}

impl RedisStore {
    /// A store on the server at a URL such as `redis://user:password@host:6379/0`.
    ///
    /// Replicas with the same `namespace` share their state, so give each application its own.
    /// This fails only on a bad URL: see [`ping`](Self::ping).
    pub fn open(server: impl IntoConnectionInfo, namespace: &str) -> Result<Self, Error> {
        let client = Client::open(server).map_err(Error::redis)?;
        Ok(Self::with_connector(namespace, move || {
            let client = client.clone();
            // The store's own timeout covers both.
            let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
            async move { client.get_multiplexed_async_connection_with_config(&config).await }
        }))
    }

    /// A store on connections of your making, for a cluster, Sentinel or your own certificates.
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
        let prefix = format!("tower-toolcall:v1:{}", utf8_percent_encode(namespace, ESCAPED));
        Self { connection: Arc::new(Connection::new(connect, Duration::from_secs(1))), prefix: prefix.into() }
    }

    /// Sets how long connecting or a request may take before the server counts as down. The default is 1 s.
    ///
    /// The store that it gives has a connection of its own.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { connection: Arc::new(Connection::new(self.connection.connect.clone(), timeout)), ..self }
    }

    /// Says whether the server answers now, for a health check or to find a wrong password at start-up.
    pub async fn ping(&self) -> Result<(), Error> {
        self.connection.ping().await
    }

    /// Runs `script` on the one key that `kind` and `name` make.
    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        kind: &str,
        name: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<T, Error> {
        let mut invocation = script.key(format!("{}:{kind}:{}", self.prefix, utf8_percent_encode(name, ESCAPED)));
        redis::from_redis_value(self.connection.invoke(invocation.arg(arguments)).await?).map_err(Error::redis)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("prefix", &self.prefix)
            .field("timeout", &self.connection.timeout)
            .finish_non_exhaustive()
    }
}
