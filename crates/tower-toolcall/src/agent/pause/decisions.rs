//! Applies what people decided to the work that waited for them.

use super::{PausedPlan, Resumed};
use crate::{
    Effect, Error, ErrorKind,
    agent::{Stop, session::Session},
    model::Entry,
    plan::{Approval, ToolCall, ToolResult},
};

impl Session {
    pub(super) async fn decided_plan(&mut self, mut plan: PausedPlan, approvals: &[Approval]) -> Result<Resumed, Stop> {
        let denials: String =
            approvals.iter().filter_map(|step| Some(format!("- step {:?}: {}\n", step.id, step.denial()?))).collect();
        if !denials.is_empty() {
            let done = self.steps_done_since(plan.start);
            let told = format!(
                "A person refused the plan, so no more of it was run:\n{denials}{done}Send another plan, or give your final answer."
            );
            self.add(Entry::Feedback(told)).await?;
            self.spend_approvals().await?;
            return Ok(Resumed::DeniedPlan(plan.progress));
        }
        for step in &mut plan.steps {
            if let Some(arguments) = approvals.iter().find(|approval| approval.id == step.id).and_then(Approval::edit) {
                step.arguments = arguments;
            }
        }
        Ok(Resumed::Plan(plan))
    }

    pub(super) async fn decided_calls(&mut self, approvals: &[Approval]) -> Result<Vec<ToolCall>, Stop> {
        let any_denied = approvals.iter().any(|approval| approval.denial().is_some());
        let mut to_run = Vec::new();
        for mut call in self.record.conversation.open_calls() {
            let approval = approvals.iter().find(|approval| approval.id == call.id);
            let is_read = self
                .agent
                .dispatcher
                .tools()
                .resolve(&call.name)
                .is_ok_and(|tool| tool.definition().effect() == Effect::ReadOnly);
            let refusal = match approval.map(Approval::denial) {
                Some(Some(reason)) => Error::denied(format!("A person refused this call: {reason}")),
                // It may have been meant to follow the one that was refused.
                None if any_denied && !is_read => Error::new(
                    ErrorKind::NotRun,
                    "This call did not run, as a person refused another in the same turn.",
                ),
                _ => {
                    call.arguments = approval.and_then(Approval::edit).unwrap_or(call.arguments);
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
            Some(format!("A person changed the arguments of {:?} ({}) to {}.", call.id, call.function, call.edit()?))
        };
        let edits: Vec<_> = self.record.history.approvals().iter().filter_map(edit).collect();
        self.record.history.forget_approvals();
        if edits.is_empty() { Ok(()) } else { self.add(Entry::Feedback(edits.join("\n"))).await }
    }
}
