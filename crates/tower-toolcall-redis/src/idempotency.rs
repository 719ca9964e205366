use std::{
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use redis::{FromRedisValue, Value};
use tower::BoxError;
use tower_toolcall::layer::idempotency::{Claim, IdempotencyStore, Lease};

use crate::{
    Error, RedisStore, Risk,
    replication::Sighting,
    risk::refusal,
    script::{Script, millis},
};

static SCRIPT: LazyLock<Script> =
    LazyLock::new(|| Script::new(&[include_str!("scripts/server.lua"), include_str!("scripts/idempotency.lua")]));

/// Numbers the requests of this process, so that the server can tell in which order an owner sent them.
static REQUESTS: AtomicU64 = AtomicU64::new(0);

enum Answer {
    /// The owner holds the record, and the replicas know it.
    Held,
    /// The owner's lease has ended.
    Ended,
    Unchanged,
    Found(Claim),
}

impl RedisStore {
    async fn on_write(&self, operation: &str, key: &str, lease: Lease<'_>, text: &str) -> Result<Answer, BoxError> {
        let key = self.key("write", key);
        // The braces put it in the record's slot.
        let released = format!("{}:{{{key}}}", self.key("released", lease.owner));
        let arguments = (
            (operation, lease.owner, millis(lease.duration), millis(lease.keep), text),
            (self.accepts(Risk::Eviction), self.accepts(Risk::NoAppendOnlyFile)),
            REQUESTS.fetch_add(1, Ordering::Relaxed),
        );
        let keys: &[&str] = if matches!(operation, "claim" | "release") { &[&key, &released] } else { &[&key] };
        let (word, details): (String, Value) = read(self.connection.run(&SCRIPT, keys, arguments).await?)?;
        Ok(match word.as_str() {
            "held" => {
                let (primary, online, past_links): (String, _, _) = read(details)?;
                if !self.accepts(Risk::Failover) {
                    self.replication
                        .confirm(&key, &primary, Sighting { online, past_links }, self.replica_grace)
                        .await?;
                }
                Answer::Held
            }
            "unsafe" => {
                let (policy, lacks_file) = read(details)?;
                return Err(refusal(policy, lacks_file));
            }
            "ended" => Answer::Ended,
            "unchanged" => Answer::Unchanged,
            "conflict" => Answer::Found(Claim::Conflict),
            "finished" => Answer::Found(Claim::Finished(read(details)?)),
            "running" => Answer::Found(Claim::Running),
            "abandoned" => Answer::Found(Claim::Abandoned),
            _ => return Err(Error::unreadable(format!("a write in the state {word:?}")).into()),
        })
    }

    async fn change(&self, operation: &str, key: &str, lease: Lease<'_>, text: &str) -> Result<bool, BoxError> {
        Ok(matches!(self.on_write(operation, key, lease, text).await?, Answer::Held | Answer::Ended))
    }
}

fn read<T: FromRedisValue>(value: Value) -> Result<T, Error> {
    redis::from_redis_value(value).map_err(Error::redis)
}

impl IdempotencyStore for RedisStore {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        match self.on_write("claim", key, lease, fingerprint).await? {
            Answer::Held => Ok(Claim::New),
            Answer::Found(claim) => Ok(claim),
            Answer::Ended | Answer::Unchanged => Err(Error::unreadable("a claim with no result".into()).into()),
        }
    }

    async fn peek(&self, key: &str, fingerprint: &str) -> Result<Option<Claim>, BoxError> {
        let no_lease = Lease { owner: "", duration: Duration::ZERO, keep: Duration::ZERO };
        match self.on_write("peek", key, no_lease, fingerprint).await? {
            Answer::Found(claim) => Ok(Some(claim)),
            Answer::Unchanged => Ok(None),
            Answer::Held | Answer::Ended => Err(Error::unreadable("a look that changed a record".into()).into()),
        }
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        self.change("take_over", key, lease, "").await
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        self.change("renew", key, lease, "").await
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        self.change("finish", key, Lease { owner, duration: Duration::ZERO, keep }, outcome).await
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        self.change("release", key, Lease { owner, duration: Duration::ZERO, keep: Duration::ZERO }, "").await
    }
}
