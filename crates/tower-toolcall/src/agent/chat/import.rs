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

const CLAIM_TIMEOUT: Duration = Duration::from_secs(2);

impl Chat {
    /// Begins this conversation with the entries of one that was kept elsewhere.
    ///
    /// Do not continue the other copy afterwards, as neither would know of the other's writes.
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
    /// a store fails, import it again into the same conversation, which [keeps its claim](ClaimOnce::claim_for).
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
        let (key, claimant) =
            (digest(["paused run", paused.id()]), digest([self.id().caller().as_str(), self.id().name()]));
        let run = self.agent.describe_run(&Call::new(()).with_caller(self.id().caller().clone()));
        let entries = paused.into_entries(run, &self.agent.dispatcher.registry());
        let import = journal.begin_with(Conversation::from_iter(entries));
        let is_claimed = claims.claim_for(&key, &claimant, left.saturating_add(CLOCK_MARGIN), import).await?;
        is_claimed
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::KeyConflict, "The paused run has been taken up already."))
    }

    async fn vacant(&self) -> Result<Journal, Error> {
        let journal = self.read().await?;
        if journal.read(|state| state.conversation().len() == 0) { Ok(journal) } else { Err(Journal::exists()) }
    }
}

/// The store in which format version 1 claimed a [paused](Paused) run, so that the run proceeded only once.
///
/// Every [`IdempotencyStore`] implements it. Only [`Chat::import_paused`] needs one.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::{agent::ClaimOnce, layer::idempotency::MemoryStore};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
/// let (claims, key, day) = (MemoryStore::new(), "0123456789abcdef0123456789abcdef", Duration::from_secs(86_400));
/// assert!(claims.claim_once(key, day).await?);
/// assert!(!claims.claim_once(key, day).await?);
/// # Ok(()) }
/// ```
pub trait ClaimOnce: Send + Sync + 'static {
    /// Gives `true` to the first caller with `key`, and `false` to every other for at least `keep`.
    ///
    /// The key is 32 hex digits.
    ///
    /// # Errors
    ///
    /// Fail if the claim cannot be recorded. Nothing is run then.
    fn claim_once(&self, key: &str, keep: Duration) -> impl Future<Output = Result<bool, Error>> + Send;

    /// Claims `key` for `claimant`, and then awaits `work`. Gives `false`, and awaits nothing, if the key is taken.
    ///
    /// Until `work` has succeeded, an [`IdempotencyStore`] gives the key to the same claimant again. By default this
    /// is [`claim_once`](Self::claim_once), which cannot, so work that fails uses the key up.
    ///
    /// # Errors
    ///
    /// Fails if the claim cannot be recorded, or with the error of `work`.
    fn claim_for(
        &self,
        key: &str,
        claimant: &str,
        keep: Duration,
        work: impl Future<Output = Result<(), Error>> + Send,
    ) -> impl Future<Output = Result<bool, Error>> + Send {
        let _ = claimant;
        async move { if self.claim_once(key, keep).await? { work.await.map(|()| true) } else { Ok(false) } }
    }
}

impl<S: IdempotencyStore> ClaimOnce for S {
    async fn claim_once(&self, key: &str, keep: Duration) -> Result<bool, Error> {
        self.claim_for(key, &random_id(), keep, async { Ok(()) }).await
    }

    async fn claim_for(
        &self,
        key: &str,
        claimant: &str,
        keep: Duration,
        work: impl Future<Output = Result<(), Error>> + Send,
    ) -> Result<bool, Error> {
        let (key, keep) = (digest(["once", key]), keep.min(Duration::from_secs(1 << 28)));
        // With the claimant as the record's fingerprint, anybody else's claim is a conflict.
        let claim = self.claim(&key, claimant, Lease { owner: claimant, duration: Duration::ZERO, keep });
        let claim = Timed::new(claim, Limit::of(CLAIM_TIMEOUT)).await;
        let claim = claim.unwrap_or_else(|| Err("the store did not answer in time".into()));
        if matches!(claim.map_err(Error::unrecorded)?, Claim::Conflict | Claim::Finished(_)) {
            return Ok(false);
        }
        work.await?;
        // If this fails, the key is still nobody else's.
        Timed::new(self.finish(&key, claimant, "done", keep), Limit::of(CLAIM_TIMEOUT)).await;
        Ok(true)
    }
}
