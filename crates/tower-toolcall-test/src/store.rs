//! The suite that every idempotency store has to pass.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_toolcall::layer::idempotency::{Claim, IdempotencyStore, Lease};

use crate::random_id;

const SHORT: Duration = Duration::from_secs(1);
const PAST_SHORT: Duration = Duration::from_millis(1200);
const LONG: Duration = Duration::from_secs(60);
const RIVALS: usize = 16;

/// Tests that an idempotency store keeps the contract of [`IdempotencyStore`].
///
/// ```
/// use tower_toolcall::layer::idempotency::MemoryStore;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// tower_toolcall_test::check_store(&MemoryStore::new()).await;
/// # }
/// ```
///
/// It uses random keys, which expire within a minute, and waits 1.2 seconds for leases to end.
/// Pause tokio's clock only if the store goes by it.
///
/// # Panics
///
/// At the first thing that the store gets wrong.
pub async fn check_store(store: &impl IdempotencyStore) {
    let new = || Probe { store, key: random_id() };
    claims(new()).await;
    owners(new()).await;
    peeks(new()).await;
    outcomes(new()).await;
    takeovers(new()).await;
    rivals(new()).await;
    extremes(new()).await;
    times(new).await;
}

/// One key of the store.
struct Probe<'a, S> {
    store: &'a S,
    key: String,
}

fn lease(owner: &str, duration: Duration, keep: Duration) -> Lease<'_> {
    Lease { owner, duration, keep }
}

impl<S: IdempotencyStore> Probe<'_, S> {
    async fn claim_as(&self, fingerprint: &str, lease: Lease<'_>) -> Claim {
        self.store.claim(&self.key, fingerprint, lease).await.expect("`claim` failed")
    }

    async fn claim(&self, owner: &str) -> Claim {
        self.claim_as("same", lease(owner, LONG, LONG)).await
    }

    async fn start(&self, duration: Duration, keep: Duration) {
        assert_eq!(self.claim_as("same", lease("a", duration, keep)).await, Claim::New, "an unused key is new");
    }

    async fn take_over(&self, owner: &str) -> bool {
        self.store.take_over(&self.key, lease(owner, LONG, LONG)).await.expect("`take_over` failed")
    }

    async fn renew(&self, owner: &str, duration: Duration) -> bool {
        self.store.renew(&self.key, lease(owner, duration, LONG)).await.expect("`renew` failed")
    }

    async fn finish(&self, owner: &str, outcome: &str, keep: Duration) -> bool {
        self.store.finish(&self.key, owner, outcome, keep).await.expect("`finish` failed")
    }

    async fn release(&self, owner: &str) -> bool {
        self.store.release(&self.key, owner).await.expect("`release` failed")
    }

    async fn assert_powerless(&self, owner: &str, when: &str) {
        assert!(!self.renew(owner, LONG).await, "`renew` succeeded {when}");
        assert!(!self.finish(owner, "wrong", LONG).await, "`finish` succeeded {when}");
        assert!(!self.release(owner).await, "`release` succeeded {when}");
    }

    async fn assert_conflicts(&self) {
        let claim = self.claim_as("other", lease("x", LONG, LONG)).await;
        assert_eq!(claim, Claim::Conflict, "another fingerprint is a conflict in every state");
    }
}

async fn claims(key: Probe<'_, impl IdempotencyStore>) {
    key.assert_powerless("a", "with no record").await;
    assert!(!key.take_over("a").await, "`take_over` succeeded with no record");
    key.start(LONG, LONG).await;
    key.assert_conflicts().await;
    assert_eq!(key.claim("b").await, Claim::Running, "a claimed key is running");
    assert!(key.release("a").await, "the owner can release");
    assert_eq!(key.claim_as("other", lease("b", LONG, LONG)).await, Claim::New, "a released key is new");
}

async fn peeks(key: Probe<'_, impl IdempotencyStore>) {
    let peek = async |fingerprint| key.store.peek(&key.key, fingerprint).await.expect("`peek` failed");
    assert_eq!(peek("other").await, None, "`peek` finds nothing under an unused key");
    key.start(Duration::ZERO, LONG).await;
    assert_eq!(peek("other").await, Some(Claim::Conflict), "`peek` finds what `claim` would");
    assert_eq!(peek("same").await, Some(Claim::Abandoned), "`peek` finds what `claim` would");
    assert!(key.renew("a", LONG).await, "`peek` leaves a record its owner's");
    assert_eq!(peek("same").await, Some(Claim::Running), "`peek` finds what `claim` would");
    assert!(key.finish("a", "done", LONG).await, "the owner can finish");
    assert_eq!(peek("same").await, Some(Claim::Finished("done".into())), "`peek` finds what `claim` would");
}

