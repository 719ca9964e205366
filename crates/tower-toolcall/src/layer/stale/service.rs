use std::{
    marker::PhantomData,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower::{BoxError, Service};

use super::store::Store;
use crate::{
    Arguments, Call, Error, Reply,
    kit::{ToCallKey, WhenReady},
};

/// Gives stale answers when the inner service fails. It is always ready. See [`StaleLayer`](super::StaleLayer).
pub struct Stale<S, T = Arguments, U = Value> {
    pub(super) inner: S,
    pub(super) store: Arc<Store>,
    pub(super) types: PhantomData<fn(T) -> U>,
}

inner_accessors!(Stale<S, T, U>);

impl<S, T, U> Service<Call<T>> for Stale<S, T, U>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>> + Clone,
    T: Clone + ToCallKey,
    U: Serialize + DeserializeOwned,
{
    type Response = Reply<U>;
    type Error = Error;
    type Future = ResponseFuture<S, T, U>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<T>) -> Self::Future {
        let future = WhenReady::new(self.inner.clone(), call.clone());
        ResponseFuture { future, call: Some(call), store: self.store.clone(), types: PhantomData }
    }
}

pin_project! {
    /// The future of [`Stale`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, T, U>
    where
        S: Service<Call<T>>,
    {
        #[pin]
        future: WhenReady<S, T>,
        call: Option<Call<T>>,
        store: Arc<Store>,
        types: PhantomData<fn() -> U>,
    }
}

impl<S, T, U> Future for ResponseFuture<S, T, U>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>>,
    T: ToCallKey,
    U: Serialize + DeserializeOwned,
{
    type Output = Result<Reply<U>, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = ready!(this.future.poll(cx));
        Poll::Ready(this.store.finish(this.call.take().expect("the inner future ends once"), result))
    }
}

impl<S: Clone, T, U> Clone for Stale<S, T, U> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), store: self.store.clone(), types: PhantomData }
    }
}

opaque_debug!(Stale<S, T, U>);
opaque_debug!(ResponseFuture<S, T, U> where S: Service<Call<T>>);
