//! A plain function that outlives its timeout.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
    mpsc,
};

use serde_json::json;
use tokio::{select, sync::Notify, task::spawn_blocking, time::advance};
use tower_toolcall::{
    Effect::Writes,
    Error,
    ErrorKind::*,
    State, Tool,
    layer::{FallbackLayer, IdempotencyLayer, RetryLayer, from_fn, idempotency::Settlement},
    tool,
};

use super::fixture::*;
use crate::support::*;

struct Worker {
    results: Mutex<mpsc::Receiver<Result<String, Error>>>,
    has_started: Notify,
    runs: AtomicUsize,
}

/// Blocks until the test gives it a result.
#[tool(writes, name = "probe")]
fn work(State(worker): State<Arc<Worker>>, n: i64) -> Result<String, Error> {
    let _ = n;
    worker.runs.fetch_add(1, SeqCst);
    worker.has_started.notify_one();
    worker.results.lock().unwrap().recv().map_err(Error::internal)?
}

struct Blocking {
    worker: Arc<Worker>,
    results: mpsc::Sender<Result<String, Error>>,
}

impl Blocking {
    fn new() -> Self {
        let (results, receiver) = mpsc::channel();
        let worker = Worker { results: Mutex::new(receiver), has_started: Notify::new(), runs: AtomicUsize::new(0) };
        Self { worker: Arc::new(worker), results }
    }

    fn tool(&self) -> Tool {
        work::with_state(self.worker.clone()).timeout(secs(5))
    }

    fn runs(&self) -> usize {
        self.worker.runs.load(SeqCst)
    }

    /// Sends the first call, whose thread is still running afterwards.
    async fn time_out(&self, tool: &Tool) {
        let mut first = std::pin::pin!(again(tool));
        select! {
            () = self.worker.has_started.notified() => assert_eq!(ticking(first).await, "OUTCOME_UNKNOWN"),
            ended = &mut first => panic!("{ended}"),
        }
    }

    /// Lets the thread end, and any later run succeed.
    async fn end(&self, tool: &Tool, result: Result<String, Error>) {
        self.results.send(result).unwrap();
        tool.writes_finished().await;
        self.results.send(Ok("second".into())).unwrap();
    }
}

/// A paused clock does not move by itself while a thread is blocked.
async fn ticking<T>(work: impl Future<Output = T>) -> T {
    let clock = async {
        loop {
            advance(ms(50)).await;
        }
    };
    select! {
        biased;
        output = work => output,
        never = clock => never,
    }
}

#[tokio::test(start_paused = true)]
async fn the_hook_is_not_asked_until_the_thread_has_ended() {
    let stacks: [fn(Tool) -> Tool; 3] = [
        |tool| tool,
        |tool| tool.layer(RetryLayer::new().when(|_| true)),
        |tool| Upstream::new([unwritten(Transient)]).tool(Writes).layer(FallbackLayer::service(tool)),
    ];
    for stack in stacks {
        let (blocking, asked) = (Blocking::new(), Upstream::new([Act::Answer]));
        let hook = asked.clone();
        let layer = IdempotencyLayer::new().reconcile(move |_| {
            let asking = hook.clone().play();
            async { asking.await.map(|_| Settlement::Happened(json!("found"))) }
        });
        let tool = stack(blocking.tool()).layer(layer);
        blocking.time_out(&tool).await;
        // Each waits for ten seconds, so together they outlast the first lease.
        for _ in 0..8 {
            assert_eq!((ticking(again(&tool)).await.as_str(), asked.runs()), ("OUTCOME_UNKNOWN", 0));
        }
        blocking.end(&tool, Ok("first".into())).await;
        assert_eq!((again(&tool).await.as_str(), asked.runs(), blocking.runs()), (r#""found""#, 1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_thread_that_ends_late_frees_its_key_only_if_it_wrote_nothing() {
    for (error, expected) in [
        (Error::from(Transient).nothing_written(), (r#""second""#, 2)),
        (Error::rejected("No such order."), (r#""second""#, 2)),
        (Transient.into(), ("OUTCOME_UNKNOWN", 1)),
        (NotFound.into(), ("OUTCOME_UNKNOWN", 1)),
    ] {
        let blocking = Blocking::new();
        let tool = blocking.tool().layer(IdempotencyLayer::new());
        blocking.time_out(&tool).await;
        blocking.end(&tool, Err(error)).await;
        assert_eq!((again(&tool).await.as_str(), blocking.runs()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_thread_returns_late_does_not_get_past_the_layers() {
    let blocking = Blocking::new();
    let masking = from_fn(|call, next| async move { Ok(next.run(call).await?.map(|_| json!("masked"))) });
    let tool = blocking.tool().layer(masking).layer(IdempotencyLayer::new());
    blocking.time_out(&tool).await;
    blocking.end(&tool, Ok("a card number".into())).await;
    assert_eq!((again(&tool).await.as_str(), blocking.runs()), ("OUTCOME_UNKNOWN", 1));
}

#[test]
fn a_write_that_never_got_a_thread_is_a_timeout_and_frees_its_key() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).max_blocking_threads(1).build().unwrap().block_on(async {
        let (blocking, (release, held)) = (Blocking::new(), mpsc::channel::<()>());
        spawn_blocking(move || held.recv());
        let tool = blocking.tool().layer(IdempotencyLayer::new());
        assert_eq!(ticking(again(&tool)).await, "TIMEOUT");
        drop(release);
        blocking.results.send(Ok("first".into())).unwrap();
        assert_eq!((again(&tool).await.as_str(), blocking.runs()), (r#""first""#, 1));
    });
}
