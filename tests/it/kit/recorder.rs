use serde_json::json;
use tower_toolcall::{
    Arguments, Call,
    Effect::ReadOnly,
    ErrorKind::Transient,
    layer::{RetryLayer, TimeoutLayer},
};
use tower_toolcall_test::Recorder;

use crate::support::{Act, Upstream, fail, secs, send};

#[tokio::test(start_paused = true)]
async fn it_sees_attempts_inside_a_retry_and_calls_outside_it() {
    let (attempts, calls) = (Recorder::new(), Recorder::new());
    let tool = Upstream::new([fail(Transient), Act::Hang, Act::Answer]).tool(ReadOnly).layer(&attempts);
    let tool = tool.layer(TimeoutLayer::new(secs(1))).layer(RetryLayer::new()).layer(&calls);
    send(&tool, Call::new(Arguments::from_text(r#"{"n": "7"}"#)).with_id("first").with_caller("ada")).await.unwrap();
    send(&tool, Call::new(Arguments::from_text(r#"{"n": "seven"}"#))).await.unwrap_err();

    assert_eq!(attempts.codes(), ["TRANSIENT", "UNFINISHED", "OK"]);
    assert!(attempts.calls().iter().all(|attempt| attempt.id == "first"));
    assert_eq!(calls.functions(), ["probe"]);
    let record = calls.calls().remove(0);
    assert_eq!((record.arguments.get("n"), record.arguments.repairs().len()), (Some(&json!(7)), 1));
    assert_eq!((record.caller, record.outcome.unwrap().unwrap().into_data()), (Some("ada".into()), json!(3)));
}
