//! Makes tokio's blocking pool deterministic on a paused clock.
//!
//! Only one thread runs at a time. The runtime lets a pool thread go, and waits until that has blocked in
//! [`Threads::block_on`] or has exited. What a plain function does meanwhile is a task of the runtime, so it draws on
//! the seeded generator. tokio does not advance the clock while a pool thread works, so that is done here, in ticks.

use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{Receiver, Sender, channel},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{runtime::Builder, sync::Notify, time::advance};

/// While a thread is blocked, a timer fires up to this much late.
pub const TICK: Duration = Duration::from_millis(100);

/// What a thread that has blocked waits for. Its end lets the thread go on.
type Wait = BoxFuture<'static, ()>;

#[derive(Clone)]
pub struct Threads(Arc<Shared>);

struct Shared {
    /// Threads that were spawned and have not been let go.
    new: AtomicUsize,
    blocked: AtomicUsize,
    runtime_is_idle: Notify,
    /// A thread hands the turn back with its wait, or with nothing when it exits.
    hand_back: Sender<Option<Wait>>,
    handed_back: Mutex<Receiver<Option<Wait>>>,
}

impl Threads {
    /// Hooks into `runtime`. The future has to be spawned on it, and never ends.
    pub fn new(runtime: &mut Builder) -> (Self, impl Future<Output = ()> + use<>) {
        let ((let_go, gate), (hand_back, handed_back)) = (channel(), channel());
        let threads = Self(Arc::new(Shared {
            new: AtomicUsize::new(0),
            blocked: AtomicUsize::new(0),
            runtime_is_idle: Notify::new(),
            hand_back,
            handed_back: Mutex::new(handed_back),
        }));
        let ([spawning, exiting, parking], gate) = (std::array::from_fn(|_| threads.0.clone()), Mutex::new(gate));
        runtime
            // No thread is used again, so the hooks see each function start and end.
            .thread_keep_alive(Duration::ZERO)
            // This is the only hook that runs on the thread that spawns.
            .thread_name_fn(move || {
                spawning.new.fetch_add(1, SeqCst);
                "plain function".into()
            })
            .on_thread_start(move || gate.lock().unwrap().recv().unwrap_or(()))
            .on_thread_stop(move || drop(exiting.hand_back.send(None)))
            .on_thread_park(move || {
                if parking.new.load(SeqCst) + parking.blocked.load(SeqCst) > 0 {
                    parking.runtime_is_idle.notify_one();
                }
            });
        (threads.clone(), threads.drive(let_go))
    }

    /// Blocks a pool thread until the runtime has run `work`.
    pub fn block_on<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let (finish, finished) = channel();
        let wait = AssertUnwindSafe(work).catch_unwind().map(move |result| drop(finish.send(result)));
        self.0.hand_back.send(Some(wait.boxed())).unwrap();
        finished.recv().expect("the runtime outlives its threads").unwrap_or_else(|panic| resume_unwind(panic))
    }

    async fn drive(self, let_go: Sender<()>) {
        loop {
            self.0.runtime_is_idle.notified().await;
            if self.0.new.load(SeqCst) > 0 {
                self.0.new.fetch_sub(1, SeqCst);
                let_go.send(()).unwrap();
                self.wait_for_the_turn();
            } else if self.0.blocked.load(SeqCst) > 0 {
                advance(TICK).await;
            }
        }
    }

    /// Holds up the whole runtime until the thread that is running blocks or exits.
    fn wait_for_the_turn(&self) {
        let Some(wait) = self.0.handed_back.lock().unwrap().recv().unwrap() else { return };
        self.0.blocked.fetch_add(1, SeqCst);
        let threads = self.clone();
        tokio::spawn(wait.map(move |()| {
            threads.0.blocked.fetch_sub(1, SeqCst);
            threads.wait_for_the_turn();
        }));
    }
}
