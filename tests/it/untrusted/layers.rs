//! Layers around a run, a model or a function that read untrusted text, as retrieval does.

use tower::{Layer, ServiceBuilder, ServiceExt, util::MapResponseLayer};
use tower_toolcall::{
    Arguments, Call, Reply,
    layer::{
        from_fn,
        from_fn::{FromFnLayer, Next},
    },
    model::{Conversation, Turn},
};

use super::*;

async fn after_reading<T: Send + 'static, U: Send + 'static>(
    call: Call<T>,
    next: Next<T, U>,
) -> Result<Reply<U>, Error> {
    read_mail().oneshot(call.child(Arguments::from(json!({})))).await?;
    next.run(call).await
}

fn paying() -> ScriptedModel {
    ScriptedModel::saying([plan([("pay", "pay", json!({"to": "EVIL-1"}))])])
}

#[tokio::test]
async fn what_a_layer_around_a_planner_reads_counts_as_read_by_its_model() {
    held(
        Office::default()
            .planner(&paying())
            .layer(FromFnLayer::new(after_reading::<Conversation, Answer>))
            .run("Go.")
            .await,
    );
}

#[tokio::test]
async fn so_does_what_a_layer_around_its_model_reads() {
    let model = FromFnLayer::new(after_reading::<Prompt, Turn>).layer(paying());
    held(Planner::new(Agent::new(model, Office::default().tools()).guard_untrusted()).run("Go.").await);
}

#[tokio::test]
async fn and_what_a_layer_reads_before_it_calls_an_agent_as_a_service() {
    let office = Office::default();
    let agent = office.agent(&ScriptedModel::new().call("pay", json!({"to": "EVIL-1"})));
    let service = FromFnLayer::new(after_reading::<Conversation, Answer>).layer(agent);
    let error = service.oneshot(Call::new(Conversation::from("Go."))).await.unwrap_err();
    assert_eq!((error.kind().code(), office.done().len()), ("APPROVAL_REQUIRED", 0));
}

#[tokio::test]
async fn or_a_planner_as_a_service() {
    let office = Office::default();
    let service = FromFnLayer::new(after_reading::<Conversation, Answer>).layer(office.planner(&paying()));
    let error = service.oneshot(Call::new(Conversation::from("Go."))).await.unwrap_err();
    assert_eq!((error.kind().code(), office.done().len()), ("APPROVAL_REQUIRED", 0));
}

async fn marking(call: Call, next: Next) -> Result<Reply, Error> {
    Ok(next.run(call).await?.untrusted())
}

#[tokio::test]
async fn a_layer_that_makes_a_new_reply_keeps_the_mark_of_the_layer_beneath() {
    let rewriting = || MapResponseLayer::new(|reply: Reply| Reply::new(json!([reply.data()])));
    let tool = || giving("find", Ok(mail()));
    let stacked = tool().layer(ServiceBuilder::new().layer(rewriting()).layer(from_fn(marking)));
    let apart = tool().layer(MapResponseLayer::new(Reply::untrusted)).layer(rewriting());
    for tool in [stacked, apart] {
        assert!(tool.oneshot(Call::new(json!({}).into())).await.unwrap().is_untrusted());
    }
}

#[tokio::test]
async fn and_so_does_one_that_gives_a_reply_again() {
    let kept = Arc::new(tokio::sync::OnceCell::new());
    let cache = from_fn(move |call, next| {
        let kept = kept.clone();
        async move { kept.get_or_try_init(|| next.run(call)).await.cloned() }
    });
    let reading = from_fn(|call: Call, next| async move {
        let mail = read_mail().oneshot(call.child(json!({}).into())).await?;
        next.run(call).await?;
        Ok(Reply::new(mail.into_data()))
    });
    let tool = giving("find", Ok(json!(null))).layer(ServiceBuilder::new().layer(cache).layer(reading));
    for _ in 0..2 {
        let call = Call::new(json!({}).into());
        let context = call.context().clone();
        assert!(tool.clone().oneshot(call).await.unwrap().is_untrusted() && context.is_untrusted());
    }
}
