//! Any of the client's connections, behind one type.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use redis::{Cmd, Pipeline, RedisResult, Value, aio::ConnectionLike};

/// The client's connections all multiplex through their clones.
pub(crate) trait Wire: Send + Sync {
    fn send<'a>(&'a self, command: &'a Cmd) -> BoxFuture<'a, RedisResult<Value>>;
    /// In a cluster, all the commands go to the node of the one that has a key.
    fn send_all<'a>(&'a self, commands: &'a Pipeline) -> BoxFuture<'a, RedisResult<Value>>;
}

impl<C: ConnectionLike + Clone + Send + Sync> Wire for C {
    fn send<'a>(&'a self, command: &'a Cmd) -> BoxFuture<'a, RedisResult<Value>> {
        Box::pin(async move { command.query_async(&mut self.clone()).await })
    }

    fn send_all<'a>(&'a self, commands: &'a Pipeline) -> BoxFuture<'a, RedisResult<Value>> {
        Box::pin(async move { commands.query_async(&mut self.clone()).await })
    }
}

pub(crate) type Connect = Arc<dyn Fn() -> BoxFuture<'static, RedisResult<Arc<dyn Wire>>> + Send + Sync>;
