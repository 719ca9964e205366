//! Each setting changes what a call does.

use serde_json::{Value, json};
use tokio::time::{Instant, advance, sleep};
use tower::{BoxError, Layer, ServiceExt};
use tower_toolcall::{
    Call, Definition,
    Effect::*,
    Error,
    ErrorKind::*,
    Invocation, Source, Tools,
    layer::idempotency::{Claim, IdempotencyStore, Lease},
};

use super::*;
use crate::support::*;

fn by(caller: &str, n: i64) -> Call {
    call(n).with_caller(caller)
}

fn keyed(n: i64) -> Call {
    by("ada", n).with_idempotency_key("k")
}

/// The codes that the calls end in, one after another.
async fn codes(tool: &Tool, calls: impl IntoIterator<Item = Call>) -> Vec<&'static str> {
    let mut codes = Vec::new();
    for call in calls {
        codes.push(code_of(send(tool, call).await));
    }
    codes
}

async fn one_call(policy: &str, act: Act) -> Upstream {
    let upstream = Upstream::new([act]);
    code(&under(policy, upstream.tool(ReadOnly))).await;
    upstream
}

#[tokio::test(start_paused = true)]
async fn a_timeout_and_a_deadline_end_a_call_on_time() {
    let hangs = || Upstream::new([Act::Hang]).tool(ReadOnly);
    let layer = read::<Policy>("timeout = '2s'").timeout.unwrap().build().unwrap();
    for (tool, taken) in [
        (under("timeout = '1.5s'", hangs()), ms(1500)),
        (under("timeout = '1h 30m'", hangs()), secs(5400)),
        (under("deadline = '7s'", hangs()), secs(7)),
        (hangs().layer(layer), secs(2)),
    ] {
        let start = Instant::now();
        assert_eq!((code(&tool).await, start.elapsed()), ("TIMEOUT", taken));
    }
}

