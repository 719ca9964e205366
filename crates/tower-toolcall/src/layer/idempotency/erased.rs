use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tower::BoxError;

use super::{Claim, IdempotencyStore, Lease};
use crate::Caller;

/// A store of any type, so that the choice of one does not change the type of what holds it.
#[derive(Clone)]
pub(super) struct AnyStore(Arc<dyn Erased>);

impl AnyStore {
    pub(super) fn new(store: impl IdempotencyStore) -> Self {
        Self(Arc::new(store))
    }
}

type Answer<'a, T> = BoxFuture<'a, Result<T, BoxError>>;

/// Forwards each method of a store through a trait object, which boxes its future.
macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $output:ty;)*) => {
        trait Erased: Send + Sync {
            $(fn $method<'a>(&'a self, $($name: $type),*) -> Answer<'a, $output>;)*
        }

        impl<S: IdempotencyStore> Erased for S {
            $(fn $method<'a>(&'a self, $($name: $type),*) -> Answer<'a, $output> {
                Box::pin(IdempotencyStore::$method(self, $($name),*))
            })*
        }

        impl AnyStore {
            $(pub(super) fn $method<'a>(&'a self, $($name: $type),*) -> Answer<'a, $output> {
                Erased::$method(&*self.0, $($name),*)
            })*
        }
    };
}

forward! {
    claim_as(caller: Option<&'a Caller>, key: &'a str, fingerprint: &'a str, lease: Lease<'a>) -> Claim;
    peek(key: &'a str, fingerprint: &'a str) -> Option<Claim>;
    take_over(key: &'a str, lease: Lease<'a>) -> bool;
    renew(key: &'a str, lease: Lease<'a>) -> bool;
    finish(key: &'a str, owner: &'a str, outcome: &'a str, keep: Duration) -> bool;
    release(key: &'a str, owner: &'a str) -> bool;
}
