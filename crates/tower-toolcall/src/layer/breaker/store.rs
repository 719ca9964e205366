use std::time::Duration;

use tower::BoxError;

use super::CircuitState;

/// Where replicas keep the state of a circuit. See [`store`](super::CircuitBreakerLayer::store).
///
/// It is one record for each name, with a compare-and-swap. The breaker makes every decision.
pub trait CircuitStore: Send + Sync + 'static {
    /// The record under `name`. Each replica asks four times a second, and a record that nobody asks for may expire.
    fn load(&self, name: &str) -> impl Future<Output = Result<Option<CircuitRecord>, BoxError>> + Send;

    /// Writes `record` if there is none, or if the stored one has the revision `expected`, in a single atomic step.
    ///
    /// It gives the record that is stored afterwards, whether that is the new one or not.
    fn swap(
        &self,
        name: &str,
        expected: Option<&str>,
        record: &CircuitRecord,
    ) -> impl Future<Output = Result<CircuitRecord, BoxError>> + Send;
}

/// A circuit's state, as a [`CircuitStore`] keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CircuitRecord {
    /// A random token, new with each write. While the circuit is half open, it names the probe's owner.
    pub revision: String,
    /// The state.
    pub state: CircuitState,
    /// What is left of the pause, or of the probe's lease. The store counts it down to zero by its own clock.
    pub remaining: Duration,
    /// The whole of the last pause, which a failed probe doubles.
    pub pause: Duration,
}
