use std::{sync::LazyLock, time::Duration};

use redis::{FromRedisValue, Script};
use tower::BoxError;
use tower_toolcall::layer::idempotency::{Claim, IdempotencyStore, Lease};

use crate::{
    Error, RedisStore,
    script::{millis, script},
};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| script(include_str!("scripts/idempotency.lua")));

impl RedisStore {
    async fn on_write<T: FromRedisValue>(
        &self,
        operation: &str,
        key: &str,
        lease: Lease<'_>,
        text: &str,
    ) -> Result<T, BoxError> {
        let arguments = (operation, lease.owner, millis(lease.duration), millis(lease.keep), text);
        Ok(self.run(&SCRIPT, "write", key, arguments).await?)
    }
}

impl IdempotencyStore for RedisStore {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        let (found, outcome): (String, String) = self.on_write("claim", key, lease, fingerprint).await?;
        Ok(match found.as_str() {
            "new" => Claim::New,
            "conflict" => Claim::Conflict,
            "finished" => Claim::Finished(outcome),
            "running" => Claim::Running,
            "abandoned" => Claim::Abandoned,
            _ => return Err(Error::unreadable(format!("a write in the state {found:?}")).into()),
        })
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        self.on_write("take_over", key, lease, "").await
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        self.on_write("renew", key, lease, "").await
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        self.on_write("finish", key, Lease { owner, duration: Duration::ZERO, keep }, outcome).await
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        self.on_write("release", key, Lease { owner, duration: Duration::ZERO, keep: Duration::ZERO }, "").await
    }
}
