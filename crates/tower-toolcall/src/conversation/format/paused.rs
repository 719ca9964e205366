//! The snapshot in which format version 1 kept a run that waited, and its entries today.

use std::{collections::HashSet, sync::Arc, time::SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::{
    Arguments, CallKey, Caller, Envelope, Problem, Tools,
    conversation::{AcceptedPlan, CallEnded, Conversation, Entry, Origin, PlanEnded, RunStarted, Spent, Usage},
    plan::{Approval, CallRecord, Request, Status, StoredStep, ToolResult, has_references},
    util::{
        Timestamp, random_id,
        versioned::{Versioned, fields_of},
    },
    write::WriteState,
};

/// A run that waited for approval, as format version 1 stored it. Give it to
/// [`Chat::import_paused`](crate::agent::Chat::import_paused).
///
/// A pause can be continued only once. The import claims it in the store that version 1 used for that, so a pause whose
/// calls have already run is not run again.
///
/// If a store fails during the import, import the pause again into the same conversation. That works only if the claims
/// are in an `IdempotencyStore`, or in a [`ClaimOnce`](crate::agent::ClaimOnce) that implements `claim_for`.
#[derive(Clone)]
pub struct Paused(Box<Snapshot>);

#[derive(Clone, Serialize, Deserialize)]
struct Snapshot {
    id: String,
    caller: Option<Caller>,
    /// In seconds since 1970.
    paused_at: u64,
    expires_at: u64,
    approvals: Vec<Approval>,
    conversation: Conversation,
    history: Vec<PastStep>,
    usage: Usage,
    turns: usize,
    calls: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    plan: Option<PausedPlan>,
}

#[derive(Clone, Serialize, Deserialize)]
struct PausedPlan {
    steps: Arc<[StoredStep]>,
    /// Where in the history the steps of it that have run begin.
    start: usize,
    progress: EarlierPlans,
}

#[derive(Clone, Serialize, Deserialize)]
struct EarlierPlans {
    plans: usize,
    unmet: Vec<Problem>,
}

#[derive(Clone, Serialize, Deserialize)]
struct PastStep {
    given: StoredStep,
    function: String,
    #[serde(deserialize_with = "crate::json::deep_value")]
    arguments: Value,
    status: Status,
    envelope: Envelope,
    was_called: bool,
    may_have_written: bool,
    is_reused: bool,
}

impl Paused {
    /// The id under which it was stored.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The run's caller.
    pub fn caller(&self) -> Option<&Caller> {
        self.0.caller.as_ref()
    }

    /// When it, and any approval of it, stops being valid.
    pub fn expires_at(&self) -> SystemTime {
        self.expiry().into()
    }

    pub(crate) fn expiry(&self) -> Timestamp {
        Timestamp::from_seconds(self.0.expires_at)
    }

    pub(crate) fn is_of_a_plan(&self) -> bool {
        self.0.plan.is_some()
    }

    /// The conversation that waits as this run did. `run` describes the agent that takes it up.
    pub(crate) fn into_entries(self, run: RunStarted, registry: &Tools) -> Vec<Entry> {
        let expires_at = self.expiry();
        let Snapshot { approvals, conversation, history, usage, run_id, plan, .. } = *self.0;
        let (earlier, mut of_run) = conversation.split_at(conversation.last_message_at());
        // The report of a plan has its results, and whatever version 1 stored is untrusted.
        for entry in of_run.iter_mut().skip_while(|entry| !matches!(entry, Entry::Feedback(_))) {
            if let Entry::Model(turn) = entry {
                turn.is_untrusted = true;
            }
        }
        let run = RunStarted { is_id_given: run_id.is_some(), id: run_id.unwrap_or(run.id), ..run };
        let is_handed_over = run.is_planner && plan.is_none();
        of_run.insert(of_run.len().min(1), Entry::RunStarted(run));
        let mut entries: Vec<_> = earlier.iter().cloned().chain(of_run.iter().cloned()).collect();
        entries.extend(is_handed_over.then_some(Entry::HandedOver));
        entries.extend(spent_beside(&of_run, usage));

        // The calls of turns have their results in the conversation.
        let in_turns: HashSet<_> = conversation.calls().map(|call| &call.id).collect();
        let (before, of_plan) =
            history.split_at(plan.as_ref().map_or(usize::MAX, |plan| plan.start).min(history.len()));
        entries
            .extend(before.iter().filter(|step| !in_turns.contains(&step.given.id)).map(|step| step.entry(registry)));
        let is_done = |id: &String| history.iter().any(|step| step.given.id == *id && step.status == Status::Done);
        let steps = plan.as_ref().map(|plan| plan.steps.clone()).unwrap_or_default();
        if let Some(PausedPlan { steps, progress: EarlierPlans { plans, unmet }, .. }) = plan {
            let ended = Entry::PlanEnded(PlanEnded { unmet: Some(unmet), counts: true });
            entries.extend(std::iter::repeat_n(ended, plans.min(conversation.len())));
            entries.push(Entry::PlanAccepted(AcceptedPlan { steps }));
            entries.extend(of_plan.iter().filter(|step| step.status == Status::Done).map(|step| step.entry(registry)));
        }
        let is_answered = |id: &String| conversation.results().any(|result| result.id == *id);
        for approval in approvals.into_iter().filter(|approval| {
            let has_run = of_plan.iter().any(|step| step.given.id == approval.id && step.status == Status::Done);
            !has_run && (!steps.is_empty() || !is_answered(&approval.id))
        }) {
            let stands_alone = steps
                .iter()
                .find(|step| step.id == approval.id)
                .is_none_or(|step| !has_references(&approval.arguments) && step.after.iter().all(is_done));
            let approval = Approval {
                request: Some(Request {
                    id: random_id(),
                    expires_at,
                    stands_alone,
                    definition: None,
                    twins: Vec::new(),
                }),
                ..approval
            };
            entries.push(Entry::ApprovalAsked(Approval { decision: None, ..approval.clone() }));
            entries.extend(approval.decision.is_some().then_some(Entry::Approval(approval)));
        }
        entries
    }
}

/// The part of a run's `usage` that its turns do not show.
fn spent_beside(entries: &[Entry], mut usage: Usage) -> Option<Entry> {
    for entry in entries {
        if let Entry::Model(turn) = entry {
            usage.input_tokens = usage.input_tokens.saturating_sub(turn.usage.input_tokens);
            usage.output_tokens = usage.output_tokens.saturating_sub(turn.usage.output_tokens);
        }
    }
    (usage.total() > 0).then_some(Entry::Spent(Spent { is_dropped_turn: true, ..Spent::new(usage, None) }))
}

impl PastStep {
    fn entry(&self, registry: &Tools) -> Entry {
        let arguments = Arguments::from(self.arguments.clone());
        let arguments =
            registry.get(&self.function).and_then(|tool| tool.recheck(arguments.clone())).unwrap_or(arguments);
        // One of unknown outcome has an `Unsettled` entry in the conversation.
        let write_state = match self.envelope.result() {
            _ if !self.may_have_written => WriteState::Unwritten,
            Err(error) if error.is_retryable() => WriteState::Repeatable,
            _ => WriteState::Written,
        };
        let record = CallRecord {
            template: Some(self.given.arguments.clone()),
            status: self.status,
            was_called: self.was_called,
            is_reused: self.is_reused,
            follows_jobs: true,
            ..CallRecord::new(CallKey::new(&self.function, &arguments), arguments, &self.envelope, write_state)
        };
        let result =
            ToolResult::of(&self.given.id, &self.function, self.envelope.clone().untrusted()).with_record(record);
        Entry::CallEnded(CallEnded { result, origin: Origin::Batch })
    }
}

impl Serialize for Paused {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Versioned { version: 1, fields: &self.0 }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Paused {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(fields_of(deserializer, "paused run", 1)?).map(Self).map_err(de::Error::custom)
    }
}

opaque_debug!(Paused);
