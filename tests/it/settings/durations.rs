use std::time::Duration;

use serde_json::{Value, json};
use tower_toolcall::layer::settings::duration;

use super::*;
use crate::support::{ms, secs};

fn parse(value: Value) -> Result<Duration, String> {
    duration::deserialize(value).map_err(|error| error.to_string())
}

#[test]
fn a_duration_is_read_as_people_write_it() {
    for (text, expected) in [
        ("500ms", ms(500)),
        ("5s", secs(5)),
        (" 5 s ", secs(5)),
        ("1.5s", ms(1500)),
        ("10m", secs(600)),
        ("10 minutes", secs(600)),
        ("1h 30m", secs(5400)),
        ("1h30m", secs(5400)),
        ("1 Hour, 30 Minutes", secs(5400)),
        ("5S", secs(5)),
        ("1.5h", secs(5400)),
        ("30 days", secs(30 * 86_400)),
        ("250µs", Duration::from_micros(250)),
        ("0", Duration::ZERO),
    ] {
        assert_eq!(parse(json!(text)), Ok(expected), "{text}");
    }
}

#[test]
fn what_is_no_duration_gets_advice() {
    for (value, advice) in [
        (json!(5), "add a unit"),
        (json!(1.5), "add a unit"),
        (json!("5"), "add a unit"),
        (json!("1h 30"), "add a unit"),
        (json!("1 30m"), "add a unit"),
        (json!("10M"), "`m` for minutes"),
        (json!("5 fortnights"), "the units are"),
        (json!("-5s"), "negative"),
        (json!(-5), "negative"),
        (json!(""), "a number and a unit"),
        (json!("soon"), "a number and a unit"),
        (json!("1,5s"), "a number and a unit"),
        (json!("99999999999999999999999s"), "too long"),
        (json!("18446744073709551615s 1000ms"), "too long"),
        (json!("18446744073709551615.5s 500ms"), "too long"),
        (json!(true), "a duration, such as"),
    ] {
        let error = parse(value.clone()).unwrap_err();
        assert!(error.contains(advice), "{value}: {error}");
    }
}

#[test]
fn any_duration_is_read_back_exactly() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut any = || Duration::new(random.u64(..) >> random.u32(..64), random.u32(..1_000_000_000));
    for original in (0..2000).map(|_| any()).chain([Duration::ZERO, Duration::MAX]) {
        assert_eq!(parse(json!(TimeoutSettings::new(original))), Ok(original));
    }
    assert_eq!(json!(TimeoutSettings::new(secs(5400))), "1h 30m");
}

#[test]
fn settings_are_equal_when_they_mean_the_same() {
    let policy = read::<Policy>;
    assert_eq!(policy("timeout = '90s'"), policy("timeout = '1m 30s'"));
    assert_eq!(policy("stale = '10m'"), policy("stale = { max_age = '600s', per_caller = true }"));
    assert_eq!(policy("retry = {}"), policy("retry = { attempts = 3, backoff = '0.5s' }"));
    assert_ne!(policy("retry = {}"), policy("retry = { attempts = 4 }"));
}

#[test]
fn a_duration_that_is_written_reads_back_exactly() {
    for original in [ms(1500), secs(90_061), Duration::from_nanos(1)] {
        assert_eq!(parse(duration::serialize(&original, serde_json::value::Serializer).unwrap()), Ok(original));
    }
}
