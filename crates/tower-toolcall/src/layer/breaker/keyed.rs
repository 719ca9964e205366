use std::{
    hash::Hash,
    sync::Arc,
    task::{Context, Poll},
};

use tower::{BoxError, Layer, Service};

use super::{CircuitBreaker, CircuitBreakerLayer, ResponseFuture, circuit_ref::CircuitRef, map::CircuitMap};
use crate::{Arguments, Call, Error};

/// A layer with a circuit for each key, from [`CircuitBreakerLayer::keyed`]. Clones are the same circuits.
///
/// ```
/// use tower_toolcall::{Call, Tools, layer::{CircuitBreakerLayer, CircuitState}};
///
/// let by_caller = CircuitBreakerLayer::new().keyed(10_000, |call: &Call| call.caller().cloned());
/// let tools = Tools::new().layer(by_caller.clone());
/// assert_eq!(by_caller.circuit(&Some("acme/7".into())).state(), CircuitState::Closed);
/// ```
pub struct KeyedCircuitBreaker<K, T = Arguments>(Arc<Circuits<K, T>>);

type KeyOf<K, T> = dyn Fn(&Call<T>) -> K + Send + Sync;

struct Circuits<K, T> {
    settings: CircuitBreakerLayer,
    key: Box<KeyOf<K, T>>,
    by_key: CircuitMap<K>,
}

impl<K: Hash + Eq + Clone, T> KeyedCircuitBreaker<K, T> {
    pub(super) fn new(
        settings: CircuitBreakerLayer,
        capacity: usize,
        key: impl Fn(&Call<T>) -> K + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Circuits { settings, key: Box::new(key), by_key: CircuitMap::new(capacity) }))
    }

    /// Returns the circuit for `key`, to read or to operate. If there is none, it makes a closed one.
    pub fn circuit(&self, key: &K) -> CircuitBreaker {
        self.0.by_key.get_or_insert_with(key, || self.0.settings.shared())
    }

    /// Returns every circuit that is kept at present, in no particular order.
    pub fn circuits(&self) -> Vec<(K, CircuitBreaker)> {
        self.0.by_key.all()
    }
}

impl<S, K, T> Layer<S> for KeyedCircuitBreaker<K, T> {
    type Service = KeyedBreaker<S, K, T>;

    fn layer(&self, inner: S) -> Self::Service {
        KeyedBreaker { inner, circuits: self.clone() }
    }
}

/// The service of a [`KeyedCircuitBreaker`]. It refuses a call while the circuit of that call's key is open.
pub struct KeyedBreaker<S, K, T = Arguments> {
    inner: S,
    circuits: KeyedCircuitBreaker<K, T>,
}

inner_accessors!(KeyedBreaker<S, K, T>);

impl<S, K: Hash + Eq + Clone, T> Service<Call<T>> for KeyedBreaker<S, K, T>
where
    S: Service<Call<T>, Error: Into<BoxError>> + Clone,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S, T>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<T>) -> Self::Future {
        let circuit = self.circuits.circuit(&(self.circuits.0.key)(&call));
        ResponseFuture::new(CircuitRef::Direct(circuit), &self.inner, call)
    }
}

impl<K, T> Clone for KeyedCircuitBreaker<K, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: Clone, K, T> Clone for KeyedBreaker<S, K, T> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), circuits: self.circuits.clone() }
    }
}

opaque_debug!(KeyedCircuitBreaker<K, T>);
opaque_debug!(KeyedBreaker<S, K, T>);
