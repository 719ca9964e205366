use std::{
    error::Error as _,
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    thread::{self, ThreadId},
    time::Duration,
};

use futures_util::FutureExt;
use serde_json::json;
use tower_toolcall::{ErrorKind, State, tool};
use tracing::{Instrument, Subscriber, span};
use tracing_subscriber::{Layer, layer::Context, prelude::*};

use super::call;

/// Names its thread.
#[tool(read_only)]
fn thread_id() -> String {
    format!("{:?}", thread::current().id())
}

#[tokio::test]
async fn a_plain_function_runs_on_another_thread_in_its_callers_span() {
    struct EnteredOn(Arc<Mutex<Vec<ThreadId>>>);
    impl<S: Subscriber> Layer<S> for EnteredOn {
        fn on_enter(&self, _: &span::Id, _: Context<'_, S>) {
            self.0.lock().unwrap().push(thread::current().id());
        }
    }
    let threads = Arc::default();
    let _default =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(EnteredOn(Arc::clone(&threads))));
    let ran_on = call(&thread_id::tool(), json!({})).instrument(tracing::info_span!("request")).await.unwrap();
    assert_ne!(ran_on, thread_id());
    assert!(threads.lock().unwrap().iter().any(|thread| ran_on == format!("{thread:?}")));
}

#[tokio::test]
async fn a_panic_is_internal() {
    /// Panics.
    #[tool(read_only)]
    fn explode(text: &str) {
        panic!("{text}")
    }
    let error = call(&explode::tool(), json!({"text": "boom"})).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
    assert!(!error.message().contains("boom"));
    assert!(error.source().unwrap().to_string().contains("boom"));
}

#[test]
fn a_call_dropped_in_the_queue_never_starts() {
    /// Counts its runs.
    #[tool(read_only)]
    fn count(State(runs): State<Arc<AtomicU32>>) -> u32 {
        runs.fetch_add(1, Ordering::SeqCst) + 1
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().max_blocking_threads(1).build().unwrap();
    runtime.block_on(async {
        let (release, held) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());
        let tool = count::with_state(Arc::default());
        assert!(call(&tool, json!({})).now_or_never().is_none());
        drop(release);
        assert_eq!(call(&tool, json!({})).await.unwrap(), 1);
    });
}

#[tokio::test]
async fn shutdown_waits_for_a_write_that_outlives_its_timeout() {
    /// Writes slowly.
    #[tool(writes)]
    fn save(State(gate): State<Arc<Barrier>>) {
        gate.wait();
        gate.wait();
    }
    let gate = Arc::new(Barrier::new(2));
    let tool = save::with_state(gate.clone()).timeout(Duration::from_secs(3600));
    let started = async {
        let gate = gate.clone();
        tokio::task::spawn_blocking(move || gate.wait()).await.unwrap();
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(3601)).await;
    };
    let (result, ()) = tokio::join!(call(&tool, json!({})), started);
    let finished_early = tool.writes_finished().now_or_never().is_some();
    gate.wait();
    tool.writes_finished().await;
    assert_eq!(result.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert!(!finished_early);
}
