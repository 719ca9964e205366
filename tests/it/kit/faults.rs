use tokio::time::Instant;
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Call,
    Effect::*,
    ErrorKind::*,
    layer::{RetryLayer, TimeoutLayer},
    model::Prompt,
};
use tower_toolcall_test::{Fault, FaultLayer, ScriptedModel};

use crate::support::{Act, Upstream, call, code, secs, send};

#[tokio::test(start_paused = true)]
async fn a_script_is_played_once_and_then_calls_go_through() {
    let upstream = Upstream::new([Act::Answer]);
    let script = [Fault::error(Transient), Fault::none(), Fault::panic(), Fault::hang(), Fault::delay(secs(2))];
    let tool = upstream.tool(ReadOnly).layer(FaultLayer::script(script)).layer(TimeoutLayer::new(secs(5)));
    for (outcome, wait) in [("TRANSIENT", 0), ("OK", 0), ("INTERNAL", 0), ("TIMEOUT", 5), ("OK", 2), ("OK", 0)] {
        let start = Instant::now();
        assert_eq!((code(&tool).await, start.elapsed()), (outcome, secs(wait)));
    }
    assert_eq!(upstream.runs(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_hang_ends_at_the_calls_deadline() {
    let tool = Upstream::new([Act::Answer]).tool(ReadOnly).layer(FaultLayer::script([Fault::hang()]));
    assert_eq!(send(&tool, call(0).with_deadline(Instant::now() + secs(3))).await.unwrap_err().kind(), Timeout);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_retried_after_a_fault_before_it_and_never_after_a_lost_reply() {
    let lost = [Fault::error(NetworkError), Fault::hang(), Fault::panic()].map(Fault::after_run);
    let cases = lost.map(|fault| (fault, "OUTCOME_UNKNOWN")).into_iter().chain([(Fault::error(NetworkError), "OK")]);
    for (fault, outcome) in cases {
        let upstream = Upstream::new([Act::Answer]);
        let tool = upstream.tool(Writes).layer(FaultLayer::script([fault])).layer(TimeoutLayer::new(secs(5)));
        assert_eq!((code(&tool.layer(RetryLayer::new())).await, upstream.runs()), (outcome, 1));
    }
}

#[tokio::test]
async fn a_lost_reply_is_unknown_outside_the_tool_too() {
    let faults = FaultLayer::script([Fault::error(NetworkError).after_run()]);
    assert_eq!(code(&faults.layer(Upstream::new([Act::Answer]).tool(Writes))).await, "OUTCOME_UNKNOWN");
}

#[tokio::test]
async fn a_seed_picks_the_same_calls_at_about_the_rate() {
    let failures = async |rate, seed| {
        let faults = FaultLayer::random(Fault::error(Transient), rate, seed);
        let (tool, mut failed) = (Upstream::new([Act::Answer]).tool(ReadOnly).layer(faults), Vec::new());
        for at in 0..1000 {
            failed.extend((code(&tool).await != "OK").then_some(at));
        }
        failed
    };
    let failed = failures(0.3, 1).await;
    assert!((250..350).contains(&failed.len()));
    assert_eq!(failed, failures(0.3, 1).await);
    assert_ne!(failed, failures(0.3, 2).await);
    assert_eq!((failures(0.0, 1).await.len(), failures(1.0, 1).await.len()), (0, 1000));
}

#[test]
#[should_panic = "from 0 to 1, and 30 is not"]
fn a_percentage_is_no_rate() {
    let _ = FaultLayer::random(Fault::hang(), 30.0, 1);
}

#[tokio::test(start_paused = true)]
async fn it_wraps_a_model() {
    let faults = FaultLayer::script([Fault::error(Transient).after_run()]);
    let model = RetryLayer::new().layer(faults.layer(ScriptedModel::saying(["Lost.", "Kept."])));
    assert_eq!(model.oneshot(Call::new(Prompt::new("Hi."))).await.unwrap().data().text, "Kept.");
}
