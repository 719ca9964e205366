use tower_toolcall::{
    Call,
    Effect::ReadOnly,
    ErrorKind::*,
    Tool,
    layer::{CircuitBreakerLayer, CircuitState::*, breaker::KeyedCircuitBreaker},
};

use crate::support::*;

/// A circuit for each `n`, which opens on two failures, around a function that fails below zero.
fn keyed(capacity: usize) -> (KeyedCircuitBreaker<i64>, Tool) {
    let key = |call: &Call| call.input().get("n").unwrap().as_i64().unwrap();
    let circuits = CircuitBreakerLayer::new().consecutive(2).keyed(capacity, key);
    let tool = Tool::from_fn(definition(ReadOnly), |arguments, _| async move {
        if arguments["n"].as_i64() < Some(0) { Err(Transient.into()) } else { Ok(()) }
    });
    (circuits.clone(), tool.layer(circuits))
}

async fn pass(tool: &Tool, keys: impl IntoIterator<Item = i64>) {
    for key in keys {
        let _ = send(tool, call(key)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_keys_failures_open_no_other_circuit() {
    for capacity in [2, usize::MAX] {
        let (circuits, tool) = keyed(capacity);
        pass(&tool, [-1, 1, -1]).await;
        assert_eq!(send(&tool, call(-1)).await.unwrap_err().kind(), CircuitOpen);
        assert!(send(&tool, call(1)).await.is_ok());
        let mut states: Vec<_> = circuits.circuits().iter().map(|(key, circuit)| (*key, circuit.state())).collect();
        states.sort_by_key(|(key, _)| *key);
        assert_eq!(states, [(-1, Open), (1, Closed)]);
    }
}

#[tokio::test(start_paused = true)]
async fn passing_keys_stay_within_the_bound_and_push_out_only_healthy_circuits() {
    let (circuits, tool) = keyed(16);
    circuits.circuit(&5000).force_open();
    let (held, watched) = (circuits.circuit(&5001), circuits.circuit(&5002).watch());
    pass(&tool, [-1, -1, -2]).await;
    for key in 0..1000 {
        pass(&tool, [key, key, key]).await;
        assert!(circuits.circuits().len() <= 16);
    }
    pass(&tool, [-2]).await;
    held.force_open();
    circuits.circuit(&5002).force_open();
    let states = [5000, 5001, -1, -2].map(|key| circuits.circuit(&key).state());
    assert_eq!((states, *watched.borrow()), ([ForcedOpen, ForcedOpen, Open, Open], ForcedOpen));
}

#[tokio::test(start_paused = true)]
async fn open_circuits_are_bounded_too_and_push_out_no_forced_one() {
    let (circuits, tool) = keyed(4);
    circuits.circuit(&7).force_open();
    pass(&tool, (-100..0).flat_map(|key| [key, key])).await;
    assert_eq!(circuits.circuits().len(), 4);
    assert_eq!([7, -1].map(|key| circuits.circuit(&key).state()), [ForcedOpen, Open]);
}

#[tokio::test(start_paused = true)]
async fn a_map_with_no_room_still_breaks_and_still_obeys_an_operator() {
    for capacity in [0, 1] {
        let (circuits, tool) = keyed(capacity);
        (1..=3).for_each(|key| circuits.circuit(&key).force_open());
        pass(&tool, [8, 9, -1, -1]).await;
        for key in [-1, 1, 2, 3] {
            assert_eq!(send(&tool, call(key)).await.unwrap_err().kind(), CircuitOpen);
        }
        assert_eq!(circuits.circuits().len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_outlasts_newer_ones_that_have_only_begun_to_fail() {
    let (circuits, tool) = keyed(4);
    pass(&tool, [-1, -1]).await;
    pass(&tool, -100..-1).await;
    assert_eq!(circuits.circuit(&-1).state(), Open);
}