async fn owners(key: Probe<'_, impl IdempotencyStore>) {
    key.start(LONG, LONG).await;
    key.claim("b").await;
    key.assert_powerless("b", "for another owner").await;
    assert!(!key.take_over("b").await, "`take_over` succeeded under a lease");
    assert!(key.renew("a", Duration::ZERO).await, "the owner can renew");
    assert_eq!(key.claim("b").await, Claim::Abandoned, "a lease of zero ends at once");
    assert!(key.renew("a", LONG).await, "a record stays its owner's until it is taken over");
    assert_eq!(key.claim("b").await, Claim::Running, "a renewed lease runs");
}

async fn outcomes(key: Probe<'_, impl IdempotencyStore>) {
    let outcome = format!(r#" {{"text":"'\"\\ %s é 🦀","n":12345678901234567890,"long":"{}"}} "#, "x".repeat(100_000));
    key.start(Duration::ZERO, LONG).await;
    assert!(key.finish("a", &outcome, LONG).await, "the owner can finish after its lease has ended");
    key.assert_powerless("a", "on a finished record").await;
    assert!(!key.take_over("b").await, "`take_over` succeeded on a finished record");
    key.assert_conflicts().await;
    assert!(key.claim("b").await == Claim::Finished(outcome), "an outcome comes back exactly as it was given");
}

async fn takeovers(key: Probe<'_, impl IdempotencyStore>) {
    key.start(Duration::ZERO, LONG).await;
    key.assert_conflicts().await;
    for _ in 0..2 {
        assert_eq!(key.claim("b").await, Claim::Abandoned, "a claim leaves an abandoned record as it is");
    }
    assert!(key.take_over("b").await, "an abandoned record can be taken over");
    assert_eq!(key.claim("c").await, Claim::Running, "a record that was taken over runs, with its fingerprint");
    key.assert_powerless("a", "for an owner that was replaced").await;
    assert!(key.finish("b", "done", LONG).await, "the new owner can finish");
}

async fn rivals(key: Probe<'_, impl IdempotencyStore>) {
    let owners: Vec<_> = (0..RIVALS).map(|number| format!("owner{number}")).collect();
    let claims = join_all(owners.iter().map(|owner| key.claim_as("same", lease(owner, Duration::ZERO, LONG)))).await;
    assert_eq!(claims.iter().filter(|claim| **claim == Claim::New).count(), 1, "one of many claims at once is new");
    let taken = join_all(owners.iter().map(|owner| key.take_over(owner))).await;
    assert_eq!(taken.iter().filter(|taken| **taken).count(), 1, "one of many takeovers at once succeeds");
}

async fn extremes(key: Probe<'_, impl IdempotencyStore>) {
    let ten_years = Duration::from_secs(10 * 365 * 24 * 60 * 60);
    key.start(ten_years, ten_years).await;
    assert_eq!(key.claim("b").await, Claim::Running, "a lease can last ten years");
    assert!(key.finish("a", "done", Duration::from_millis(1)).await, "an outcome can be kept for a millisecond");
}

async fn times<'a, S: IdempotencyStore>(new: impl Fn() -> Probe<'a, S>) {
    let [lapsed, expired, renewed, taken, kept, forgotten] = std::array::from_fn(|_| new());
    lapsed.start(SHORT, LONG).await;
    expired.start(SHORT, SHORT).await;
    for key in [&lapsed, &expired] {
        assert_eq!(key.claim("b").await, Claim::Running, "a lease lasts as long as was asked");
    }
    renewed.start(SHORT, SHORT).await;
    renewed.renew("a", LONG).await;
    taken.start(Duration::ZERO, SHORT).await;
    taken.take_over("b").await;
    kept.start(SHORT, SHORT).await;
    kept.finish("a", "done", LONG).await;
    forgotten.start(LONG, LONG).await;
    forgotten.finish("a", "done", SHORT).await;

    sleep(PAST_SHORT).await;
    assert_eq!(lapsed.claim("b").await, Claim::Abandoned, "a record outlasts its lease");
    expired.assert_powerless("a", "on an expired record").await;
    assert!(!expired.take_over("b").await, "`take_over` succeeded on an expired record");
    assert_eq!(expired.claim("b").await, Claim::New, "an unfinished record expires");
    assert_eq!(renewed.claim("b").await, Claim::Running, "`renew` sets the lease and the expiry");
    assert_eq!(taken.claim("c").await, Claim::Running, "`take_over` sets the lease and the expiry");
    assert_eq!(kept.claim("b").await, Claim::Finished("done".into()), "`finish` sets the expiry");
    assert_eq!(forgotten.claim("b").await, Claim::New, "a finished record expires");
}