#[tokio::test(start_paused = true)]
async fn retries_follow_their_settings() {
    let asks_to_wait = || Act::Fail(Error::from(RateLimited).with_retry_after(secs(90)));
    for (policy, act, runs) in [
        ("retry = {}", fail(Transient), 3),
        ("retry.attempts = 5", fail(Transient), 5),
        ("retry.budget = 1", fail(Transient), 2),
        ("retry = {}", asks_to_wait(), 1),
        ("retry.max_retry_after = '2m'", asks_to_wait(), 3),
        ("retry.when = ['NOT_FOUND']", fail(NotFound), 3),
        ("retry.when = ['NOT_FOUND']", fail(Transient), 1),
    ] {
        assert_eq!(one_call(policy, act).await.runs(), runs, "{policy}");
    }
    let gaps = one_call("retry = { attempts = 9, backoff = '1m', max_backoff = '4m' }", fail(Transient)).await.gaps();
    assert!((secs(30)..=secs(60)).contains(&gaps[0]), "{gaps:?}");
    assert!(gaps[2..].iter().all(|gap| (secs(120)..=secs(240)).contains(gap)), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn no_setting_repeats_a_write() {
    let upstream = Upstream::new([fail(Transient)]);
    let policy = "retry.when = ['TRANSIENT', 'OUTCOME_UNKNOWN']\nfallback = { value = 1, when = ['OUTCOME_UNKNOWN'] }";
    assert_eq!((code(&under(policy, upstream.tool(Writes))).await, upstream.runs()), ("OUTCOME_UNKNOWN", 1));
}

#[tokio::test(start_paused = true)]
async fn a_breaker_opens_by_each_rule() {
    let rate =
        |share, window| format!("breaker.failure_rate = {{ share = {share}, min_calls = 6, window = '{window}' }}");
    let every_other =
        || (0..40).map(|run| if run % 2 == 0 { Act::Answer } else { fail(Transient) }).collect::<Vec<_>>();
    for (policy, acts, gap, runs) in [
        ("breaker = {}", vec![fail(Transient)], ms(1), 20),
        ("breaker = { open_for = '1h', max_open_for = '1h' }", vec![fail(Transient)], secs(3), 10),
        ("breaker.consecutive = 3", vec![fail(Transient)], ms(1), 3),
        ("breaker = { consecutive = 3, when = ['NOT_FOUND'] }", vec![fail(NotFound)], ms(1), 3),
        ("breaker = { consecutive = 3, when = ['NOT_FOUND'] }", vec![fail(Transient)], ms(1), 30),
        (rate(0.5, "1m").as_str(), every_other(), ms(100), 6),
        (rate(0.6, "1m").as_str(), every_other(), ms(100), 30),
        (rate(0.5, "300ms").as_str(), every_other(), ms(100), 30),
    ] {
        let upstream = Upstream::new(acts);
        let tool = under(policy, upstream.tool(ReadOnly));
        for _ in 0..30 {
            code(&tool).await;
            advance(gap).await;
        }
        assert_eq!(upstream.runs(), runs, "{policy}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_counts_a_failed_write_and_pauses_as_it_is_told() {
    let policy = "breaker = { consecutive = 1, open_for = '50s', max_open_for = '2m', when = ['TRANSIENT'] }";
    let tool = under(policy, Upstream::new([fail(Transient)]).tool(Writes));
    for pause in [secs(50), secs(100), secs(120)] {
        assert_eq!(code(&tool).await, "OUTCOME_UNKNOWN");
        assert_eq!(send(&tool, call(0)).await.unwrap_err().retry_after(), Some(pause));
        advance(pause).await;
    }
}

#[test]
fn a_breaker_is_the_one_that_its_builder_makes() {
    let built = |text| format!("{:?}", read::<CircuitBreakerSettings>(text).build().unwrap());
    assert_eq!(built("name = 'shop'"), format!("{:?}", CircuitBreakerLayer::new().named("shop")));
    assert_ne!(built("name = 'shop'"), built(""));
}

#[tokio::test(start_paused = true)]
async fn a_keyed_breaker_goes_by_the_caller_or_by_an_argument() {
    for (key, expected) in [
        ("'caller'", ["TRANSIENT", "CIRCUIT_OPEN", "TRANSIENT"]),
        ("{ argument = '/n' }", ["TRANSIENT", "TRANSIENT", "CIRCUIT_OPEN"]),
    ] {
        let policy = format!("keyed_breaker = {{ by = {key}, circuit.consecutive = 1 }}");
        let tool = under(&policy, Upstream::new([fail(Transient)]).tool(ReadOnly));
        assert_eq!(codes(&tool, [by("ada", 1), by("ada", 2), by("bob", 1)]).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_keyed_breaker_keeps_few_and_short_keys() {
    let breaker = read::<KeyedBreakerSettings>("by.argument = '/host'\ncapacity = 4").build().unwrap();
    let service = breaker.layer(Upstream::new([Act::Answer]).service());
    for n in 0..20 {
        send(&service, Call::new(json!({"host": format!("{}{n}", "x".repeat(10_000))}).into())).await.unwrap();
    }
    let lengths: Vec<_> = breaker.circuits().into_iter().map(|(key, _)| key.unwrap().len()).collect();
    assert_eq!(lengths, [32; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_follows_its_settings() {
    const NO: &str = "RATE_LIMITED";
    for (more, expected) in [
        ("", ["OK", "OK", NO, NO]),
        ("burst = 3", ["OK", "OK", "OK", NO]),
        ("per_caller = true", ["OK", "OK", NO, "OK"]),
    ] {
        let policy = format!("[rate_limit]\ncalls = 2\nperiod = '1m'\n{more}");
        let tool = under(&policy, Upstream::new([Act::Answer]).tool(ReadOnly));
        assert_eq!(codes(&tool, ["ada", "ada", "ada", "bob"].map(|caller| by(caller, 0))).await, expected);
        assert_eq!(send(&tool, by("ada", 0)).await.unwrap_err().retry_after(), Some(secs(30)));
    }
    let policy = "rate_limit = { calls = 1, period = '1m', per_caller = true, capacity = 1 }";
    let tool = under(policy, Upstream::new([Act::Answer]).tool(ReadOnly));
    assert_eq!(codes(&tool, ["ada", "bob", "cy"].map(|caller| by(caller, 0))).await, ["OK", "OK", NO]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_answer_is_its_callers_own_unless_the_settings_say_otherwise() {
    for (stale, age, caller, expected) in [
        ("'10m'", 600, "ada", "OK"),
        ("'10m'", 601, "ada", "TRANSIENT"),
        ("'10m'", 1, "bob", "TRANSIENT"),
        ("{ max_age = '10m' }", 1, "bob", "TRANSIENT"),
        ("{ max_age = '10m', per_caller = false }", 1, "bob", "OK"),
        ("{ max_age = '10m', max_bytes = 7 }", 1, "ada", "TRANSIENT"),
        ("{ max_age = '10m', when = ['TIMEOUT'] }", 1, "ada", "TRANSIENT"),
    ] {
        let tool = under(&format!("stale = {stale}"), Upstream::new([Act::Answer, fail(Transient)]).tool(ReadOnly));
        send(&tool, by("ada", 0)).await.unwrap();
        advance(secs(age)).await;
        assert_eq!(codes(&tool, [by(caller, 0)]).await, [expected], "{stale}");
    }
    let upstream = Upstream::new([Act::Answer]);
    let tool = under("stale = { max_age = '10m', capacity = 1 }", upstream.tool(ReadOnly));
    codes(&tool, (0..5).map(|n| by("ada", n))).await;
    upstream.then([fail(Transient)]);
    assert_eq!(codes(&tool, (0..5).map(|n| by("ada", n))).await.iter().filter(|code| **code == "OK").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_gives_its_value() {
    let down = |kind| Upstream::new([fail(kind)]).tool(ReadOnly);
    let tool = under("fallback.value = { sky = ['unknown'], low = -2, high = 1.5, sure = false }", down(Transient));
    let reply = send(&tool, call(0)).await.unwrap();
    let expected = json!({"sky": ["unknown"], "low": -2, "high": 1.5, "sure": false});
    assert_eq!((reply.data(), reply.source()), (&expected, Source::Fallback));

    let policy = "fallback = { value = [], when = ['NOT_FOUND'] }";
    assert_eq!(code(&under(policy, down(NotFound))).await, "OK");
    assert_eq!(code(&under(policy, down(Transient))).await, "TRANSIENT");

    let dated: FallbackSettings = toml::from_str("value.since = 2026-03-01").unwrap();
    assert_eq!(dated.value, json!({"since": "2026-03-01"}));
    assert_eq!(serde_json::from_str::<FallbackSettings>(r#"{"value": null}"#).unwrap().value, Value::Null);
}

#[tokio::test(start_paused = true)]
async fn an_idempotency_key_comes_from_where_the_settings_say() {
    let definition = Definition::new("pay", "Pays.", json!({"type": "object"})).with_effect(Writes);
    let calls = [
        json!({"order": {"shop": "a", "id": 7}, "cents": 1}),
        json!({"cents": 1, "order": {"id": 7.0, "shop": "a"}}),
        json!({"order": {"shop": "a", "id": 7}, "cents": 2}),
        json!({"order": {"shop": "a", "id": 8}, "cents": 2}),
    ];
    for (key, runs, third) in
        [("'call'", 4, "OK"), ("'all_arguments'", 3, "OK"), ("{ argument = '/order' }", 2, "KEY_CONFLICT")]
    {
        let upstream = Upstream::new([Act::Answer]);
        let tool = under(&format!("idempotency.key = {key}"), Tool::new(definition.clone(), upstream.service()));
        let codes = codes(&tool, calls.clone().map(|arguments| Call::new(arguments.into()).with_caller("ada"))).await;
        assert_eq!((codes, upstream.runs()), (vec!["OK", "OK", third, "OK"], runs), "{key}");
    }
    for (allowed, runs) in [(false, 0), (true, 1)] {
        let upstream = Upstream::new([Act::Answer]);
        let tool = under(&format!("idempotency.allow_anonymous = {allowed}"), upstream.tool(Writes));
        codes(&tool, [0, 0].map(|n| call(n).with_idempotency_key("k"))).await;
        assert_eq!(upstream.runs(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_names_no_argument_refuses_writes_and_one_that_is_left_out_does_not() {
    let schema = json!({"properties": {"order": {"properties": {"id": {}}}, "coupon": {}}});
    for (pointer, effect, code, runs) in [
        ("/order/id", Writes, "OK", 1),
        ("/ordr/id", Writes, "MISCONFIGURED", 0),
        ("/order/Id", Writes, "MISCONFIGURED", 0),
        ("/coupon", Writes, "OK", 2),
        ("/ordr", ReadOnly, "OK", 2),
    ] {
        let upstream = Upstream::new([Act::Answer]);
        let tool = Tool::new(Definition::new("pay", "Pays.", schema.clone()).with_effect(effect), upstream.service());
        let tool = under(&format!("idempotency.key.argument = '{pointer}'"), tool);
        let calls = [7, 7].map(|id| Call::new(json!({"order": {"id": id}}).into()).with_caller("ada"));
        assert_eq!((codes(&tool, calls).await, upstream.runs()), (vec![code; 2], runs), "{pointer}");
    }
}

#[tokio::test(start_paused = true)]
async fn new_settings_keep_a_key_that_a_closure_gives() {
    let upstream = Upstream::new([Act::Answer]);
    let before = read::<IdempotencySettings>("").build().unwrap().key_from(|_| Some("order 7".into()));
    let after = read::<IdempotencySettings>("keep = '2h'").apply_to(&before).unwrap();
    for layer in [before, after] {
        assert_eq!(codes(&upstream.tool(Writes).layer(layer), [by("ada", 0)]).await, ["OK"]);
    }
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_outcome_is_kept_as_long_as_the_settings_say() {
    for (act, kept) in [(Act::Answer, secs(3600)), (fail(Transient), secs(3 * 3600))] {
        let upstream = Upstream::new([act]);
        let tool = under("idempotency = { keep = '1h', keep_unknown = '3h' }", upstream.tool(Writes));
        for (pause, runs) in [(secs(0), 1), (kept - secs(60), 1), (secs(120), 2)] {
            sleep(pause).await;
            codes(&tool, [keyed(0)]).await;
            assert_eq!(upstream.runs(), runs, "{kept:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_waits_as_long_as_the_settings_say() {
    for (wait, second_is_answered) in [("2s", false), ("25s", true)] {
        let upstream = Upstream::new([after(secs(20), Act::Answer)]);
        let tool = under(&format!("idempotency.wait = '{wait}'"), upstream.tool(Writes));
        let (first, second) = tokio::join!(send(&tool, keyed(0)), send(&tool, keyed(0)));
        assert_eq!((first.is_ok(), second.is_ok(), upstream.runs()), (true, second_is_answered, 1));
    }
}

/// Notes the lease that it is asked for, and never answers.
struct Silent(tokio::sync::watch::Sender<std::time::Duration>);

impl IdempotencyStore for Silent {
    async fn claim(&self, _: &str, _: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        self.0.send_replace(lease.duration);
        std::future::pending().await
    }

    async fn take_over(&self, _: &str, _: Lease<'_>) -> Result<bool, BoxError> {
        std::future::pending().await
    }

    async fn renew(&self, _: &str, _: Lease<'_>) -> Result<bool, BoxError> {
        std::future::pending().await
    }

    async fn finish(&self, _: &str, _: &str, _: &str, _: std::time::Duration) -> Result<bool, BoxError> {
        std::future::pending().await
    }

    async fn release(&self, _: &str, _: &str) -> Result<bool, BoxError> {
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_is_asked_for_the_lease_and_waited_for_as_the_settings_say() {
    let (sender, lease) = tokio::sync::watch::channel(secs(0));
    let layer =
        read::<IdempotencySettings>("lease = '1m'\nstore_timeout = '7s'").build().unwrap().store(Silent(sender));
    let (tool, start) = (Upstream::new([Act::Answer]).tool(Writes).timeout(secs(1)).layer(layer), Instant::now());
    assert_eq!(codes(&tool, [keyed(0)]).await, ["OVERLOADED"]);
    assert_eq!((start.elapsed(), *lease.borrow()), (secs(7), secs(61)));
}

#[tokio::test(start_paused = true)]
async fn new_settings_forget_no_write() {
    let upstream = Upstream::new([Act::Answer]);
    let before = read::<IdempotencySettings>("").build().unwrap();
    let after = read::<IdempotencySettings>("keep = '2h'").apply_to(&before).unwrap();
    for layer in [before, after] {
        assert_eq!(codes(&upstream.tool(Writes).layer(layer), [keyed(0)]).await, ["OK"]);
    }
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn slow_calls_become_jobs_while_there_is_room() {
    let policy = "background = '3s'\njobs = { capacity = 2, capacity_per_caller = 1 }\ntimeout = '1h'";
    let slow = Upstream::new([Act::Hang, after(secs(5), Act::Answer), Act::Hang, after(secs(5), Act::Answer)]);
    let (tool, start) = (under(policy, slow.tool(ReadOnly)), Instant::now());
    let codes = codes(&tool, ["ada", "ada", "bob", "cy"].map(|caller| by(caller, 0))).await;
    assert_eq!((codes, start.elapsed()), (vec!["IN_PROGRESS", "OK", "IN_PROGRESS", "OK"], secs(3 + 5 + 3 + 5)));
}

#[tokio::test(start_paused = true)]
async fn a_job_outlives_a_change_of_settings_and_expires_on_time() {
    let before = read::<JobsSettings>("expire_after = '10s'").build().unwrap();
    let tool = Upstream::new([Act::Hang]).tool(ReadOnly).layer(BackgroundSettings::new(secs(1)).build(&before));
    let started = send(&tool, call(0)).await.unwrap_err();

    let tools: Tools = read::<JobsSettings>("capacity = 5").apply_to(&before).unwrap().tools();
    let (poll, start) = (Invocation::new("get_job", json!({"job_id": started.job_id()})), Instant::now());
    let report = tools.oneshot(Call::new(poll)).await.unwrap();
    assert_eq!((&report.data()["outcome"]["error"]["code"], start.elapsed()), (&json!("TIMEOUT"), secs(10)));
}

#[test]
fn settings_made_in_code_equal_the_shortest_in_a_file() {
    let policy: Policy =
        read("deadline = '5s'\nstale = '10m'\nfallback.value = 0\nrate_limit = { calls = 3, period = '1s' }");
    assert_eq!(policy.deadline, Some(DeadlineSettings::new(secs(5))));
    assert_eq!(policy.stale, Some(StaleSettings::new(secs(600))));
    assert_eq!(policy.fallback, Some(FallbackSettings::new(0)));
    assert_eq!(policy.rate_limit, Some(RateLimitSettings::new(3, secs(1))));
}
