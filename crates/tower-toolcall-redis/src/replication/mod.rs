//! Waits until a primary's replicas have a record.
//!
//! `WAIT` blocks its connection, so it gets a second one, which opens when a replica is first seen. It covers only
//! what was written before that connection's last write, so each round writes first. One round then serves all the
//! records that were waiting for it, and no record waits for more than the round under way and the next.

mod census;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use tokio::time::Instant;
use tower_toolcall::__private::lock;

use self::census::Census;
pub(crate) use self::census::Sighting;
use crate::{
    Error,
    connection::{Connection, Settings},
    script::{Script, millis},
};

static TOUCH: LazyLock<Script> =
    LazyLock::new(|| Script::new(&[include_str!("../scripts/server.lua"), include_str!("../scripts/touch.lua")]));

/// Each restart or failover makes a new primary. Past this number, the one that was seen longest ago is forgotten.
const MAX_PRIMARIES: usize = 4096;

pub(crate) struct Replication {
    connection: Connection,
    /// Those that have had a replica, by their ids.
    primaries: Mutex<HashMap<String, Primary>>,
}

struct Primary {
    census: Census,
    seen: Instant,
    /// Locked while a round is under way.
    last_round: Arc<LastRound>,
}

type LastRound = tokio::sync::Mutex<Option<Round>>;

struct Round {
    began: Instant,
    confirmations: Result<usize, Error>,
}

impl Replication {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { connection: Connection::new(settings), primaries: Mutex::default() }
    }

    /// Succeeds once every replica has what `primary` has just written to `key`.
    pub(crate) async fn confirm(
        &self,
        key: &str,
        primary: &str,
        sighting: Sighting,
        grace: Duration,
    ) -> Result<(), Error> {
        let written = Instant::now();
        let Some((replicas, last_round)) = self.count(primary, sighting, written, grace) else { return Ok(()) };
        let mut last_round = last_round.lock().await;
        let round = match &mut *last_round {
            Some(round) if round.began > written => round,
            earlier => {
                earlier.insert(Round { began: Instant::now(), confirmations: self.wait(key, primary, replicas).await })
            }
        };
        match round.confirmations.clone()? {
            confirmed if confirmed < replicas => Err(Error::unconfirmed(confirmed, replicas)),
            _ => Ok(()),
        }
    }

    /// The number of replicas to wait for, if there are any.
    fn count(&self, id: &str, sighting: Sighting, now: Instant, grace: Duration) -> Option<(usize, Arc<LastRound>)> {
        let mut primaries = lock(&self.primaries);
        if !primaries.contains_key(id) && sighting != Sighting::default() {
            if primaries.len() >= MAX_PRIMARIES {
                let oldest = primaries.values().map(|primary| primary.seen).min();
                primaries.retain(|_, primary| Some(primary.seen) != oldest);
            }
            primaries
                .insert(id.to_owned(), Primary { census: Census::default(), seen: now, last_round: Arc::default() });
        }
        let primary = primaries.get_mut(id)?;
        primary.seen = now;
        let replicas = primary.census.count(sighting, now, grace);
        (replicas > 0).then(|| (replicas, primary.last_round.clone()))
    }

    /// Says how many replicas have all that `primary` has written so far.
    async fn wait(&self, key: &str, primary: &str, replicas: usize) -> Result<usize, Error> {
        // To `WAIT`, 0 means for ever.
        let patience = millis(self.connection.settings().timeout / 2).max(1);
        let mut commands = redis::pipe();
        commands.add_command(TOUCH.in_full(&[key], &primary)).cmd("WAIT").arg(replicas).arg(patience);
        let answer = self.connection.send_all(key, &commands).await?;
        let (is_touched, confirmations): (bool, usize) = redis::from_redis_value(answer).map_err(Error::redis)?;
        if is_touched { Ok(confirmations) } else { Err(Error::primary_changed()) }
    }
}
