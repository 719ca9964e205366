//! Pauses a session, and takes one up again.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{ClaimOnce, LATEST, Paused, PausedPlan, Progress, State, now};
use crate::{
    Call, Error, ErrorKind,
    agent::{Stop, saving::Saver, session::Session},
    model::Entry,
    plan::{Approval, ToolCall},
    util::digest,
};

/// The record that a pause was taken up outlasts the pause by this much, as clocks differ.
const CLOCK_MARGIN: Duration = Duration::from_secs(3600);

type Claim = dyn FnOnce(String, Duration) -> BoxFuture<'static, Result<bool, Error>> + Send;

/// A paused run, and where to claim it so that it proceeds once.
pub(in crate::agent) struct Resuming {
    paused: Paused,
    claim: Box<Claim>,
}

impl Resuming {
    pub(in crate::agent) fn new(paused: Paused, store: impl ClaimOnce) -> Self {
        Self { paused, claim: Box::new(|key, keep| Box::pin(async move { store.claim_once(&key, keep).await })) }
    }
}

/// The work that a run has been let to go on with.
pub(in crate::agent) enum Resumed {
    Calls(Vec<ToolCall>),
    Plan(PausedPlan),
    /// A person refused the plan.
    DeniedPlan(Progress),
}

impl Session {
    /// Stops the run, with all that is needed to take it up again.
    pub(in crate::agent) fn pause(&mut self, waiting: &[Approval], plan: Option<PausedPlan>) -> Stop {
        // The results that close the transcript are not the calls' own, which are still to come.
        self.saver = Saver::default();
        // Approvals of the same work stand, or two calls could ask for theirs in turns for ever.
        let mut approvals = self.record.history.approvals().to_vec();
        approvals.retain(|earlier| waiting.iter().all(|call| call.id != earlier.id));
        let expires_at = now().saturating_add(self.agent.approval_expiry.as_secs()).min(LATEST);
        let expires_at = if approvals.is_empty() { expires_at } else { expires_at.min(self.approved_until) };
        approvals.extend_from_slice(waiting);
        Stop::Paused(Paused(Box::new(State {
            id: format!("pause_{}", uuid::Uuid::new_v4().simple()),
            caller: self.context.caller().cloned(),
            paused_at: now(),
            expires_at,
            approvals,
            conversation: self.record.conversation.clone(),
            history: self.record.history.steps().iter().map(Into::into).collect(),
            usage: self.record.usage,
            turns: self.turns,
            calls: self.calls,
            run_id: self.context.idempotency_key().map(str::to_owned),
            plan,
        })))
    }

    /// Restores a paused run and applies its decisions. Nothing is saved or run unless this is the first time.
    pub(in crate::agent) async fn take_up(&mut self, resuming: Resuming, is_planner: bool) -> Result<Resumed, Stop> {
        let Resuming { paused, claim } = resuming;
        let saver = std::mem::take(&mut self.saver);
        let failed = |kind, message| Stop::Failed(Error::new(kind, message));
        if paused.caller() != self.context.caller() {
            return Err(failed(ErrorKind::Denied, "The paused run is another caller's."));
        }
        let Some(left) = paused.0.expires_at.checked_sub(now()).filter(|left| *left > 0) else {
            return Err(failed(ErrorKind::Denied, "The paused run has expired, and any approval with it."));
        };
        if !paused.waiting().is_empty() {
            return Err(Stop::Paused(paused));
        }
        let State {
            id,
            paused_at,
            expires_at,
            approvals,
            conversation,
            history,
            usage,
            turns,
            calls,
            run_id,
            plan,
            ..
        } = *paused.0;
        if plan.is_some() && !is_planner {
            return Err(failed(ErrorKind::Misconfigured, "A planner paused this run, so it takes `Planner::proceed`."));
        }
        let (registry, age) = (self.agent.dispatcher.registry(), Duration::from_secs(now().saturating_sub(paused_at)));
        for approval in &approvals {
            if let (Some(arguments), Some(tool)) = (approval.edit(), registry.get(&approval.function)) {
                tool.check(crate::Arguments::from_text(arguments)).map_err(Stop::Failed)?;
            }
        }
        let steps = history
            .into_iter()
            .map(|step| step.restore(registry, age))
            .collect::<Result<_, _>>()
            .map_err(Stop::Failed)?;
        // A run that could start nothing must not use up the approval.
        if self.cancel.is_cancelled() || self.context.is_past_deadline() {
            return Err(Stop::Failed(Error::too_late()));
        }
        if !claim(digest(["paused run", &id]), Duration::from_secs(left).saturating_add(CLOCK_MARGIN))
            .await
            .map_err(Stop::Failed)?
        {
            return Err(failed(
                ErrorKind::KeyConflict,
                "The paused run has already been taken up, and does not proceed twice.",
            ));
        }

        self.record.conversation = conversation;
        self.start_history();
        self.record.history.restore(steps, approvals.clone());
        (self.record.usage, self.turns, self.calls, self.approved_until, self.saver) =
            (usage, turns, calls, expires_at, saver);
        if let Some(run_id) = run_id {
            self.context = Call::from_parts((), self.context.clone()).with_idempotency_key(run_id).into_parts().1;
        }
        let is_recorded = |approval: &Approval| {
            let since_the_turn =
                self.record.conversation.entries().iter().rev().take_while(|entry| !matches!(entry, Entry::Model(_)));
            since_the_turn.into_iter().any(|entry| matches!(entry, Entry::Approval(known) if known == approval))
        };
        for approval in approvals.iter().filter(|approval| !is_recorded(approval)).cloned().collect::<Vec<_>>() {
            self.add(Entry::Approval(approval)).await?;
        }
        match plan {
            Some(plan) => self.decided_plan(plan, &approvals).await,
            None => self.decided_calls(&approvals).await.map(Resumed::Calls),
        }
    }
}
