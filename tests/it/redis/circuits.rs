//! Breakers over one store in memory, on a paused clock.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout},
};
use tower::BoxError;
use tower_toolcall::{
    Effect::ReadOnly,
    ErrorKind::Transient,
    Tool,
    layer::{
        CircuitBreaker, CircuitBreakerLayer,
        CircuitState::{self, *},
        breaker::{CircuitRecord, CircuitStore},
    },
};

use crate::support::*;

type Slot = Arc<Mutex<Option<(CircuitRecord, Instant)>>>;

/// One replica's way to the record.
#[derive(Clone)]
struct Line {
    slot: Slot,
    health: Arc<Mutex<Health>>,
}

#[derive(Clone, Copy, Debug)]
enum Health {
    Up,
    Down,
    Hung,
}

impl Line {
    async fn travel(&self) -> Result<(), BoxError> {
        sleep(ms(5)).await;
        let health = *self.health.lock().unwrap();
        match health {
            Health::Up => Ok(()),
            Health::Down => Err("connection refused".into()),
            Health::Hung => std::future::pending().await,
        }
    }

    fn read(&self) -> Option<CircuitRecord> {
        let (record, written) = self.slot.lock().unwrap().clone()?;
        Some(CircuitRecord { remaining: record.remaining.saturating_sub(written.elapsed()), ..record })
    }
}

impl CircuitStore for Line {
    async fn load(&self, _: &str) -> Result<Option<CircuitRecord>, BoxError> {
        self.travel().await.map(|()| self.read())
    }

    async fn swap(&self, _: &str, expected: Option<&str>, record: &CircuitRecord) -> Result<CircuitRecord, BoxError> {
        self.travel().await?;
        if self.read().is_none_or(|stored| Some(&*stored.revision) == expected) {
            *self.slot.lock().unwrap() = Some((record.clone(), Instant::now()));
        }
        Ok(self.read().unwrap())
    }
}

struct Replica {
    line: Line,
    breaker: CircuitBreaker,
    tool: Tool,
}

impl Replica {
    fn new(slot: &Slot, upstream: &Upstream) -> Self {
        Self::with(&CircuitBreakerLayer::new().consecutive(1), slot, upstream)
    }

    fn with(layer: &CircuitBreakerLayer, slot: &Slot, upstream: &Upstream) -> Self {
        let line = Line { slot: slot.clone(), health: Arc::new(Mutex::new(Health::Up)) };
        let breaker = layer.store(line.clone(), "test");
        Self { tool: upstream.tool(ReadOnly).layer(breaker.clone()), line, breaker }
    }

    fn set(&self, health: Health) {
        *self.line.health.lock().unwrap() = health;
    }
}

/// Three replicas, a second after the first has opened the circuit for five.
async fn opened() -> ([Replica; 3], Upstream) {
    let (slot, upstream) = (Slot::default(), Upstream::new([fail(Transient)]));
    let replicas = [(); 3].map(|()| Replica::new(&slot, &upstream));
    assert_eq!(code(&replicas[0].tool).await, "TRANSIENT");
    assert_all_become(&replicas, Open).await;
    (replicas, upstream)
}

async fn assert_all_become(replicas: &[Replica], state: CircuitState) {
    sleep(secs(1)).await;
    assert_eq!(replicas.iter().map(|replica| replica.breaker.state()).collect::<Vec<_>>(), vec![state; replicas.len()]);
}

async fn call_all(replicas: &[Replica]) -> Vec<&'static str> {
    join_all(replicas.iter().cycle().take(replicas.len() * 3).map(|replica| code(&replica.tool))).await
}

#[tokio::test(start_paused = true)]
async fn one_probe_is_sent_among_all_and_its_result_reaches_all() {
    let (replicas, upstream) = opened().await;
    upstream.then([after(ms(100), fail(Transient))]);
    sleep(secs(5)).await;
    call_all(&replicas).await;
    assert_eq!(upstream.runs(), 2);
    assert_all_become(&replicas, Open).await;
    for replica in &replicas {
        let wait = send(&replica.tool, call(0)).await.unwrap_err().retry_after().unwrap();
        assert!(wait.abs_diff(secs(9)) < ms(50), "the pause has doubled on all, and {wait:?} is left");
    }

    upstream.then([after(ms(100), Act::Answer)]);
    sleep(secs(10)).await;
    assert_eq!(call_all(&replicas).await.iter().filter(|code| **code == "OK").count(), 1);
    assert_all_become(&replicas, Closed).await;
}

