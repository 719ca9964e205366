use tower_toolcall::Effect::ReadOnly;

use super::*;
use crate::support::*;

#[test]
fn what_cannot_be_read_is_an_error_with_its_line() {
    for (table, line, words) in [
        ("retry", "atempts = 3", "unknown field `atempts`"),
        ("breaker", "consecutiv = 3", "unknown field `consecutiv`"),
        ("breaker.failure_rate", "shar = 0.5", "unknown field `shar`"),
        ("keyed_breaker", "key = 'caller'", "unknown field `key`"),
        ("keyed_breaker.circuit", "pause = '1s'", "unknown field `pause`"),
        ("rate_limit", "per = '1s'", "unknown field `per`"),
        ("hedge", "delay = '1s'", "unknown field `delay`"),
        ("hedge", "after = 200", "add a unit"),
        ("coalesce", "shared = true", "unknown field `shared`"),
        ("adaptive_limit", "limit = 5", "unknown field `limit`"),
        ("stale", "age = '1s'", "unknown field `age`"),
        ("fallback", "data = 1", "unknown field `data`"),
        ("idempotency", "ttl = '1s'", "unknown field `ttl`"),
        ("jobs", "expiry = '1s'", "unknown field `expiry`"),
        ("retry", "attempts = -1", "-1"),
        ("retry", "backoff = 5", "add a unit"),
        ("retry", "when = ['TIMEOUTS']", "unknown variant `TIMEOUTS`"),
        ("stale", "max_age = 600", "add a unit"),
        ("stale", "max_bytes = '1MB'", "1MB"),
        ("keyed_breaker", "by = 'host'", "unknown variant `host`"),
        ("fallback", "value = { degrees = nan }", "/degrees is NaN"),
    ] {
        let text = format!("[{table}]\n{line}");
        let error = toml::from_str::<Policy>(&text).unwrap_err();
        assert!(error.message().contains(words), "{text}: {error}");
        assert!(error.span().unwrap().start > text.find('\n').unwrap(), "{text}: {error}");
    }
    for key in ["timeout", "deadline", "stale", "background"] {
        assert!(toml::from_str::<Policy>(&format!("{key} = 5")).unwrap_err().message().contains("add a unit"));
        assert!(
            serde_json::from_str::<Policy>(&format!(r#"{{"{key}": 5}}"#))
                .unwrap_err()
                .to_string()
                .contains("add a unit")
        );
    }
}

fn error_of(text: &str) -> SettingsError {
    toml::from_str::<Policy>(text).unwrap().apply(Upstream::new([Act::Answer]).tool(ReadOnly)).unwrap_err()
}

#[test]
fn a_bad_value_is_an_error_that_names_its_key() {
    let rate =
        |share, window| format!("breaker.failure_rate = {{ share = {share}, min_calls = 5, window = '{window}' }}");
    for share in ["0", "-0.5", "1.01", "50", "nan", "inf"] {
        assert_eq!(error_of(&rate(share, "1m")).key(), "breaker.failure_rate.share");
    }
    assert_eq!(error_of(&rate("1", "0s")).key(), "breaker.failure_rate.window");
    assert_eq!(error_of(&(rate("1", "1m") + "\nbreaker.consecutive = 5")).key(), "breaker.failure_rate");

    for (key, value, others) in [
        ("timeout", "'0s'", ""),
        ("deadline", "0", ""),
        ("retry.attempts", "0", ""),
        ("retry.backoff", "'1m'", ""),
        ("breaker.consecutive", "0", ""),
        ("breaker.open_for", "'0s'", ""),
        ("breaker.open_for", "'2m'", ""),
        ("keyed_breaker.by.argument", "'host'", ""),
        ("keyed_breaker.capacity", "0", "keyed_breaker.by = 'caller'"),
        ("keyed_breaker.circuit.consecutive", "0", "keyed_breaker.by = 'caller'"),
        ("rate_limit.calls", "0", "rate_limit.period = '1s'"),
        ("rate_limit.period", "'0s'", "rate_limit.calls = 1"),
        ("rate_limit.burst", "0", "rate_limit.calls = 1\nrate_limit.period = '1s'"),
        ("rate_limit.capacity", "0", "rate_limit.calls = 1\nrate_limit.period = '1s'"),
        ("stale.max_age", "'0s'", ""),
        ("stale.capacity", "0", "stale.max_age = '1s'"),
        ("stale.max_bytes", "0", "stale.max_age = '1s'"),
        ("idempotency.key.argument", "'/a~b'", ""),
        ("idempotency.keep", "'0s'", ""),
        ("idempotency.keep_unknown", "'0s'", ""),
        ("idempotency.lease", "'99ms'", ""),
        ("idempotency.store_timeout", "'0s'", ""),
        ("jobs.capacity", "0", ""),
        ("jobs.capacity_per_caller", "0", ""),
        ("jobs.expire_after", "'0s'", ""),
    ] {
        assert_eq!(error_of(&format!("{key} = {value}\n{others}")).key(), key);
    }
}

#[test]
fn an_error_says_what_to_do() {
    assert_eq!(
        error_of("breaker.open_for = '2m'").to_string(),
        "`breaker.open_for` is longer than `max_open_for`, which is 1m: raise that too"
    );
    assert_eq!(TimeoutSettings::new(secs(0)).build().unwrap_err().to_string(), "the value must be longer than zero");
}

#[test]
#[should_panic = "`failure_rate.share` must be above 0 and at most 1: write 0.5 for 50%, not 50.0"]
fn a_builder_panics_with_the_same_error() {
    let _ = CircuitBreakerLayer::new().failure_rate(50.0, 5, secs(60));
}

#[test]
fn a_hedge_or_an_adaptive_limit_that_contradicts_itself_is_refused() {
    for (text, key, words) in [
        ("hedge.percentile = 95", "hedge.percentile", "write 0.5 for 50%"),
        ("hedge.budget = 0", "hedge.budget", "above 0"),
        ("hedge.after = '0s'", "hedge.after", "longer than zero"),
        ("hedge = { after = '1s', percentile = 0.9 }", "hedge.percentile", "with `after`"),
        ("adaptive_limit.min = 0", "adaptive_limit.min", "at least 1"),
        ("adaptive_limit.min = 2000", "adaptive_limit.min", "which is 1000"),
        ("adaptive_limit = { initial = 20, max = 10 }", "adaptive_limit.initial", "1 and 10"),
    ] {
        let error = error_of(text);
        assert!(error.key() == key && error.to_string().contains(words), "{text}: {error}");
    }
    assert_eq!(read::<AdaptiveLimitSettings>("max = 10").build().unwrap().shared().limit(), 10);
}
