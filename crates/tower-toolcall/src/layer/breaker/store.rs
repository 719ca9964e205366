use std::time::Duration;

use tower::BoxError;

use super::CircuitState;

/// A store in which replicas share the state of a circuit. Give one to
/// [`CircuitBreakerLayer::store`](super::CircuitBreakerLayer::store).
///
/// It holds one record for each name, which changes by compare-and-swap. The breaker makes every decision.
///
/// ```
/// use std::{collections::HashMap, sync::Mutex, time::Instant};
///
/// use tower::BoxError;
/// use tower_toolcall::layer::breaker::{CircuitBreakerLayer, CircuitRecord, CircuitState, CircuitStore};
///
/// #[derive(Default)]
/// struct InMemory(Mutex<HashMap<String, (CircuitRecord, Instant)>>);
///
/// fn counted_down((record, stored): &(CircuitRecord, Instant)) -> CircuitRecord {
///     CircuitRecord { remaining: record.remaining.saturating_sub(stored.elapsed()), ..record.clone() }
/// }
///
/// impl CircuitStore for InMemory {
///     async fn load(&self, name: &str) -> Result<Option<CircuitRecord>, BoxError> {
///         Ok(self.0.lock().unwrap().get(name).map(counted_down))
///     }
///
///     async fn swap(&self, name: &str, seen: Option<&str>, new: &CircuitRecord) -> Result<CircuitRecord, BoxError> {
///         let mut records = self.0.lock().unwrap();
///         if records.get(name).is_none_or(|(stored, _)| Some(stored.revision.as_str()) == seen) {
///             records.insert(name.to_owned(), (new.clone(), Instant::now()));
///         }
///         Ok(counted_down(&records[name]))
///     }
/// }
///
/// # #[tokio::main] async fn main() {
/// let breaker = CircuitBreakerLayer::new().store(InMemory::default(), "warehouse");
/// assert_eq!(breaker.state(), CircuitState::Closed);
/// # }
/// ```
pub trait CircuitStore: Send + Sync + 'static {
    /// Returns the record under `name`. Each replica asks four times a second, and a record nobody asks for may expire.
    ///
    /// # Errors
    ///
    /// It should fail if the store cannot answer. Each replica's circuit then works by itself.
    fn load(&self, name: &str) -> impl Future<Output = Result<Option<CircuitRecord>, BoxError>> + Send;

    /// Writes `record` if there is none, or if the stored one has the revision `expected`, in a single atomic step.
    ///
    /// It returns the record that is stored afterwards, whether that is the new one or not.
    ///
    /// # Errors
    ///
    /// It should fail if the store cannot answer. A revision that does not match is not an error.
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
    /// The circuit's state.
    pub state: CircuitState,
    /// What is left of the pause, or of the probe's lease. The store counts it down to zero by its own clock.
    pub remaining: Duration,
    /// The whole of the last pause, which a failed probe doubles.
    pub pause: Duration,
}