#[tokio::test(start_paused = true)]
async fn a_quiet_replica_opens_the_circuit_for_all_at_its_tenth_failure() {
    let (slot, upstream) = (Slot::default(), Upstream::new([fail(Transient)]));
    let replicas = [(); 3].map(|()| Replica::with(&CircuitBreakerLayer::new(), &slot, &upstream));
    for _ in 0..9 {
        join_all(replicas.iter().map(|replica| code(&replica.tool))).await;
        assert_all_become(&replicas, Closed).await;
        sleep(secs(10)).await;
    }
    code(&replicas[0].tool).await;
    assert_all_become(&replicas, Open).await;
}

#[tokio::test(start_paused = true)]
async fn the_first_call_after_the_pause_is_the_probe_on_whichever_replica() {
    let (replicas, upstream) = opened().await;
    upstream.then([Act::Answer]);
    sleep(secs(600)).await;
    assert_eq!(code(&replicas[2].tool).await, "OK");
    assert_all_become(&replicas, Closed).await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_probe_keeps_its_lease_and_one_that_is_cut_off_loses_it() {
    let (replicas, upstream) = opened().await;
    upstream.then([Act::Hang, Act::Answer]);
    sleep(secs(5)).await;
    tokio::spawn({
        let tool = replicas[0].tool.clone();
        async move { code(&tool).await }
    });
    for _ in 0..20 {
        sleep(secs(1)).await;
        assert_eq!(call_all(&replicas).await, ["CIRCUIT_OPEN"; 9]);
    }
    replicas[0].set(Health::Down);
    sleep(secs(4)).await;
    assert_eq!(code(&replicas[1].tool).await, "OK");
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_dropped_frees_its_place_on_all() {
    // Before the store has answered, and after.
    for patience in [ms(1), ms(100)] {
        let (replicas, upstream) = opened().await;
        upstream.then([after(secs(1), Act::Answer)]);
        sleep(secs(5)).await;
        timeout(patience, code(&replicas[0].tool)).await.unwrap_err();
        sleep(ms(500)).await;
        assert_eq!(code(&replicas[1].tool).await, "OK");
    }
}

#[tokio::test(start_paused = true)]
async fn an_operator_reaches_all_replicas_even_during_a_probe() {
    let (replicas, upstream) = opened().await;
    upstream.then([after(secs(3), Act::Answer)]);
    sleep(secs(5)).await;
    tokio::join!(code(&replicas[0].tool), async {
        sleep(ms(600)).await;
        replicas[1].breaker.force_open();
        assert_all_become(&replicas, ForcedOpen).await;
    });
    assert_all_become(&replicas, ForcedOpen).await;

    let newcomer = [Replica::new(&replicas[0].line.slot, &upstream)];
    assert_all_become(&newcomer, ForcedOpen).await;
    newcomer[0].breaker.reset();
    assert_all_become(&replicas, Closed).await;
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_has_not_heard_of_a_forced_circuit_does_not_undo_it() {
    let (slot, upstream) = (Slot::default(), Upstream::new([fail(Transient)]));
    let replicas = [(); 2].map(|()| Replica::new(&slot, &upstream));
    replicas[1].set(Health::Down);
    replicas[0].breaker.force_open();
    sleep(secs(1)).await;
    assert_eq!(code(&replicas[1].tool).await, "TRANSIENT");
    replicas[1].set(Health::Up);
    assert_all_become(&replicas, ForcedOpen).await;
}

#[tokio::test(start_paused = true)]
async fn a_circuit_works_without_its_store_and_catches_up() {
    for health in [Health::Down, Health::Hung] {
        let (replicas, upstream) = opened().await;
        replicas[0].set(health);
        upstream.then([Act::Answer]);
        sleep(secs(5)).await;
        assert_eq!(code(&replicas[0].tool).await, "OK", "{health:?}");
        let start = Instant::now();
        assert_eq!((code(&replicas[0].tool).await, start.elapsed()), ("OK", Duration::ZERO));

        replicas[0].breaker.force_open();
        replicas[0].set(Health::Up);
        sleep(secs(2)).await;
        assert_all_become(&replicas, ForcedOpen).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_lost_its_record_is_told_again() {
    let (replicas, upstream) = opened().await;
    replicas[0].breaker.force_open();
    sleep(secs(1)).await;
    replicas[0].line.slot.lock().unwrap().take();
    assert_all_become(&[Replica::new(&replicas[0].line.slot, &upstream)], ForcedOpen).await;
}

#[tokio::test(start_paused = true)]
async fn the_task_ends_with_its_breaker() {
    let (replicas, _) = opened().await;
    replicas[0].set(Health::Hung);
    sleep(secs(1)).await;
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 3);
    drop(replicas);
    sleep(ms(1)).await;
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}
