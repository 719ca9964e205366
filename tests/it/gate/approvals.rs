use serde_json::json;
use tokio::time::{sleep, timeout};
use tower_toolcall::{
    Call, Definition, Effect, Error, ErrorKind, Tool,
    layer::{GateLayer, RetryLayer, from_fn},
};

use super::{Shop, order, summary};
use crate::support::{Act, Upstream, after, call, definition, fail, secs, send};

const HOUR: u64 = 3600;

fn asking() -> GateLayer {
    GateLayer::new().approval_when(|_, _| true)
}

impl Shop {
    fn asking(acts: impl IntoIterator<Item = Act>) -> Self {
        Self::behind(asking(), Effect::Writes, acts)
    }

    async fn ask(&self, call: Call) -> String {
        send(&self.tool, call).await.unwrap_err().approval_id().unwrap().to_owned()
    }

    async fn approve(&self, call: Call) {
        self.operator.approve(&self.ask(call).await, "ada").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_for_one_run_of_that_call_from_that_caller() {
    for effect in [Effect::Writes, Effect::Idempotent, Effect::ReadOnly] {
        let shop = Shop::behind(asking(), effect, [Act::Answer]);
        let id = shop.ask(order()).await;
        assert_eq!(shop.ask(Call::new(json!({"n": "7"}).into()).with_caller("support")).await, id);
        let [waiting] = &shop.operator.waiting(10).await.unwrap()[..] else { panic!("not exactly one call waits") };
        assert_eq!((&waiting.id, &*waiting.function, &waiting.arguments), (&id, "probe", &json!({"n": 7})));

        shop.operator.approve(&id, "ada").await.unwrap();
        assert!(shop.operator.waiting(10).await.unwrap().is_empty());
        assert_ne!(shop.ask(call(7).with_caller("sales")).await, id);
        assert_ne!(shop.ask(call(8).with_caller("support")).await, id);
        assert_eq!(shop.order().await, "1");

        assert_ne!(shop.ask(order()).await, id);
        assert_eq!(shop.operator.approve(&id, "ada").await.unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(shop.upstream.runs(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_predicate_sees_defaults_and_the_function_what_the_person_saw() {
    let schema = json!({"properties": {"cents": {"type": "integer", "default": 500}}});
    let gate = GateLayer::new().approval_when(|arguments, _| arguments.get("cents").unwrap().as_u64().unwrap() > 100);
    let echo =
        |arguments, context: tower_toolcall::CallContext| async move { Ok(json!([arguments, context.approved_by()])) };
    let pay = Tool::from_fn(Definition::new("pay", "Pays.", schema), echo).layer(gate.clone());
    let pay = |arguments: serde_json::Value| send(&pay, Call::new(arguments.into()).with_caller("support"));

    assert_eq!(pay(json!({"cents": 5})).await.unwrap().data(), &json!([{"cents": 5}, null]));
    let held = pay(json!({})).await.unwrap_err();
    gate.operator().approve(held.approval_id().unwrap(), "ada").await.unwrap();
    assert_eq!(pay(json!({"cents": 500})).await.unwrap().data(), &json!([{}, "ada"]));
    // The predicate panics on this one.
    assert_eq!(summary(pay(json!({"cents": -1})).await), "APPROVAL_REQUIRED");
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_used_up_only_if_its_write_may_have_happened() {
    for (effect, failure, next) in [
        (Effect::Writes, Error::from(ErrorKind::Transient).nothing_written(), "2"),
        (Effect::Writes, Error::not_found("No such order."), "2"),
        (Effect::Writes, Error::from(ErrorKind::UpstreamError).refused(), "APPROVAL_REQUIRED"),
        (Effect::Idempotent, ErrorKind::NetworkError.into(), "APPROVAL_REQUIRED"),
        (Effect::ReadOnly, ErrorKind::NetworkError.into(), "2"),
    ] {
        let shop = Shop::behind(asking(), effect, [Act::Fail(failure.clone()), Act::Answer]);
        shop.approve(order()).await;
        assert_eq!([shop.order().await, shop.order().await], [failure.kind().code(), next], "{effect:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_table_of_repeats_comes_before_approval() {
    let shop = Shop::asking([after(secs(2), Act::Answer), fail(ErrorKind::NetworkError)]);
    shop.approve(order()).await;
    timeout(secs(1), shop.order()).await.unwrap_err();
    assert_eq!(shop.order().await, "earlier 1");

    shop.approve(order()).await;
    assert_eq!([shop.order().await, shop.order().await], ["OUTCOME_UNKNOWN"; 2]);
    assert!(shop.operator.waiting(10).await.unwrap().is_empty());
    shop.operator.release(&shop.only_unknown().await).await.unwrap();
    assert_eq!((&*shop.order().await, shop.upstream.runs()), ("APPROVAL_REQUIRED", 2));
}

#[tokio::test(start_paused = true)]
async fn of_keyed_calls_one_gets_the_approval_and_its_repeats_need_none() {
    let shop = Shop::asking([after(secs(1), Act::Answer)]);
    let keyed = |key| order().with_idempotency_key(key);
    shop.approve(keyed("a")).await;
    let (one, other) = tokio::join!(shop.send(keyed("a")), shop.send(keyed("b")));
    let mut outcomes = [&one, &other];
    outcomes.sort();
    assert_eq!(outcomes, ["1", "APPROVAL_REQUIRED"]);
    assert_eq!([shop.send(keyed("a")).await, shop.send(keyed("b")).await], [one, other]);
    assert_eq!(shop.upstream.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_approval_covers_retries_and_outlives_a_caller_who_leaves_before_the_write() {
    let upstream = Upstream::new([Act::Fail(Error::from(ErrorKind::Transient).nothing_written()), Act::Answer]);
    let queue = from_fn(|call, next| async move {
        sleep(secs(2)).await;
        next.run(call).await
    });
    let gate = asking();
    let tool = upstream.tool(Effect::Writes).layer(RetryLayer::new()).layer(queue).layer(gate.clone());
    let shop = Shop { upstream, tool, operator: gate.operator() };
    shop.approve(order()).await;
    timeout(secs(1), shop.order()).await.unwrap_err();
    shop.tool.writes_finished().await;
    assert_eq!(shop.order().await, "2");
}

#[tokio::test(start_paused = true)]
async fn a_denial_gives_its_reason_for_an_hour_and_takes_back_an_approval() {
    let shop = Shop::asking([Act::Answer]);
    let id = shop.ask(order()).await;
    shop.operator.approve(&id, "ada").await.unwrap();
    shop.operator.deny(&id, "It was paid by hand.").await.unwrap();
    assert_eq!(shop.operator.approve(&id, "ada").await.unwrap_err().kind(), ErrorKind::Rejected);

    sleep(secs(HOUR - 1)).await;
    let denial = send(&shop.tool, order()).await.unwrap_err();
    assert!(denial.kind() == ErrorKind::Denied && denial.message().ends_with("It was paid by hand."));
    sleep(secs(2)).await;
    assert_ne!(shop.ask(order()).await, id);
    assert_eq!(shop.upstream.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn waiting_calls_and_approvals_expire_after_a_day() {
    let shop = Shop::asking([Act::Answer]);
    let id = shop.ask(order()).await;
    sleep(secs(24 * HOUR - 1)).await;
    assert_eq!(shop.ask(order()).await, id);
    sleep(secs(2)).await;
    assert_eq!(shop.operator.approve(&id, "ada").await.unwrap_err().kind(), ErrorKind::NotFound);

    for (pause, outcome) in [(24 * HOUR - 1, "1"), (24 * HOUR + 1, "APPROVAL_REQUIRED")] {
        shop.approve(order()).await;
        sleep(secs(pause)).await;
        assert_eq!(shop.order().await, outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_has_asked_a_person_itself_is_believed() {
    assert_eq!(Shop::asking([Act::Answer]).send(order().with_approval("ada")).await, "1");
}

#[tokio::test(start_paused = true)]
async fn an_approval_lapses_when_its_function_is_redefined_and_a_denial_does_not() {
    let gate = asking();
    let shop = Shop::behind(gate.clone(), Effect::Writes, [Act::Answer]);
    let redefined = definition(Effect::Writes).with_description("`n` is now in euros.");
    let redefined = Tool::from_fn(redefined, |_, _| async { Ok(0) }).layer(gate);
    let of = |n| call(n).with_caller("support");
    let (approved, waiting, denied) = (shop.ask(of(1)).await, shop.ask(of(2)).await, shop.ask(of(3)).await);
    shop.operator.approve(&approved, "ada").await.unwrap();
    shop.operator.deny(&denied, "No.").await.unwrap();

    for (n, earlier) in [(1, &approved), (2, &waiting)] {
        assert_ne!(send(&redefined, of(n)).await.unwrap_err().approval_id().unwrap(), earlier);
        assert_eq!(shop.operator.approve(earlier, "ada").await.unwrap_err().kind(), ErrorKind::NotFound);
    }
    assert_eq!(summary(send(&redefined, of(3)).await), "DENIED");
}
