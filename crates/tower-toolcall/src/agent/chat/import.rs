//! Moves into a store what was kept elsewhere.

use std::time::Duration;

use super::Chat;
use crate::{
    Call, Error, ErrorKind,
    conversation::{Conversation, Entry, Journal, Paused, RunStarted, State},
    layer::idempotency::{Claim, IdempotencyStore, Lease},
    util::{Limit, Timed, Timestamp, digest, random_id},
};

/// The claim on a pause outlasts the pause by this much, as clocks differ.
const CLOCK_MARGIN: Duration = Duration::from_secs(3600);

impl Chat {
    /// Begins the conversation with one that was kept elsewhere. Nothing may go on with that copy afterwards.
    ///
    /// # Errors
    ///
    /// `KEY_CONFLICT` if the conversation exists already, and `DENIED` if one of its runs was another caller's.
    pub async fn import(&self, conversation: Conversation) -> Result<(), Error> {
        let is_anothers = |run: &RunStarted| run.caller.as_ref().is_some_and(|caller| caller != self.id().caller());
        if conversation.iter().any(|entry| matches!(entry, Entry::RunStarted(run) if is_anothers(run))) {
            return Err(Error::denied("The conversation is another caller's."));
        }
        let interrupted_plan = self.agent.interrupted_plan(&State::of(&conversation), self.agent.planning.is_none());
        let entries = conversation.timed().map(|(time, entry)| (time, entry.clone()));
        let entries = entries.chain(interrupted_plan.into_iter().map(|entry| (Some(Timestamp::now()), entry)));
        self.vacant().await?.begin_with(Conversation::from_timed(entries)).await
    }

    /// Begins the conversation with a run that format version 1 paused. Its calls wait, with any decisions that they had.
    ///
    /// `claims` is the store in which such runs were claimed before they proceeded. The pause is claimed there, so one that
    /// has already paid its refund cannot be imported, and one that is imported cannot proceed in an older process. If
    /// a store fails here, the pause may be used up, and then its calls never run.
    ///
    /// # Errors
    ///
    /// `KEY_CONFLICT` if the pause has been claimed or the conversation exists. `DENIED` if the pause is another caller's,
    /// or has expired. `MISCONFIGURED` if a planner paused it and this is not one.
    pub async fn import_paused(&self, paused: Paused, claims: impl ClaimOnce) -> Result<(), Error> {
        let left = paused.expiry().since(Timestamp::now());
        if paused.caller().is_some_and(|caller| caller != self.id().caller()) {
            return Err(Error::denied("The paused run is another caller's."));
        }
        if left.is_zero() {
            return Err(Error::denied("The paused run has expired, and any approval with it."));
        }
        if paused.is_of_a_plan() && self.agent.planning.is_none() {
            return Err(Error::new(
                ErrorKind::Misconfigured,
                "A planner paused this run, so only a planner can import it.",
            ));
        }
        let journal = self.vacant().await?;
        if !claims.claim_once(&digest(["paused run", paused.id()]), left.saturating_add(CLOCK_MARGIN)).await? {
            return Err(Error::new(ErrorKind::KeyConflict, "The paused run has been taken up already."));
        }
        let run = self.agent.describe_run(&Call::new(()).with_caller(self.id().caller().clone()));
        let entries = paused.into_entries(run, self.agent.dispatcher.registry());
        journal.begin_with(Conversation::from_iter(entries)).await
    }

    async fn vacant(&self) -> Result<Journal, Error> {
        let journal = Journal::stored(self.stored.clone());
        journal.catch_up().await?;
        if journal.read(|state| state.conversation().len() == 0) { Ok(journal) } else { Err(Journal::exists()) }
    }
}

/// Where format version 1 claimed a [paused](Paused) run, so that it proceeded once. Every [`IdempotencyStore`] is one.
pub trait ClaimOnce: Send + Sync + 'static {
    /// Gives `true` to the first caller with `key`, and `false` to every other for at least `keep`.
    ///
    /// The key is 32 hex digits. After an error nothing is run.
    fn claim_once(&self, key: &str, keep: Duration) -> impl Future<Output = Result<bool, Error>> + Send;
}

impl<S: IdempotencyStore> ClaimOnce for S {
    async fn claim_once(&self, key: &str, keep: Duration) -> Result<bool, Error> {
        let (key, owner) = (digest(["once", key]), random_id());
        let lease = Lease { owner: &owner, duration: Duration::ZERO, keep: keep.min(Duration::from_secs(1 << 28)) };
        let claim = Timed::new(self.claim(&key, "once", lease), Limit::of(Duration::from_secs(2))).await;
        let claim = claim.unwrap_or_else(|| Err("the store did not answer in time".into()));
        Ok(claim.map_err(Error::unrecorded)? == Claim::New)
    }
}
