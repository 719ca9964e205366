//! What the tests share, starting with a function that does as a test tells it and counts its runs.

pub mod log;
pub mod random;
pub mod servers;

use std::{
    collections::VecDeque,
    env,
    ops::Range,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use std::borrow::Borrow;
use tokio::time::{Instant, sleep};
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};
use tower_toolcall::{
    Arguments, Call, Definition, Effect, Envelope, Error, ErrorKind, Reply, Tool, Tools, conversation::Append,
    model::Conversation,
};

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[derive(Clone)]
pub enum Act {
    Answer,
    Fail(Error),
    Hang,
    Panic,
    After(Duration, Box<Act>),
}

pub fn fail(kind: ErrorKind) -> Act {
    Act::Fail(kind.into())
}

pub fn after(delay: Duration, act: Act) -> Act {
    Act::After(delay, Box::new(act))
}

/// Plays its acts in order, and repeats the last. An answer is the number of the run.
#[derive(Clone)]
pub struct Upstream(Arc<Mutex<Played>>);

struct Played {
    acts: VecDeque<Act>,
    starts: Vec<Instant>,
    answers: usize,
}

impl Upstream {
    pub fn new(acts: impl IntoIterator<Item = Act>) -> Self {
        Self(Arc::new(Mutex::new(Played { acts: acts.into_iter().collect(), starts: Vec::new(), answers: 0 })))
    }

    pub fn then(&self, acts: impl IntoIterator<Item = Act>) {
        self.0.lock().unwrap().acts = acts.into_iter().collect();
    }

    pub fn runs(&self) -> usize {
        self.0.lock().unwrap().starts.len()
    }

    pub fn answers(&self) -> usize {
        self.0.lock().unwrap().answers
    }

    pub fn gaps(&self) -> Vec<Duration> {
        self.0.lock().unwrap().starts.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    pub async fn play(self) -> Result<Value, Error> {
        let (mut act, run) = {
            let mut played = self.0.lock().unwrap();
            played.starts.push(Instant::now());
            let act = if played.acts.len() > 1 { played.acts.pop_front().unwrap() } else { played.acts[0].clone() };
            (act, played.starts.len())
        };
        while let Act::After(delay, next) = act {
            sleep(delay).await;
            act = *next;
        }
        match act {
            Act::Fail(error) => Err(error),
            Act::Hang => std::future::pending().await,
            Act::Panic => panic!("lost db.internal:5432"),
            Act::Answer | Act::After(..) => {
                self.0.lock().unwrap().answers += 1;
                Ok(json!(run))
            }
        }
    }

    pub fn tool(&self, effect: Effect) -> Tool {
        let upstream = self.clone();
        Tool::from_fn(definition(effect), move |_, _| upstream.clone().play())
    }

    /// The same function with no `Tool` around it.
    pub fn service(&self) -> BoxCloneSyncService<Call, Reply, Error> {
        let upstream = self.clone();
        BoxCloneSyncService::new(tower::service_fn(move |_| {
            let played = upstream.clone().play();
            async { played.await.map(Reply::new) }
        }))
    }
}

pub fn definition(effect: Effect) -> Definition {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    Definition::new("probe", "Does as the test says.", schema).with_effect(effect)
}

pub fn call(n: i64) -> Call {
    Call::new(Arguments::from(json!({"n": n})))
}

pub async fn send<S>(service: &S, call: Call) -> Result<Reply, Error>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>> + Clone,
{
    service.clone().oneshot(call).await.map_err(|error| Error::from(error.into()))
}

/// The code of the error that a call ends in, or `OK`.
pub async fn code<S>(service: &S) -> &'static str
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>> + Clone,
{
    code_of(send(service, call(0)).await)
}

pub fn envelope(result: Result<Reply, Error>) -> Value {
    serde_json::to_value(Envelope::from(result)).unwrap()
}

/// A policy for tower's own `Retry` that repeats every failure.
#[derive(Clone)]
pub struct RetryAnything(pub usize);

impl<T: Clone, R, E> tower::retry::Policy<T, R, E> for RetryAnything {
    type Future = std::future::Ready<()>;

    fn retry(&mut self, _: &mut T, result: &mut Result<R, E>) -> Option<Self::Future> {
        result.as_ref().err()?;
        self.0 = self.0.checked_sub(1)?;
        Some(std::future::ready(()))
    }

    fn clone_request(&mut self, request: &T) -> Option<T> {
        Some(request.clone())
    }
}

/// The seeds that `SIMULATION_SEEDS` names, or else `default`.
pub fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = env::var("SIMULATION_SEEDS") else { return default };
    let number = |text: &str| text.parse::<u64>().expect("SIMULATION_SEEDS is a seed or a range, such as 0..1000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

/// Shares the seeds out among the cores, and gives what they show in their order.
pub fn on_all_cores<I: IntoIterator<Item: Send>>(
    seeds: Range<u64>,
    show: impl Fn(u64) -> I + Sync,
) -> Vec<(u64, I::Item)> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let share = |core| -> Vec<_> {
        let seeds = seeds.clone().skip(core).step_by(cores);
        seeds.flat_map(|seed| show(seed).into_iter().map(move |found| (seed, found))).collect()
    };
    let mut found: Vec<_> = thread::scope(|scope| {
        let shares: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    found.sort_by_key(|(seed, _)| *seed);
    found
}

/// The code of an error, or `OK`.
pub fn code_of<T>(result: Result<T, impl Borrow<Error>>) -> &'static str {
    result.map_or_else(|error| error.borrow().kind().code(), |_| "OK")
}

pub fn bare_call() -> Call {
    Call::new(Arguments::from(json!({})))
}

/// The conversation as another process would read it.
pub fn round_trip(conversation: &Conversation) -> Conversation {
    serde_json::from_str(&serde_json::to_string(conversation).unwrap()).unwrap()
}

pub fn function_names(tools: &Tools) -> Vec<String> {
    tools.manifest().iter().map(|definition| definition.name().to_owned()).collect()
}

pub type Boxed = BoxCloneSyncService<Call, Reply, BoxError>;

pub fn boxed<S>(service: S) -> Boxed
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    Boxed::new(service.map_err(Into::into))
}

/// The append that begins a conversation, and leaves it finished.
pub fn first_append(entries: &[String]) -> Append<'_> {
    Append { id: "first", after: None, position: 0, entries, waits: false, due_in: None, is_finished: true }
}
