use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep, sleep_until};
use tower::BoxError;
use tower_toolcall::{
    Call, Effect, Error, ErrorKind, Reply, Tool,
    layer::{
        IdempotencyLayer,
        idempotency::{Claim, IdempotencyStore, Lease, MemoryStore},
    },
};

use crate::support::*;

pub const DAY: u64 = 24 * 60 * 60;

pub fn keyed(key: &str, n: i64) -> Call {
    call(n).with_caller("acme/ada").with_idempotency_key(key)
}

pub fn guarded(acts: impl IntoIterator<Item = Act>, layer: &IdempotencyLayer) -> (Upstream, Tool) {
    let upstream = Upstream::new(acts);
    let tool = upstream.tool(Effect::Writes).layer(layer.clone());
    (upstream, tool)
}

pub fn unwritten(kind: ErrorKind) -> Act {
    Act::Fail(Error::from(kind).nothing_written())
}

/// The data, which is the number of the run, or else the code.
pub fn shown(result: Result<Reply, Error>) -> String {
    result.map_or_else(|error| error.kind().code().into(), |reply| reply.data().to_string())
}

/// Sends the same keyed call as a new one.
pub async fn again(tool: &Tool) -> String {
    shown(send(tool, keyed("k", 0)).await)
}

#[derive(Clone, Copy, Default)]
pub enum Link {
    #[default]
    Up,
    Down,
    Slow(Duration),
    LosesAnswers,
    /// A claim that is sent before then is applied then, also if nobody waits for it any more.
    PausedUntil(Instant),
}

/// One process's connection to a store.
#[derive(Clone)]
pub struct Remote {
    store: MemoryStore,
    link: Arc<Mutex<Link>>,
}

impl Remote {
    pub fn to(store: &MemoryStore) -> Self {
        Self { store: store.clone(), link: Arc::default() }
    }

    pub fn set(&self, link: Link) {
        *self.link.lock().unwrap() = link;
    }

    pub fn layer(&self) -> IdempotencyLayer {
        IdempotencyLayer::new().store(self.clone())
    }

    async fn carry<T>(&self, request: impl Future<Output = Result<T, BoxError>>) -> Result<T, BoxError> {
        let link = *self.link.lock().unwrap();
        match link {
            Link::Up => {}
            Link::Down => return Err("no route to db.internal".into()),
            Link::Slow(delay) => sleep(delay).await,
            Link::PausedUntil(resumes) => sleep_until(resumes).await,
            Link::LosesAnswers => return request.await.and(Err("connection reset".into())),
        }
        request.await
    }
}

impl IdempotencyStore for Remote {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        let link = *self.link.lock().unwrap();
        let Link::PausedUntil(resumes) = link else {
            return self.carry(self.store.claim(key, fingerprint, lease)).await;
        };
        let (store, Lease { duration, keep, .. }) = (self.store.clone(), lease);
        let [key, fingerprint, owner] = [key, fingerprint, lease.owner].map(str::to_owned);
        let sent = tokio::spawn(async move {
            sleep_until(resumes).await;
            store.claim(&key, &fingerprint, Lease { owner: &owner, duration, keep }).await
        });
        sent.await?
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        self.carry(self.store.take_over(key, lease)).await
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        self.carry(self.store.renew(key, lease)).await
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        self.carry(self.store.finish(key, owner, outcome, keep)).await
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        self.carry(self.store.release(key, owner)).await
    }
}
