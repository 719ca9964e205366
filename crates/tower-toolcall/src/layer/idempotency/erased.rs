use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tower::BoxError;

use super::{Claim, IdempotencyStore, Lease};

/// A store of any type, so that the choice of one does not change the type of what holds it.
#[derive(Clone)]
pub(crate) struct AnyStore(Arc<dyn Erased>);

impl AnyStore {
    pub(crate) fn new(store: impl IdempotencyStore) -> Self {
        Self(Arc::new(store))
    }
}

type Answer<'a, T> = BoxFuture<'a, Result<T, BoxError>>;

/// Declares a trait object with the methods of a store, whose futures it boxes.
macro_rules! erase {
    ($($method:ident($($name:ident: $type:ty),*) -> $output:ty;)*) => {
        trait Erased: Send + Sync {
            $(fn $method<'a>(&'a self, $($name: $type),*) -> Answer<'a, $output>;)*
        }

        impl<S: IdempotencyStore> Erased for S {
            $(fn $method<'a>(&'a self, $($name: $type),*) -> Answer<'a, $output> {
                Box::pin(IdempotencyStore::$method(self, $($name),*))
            })*
        }
    };
}

erase! {
    claim(key: &'a str, fingerprint: &'a str, lease: Lease<'a>) -> Claim;
    take_over(key: &'a str, lease: Lease<'a>) -> bool;
    renew(key: &'a str, lease: Lease<'a>) -> bool;
    finish(key: &'a str, owner: &'a str, outcome: &'a str, keep: Duration) -> bool;
    release(key: &'a str, owner: &'a str) -> bool;
}

impl IdempotencyStore for AnyStore {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        Erased::claim(&*self.0, key, fingerprint, lease).await
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        Erased::take_over(&*self.0, key, lease).await
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        Erased::renew(&*self.0, key, lease).await
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        Erased::finish(&*self.0, key, owner, outcome, keep).await
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        Erased::release(&*self.0, key, owner).await
    }
}

opaque_debug!(AnyStore);
