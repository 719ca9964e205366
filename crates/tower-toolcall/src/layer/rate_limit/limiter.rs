use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::{Admission, RateLimitLayer, Scope, local::LocalLimit};
use crate::{
    CallContext, Caller, Definition,
    util::{Limit, Timed, digest},
};

/// A backstop for a store that has no timeout of its own.
const STORE_TIMEOUT: Duration = Duration::from_secs(5);

/// One rate limit for several services, from [`RateLimitLayer::shared`]. Clones are the same limit.
///
/// It is also the [`Layer`](tower::Layer) that applies the limit.
///
/// ```
/// use std::time::Duration;
///
/// use tower::{Layer, ServiceExt, service_fn};
/// use tower_toolcall::{Call, Error, Reply, layer::rate_limit::{RateLimit, RateLimitLayer, RateLimiter}};
///
/// # #[tokio::main] async fn main() {
/// let limiter: RateLimiter = RateLimitLayer::new(1, Duration::from_secs(3600)).shared();
/// let search: RateLimit<_> = limiter.layer(service_fn(|_: Call<()>| async { Ok::<_, Error>(Reply::new("found")) }));
/// let fetch = limiter.layer(service_fn(|_: Call<()>| async { Ok::<_, Error>(Reply::new("fetched")) }));
///
/// assert!(search.oneshot(Call::new(())).await.is_ok());
/// assert!(fetch.oneshot(Call::new(())).await.is_err());
/// # }
/// ```
#[derive(Clone)]
pub struct RateLimiter(Arc<Counts>);

struct Counts {
    settings: RateLimitLayer,
    scope: Scope,
    local: LocalLimit,
}

pub(super) enum Decision {
    Made(Admission),
    Pending(BoxFuture<'static, Admission>),
}

impl RateLimiter {
    pub(super) fn new(settings: &RateLimitLayer, scope: Scope) -> Self {
        let local = LocalLimit::new(settings.rate, settings.capacity.max(1));
        Self(Arc::new(Counts { settings: settings.clone(), scope, local }))
    }

    pub(super) fn decide(&self, context: &CallContext) -> Decision {
        let settings = &self.0.settings;
        let caller = context.caller().filter(|_| settings.per_caller);
        let Some(store) = &settings.store else { return Decision::Made(self.0.local.take(caller)) };

        let asking = (store.take)(self.key(&store.name, context.function(), caller), settings.rate);
        let limit = Limit { wait: STORE_TIMEOUT, deadline: context.deadline() };
        let (counts, caller) = (self.0.clone(), caller.cloned());
        Decision::Pending(Box::pin(async move {
            match Timed::new(asking, limit).await.unwrap_or_else(|| Err("no answer in time".into())) {
                Ok(Admission::Admitted) => {
                    // Counted here too, so that the store's failure does not bring a new burst.
                    counts.local.take(caller.as_ref());
                    Admission::Admitted
                }
                Ok(wait) => wait,
                Err(error) => {
                    tracing::debug!(%error, "the rate limit's store failed, so this replica decides");
                    counts.local.take(caller.as_ref())
                }
            }
        }))
    }

    /// The settings are part of it, so that limits which are stacked under one name stay apart.
    fn key(&self, name: &str, function: Option<&Definition>, caller: Option<&Caller>) -> String {
        let RateLimitLayer { rate, per_caller, .. } = self.0.settings;
        let function = function.filter(|_| self.0.scope == Scope::Function).map_or("", Definition::name);
        let rate = format!("{}/{}", rate.burst(), rate.interval().as_nanos());
        let counted = if per_caller { "each" } else { "all" };
        digest([name, function, &rate, counted].into_iter().chain(caller.map(Caller::as_str)))
    }
}

opaque_debug!(RateLimiter);
