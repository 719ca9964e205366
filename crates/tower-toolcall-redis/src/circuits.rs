use std::{sync::LazyLock, time::Duration};

use tower::BoxError;
use tower_toolcall::layer::breaker::{CircuitRecord, CircuitState, CircuitStore};

use crate::{
    Error, RedisStore,
    script::{Script, millis},
};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(&[include_str!("scripts/circuit.lua")]));

const STATES: [(CircuitState, &str); 4] = [
    (CircuitState::Closed, "closed"),
    (CircuitState::Open, "open"),
    (CircuitState::HalfOpen, "half_open"),
    (CircuitState::ForcedOpen, "forced_open"),
];

/// Revision, state, remaining time and pause.
type Row = (String, String, u64, u64);

impl CircuitStore for RedisStore {
    async fn load(&self, name: &str) -> Result<Option<CircuitRecord>, BoxError> {
        let row: Option<Row> = self.run(&SCRIPT, "circuit", name, None::<&str>).await?;
        Ok(row.map(record_of).transpose()?)
    }

    async fn swap(
        &self,
        name: &str,
        expected: Option<&str>,
        record: &CircuitRecord,
    ) -> Result<CircuitRecord, BoxError> {
        let known = STATES.into_iter().find(|(state, _)| *state == record.state);
        let (_, state) = known.ok_or_else(|| format!("this release cannot store the state {:?}", record.state))?;
        let (remaining, pause) = (millis(record.remaining), millis(record.pause));
        let arguments = (expected.unwrap_or_default(), &record.revision, state, remaining, pause);
        Ok(record_of(self.run(&SCRIPT, "circuit", name, arguments).await?)?)
    }
}

fn record_of((revision, state, remaining, pause): Row) -> Result<CircuitRecord, Error> {
    let known = STATES.into_iter().find(|(_, name)| *name == state);
    let (state, _) = known.ok_or_else(|| Error::unreadable(format!("a circuit in the state {state:?}")))?;
    Ok(CircuitRecord {
        revision,
        state,
        remaining: Duration::from_millis(remaining),
        pause: Duration::from_millis(pause),
    })
}
