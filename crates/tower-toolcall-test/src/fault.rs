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

/// What goes wrong with one call. It strikes before the inner service is called, unless it is [`after_run`](Self::after_run).
#[derive(Clone, Debug)]
pub struct Fault {
    harm: Harm,
    is_after_run: bool,
}

#[derive(Clone, Debug)]
enum Harm {
    None,
    Error(Error),
    Delay(Duration),
    Hang,
    Panic,
}

impl Fault {
    /// Lets a call of a script through.
    pub fn none() -> Self {
        Self::new(Harm::None)
    }

    /// Fails with an [`Error`] or an [`ErrorKind`].
    pub fn error(error: impl Into<Error>) -> Self {
        Self::new(Harm::Error(error.into()))
    }

    /// Waits, and then goes on.
    pub fn delay(delay: Duration) -> Self {
        Self::new(Harm::Delay(delay))
    }

    /// Waits until the call's deadline, or for ever.
    ///
    /// A tool's own timeout is beneath all its layers, so it does not end this or a delay. Put a
    /// [`TimeoutLayer`](tower_toolcall::layer::TimeoutLayer) outside the fault to stand for it.
    pub fn hang() -> Self {
        Self::new(Harm::Hang)
    }

    /// Panics. As with a function's own panic, the layers outside see `INTERNAL`.
    pub fn panic() -> Self {
        Self::new(Harm::Panic)
    }

    /// Strikes once the inner service has answered, as when a write happens and its reply is lost.
    pub fn after_run(self) -> Self {
        Self { is_after_run: true, ..self }
    }

    fn new(harm: Harm) -> Self {
        Self { harm, is_after_run: false }
    }

    async fn around<T, U>(self, call: Call<T>, next: Next<T, U>) -> Result<Reply<U>, Error> {
        let deadline = call.deadline();
        if self.is_after_run {
            let result = next.run(call).await;
            self.harm.strike(deadline).await.and(result)
        } else {
            self.harm.strike(deadline).await?;
            next.run(call).await
        }
    }
}

impl Harm {
    async fn strike(self, deadline: Option<Instant>) -> Result<(), Error> {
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
pub struct FaultLayer(Arc<Mutex<Schedule>>);

#[derive(Debug)]
enum Schedule {
    Script(VecDeque<Fault>),
    Random { fault: Fault, rate: f64, rng: fastrand::Rng },
}

impl FaultLayer {
    /// Gives each call the next of `faults`. The calls after the last go through.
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

/// The service of [`FaultLayer`]. It is always ready.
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
