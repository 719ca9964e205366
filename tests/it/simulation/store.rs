//! An idempotency store behind a bad connection.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};
use tower::BoxError;
use tower_toolcall::layer::idempotency::{Claim, IdempotencyStore, Lease, MemoryStore};

use super::world::World;
use crate::support::{
    ms,
    random::{chance, one_of},
    secs,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The request is not applied.
    Fails,
    LosesTheReply,
    /// The store stops, and later applies this request and those behind it, in order.
    Stalls(Duration),
    /// The same, but the client has reported an error by then.
    StallsPastTheClient(Duration),
    /// Later requests overtake this one. Its answer still comes, as otherwise nobody could know to undo it.
    IsOvertaken(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Claim,
    TakeOver,
    Renew,
    /// A renewal for no time, which ends the lease.
    GiveUp,
    Finish,
    Release,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Claim(Claim),
    Applied(bool),
}

/// One request to the store.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub verb: Verb,
    pub key: String,
    pub fault: Option<Fault>,
    /// When the request was applied, or failed.
    pub at: Duration,
    pub answer: Option<Answer>,
}

pub struct FlakyStore {
    world: World,
    records: MemoryStore,
    /// It is fair, so requests are applied in the order in which they took their place.
    line: Arc<Mutex<()>>,
}

impl FlakyStore {
    pub fn new(world: World) -> Self {
        Self { world, records: MemoryStore::new(), line: Arc::default() }
    }

    fn draw_fault(&self) -> Option<Fault> {
        chance(self.world.rates().store).then(|| {
            let wait = ms(fastrand::u64(..one_of(&[3000, 20_000, 60_000])));
            use Fault::*;
            one_of(&[Fails, LosesTheReply, Stalls(wait), StallsPastTheClient(wait), IsOvertaken(wait)])
        })
    }

    /// A request that was sent is applied in a task of its own, also if its caller gives up.
    async fn ask<T: Clone + Send + 'static>(
        &self,
        (verb, key): (Verb, &str),
        as_answer: fn(T) -> Answer,
        apply: impl Future<Output = Result<T, BoxError>> + Send + 'static,
    ) -> Result<T, BoxError> {
        let (fault, world, line, key) = (self.draw_fault(), self.world.clone(), self.line.clone(), key.to_owned());
        let note = move |answer| world.record().exchanges.push(Exchange { verb, key, fault, at: world.now(), answer });
        if fault == Some(Fault::Fails) {
            note(None);
            return Err("the connection was refused".into());
        }
        let applying = tokio::spawn(async move {
            if let Some(Fault::IsOvertaken(wait)) = fault {
                sleep(wait).await;
            }
            let _turn = line.lock().await;
            if let Some(Fault::Stalls(wait) | Fault::StallsPastTheClient(wait)) = fault {
                sleep(wait).await;
            }
            apply.await.inspect(|answer| note(Some(as_answer(answer.clone()))))
        });
        match fault {
            Some(Fault::LosesTheReply) => applying.await?.and(Err("the connection broke".into())),
            Some(Fault::StallsPastTheClient(_)) => timeout(secs(1), applying).await??,
            _ => applying.await?,
        }
    }

    /// What a request needs of its own, to outlive its caller.
    fn own(&self, key: &str, owner: &str) -> (MemoryStore, String, String) {
        (self.records.clone(), key.to_owned(), owner.to_owned())
    }
}

impl IdempotencyStore for FlakyStore {
    async fn claim(&self, name: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        let ((records, key, owner), Lease { duration, keep, .. }) = (self.own(name, lease.owner), lease);
        let fingerprint = fingerprint.to_owned();
        let apply = async move { records.claim(&key, &fingerprint, Lease { owner: &owner, duration, keep }).await };
        self.ask((Verb::Claim, name), Answer::Claim, apply).await
    }

    async fn take_over(&self, name: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        let ((records, key, owner), Lease { duration, keep, .. }) = (self.own(name, lease.owner), lease);
        let apply = async move { records.take_over(&key, Lease { owner: &owner, duration, keep }).await };
        self.ask((Verb::TakeOver, name), Answer::Applied, apply).await
    }

    async fn renew(&self, name: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        let ((records, key, owner), Lease { duration, keep, .. }) = (self.own(name, lease.owner), lease);
        let apply = async move { records.renew(&key, Lease { owner: &owner, duration, keep }).await };
        let verb = if duration.is_zero() { Verb::GiveUp } else { Verb::Renew };
        self.ask((verb, name), Answer::Applied, apply).await
    }

    async fn finish(&self, name: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        let ((records, key, owner), outcome) = (self.own(name, owner), outcome.to_owned());
        let apply = async move { records.finish(&key, &owner, &outcome, keep).await };
        self.ask((Verb::Finish, name), Answer::Applied, apply).await
    }

    async fn release(&self, name: &str, owner: &str) -> Result<bool, BoxError> {
        let (records, key, owner) = self.own(name, owner);
        self.ask((Verb::Release, name), Answer::Applied, async move { records.release(&key, &owner).await }).await
    }
}
