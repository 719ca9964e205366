//! Seeded runs of two gates on a store that fails, loses replies and applies changes late, with clients that give up.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use futures_util::future::BoxFuture;
use tokio::{
    runtime::Builder,
    time::{sleep, timeout},
};
use tower::BoxError;
use tower_toolcall::{
    Caller, Effect, Error, ErrorKind,
    layer::{
        GateLayer, RetryLayer,
        gate::{GateStore, List, MemoryStore, Operator, Row},
    },
};

use super::order;
use crate::support::{Act, Upstream, after, fail, ms, on_all_cores, secs, seeds, send};

struct Flaky(MemoryStore, Mutex<Rng>);

impl Flaky {
    async fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(MemoryStore) -> BoxFuture<'static, Result<T, BoxError>>,
    ) -> Result<T, BoxError> {
        let (fault, there, back) = {
            let mut rng = self.1.lock().unwrap();
            let longest = if rng.u8(..12) == 0 { 6000 } else { 30 };
            (rng.u8(..12), ms(rng.u64(..longest)), ms(rng.u64(..longest)))
        };
        if fault == 0 {
            return Err("the request was lost".into());
        }
        let request = request(self.0.clone());
        // The store goes on with a request whose sender has left.
        let answer = tokio::spawn(async move {
            sleep(there).await;
            request.await
        });
        let answer = answer.await?;
        sleep(back).await;
        if fault == 1 { Err("the reply was lost".into()) } else { answer }
    }
}

impl GateStore for Flaky {
    async fn get(&self, key: &str) -> Result<Option<Row>, BoxError> {
        let key = key.to_owned();
        self.ask(|store| Box::pin(async move { store.get(&key).await })).await
    }

    async fn insert(&self, key: &str, row: &Row, _: Option<&Caller>) -> Result<bool, BoxError> {
        let (key, row) = (key.to_owned(), row.clone());
        self.ask(|store| Box::pin(async move { store.insert(&key, &row, None).await })).await
    }

    async fn replace(&self, key: &str, version: &str, row: &Row) -> Result<bool, BoxError> {
        let (key, version, row) = (key.to_owned(), version.to_owned(), row.clone());
        self.ask(|store| Box::pin(async move { store.replace(&key, &version, &row).await })).await
    }

    async fn remove(&self, key: &str, version: &str) -> Result<bool, BoxError> {
        let (key, version) = (key.to_owned(), version.to_owned());
        self.ask(|store| Box::pin(async move { store.remove(&key, &version).await })).await
    }

    async fn due(&self, list: List, limit: usize) -> Result<Vec<Row>, BoxError> {
        self.0.due(list, limit).await
    }
}

/// One client sends one order until it has a result, or finds it in doubt for good. Says whether it got a result.
async fn play(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let took = |rng: &mut Rng| Duration::from_millis(rng.choice([0, 40, 900, 4990, 7000, 20_000]).unwrap());
    let unwritten = rng.usize(..3);
    let mut acts = Vec::from_iter(
        (0..unwritten).map(|_| after(took(&mut rng), Act::Fail(Error::from(ErrorKind::Transient).nothing_written()))),
    );
    acts.push(after(took(&mut rng), if rng.u8(..5) == 0 { fail(ErrorKind::NetworkError) } else { Act::Answer }));
    let (upstream, store, needs_approval) = (Upstream::new(acts), MemoryStore::new(), rng.bool());
    let (flaky, operator) = (Arc::new(Flaky(store.clone(), rng.fork().into())), Operator::new(store));
    let replicas = [(); 2].map(|()| {
        let gate = GateLayer::new().store(flaky.clone()).approval_when(move |_, _| needs_approval);
        upstream.tool(Effect::Writes).layer(RetryLayer::new()).layer(gate)
    });

    let (mut is_answered, mut approvals, mut doubts) = (false, 0, 0);
    while !is_answered && doubts < 3 {
        let patience = ms(rng.choice([10, 500, 3000, 60_000]).unwrap());
        match timeout(patience, send(&replicas[rng.usize(..2)], order())).await {
            Ok(Ok(_)) => is_answered = true,
            Ok(Err(error)) if error.kind() == ErrorKind::OutcomeUnknown => {
                doubts += 1;
                sleep(secs(120)).await;
            }
            Ok(Err(error)) => match error.approval_id() {
                Some(id) => approvals += usize::from(operator.approve(id, "ada").await.is_ok()),
                None => assert!(error.is_retryable(), "seed {seed}: {error:?}"),
            },
            Err(_) => sleep(ms(rng.u64(..200))).await,
        }
    }
    sleep(secs(120)).await;
    let writes = upstream.runs().saturating_sub(unwritten);
    assert!(writes <= 1, "seed {seed}: {writes} writes");
    assert!(!needs_approval || writes <= approvals, "seed {seed}: a write had no approval");
    assert!(!is_answered || upstream.answers() == 1, "seed {seed}: a result came from no write");
    is_answered
}

#[test]
fn an_order_that_is_sent_until_it_is_answered_is_written_at_most_once() {
    // A runtime for each seed, so that its attempts to reach the store end with it.
    let played = on_all_cores(seeds(0..200), |seed| {
        [Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(play(seed))]
    });
    let answered = played.iter().filter(|(_, is_answered)| *is_answered).count();
    assert!(answered >= played.len() / 2, "only {answered} orders were answered");
}
