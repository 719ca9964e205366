use std::sync::Arc;

use tower::{BoxError, Service};

use super::{Contained, ResponseFuture, WhenReady};
use crate::{Call, Reply, write::RecordKeepers};

/// A service that waits for its own readiness inside its future.
pub(crate) trait Erased<T, U>: Send + Sync {
    fn call(&self, call: Call<T>) -> ResponseFuture<U>;
}

/// A boxed service that can be called through a shared reference. Unlike tower's boxes, it clones without allocating.
///
/// Each call [waits until the service is ready](WhenReady), and is [`Contained`].
///
/// ```
/// use tower::service_fn;
/// use tower_toolcall::{Call, Error, Reply, kit::Route};
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// let double = service_fn(|call: Call<u32>| async move { Ok::<_, Error>(Reply::new(call.input() * 2)) });
/// let route: Route<u32, u32> = Route::new(double);
/// assert_eq!(route.send(Call::new(21)).await?.into_data(), 42);
/// # Ok(()) }
/// ```
pub struct Route<T, U>(Arc<Target<dyn Erased<T, U>>>);

struct Target<S: ?Sized> {
    records: RecordKeepers,
    service: S,
}

impl<T: Send + 'static, U: 'static> Route<T, U> {
    /// Boxes `service`.
    pub fn new<S>(service: S) -> Self
    where
        S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        Self(Arc::new(Target { records: RecordKeepers::within(&service), service: Stack(service) }))
    }
}

impl<T, U> Route<T, U> {
    /// Calls the service once it is ready.
    pub fn send(&self, call: Call<T>) -> ResponseFuture<U> {
        self.0.service.call(call)
    }

    pub(crate) fn to_function(service: impl Erased<T, U> + 'static) -> Self {
        Self(Arc::new(Target { records: RecordKeepers::of_function(), service }))
    }

    pub(crate) fn records(&self) -> &RecordKeepers {
        &self.0.records
    }
}

impl<T, U> Clone for Route<T, U> {
    fn clone(&self) -> Self {
        self.0.records.answer();
        Self(self.0.clone())
    }
}

opaque_debug!(Route<T, U>);

struct Stack<S>(S);

impl<S, T, U> Erased<T, U> for Stack<S>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    fn call(&self, call: Call<T>) -> ResponseFuture<U> {
        let context = call.context().clone();
        ResponseFuture::new(Contained::new(WhenReady::new(self.0.clone(), call), context))
    }
}
