//! Pauses a session, and takes one up again.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{LATEST, Paused, PausedPlan, State, now};
use crate::{
    Call, Effect, Error, ErrorKind,
    agent::{Stop, saving::Saver, session::Session},
    layer::idempotency::{IdempotencyStore, claim_once},
    model::Entry,
    plan::{Approval, Decision, ToolCall, ToolResult},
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
    pub(in crate::agent) fn new(paused: Paused, store: impl IdempotencyStore) -> Self {
        Self { paused, claim: Box::new(|key, keep| Box::pin(async move { claim_once(&store, &key, keep).await })) }
    }
}

/// The work that a run has been let to go on with.
pub(in crate::agent) enum Resumed {
    Calls(Vec<ToolCall>),
    Plan(PausedPlan),
    /// A person refused the plan, after this many had run.
    DeniedPlan(usize),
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
        let Some(left) = expires_at.checked_sub(now()).filter(|left| *left > 0) else {
            return Err(failed(ErrorKind::Denied, "The paused run has expired, and any approval with it."));
        };
        if plan.is_some() && !is_planner {
            return Err(failed(ErrorKind::Misconfigured, "A planner paused this run, so it takes `Planner::proceed`."));
        }
        let (registry, age) = (self.agent.dispatcher.registry(), Duration::from_secs(now().saturating_sub(paused_at)));
        for approval in &approvals {
            if let (Some(arguments), Some(tool)) = (edit_of(approval), registry.get(&approval.function)) {
                tool.check(crate::Arguments::from_text(arguments)).map_err(Stop::Failed)?;
            }
        }
        let steps = history
            .into_iter()
            .map(|step| step.restore(registry, age))
            .collect::<Result<_, _>>()
            .map_err(Stop::Failed)?;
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

    async fn decided_plan(&mut self, mut plan: PausedPlan, approvals: &[Approval]) -> Result<Resumed, Stop> {
        let denials: String =
            approvals.iter().filter_map(|step| Some(format!("- step {:?}: {}\n", step.id, denial_of(step)?))).collect();
        if !denials.is_empty() {
            self.record.history.forget_approvals();
            let told = format!(
                "A person refused the plan, so no more of it was run:\n{denials}Send another plan, or give your final answer."
            );
            self.add(Entry::Feedback(told)).await?;
            return Ok(Resumed::DeniedPlan(plan.plans));
        }
        for step in &mut plan.steps {
            if let Some(arguments) = approvals.iter().find(|approval| approval.id == step.id).and_then(edit_of) {
                step.arguments = arguments;
            }
        }
        Ok(Resumed::Plan(plan))
    }

    async fn decided_calls(&mut self, approvals: &[Approval]) -> Result<Vec<ToolCall>, Stop> {
        let any_denied = approvals.iter().any(|approval| denial_of(approval).is_some());
        let mut to_run = Vec::new();
        for mut call in self.record.conversation.open_calls() {
            let approval = approvals.iter().find(|approval| approval.id == call.id);
            let is_read = self
                .agent
                .dispatcher
                .tools()
                .resolve(&call.name)
                .is_ok_and(|tool| tool.definition().effect() == Effect::ReadOnly);
            let refusal = match approval.map(denial_of) {
                Some(Some(reason)) => Error::denied(format!("A person refused this call: {reason}")),
                // It may have been meant to follow the one that was refused.
                None if any_denied && !is_read => Error::new(
                    ErrorKind::NotRun,
                    "This call did not run, as a person refused another in the same turn.",
                ),
                _ => {
                    call.arguments = approval.and_then(edit_of).unwrap_or(call.arguments);
                    to_run.push(call);
                    continue;
                }
            };
            self.add(Entry::Result(ToolResult::failed(&call, refusal))).await?;
        }
        Ok(to_run)
    }

    /// Tells the model of the edits in the work that has just run, whose approvals are now spent.
    pub(in crate::agent) async fn spend_approvals(&mut self) -> Result<(), Stop> {
        let edit = |call: &Approval| {
            Some(format!("A person changed the arguments of {:?} ({}) to {}.", call.id, call.function, edit_of(call)?))
        };
        let edits: Vec<_> = self.record.history.approvals().iter().filter_map(edit).collect();
        self.record.history.forget_approvals();
        if edits.is_empty() { Ok(()) } else { self.add(Entry::Feedback(edits.join("\n"))).await }
    }
}

pub(in crate::agent) fn edit_of(approval: &Approval) -> Option<String> {
    if let Some(Decision::Edited { arguments, .. }) = &approval.decision { Some(arguments.to_string()) } else { None }
}

fn denial_of(approval: &Approval) -> Option<&str> {
    if let Some(Decision::Denied { reason, .. }) = &approval.decision { Some(reason) } else { None }
}
