//! A run that waits for a person.

mod claim;
mod decisions;
mod resuming;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

pub use self::claim::ClaimOnce;
pub(super) use self::resuming::{Resumed, Resuming};
use crate::{
    Caller, Error, Problem,
    model::{Conversation, Usage},
    plan::{Approval, Decision, StoredOutcome, StoredStep},
    util::{
        text::quoted,
        versioned::{Versioned, fields_of},
    },
};

const VERSION: u64 = 1;

/// A run that stopped because calls need a person's approval. None of those calls has run.
///
/// Store it, record a decision for each [waiting](Self::waiting) call, and hand it to
/// [`Agent::proceed`](crate::Agent::proceed), in this process or another. It serialises with the
/// version of its format. Whoever can change the stored form can approve, so keep it on the server.
///
/// ```
/// use tower_toolcall::{Agent, Error, agent::Paused, layer::idempotency::MemoryStore};
///
/// async fn approve(agent: &Agent, mut paused: Paused, store: MemoryStore) -> Result<(), Error> {
///     for call in paused.waiting() {
///         paused.approve(&call.id, "support/7")?;
///     }
///     println!("{}", agent.proceed(paused, store).caller("shop/42").await?);
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Paused(Box<State>);

#[derive(Clone, Serialize, Deserialize)]
struct State {
    id: String,
    caller: Option<Caller>,
    /// In seconds since 1970, as another machine has to read them.
    paused_at: u64,
    expires_at: u64,
    approvals: Vec<Approval>,
    conversation: Conversation,
    history: Vec<StoredOutcome>,
    usage: Usage,
    turns: usize,
    calls: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    plan: Option<PausedPlan>,
}

/// The plan that waits, if the calls are not a turn's.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PausedPlan {
    pub(super) steps: Vec<StoredStep>,
    /// Where in the history the steps of it that have run begin.
    pub(super) start: usize,
    pub(super) progress: Progress,
}

/// What a planner's run has come to between two plans.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// How many plans it has executed.
    pub(super) plans: usize,
    /// What the rules on results hold against the last of them.
    pub(super) unmet: Vec<Problem>,
}

impl Paused {
    /// A random id, under which to store it.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The run's caller, the only one for whom it can proceed.
    pub fn caller(&self) -> Option<&Caller> {
        self.0.caller.as_ref()
    }

    /// When it, and any approval of it, stops being valid.
    pub fn expires_at(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.0.expires_at.min(LATEST))
    }

    /// The calls that have no decision yet.
    pub fn waiting(&self) -> Vec<Approval> {
        self.0.approvals.iter().filter(|approval| approval.decision.is_none()).cloned().collect()
    }

    /// Lets the call `id` run with the arguments that are shown. It fails if the pause has no such call.
    pub fn approve(&mut self, id: &str, by: impl Into<String>) -> Result<(), Error> {
        self.decide(id, Decision::Approved { by: by.into() })
    }

    /// Lets the call `id` run with other arguments, which are checked like the model's. The model is told.
    pub fn edit(&mut self, id: &str, by: impl Into<String>, arguments: Value) -> Result<(), Error> {
        self.decide(id, Decision::Edited { by: by.into(), arguments })
    }

    /// Refuses the call `id`. The model is told `reason`.
    ///
    /// Of the same turn, only reads and approved calls then run. Of the same plan, nothing does.
    pub fn deny(&mut self, id: &str, by: impl Into<String>, reason: impl Into<String>) -> Result<(), Error> {
        self.decide(id, Decision::Denied { by: by.into(), reason: reason.into() })
    }

    fn decide(&mut self, id: &str, decision: Decision) -> Result<(), Error> {
        let approval = self.0.approvals.iter_mut().find(|approval| approval.id == id);
        approval.ok_or_else(|| Error::not_found(format!("No call {} waits for approval.", quoted(id))))?.decision =
            Some(decision);
        Ok(())
    }
}

/// The year 9999, which every platform's clock can hold.
const LATEST: u64 = 253_402_300_799;

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl Serialize for Paused {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Versioned { version: VERSION, fields: &self.0 }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Paused {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(fields_of(deserializer, "paused run", VERSION)?).map(Self).map_err(de::Error::custom)
    }
}

// The conversation and the arguments are left out, as errors end up in logs.
impl std::fmt::Debug for Paused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let functions: Vec<_> = self.0.approvals.iter().map(|approval| &approval.function).collect();
        f.debug_struct("Paused").field("id", &self.id()).field("functions", &functions).finish_non_exhaustive()
    }
}
