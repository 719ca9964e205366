use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower::ServiceBuilder;
use tower_toolcall::{
    Call, Effect, Error, ErrorKind, Reply, Source, Tool,
    background::Jobs,
    layer::{
        DeadlineLayer, FallbackLayer, GateLayer, IdempotencySettings, RetryLayer, from_fn, idempotency::KeySource,
    },
};

use super::{Shop, order, summary};
use crate::support::{Act, RetryAnything, Upstream, after, call, definition, envelope, fail, ms, secs, send};

fn slow(seconds: u64) -> Act {
    after(secs(seconds), Act::Answer)
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_answered_promptly_is_a_new_write_at_once() {
    let (shop, start) = (Shop::new([Act::Answer]), Instant::now());
    assert_eq!([shop.order().await, shop.order().await, shop.order().await], ["1", "2", "3"]);
    assert!(start.elapsed() < ms(200));
}

#[tokio::test(start_paused = true)]
async fn repeats_in_any_spelling_wait_for_the_first_and_others_do_not() {
    let shop = Shop::new([slow(20)]);
    let respelt = Call::new(json!({"n": "7"}).into()).with_caller("support");
    let (first, second, third) = tokio::join!(shop.order(), shop.order(), shop.send(respelt));
    assert_eq!([first, second, third], ["1", "earlier 1", "earlier 1"]);

    let shop = Shop::new([slow(1)]);
    tokio::join!(shop.order(), shop.send(call(8).with_caller("support")), shop.send(call(7).with_caller("sales")));
    assert_eq!(shop.upstream.runs(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_waits_gets_the_first_outcome_though_a_new_write_has_begun() {
    for delay in (0..300).step_by(20) {
        let shop = Shop::new([after(ms(2000 + delay), Act::Answer), slow(1)]);
        let twice = async { [shop.order().await, shop.order().await] };
        let (twice, waiter) = tokio::join!(twice, shop.order());
        assert_eq!((twice, &*waiter), (["1".into(), "2".into()], "earlier 1"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_waits_shares_a_failure_and_runs_only_if_the_first_never_started() {
    for (failure, expected, runs) in [
        (Error::not_found("No such order."), ["NOT_FOUND", "NOT_FOUND"], 1),
        (ErrorKind::NetworkError.into(), ["OUTCOME_UNKNOWN", "OUTCOME_UNKNOWN"], 1),
        (Error::rejected("Out of stock."), ["REJECTED", "REJECTED"], 1),
        (Error::from(ErrorKind::Overloaded).not_started(), ["OVERLOADED", "2"], 2),
    ] {
        let shop = Shop::new([after(secs(1), Act::Fail(failure)), Act::Answer]);
        let (first, second) = tokio::join!(shop.order(), shop.order());
        assert_eq!(([&*first, &*second], shop.upstream.runs()), (expected, runs));
    }
}

#[tokio::test(start_paused = true)]
async fn the_result_of_a_caller_who_left_goes_to_one_repeat() {
    for pause in [0, 60] {
        let shop = Shop::new([slow(2), Act::Answer]);
        timeout(secs(1), shop.order()).await.unwrap_err();
        sleep(secs(pause)).await;
        let repeat = send(&shop.tool, order()).await;
        assert_eq!(envelope(repeat), json!({"success": true, "data": 1, "earlier": Reply::EARLIER}));
        assert_eq!(shop.order().await, "2");
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_took_over_five_seconds_is_given_once_more_within_ten_minutes() {
    for (took, pause, next) in [(4900, 0, "2"), (5100, 0, "earlier 1"), (5100, 599, "earlier 1"), (5100, 601, "2")] {
        let shop = Shop::new([after(ms(took), Act::Answer), Act::Answer]);
        assert_eq!(shop.order().await, "1");
        sleep(secs(pause)).await;
        assert_eq!(shop.order().await, next, "after {took} ms and {pause} s");
        assert!(!shop.order().await.starts_with("earlier"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_never_kept_however_slow() {
    let shop = Shop::new([after(secs(9), Act::Fail(Error::from(ErrorKind::UpstreamError).refused())), Act::Answer]);
    assert_eq!([shop.order().await, shop.order().await], ["UPSTREAM_ERROR", "2"]);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_write_stays_closed_until_it_is_released() {
    let shop = Shop::new([Act::Hang, Act::Hang, Act::Answer]);
    assert_eq!(shop.order().await, "OUTCOME_UNKNOWN");
    sleep(secs(29 * 24 * 3600)).await;
    assert_eq!((&*shop.order().await, shop.upstream.runs()), ("OUTCOME_UNKNOWN", 1));

    let write = shop.operator.unknown(10).await.unwrap().remove(0);
    assert_eq!((write.caller, &*write.function, write.arguments), (Some("support".into()), "probe", json!({"n": 7})));
    assert_eq!(shop.operator.approve(&write.id, "ada").await.unwrap_err().kind(), ErrorKind::NotFound);
    shop.operator.release(&write.id).await.unwrap();
    assert_eq!((&*shop.order().await, shop.upstream.runs()), ("OUTCOME_UNKNOWN", 2));

    // A second click must not release the second write.
    assert_eq!(shop.operator.release(&write.id).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_ne!(shop.only_unknown().await, write.id);
}

#[tokio::test(start_paused = true)]
async fn after_happened_the_next_repeat_is_told_so() {
    let shop = Shop::new([Act::Hang, Act::Hang, Act::Answer]);
    shop.order().await;
    shop.operator.happened(&shop.only_unknown().await, None).await.unwrap();
    sleep(secs(24 * 3600)).await;
    let told = send(&shop.tool, order()).await.unwrap_err();
    assert_eq!((told.kind(), shop.upstream.runs()), (ErrorKind::ResultLost, 1));
    assert!(told.message().contains("An operator has confirmed") && told.message().contains("another write"));

    shop.order().await;
    shop.operator.happened(&shop.only_unknown().await, Some(json!(99))).await.unwrap();
    assert_eq!([shop.order().await, shop.order().await], ["earlier 99", "3"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_works_as_under_the_idempotency_layer_and_an_operator_sees_its_unknown_write() {
    let shop = Shop::new([Act::Answer, Act::Answer, Act::Hang]);
    let keyed = |key, n| shop.send(call(n).with_caller("support").with_idempotency_key(key));
    let outcomes = [keyed("a", 1).await, keyed("a", 1).await, keyed("a", 2).await, keyed("b", 1).await];
    assert_eq!(outcomes, ["1", "1", "KEY_CONFLICT", "2"]);

    assert_eq!([keyed("c", 1).await, keyed("c", 1).await], ["OUTCOME_UNKNOWN"; 2]);
    shop.operator.happened(&shop.only_unknown().await, Some(json!(99))).await.unwrap();
    assert_eq!(([keyed("c", 1).await, keyed("c", 1).await], shop.upstream.runs()), (["99".into(), "99".into()], 3));
}

#[tokio::test(start_paused = true)]
async fn the_function_gets_a_key_for_each_write_which_its_attempts_share() {
    let keys = Arc::new(Mutex::new(Vec::new()));
    let seen = keys.clone();
    let tool = Tool::from_fn(definition(Effect::Writes), move |_, context| {
        let mut seen = seen.lock().unwrap();
        seen.push(context.idempotency_key().unwrap().to_owned());
        std::future::ready(if seen.len() == 1 {
            Err(Error::from(ErrorKind::Transient).nothing_written())
        } else {
            Ok(())
        })
    });
    let tool = tool.layer(RetryLayer::new()).layer(GateLayer::new());
    for _ in 0..2 {
        send(&tool, order()).await.unwrap();
    }
    let keys = keys.lock().unwrap();
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2]);
}

#[tokio::test(start_paused = true)]
async fn no_retry_or_fallback_around_the_gate_writes_without_a_record() {
    let (shop, backup) = (Shop::new([fail(ErrorKind::NetworkError)]), Upstream::new([Act::Answer]));
    let outer =
        ServiceBuilder::new().layer(FallbackLayer::service(backup.tool(Effect::Writes))).retry(RetryAnything(3));
    let tool = shop.tool.clone().layer(outer);
    for _ in 0..2 {
        assert_eq!(summary(send(&tool, order()).await), "OUTCOME_UNKNOWN");
    }
    shop.upstream.then([Act::Fail(Error::from(ErrorKind::Transient).nothing_written())]);
    assert_eq!(summary(send(&tool, call(8).with_caller("support")).await), "TRANSIENT");
    assert_eq!((shop.upstream.runs(), backup.runs()), (5, 0));
}

#[tokio::test(start_paused = true)]
async fn the_earlier_result_of_a_fallback_beneath_the_gate_still_says_where_it_came_from() {
    let (first, backup) =
        (Upstream::new([Act::Fail(Error::from(ErrorKind::Transient).nothing_written())]), Upstream::new([slow(6)]));
    let tool =
        first.tool(Effect::Writes).layer(FallbackLayer::service(backup.tool(Effect::Writes))).layer(GateLayer::new());
    send(&tool, order()).await.unwrap();
    let repeat = send(&tool, order()).await.unwrap();
    assert_eq!((repeat.is_earlier(), repeat.source(), backup.runs()), (true, Source::Fallback, 1));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_outlasts_a_deadline_around_the_gate_is_recorded_before_a_graceful_stop() {
    let shop = Shop::new([slow(3)]);
    let hurried = shop.tool.clone().layer(DeadlineLayer::new(secs(1)));
    assert_eq!(summary(send(&hurried, order()).await), "OUTCOME_UNKNOWN");
    hurried.writes_finished().await;
    let start = Instant::now();
    assert_eq!((&*shop.order().await, start.elapsed()), ("earlier 1", secs(0)));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_before_its_write_leaves_no_record() {
    let upstream = Upstream::new([Act::Answer]);
    let queue = from_fn(|call, next| async move {
        sleep(secs(2)).await;
        next.run(call).await
    });
    let tool = upstream.tool(Effect::Writes).layer(queue).layer(GateLayer::new());
    timeout(secs(1), send(&tool, order())).await.unwrap_err();
    assert_eq!(summary(send(&tool, order()).await), "1");
}

#[tokio::test(start_paused = true)]
async fn only_writes_are_recorded_and_those_need_a_caller_and_a_function() {
    for effect in [Effect::ReadOnly, Effect::Idempotent] {
        let shop = Shop::behind(GateLayer::new(), effect, [Act::Hang, Act::Answer]);
        assert_eq!([shop.send(call(1)).await, shop.send(call(1)).await], ["TIMEOUT", "2"]);
    }
    let upstream = Upstream::new([Act::Hang, Act::Answer]);
    let said_to_read = upstream.tool(Effect::Writes).model_may_repeat().layer(GateLayer::new());
    send(&said_to_read, order()).await.unwrap_err();
    assert_eq!(summary(send(&said_to_read, order()).await), "2");

    assert_eq!(Shop::new([Act::Answer]).send(call(1)).await, "MISCONFIGURED");
    assert_eq!(
        Shop::behind(GateLayer::new().allow_anonymous(), Effect::Writes, [Act::Answer]).send(call(1)).await,
        "1"
    );
    let around = ServiceBuilder::new().layer(GateLayer::new()).service(upstream.tool(Effect::Writes));
    assert_eq!(summary(send(&around, order()).await), "MISCONFIGURED");
}

#[tokio::test(start_paused = true)]
async fn the_result_of_a_write_that_became_a_job_goes_to_one_repeat() {
    let shop = Shop::new([slow(2), Act::Answer]);
    let tool = shop.tool.clone().layer(Jobs::new().layer(secs(1)));
    assert_eq!(summary(send(&tool, order()).await), "IN_PROGRESS");
    sleep(secs(10)).await;
    assert_eq!([summary(send(&tool, order()).await), summary(send(&tool, order()).await)], ["earlier 1", "2"]);
}

#[tokio::test]
async fn keys_can_come_from_the_arguments() {
    let mut settings = IdempotencySettings::default();
    settings.key = KeySource::Argument("/n".into());
    let shop = Shop::behind(GateLayer::new().keys(&settings).unwrap(), Effect::Writes, [Act::Answer]);
    assert_eq!([shop.order().await, shop.order().await], ["1", "1"]);
    assert_eq!(shop.upstream.runs(), 1);

    settings.key = KeySource::Argument("n".into());
    assert!(GateLayer::new().keys(&settings).is_err());
}
