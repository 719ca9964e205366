//! Whatever a file holds is an error, or builds a layer that serves calls.

use fastrand::Rng;
use serde_json::{Value, json};
use tower_toolcall::{Effect::*, ErrorKind};

use super::*;
use crate::support::*;

const COUNTS: &[&str] = &["0", "1", "2", "7", "1000", "4294967295", "9223372036854775807", "18446744073709551615"];
const DURATIONS: &[&str] = &[
    "'0s'",
    "'1ns'",
    "'100ms'",
    "'1.5s'",
    "'30s'",
    "'30 days'",
    "'200 years'",
    "'600 years'",
    "'18446744073709551615s 999999999ns'",
];
const SHARES: &[&str] = &["0.5", "1", "5e-324", "0.0", "1.5"];
const FLAGS: &[&str] = &["true", "false"];
const CODES: &[&str] = &["[]", "['TRANSIENT']", "['OUTCOME_UNKNOWN', 'TRANSIENT', 'CIRCUIT_OPEN']"];
const ODD: &[&str] = &[
    "-1",
    "nan",
    "-inf",
    "1e308",
    "''",
    "'-1s'",
    "'1e9s'",
    "'é'",
    "'18446744073709551615s 1000ms'",
    "[]",
    "{}",
    "true",
    "1979-05-27",
];

type Keys = &'static [(&'static str, &'static [&'static str])];

const LAYERS: &[Keys] = &[
    &[("timeout", DURATIONS)],
    &[("deadline", DURATIONS)],
    &[
        ("retry.attempts", COUNTS),
        ("retry.backoff", DURATIONS),
        ("retry.max_backoff", DURATIONS),
        ("retry.max_retry_after", DURATIONS),
        ("retry.budget", COUNTS),
        ("retry.when", CODES),
    ],
    &[
        ("breaker.consecutive", COUNTS),
        ("breaker.open_for", DURATIONS),
        ("breaker.max_open_for", DURATIONS),
        ("breaker.when", CODES),
    ],
    &[
        ("breaker.failure_rate.share", SHARES),
        ("breaker.failure_rate.min_calls", COUNTS),
        ("breaker.failure_rate.window", DURATIONS),
    ],
    &[
        ("keyed_breaker.by", &["'caller'", "{ argument = '/n' }", "{ argument = '/' }", "{ argument = '~' }"]),
        ("keyed_breaker.capacity", COUNTS),
        ("keyed_breaker.circuit.consecutive", COUNTS),
    ],
    &[
        ("rate_limit.calls", COUNTS),
        ("rate_limit.period", DURATIONS),
        ("rate_limit.burst", COUNTS),
        ("rate_limit.capacity", COUNTS),
        ("rate_limit.per_caller", FLAGS),
    ],
    &[("adaptive_limit.initial", COUNTS), ("adaptive_limit.min", COUNTS), ("adaptive_limit.max", COUNTS)],
    &[("hedge.after", DURATIONS), ("hedge.budget", SHARES)],
    &[("hedge.percentile", SHARES)],
    &[("coalesce.per_caller", FLAGS)],
    &[("stale", DURATIONS)],
    &[
        ("stale.max_age", DURATIONS),
        ("stale.per_caller", FLAGS),
        ("stale.capacity", COUNTS),
        ("stale.max_bytes", COUNTS),
        ("stale.when", CODES),
    ],
    &[("fallback.value", ODD), ("fallback.when", CODES)],
    &[
        ("idempotency.key", &["'call'", "'all_arguments'", "{ argument = '/n' }", "{ argument = '/n/0' }"]),
        ("idempotency.keep", DURATIONS),
        ("idempotency.keep_unknown", DURATIONS),
        ("idempotency.wait", DURATIONS),
        ("idempotency.lease", DURATIONS),
        ("idempotency.store_timeout", DURATIONS),
    ],
    &[
        ("background", DURATIONS),
        ("jobs.capacity", COUNTS),
        ("jobs.capacity_per_caller", COUNTS),
        ("jobs.expire_after", DURATIONS),
    ],
];

fn any_file(random: &mut Rng, keys: Keys) -> String {
    let lines = keys.iter().filter_map(|&(key, usual)| {
        let values = if random.u8(..20) == 0 { ODD } else { usual };
        (random.u8(..4) > 0).then(|| format!("{key} = {}\n", random.choice(values).unwrap()))
    });
    lines.collect()
}

/// A tool turns a panic in its layers into `INTERNAL`, or for a write into `OUTCOME_UNKNOWN`.
async fn serves(policy: &Policy, text: &str) {
    for effect in [ReadOnly, Writes] {
        let failure = Act::Fail(tower_toolcall::Error::from(ErrorKind::Transient).nothing_written());
        let upstream = Upstream::new([Act::Answer, failure.clone(), failure, Act::Answer]);
        let tool = policy.apply(upstream.tool(effect)).unwrap();
        for (n, caller) in [(0, "ada"), (0, "ada"), (1, "bob"), (2, "cy"), (0, "ada"), (3, "ada")] {
            let result = envelope(send(&tool, call(n).with_caller(caller).with_idempotency_key(n.to_string())).await);
            let code = &result["error"]["code"];
            assert!(code != "INTERNAL" && code != "OUTCOME_UNKNOWN", "{text}{result}");
            // `n` is a number, so it has no item that could be the key.
            if effect == Writes && text.contains("'/n/0'") {
                assert!(code == "MISCONFIGURED" && upstream.runs() == 0, "{text}{result}");
                continue;
            }
            let became_a_job = policy.background.is_some() && code == "IN_PROGRESS";
            assert!(upstream.answers() > 0 || became_a_job, "{text}{result}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn any_values_give_an_error_or_a_layer_that_serves_calls() {
    const SEEDS: usize = 500 * LAYERS.len();
    let (mut outcomes, seeds) = ([[0; 2]; LAYERS.len()], seeds(0..SEEDS as u64));
    for seed in seeds.clone() {
        let layer = seed as usize % LAYERS.len();
        let text = any_file(&mut Rng::with_seed(seed), LAYERS[layer]);
        let policy = toml::from_str::<Policy>(&text).ok();
        let policy = policy.filter(|policy| policy.apply(Upstream::new([Act::Answer]).tool(ReadOnly)).is_ok());
        outcomes[layer][usize::from(policy.is_some())] += 1;
        let Some(policy) = policy else { continue };

        let json: Value = json!(policy);
        assert_eq!(serde_json::from_value::<Policy>(json).unwrap(), policy, "{text}");
        assert_eq!(toml::from_str::<Policy>(&toml::to_string(&policy).unwrap()).unwrap(), policy, "{text}");
        serves(&policy, &text).await;
    }
    // Each layer must have been both refused and built, unless only a few seeds are replayed.
    assert!(seeds.count() < SEEDS || outcomes.as_flattened().iter().all(|count| *count >= 10), "{outcomes:?}");
}
