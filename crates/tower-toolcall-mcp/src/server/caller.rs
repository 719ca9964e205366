//! Who sent a request.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use http::{Extensions, request::Parts};
use rmcp::{ErrorData, RoleServer, service::RequestContext};
use tower_toolcall::{Call, Caller};

type Find = dyn Fn(&Extensions) -> Option<Caller> + Send + Sync;

/// Finds the caller among a request's extensions.
#[derive(Clone)]
pub(super) struct Identify(Arc<Find>);

impl Identify {
    pub(super) fn new(find: impl Fn(&Extensions) -> Option<Caller> + Send + Sync + 'static) -> Self {
        Self(Arc::new(find))
    }

    /// A call on behalf of whoever sent the request.
    pub(super) fn call(&self, request: &mut RequestContext<RoleServer>) -> Result<Call<()>, ErrorData> {
        self.call_with(request.extensions.remove::<Parts>().map(|head| head.extensions).unwrap_or_default())
    }

    pub(super) fn call_with(&self, extensions: Extensions) -> Result<Call<()>, ErrorData> {
        let caller = catch_unwind(AssertUnwindSafe(|| self.0(&extensions)))
            .map_err(|_| ErrorData::internal_error("The caller could not be identified, so nothing ran.", None))?;
        let call = Call::new(()).with_extensions(extensions);
        Ok(match caller {
            Some(caller) => call.with_caller(caller),
            None => call,
        })
    }
}

impl fmt::Debug for Identify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identify").finish_non_exhaustive()
    }
}
