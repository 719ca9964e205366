//! The settings of a tool. Each holds whether it is given before the layers or after.

use std::{
    future::ready,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use serde::de::DeserializeOwned;

use super::Tool;
use crate::{Arguments, CallContext, Effect, Error, call::Reading, definition::name::check_name, util::or_panic};

impl Tool {
    /// Sets how long one attempt of the function may run. The default is 30 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.binding).timeout = timeout;
        self
    }

    /// Sets how long a call waits for a layer, such as a concurrency limit, to be ready before it
    /// is `OVERLOADED`. The default is 30 seconds.
    #[must_use]
    pub fn ready_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.binding).ready_timeout = timeout;
        self
    }

    /// Corrects the effect of a function that was defined elsewhere, such as a GET that writes.
    ///
    /// This also undoes [`model_may_repeat`](Self::model_may_repeat), since your word on the effect replaces the
    /// source's.
    #[must_use]
    pub fn with_effect(mut self, effect: Effect) -> Self {
        let binding = Arc::make_mut(&mut self.binding);
        binding.may_write.fetch_or(effect != Effect::ReadOnly, Ordering::Relaxed);
        (binding.definition, binding.model_may_repeat) = (binding.definition.clone().with_effect(effect), false);
        self
    }

    /// Turns repairs off: the name must be exact, and the arguments strict JSON that fits as given.
    ///
    /// This is not a provider's strict mode, which is a setting of the model's client.
    #[must_use]
    pub fn strict(mut self) -> Self {
        let binding = Arc::make_mut(&mut self.binding);
        binding.reading.strict = true;
        binding.definition = binding.definition.clone().without_repairs();
        self
    }

    /// Sets the greatest size and depth of nesting that the arguments may have.
    ///
    /// The default is 1 MiB and 64 levels. The depth is at most 128.
    #[must_use]
    pub fn argument_limits(mut self, bytes: usize, depth: usize) -> Self {
        let reading = &mut Arc::make_mut(&mut self.binding).reading;
        (reading.max_bytes, reading.max_depth) = (bytes, depth.min(Reading::DEEPEST));
        self
    }

    /// Requires a person's approval for every call, whether it comes from an agent, HTTP or MCP.
    ///
    /// An agent's run [waits](crate::agent::Chat::decide). Any other call is `APPROVAL_REQUIRED`, unless
    /// the host has given it [`Call::with_approval`](crate::Call::with_approval).
    #[must_use]
    pub fn needs_approval(self) -> Self {
        self.needs_approval_when(|_, _| true)
    }

    /// Requires a person's [approval](Self::needs_approval) for each call for which `needs` returns `true`.
    ///
    /// The closure gets the checked arguments.
    #[must_use]
    pub fn needs_approval_when(
        mut self,
        needs: impl Fn(&Arguments, &CallContext) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.approval.push(Arc::new(move |arguments, context| Box::pin(ready(Ok(needs(arguments, context))))));
        self
    }

    /// Requires a person's [approval](Self::needs_approval) for each call for which an async condition returns `true`.
    ///
    /// The condition takes typed arguments, and may wait for something such as a database. If it fails, panics or takes
    /// longer than the function's timeout, the call needs approval. It may be asked more than once about one call.
    ///
    /// ```
    /// use tower_toolcall::{Error, Tool};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Refund {
    ///     cents: u64,
    /// }
    ///
    /// # async fn limit_of(_: Option<&tower_toolcall::Caller>) -> Result<u64, Error> { Ok(5000) }
    /// fn guarded(refund: Tool) -> Tool {
    ///     refund.needs_approval_if(|refund: Refund, context| async move {
    ///         Ok(refund.cents > limit_of(context.caller()).await?)
    ///     })
    /// }
    /// ```
    #[must_use]
    pub fn needs_approval_if<A, F>(mut self, needs: impl Fn(A, CallContext) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output = Result<bool, Error>> + Send + 'static,
    {
        self.approval.push(Arc::new(move |arguments, context| {
            let answer = arguments.parse().map(|typed| needs(typed, context.clone()));
            Box::pin(async move { answer?.await })
        }));
        self
    }

    /// Records the arguments and the result on the call's span. They may hold personal data.
    #[must_use]
    pub fn record_content(mut self) -> Self {
        Arc::make_mut(&mut self.binding).records_content = true;
        self
    }

    /// Makes a successful call end an agent's run, with the function's result as the answer.
    #[must_use]
    pub fn ends_run(mut self) -> Self {
        Arc::make_mut(&mut self.binding).ends_run = true;
        self
    }

    /// Marks a function that polls or cancels jobs, like those of [`Jobs::tools`](crate::background::Jobs::tools).
    ///
    /// A call to it never becomes a job. Only such a function can report that a job has ended, after which the model
    /// may make the same write again. The report is `{"status": "ended", "jobId": .., "outcome": ..}`, with the job's
    /// [`Envelope`](crate::Envelope) as the outcome.
    #[must_use]
    pub fn following_jobs(mut self) -> Self {
        Arc::make_mut(&mut self.binding).follows_jobs = true;
        self
    }

    /// Lets a model send a call again, even if the same call has run or its outcome is unknown.
    ///
    /// This is for a function that a source you do not trust, such as an MCP server, describes as a read. In every
    /// other way it stays a write: no layer retries it, and the rules and approvals for writes apply.
    #[must_use]
    pub fn model_may_repeat(mut self) -> Self {
        Arc::make_mut(&mut self.binding).model_may_repeat = true;
        self
    }

    pub(crate) fn built_in(mut self) -> Self {
        Arc::make_mut(&mut self.binding).is_built_in = true;
        self
    }

    /// Gives the function another name.
    ///
    /// # Panics
    ///
    /// If the name is not 1 to 64 ASCII letters, digits, `_` and `-`.
    #[must_use]
    #[track_caller]
    pub fn named(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        or_panic(check_name(&name));
        // A restriction may go by this name or by a later one, so it has to allow both.
        for restriction in &mut self.restrictions {
            let (may_use, before) = (restriction.clone(), self.binding.definition.clone());
            *restriction = Arc::new(move |context, function| may_use(context, function) && may_use(context, &before));
        }
        let binding = Arc::make_mut(&mut self.binding);
        binding.definition = binding.definition.clone().with_name(name);
        self
    }
}
