//! Makes a layer from a closure.
//!
//! ```
//! use tower_toolcall::{Effect, Error, Tools, layer::from_fn};
//!
//! let tools = Tools::new().layer(from_fn(|call, next| async move {
//!     if call.effect() != Some(Effect::ReadOnly) && call.caller().is_none() {
//!         return Err(Error::denied("Sign in to make changes."));
//!     }
//!     let (function, arguments) = (call.function().cloned(), call.input().clone());
//!     let outcome = next.run(call).await;
//!     println!("{function:?} with {arguments}: {outcome:?}");
//!     outcome
//! }));
//! ```

use std::{
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::{Either, Ready, err};
use pin_project_lite::pin_project;
use serde_json::Value;
use tower::{BoxError, Layer, Service};

use crate::{
    Arguments, Call, CallContext, Error, Reply,
    kit::{Contained, Route},
};

/// Makes a layer for functions from a closure, which gets each call and the rest of the stack.
///
/// The layer waits for readiness, and is [`Contained`]: a panic becomes an error, an error says what may have been
/// written, and a reply stays untrusted. The [module](self) has an example. For a service with another input, such as a
/// model, use [`FromFnLayer::new`].
pub fn from_fn<F, Fut>(f: F) -> FromFnLayer<F>
where
    F: Fn(Call, Next) -> Fut,
    Fut: Future<Output = Result<Reply, Error>>,
{
    FromFnLayer::new(f)
}

/// A layer that runs a closure around each call. For functions, [`from_fn`] makes one.
///
/// ```
/// use tower::{Layer, ServiceExt, service_fn};
/// use tower_toolcall::{Call, Error, Reply, layer::from_fn::{FromFn, FromFnLayer, Next}};
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// let at_most_ten = FromFnLayer::new(|call: Call<u32>, next: Next<u32, u32>| next.run(call.map(|n| n.min(10))));
/// let echo = service_fn(|call: Call<u32>| async move { Ok::<_, Error>(Reply::new(call.into_input())) });
///
/// let service: FromFn<_, u32, u32> = at_most_ten.layer(echo);
/// assert_eq!(service.oneshot(Call::new(500)).await?.into_data(), 10);
/// # Ok(()) }
/// ```
#[must_use]
pub struct FromFnLayer<F, T = Arguments, U = Value> {
    f: Arc<F>,
    types: PhantomData<fn(T) -> U>,
}

impl<F, T, U> FromFnLayer<F, T, U> {
    /// Makes a layer from a closure, as [`from_fn`] does, for any type of input and reply.
    pub fn new<Fut>(f: F) -> Self
    where
        F: Fn(Call<T>, Next<T, U>) -> Fut,
        Fut: Future<Output = Result<Reply<U>, Error>>,
    {
        Self { f: Arc::new(f), types: PhantomData }
    }
}

impl<F, S, T: Send + 'static, U: 'static> Layer<S> for FromFnLayer<F, T, U>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    type Service = FromFn<F, T, U>;

    fn layer(&self, inner: S) -> Self::Service {
        FromFn { f: self.f.clone(), next: Route::new(inner) }
    }
}

/// Runs a closure around the inner service. It is always ready.
pub struct FromFn<F, T = Arguments, U = Value> {
    f: Arc<F>,
    next: Route<T, U>,
}

impl<F, Fut, T, U> Service<Call<T>> for FromFn<F, T, U>
where
    F: Fn(Call<T>, Next<T, U>) -> Fut,
    Fut: Future<Output = Result<Reply<U>, Error>>,
{
    type Response = Reply<U>;
    type Error = Error;
    type Future = ResponseFuture<Fut>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<T>) -> Self::Future {
        let context = call.context().clone();
        let next = Next { route: self.next.clone(), given: context.clone() };
        // Under a `Buffer` this runs in the worker, which every other call needs.
        let future = match catch_unwind(AssertUnwindSafe(|| (self.f)(call, next))) {
            Ok(future) => Either::Left(future),
            Err(panic) => Either::Right(err(Error::from_panic(panic))),
        };
        ResponseFuture { future: Contained::new(future, context) }
    }
}

/// The rest of the stack, as the closure of [`from_fn`] gets it.
pub struct Next<T = Arguments, U = Value> {
    route: Route<T, U>,
    given: CallContext,
}

impl<T, U> Next<T, U> {
    /// Waits until the rest of the stack is ready, and calls it.
    ///
    /// Whatever is passed here is an attempt of the call that the closure was given.
    pub fn run(&self, call: Call<T>) -> crate::ResponseFuture<U> {
        self.route.send(self.given.rejoin(call))
    }
}

pin_project! {
    /// The future of [`FromFn`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F>
    where
        F: Future,
    {
        #[pin]
        future: Contained<Either<F, Ready<F::Output>>>,
    }
}

impl<F: Future<Output = Result<Reply<U>, Error>>, U> Future for ResponseFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().future.poll(cx)
    }
}

impl<F, T, U> Clone for FromFnLayer<F, T, U> {
    fn clone(&self) -> Self {
        Self { f: self.f.clone(), types: PhantomData }
    }
}

impl<F, T, U> Clone for FromFn<F, T, U> {
    fn clone(&self) -> Self {
        Self { f: self.f.clone(), next: self.next.clone() }
    }
}

impl<T, U> Clone for Next<T, U> {
    fn clone(&self) -> Self {
        Self { route: self.route.clone(), given: self.given.clone() }
    }
}

opaque_debug!(FromFnLayer<F, T, U>);
opaque_debug!(FromFn<F, T, U>);
opaque_debug!(Next<T, U>);
opaque_debug!(ResponseFuture<F> where F: Future);
