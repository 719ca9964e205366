//! Layers around a run or a model that read untrusted text, as retrieval does.

use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Arguments, Call,
    layer::from_fn::{FromFnLayer, Next},
    model::{Conversation, Turn},
};

use super::*;

async fn after_reading<T: Send + 'static, U: Send + 'static>(
    call: Call<T>,
    next: Next<T, U>,
) -> Result<tower_toolcall::Reply<U>, Error> {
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
