use std::{
    collections::VecDeque,
    future::pending,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until};
use tower::{BoxError, Layer, Service};
use tower_toolcall::{
    Call, Error, ErrorKind, Reply,
    layer::from_fn::{FromFnLayer, Next},
};

use crate::lock;

/// One thing that goes wrong with a call, for a [`FaultLayer`] to inject.
///
/// By default it happens before the inner service is called, so even a write can be retried. See
/// [`after_run`](Self::after_run) for the other case.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::ErrorKind;
/// use tower_toolcall_test::{Fault, FaultLayer};
///
/// // The first call works, the second is slow, and the third runs but loses its reply.
/// let faults = FaultLayer::script([
///     Fault::none(),
///     Fault::delay(Duration::from_secs(5)),
///     Fault::error(ErrorKind::NetworkError).after_run(),
/// ]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault {
    kind: Kind,
    is_after_run: bool,
}

#[derive(Clone, Debug)]
enum Kind {
    None,
    Error(Error),
    Delay(Duration),
    Hang,
    Panic,
}

impl Fault {
    /// Lets the call through unharmed. Use it to skip a call in a [script](FaultLayer::script).
    pub fn none() -> Self {
        Self::new(Kind::None)
    }

    /// Fails the call with an [`Error`] or an [`ErrorKind`].
    pub fn error(error: impl Into<Error>) -> Self {
        Self::new(Kind::Error(error.into()))
    }

    /// Delays the call, which then goes on.
    pub fn delay(delay: Duration) -> Self {
        Self::new(Kind::Delay(delay))
    }

    /// Makes the call wait until its deadline, or for ever if it has none.
    ///
    /// A function's own timeout is inside all its layers, so it ends neither a hang nor a delay. Put a
    /// [`TimeoutLayer`](tower_toolcall::layer::TimeoutLayer) outside the fault to stand for it.
    pub fn hang() -> Self {
        Self::new(Kind::Hang)
    }

    /// Makes the call panic. As with a function's own panic, the layers outside see `INTERNAL`.
    pub fn panic() -> Self {
        Self::new(Kind::Panic)
    }

    /// Injects the fault after the inner service has answered, as when a write happens and its reply is lost.
    pub fn after_run(self) -> Self {
        Self { is_after_run: true, ..self }
    }

    fn new(kind: Kind) -> Self {
        Self { kind, is_after_run: false }
    }

    async fn around<T, U>(self, call: Call<T>, next: Next<T, U>) -> Result<Reply<U>, Error> {
        let deadline = call.deadline();
        if self.is_after_run {
            let result = next.run(call).await;
            self.kind.inject(deadline).await.and(result)
        } else {
            self.kind.inject(deadline).await?;
            next.run(call).await
        }
    }
}

impl Kind {
    async fn inject(self, deadline: Option<Instant>) -> Result<(), Error> {
        match (self, deadline) {
            (Self::None, _) => {}
            (Self::Error(error), _) => return Err(error),
            (Self::Delay(delay), _) => sleep(delay).await,
            (Self::Hang, None) => pending().await,
            (Self::Hang, Some(deadline)) => {
                sleep_until(deadline).await;
                return Err(ErrorKind::Timeout.into());
            }
            (Self::Panic, _) => panic!("an injected fault"),
        }
        Ok(())
    }
}

/// Injects [`Fault`]s into the calls of a function, a model or any other service of the library.
///
/// Its clones and all the services that it wraps draw from one sequence of faults.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Definition, ErrorKind, Tool, Tools, layer::RetryLayer};
/// use tower_toolcall_test::{Fault, FaultLayer};
///
/// # #[tokio::main] async fn main() {
/// let pay = Tool::from_fn(Definition::new("pay", "Pays.", json!({"type": "object"})), |_, _| async { Ok("paid") })
///     .layer(FaultLayer::script([Fault::error(ErrorKind::NetworkError).after_run()]))
///     .layer(RetryLayer::new());
///
/// let error = Tools::new().tool(pay).invoke::<String>("pay", json!({})).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct FaultLayer(Arc<Mutex<Schedule>>);

#[derive(Debug)]
enum Schedule {
    Script(VecDeque<Fault>),
    Random { fault: Fault, rate: f64, rng: fastrand::Rng },
}

impl FaultLayer {
    /// Gives each call the next of `faults`. Once they are used up, calls go through.
    pub fn script(faults: impl IntoIterator<Item = Fault>) -> Self {
        Self::new(Schedule::Script(faults.into_iter().collect()))
    }

    /// Gives each call the fault with a probability of `rate`. The same seed picks the same calls.
    ///
    /// # Panics
    ///
    /// If `rate` is not from 0 to 1.
    #[track_caller]
    pub fn random(fault: Fault, rate: f64, seed: u64) -> Self {
        assert!((0.0..=1.0).contains(&rate), "the rate of faults is a probability from 0 to 1, and {rate} is not");
        Self::new(Schedule::Random { fault, rate, rng: fastrand::Rng::with_seed(seed) })
    }

    fn new(schedule: Schedule) -> Self {
        Self(Arc::new(Mutex::new(schedule)))
    }

    fn draw(&self) -> Fault {
        let fault = match &mut *lock(&self.0) {
            Schedule::Script(faults) => faults.pop_front(),
            Schedule::Random { fault, rate, rng } => (rng.f64() < *rate).then(|| fault.clone()),
        };
        fault.unwrap_or_else(Fault::none)
    }
}

impl<S> Layer<S> for FaultLayer {
    type Service = Faulty<S>;

    fn layer(&self, inner: S) -> Faulty<S> {
        Faulty { inner, faults: self.clone() }
    }
}

/// The service that [`FaultLayer`] makes. It is always ready.
#[derive(Clone, Debug)]
pub struct Faulty<S> {
    inner: S,
    faults: FaultLayer,
}

impl<S, T, U> Service<Call<T>> for Faulty<S>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    T: Send + 'static,
    U: Send + 'static,
{
    type Response = Reply<U>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Reply<U>, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<T>) -> Self::Future {
        let fault = self.faults.draw();
        // `FromFn` turns a failure after a write into `OUTCOME_UNKNOWN`, wherever this layer stands.
        let layer = FromFnLayer::new(move |call, next| fault.clone().around(call, next));
        Box::pin(layer.layer(self.inner.clone()).call(call))
    }
}
