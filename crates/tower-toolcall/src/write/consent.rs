//! Lets whoever sent a call take it back, for as long as no attempt of it is running.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::{Call, CallContext, Error};

/// Says whether a call is still wanted. A long wait for a limit or a retry may have outlasted that.
pub(crate) trait Consent: Send + Sync {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>>;
}

impl<T> Call<T> {
    pub(crate) fn with_consent(self, consent: Arc<dyn Consent>) -> Self {
        let (input, mut context) = self.into_parts();
        context.set_consent(consent);
        Self::from_parts(input, context)
    }
}

impl CallContext {
    /// Checks that the call is still wanted. Await it after any wait, right before [`begin_write`](Self::begin_write).
    ///
    /// # Errors
    ///
    /// Fails with `NOT_RUN` if the call belongs to a stored conversation that has since had a new message, has been
    /// cancelled, or cannot be read.
    ///
    /// # Example
    ///
    /// ```
    /// use tower_toolcall::{Call, Effect, write::WriteState};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
    /// let call = Call::new(());
    /// call.ensure_wanted().await?;
    /// call.begin_write(Some(Effect::Writes))?.run(async { Ok(()) }).await?;
    /// assert_eq!(call.write_state(), WriteState::Written);
    /// # Ok(()) }
    /// ```
    pub async fn ensure_wanted(&self) -> Result<(), Error> {
        let Some(consent) = self.consent() else { return Ok(()) };
        consent.confirm().await.map_err(|error| self.pass_on(error.not_started().spend_retries()))
    }
}
