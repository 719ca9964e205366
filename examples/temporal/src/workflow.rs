//! Decides when the conversation is worked on. What has been said and done is in the store, and not here.

use std::{collections::VecDeque, pin::pin, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use temporalio_common::data_converters::RawValue;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, CancellableFuture, SyncWorkflowContext, WorkflowContext, WorkflowContextView, WorkflowResult,
    workflows::select,
};
use tower_toolcall::conversation::ConversationId;

use crate::{
    LEASE,
    activities::{Conversations, Message, Outcome, Verdict},
};

const HOUR: Duration = Duration::from_secs(3600);

/// Runs until no call waits for a person. The customer's next message starts it again.
#[workflow]
#[derive(Default)]
pub struct Support {
    messages: VecDeque<Message>,
    verdicts: VecDeque<Verdict>,
    status: Status,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Status {
    /// The model's latest words to the customer. `Chat::transcript` has all of them.
    last_answer: Option<String>,
    last_run: Outcome,
    /// The signals that did not count, and why. A signal has no reply that could say so.
    refused: Vec<String>,
}

#[workflow_methods]
impl Support {
    #[run]
    pub async fn run(ctx: &mut WorkflowContext<Self>, id: ConversationId) -> WorkflowResult<Status> {
        let options = || ActivityOptions::with_start_to_close_timeout(HOUR).heartbeat_timeout(LEASE).build();
        ctx.wait_condition(Self::has_signals).await?;
        loop {
            // Messages come first, so that no refund is paid while "Don't!" is in the queue.
            let message = ctx.state_mut(|this| this.messages.pop_front());
            if message.is_none()
                && let Some(verdict) = ctx.state_mut(|this| this.verdicts.pop_front())
            {
                let refusal = ctx.execute_activity(Conversations::decide, (id.clone(), verdict), options()).await?;
                ctx.state_mut(|this| this.status.refused.extend(refusal));
                continue;
            }

            let (answer, outcome) =
                ctx.execute_activity(Conversations::advance, (id.clone(), message), options()).await?;
            let resume_in = outcome.resume_in;
            ctx.state_mut(|Self { status, .. }| {
                status.last_answer = answer.or(status.last_answer.take());
                status.last_run = outcome;
            });
            if ctx.state(Self::has_signals) {
                continue;
            }
            let Some(resume_in) = resume_in else { return Ok(ctx.state(|this| this.status.clone())) };
            let mut expiry = pin!(ctx.timer(resume_in));
            select! {
                signalled = ctx.wait_condition(Self::has_signals) => {
                    expiry.cancel();
                    signalled?;
                }
                _ = expiry => {}
            }
        }
    }

    #[signal]
    pub fn message(&mut self, _: &mut SyncWorkflowContext<Self>, input: RawValue) {
        let message = self.read(input);
        self.messages.extend(message);
    }

    #[signal]
    pub fn decide(&mut self, _: &mut SyncWorkflowContext<Self>, input: RawValue) {
        let verdict = self.read(input);
        self.verdicts.extend(verdict);
    }

    #[query]
    pub fn status(&self, _: &WorkflowContextView) -> Status {
        self.status.clone()
    }

    /// Left to the SDK, a malformed signal would fail the workflow's task at every retry, and so block it for good.
    fn read<T: DeserializeOwned>(&mut self, input: RawValue) -> Option<T> {
        let json = input.payloads.first().map_or(&[][..], |payload| &payload.data);
        serde_json::from_slice(json).map_err(|error| self.status.refused.push(format!("malformed: {error}"))).ok()
    }

    fn has_signals(&self) -> bool {
        !self.messages.is_empty() || !self.verdicts.is_empty()
    }
}
