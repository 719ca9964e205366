//! The parts from which a user builds a layer.

use serde_json::json;
use tokio::time::{Instant, advance, timeout};
use tower::{ServiceExt, layer::layer_fn, service_fn};
use tower_toolcall::{
    Call,
    Effect::*,
    Envelope, Error,
    ErrorKind::*,
    Event, Progress, Reply, Tool,
    kit::WhenReady,
    layer::{IdempotencyLayer, RetryLayer},
    tool::Inner,
    write::{Moment, Race, RecordKeepers, WriteState},
};

use crate::support::*;

#[tokio::test]
async fn a_call_tells_the_settings_of_its_function() {
    let tool = Tool::from_fn(definition(Writes), |_, call| async move {
        Ok((call.timeout().map(|timeout| timeout.as_secs()), call.follows_jobs(), call.model_may_repeat()))
    });
    let tool = tool.timeout(secs(7));
    for (tool, told) in [
        (tool.clone(), json!([7, false, false])),
        (tool.clone().following_jobs(), json!([7, true, false])),
        (tool.model_may_repeat(), json!([7, false, true])),
    ] {
        assert_eq!(send(&tool, call(0)).await.unwrap().into_data(), told);
    }
    assert_eq!(call(0).timeout(), None);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_in_time_until_its_deadline_or_without_it() {
    let call = call(0).with_deadline(Instant::now() + secs(1));
    assert_eq!(code_of(call.ensure_in_time()), "OK");
    advance(secs(2)).await;
    assert_eq!(code_of(call.ensure_in_time()), "TIMEOUT");
    assert_eq!(code_of(call.without_deadline().ensure_in_time()), "OK");
}

#[tokio::test]
async fn a_refusal_takes_the_place_of_a_call() {
    let refused = WhenReady::<Tool, _>::refused(Overloaded.into());
    assert_eq!(code_of(refused.await), "OVERLOADED");
}

#[test]
fn a_reply_and_its_call_share_their_mark() {
    let call = Call::new(());
    assert!(!call.carry_mark(Reply::new(())).is_untrusted());
    assert!(call.carry_mark(Reply::new(()).untrusted()).is_untrusted());
    assert!(call.is_untrusted() && call.carry_mark(Reply::new(())).is_untrusted());
}

#[test]
fn an_envelope_marks_its_reply_or_its_error() {
    for result in [Ok(Reply::new(json!(1))), Err(Error::not_found("No mail."))] {
        let is_marked = |envelope: &Envelope| envelope.result().map_or_else(Error::is_untrusted, Reply::is_untrusted);
        let envelope = Envelope::from(result);
        assert!(!is_marked(&envelope));
        assert!(is_marked(&envelope.untrusted()));
    }
}

#[test]
fn the_model_is_told_that_a_result_is_an_earlier_calls() {
    let reply = Reply::new(json!(1));
    let (fresh, earlier) = (envelope(Ok(reply.clone())), envelope(Ok(reply.clone().earlier())));
    assert!(!reply.is_earlier() && reply.earlier().is_earlier());
    assert!(fresh != earlier && fresh["data"] == earlier["data"], "{earlier}");
}

#[tokio::test(start_paused = true)]
async fn a_relay_shows_each_event_and_passes_it_on() {
    let (call, mut reader) = Call::new(()).with_events();
    let (work, mut relay) = call.detach();
    work.report_progress(Progress::new(1)).await;
    let mut shown = 0;
    timeout(secs(1), relay.forward(|_| shown += 1)).await.expect_err("the work has not ended");
    assert_eq!(shown, 1);
    assert!(matches!(reader.next().await, Some(Event::Progress { .. })));
}

#[test]
fn a_write_that_goes_another_way_can_be_noted() {
    let (call, before) = (Call::new(()).with_caller("writes its own sql"), Moment::now());
    call.note_write();
    assert!(call.caller_has_written_since(before));
}

#[test]
fn an_idempotent_write_that_a_backup_may_have_made_is_in_doubt() {
    let call = Call::new(());
    let backup = call.begin_backup().unwrap();
    let standing = |state: WriteState| (state.may_have_written(), state.is_in_doubt());
    assert_eq!(standing(call.write_state()), (false, false));
    backup.begin_write(Some(Idempotent)).unwrap().end(Err::<(), _>(Timeout.into())).unwrap_err();
    assert_eq!((standing(backup.write_state()), standing(call.write_state())), ((true, false), (true, true)));
    assert_eq!(code_of(call.begin_backup()), "OUTCOME_UNKNOWN");
}

#[tokio::test]
async fn only_a_delegated_write_takes_a_tools_word_that_nothing_was_written() {
    let tool = Upstream::new([Act::Fail(Error::from(Transient).nothing_written())]).tool(Writes);
    for (is_delegated, ending) in [(true, "TRANSIENT"), (false, "OUTCOME_UNKNOWN")] {
        let (arguments, context) = call(0).into_parts();
        let write = context.begin_write(None).unwrap();
        let write = if is_delegated { write.delegated() } else { write };
        let result = tool.clone().oneshot(Call::from_parts(arguments, write.context().clone())).await;
        assert_eq!(code_of(write.end(result)), ending);
    }
}

#[tokio::test]
async fn no_write_starts_under_a_hold_that_was_closed() {
    let (hold, later) = (Call::new(()).hold(), Instant::now() + secs(60));
    hold.allow(later, later);
    hold.context().begin_write(None).unwrap().withdraw();
    hold.close();
    hold.allow(later, later);
    assert_eq!(code_of(hold.context().begin_write(None)), "OVERLOADED");
}

#[test]
fn no_write_starts_in_a_race_that_was_closed() {
    let race = Race::new();
    let (attempt, entrant) = race.enter(Call::new(()));
    race.close();
    assert_eq!(code_of(attempt.child(()).begin_write(None)), "NOT_RUN");
    assert!(!entrant.win());
}

#[tokio::test]
async fn the_records_beneath_other_layers_are_found() {
    let spotting_repeats = layer_fn(|inner: Inner| {
        let keepers = RecordKeepers::within(&inner);
        service_fn(move |call: Call| {
            let (keepers, inner) = (keepers.clone(), inner.clone());
            async move {
                if keepers.have_record(&call).await {
                    Ok(Reply::new(json!("repeat")))
                } else {
                    inner.oneshot(call).await
                }
            }
        })
    });
    let tool = Upstream::new([Act::Answer]).tool(Writes).layer(IdempotencyLayer::new()).layer(RetryLayer::new());
    let tool = tool.layer(spotting_repeats);
    for (key, data) in [("a", json!(1)), ("a", json!("repeat")), ("b", json!(2))] {
        let reply = send(&tool, call(0).with_caller("ada").with_idempotency_key(key)).await;
        assert_eq!(reply.unwrap().into_data(), data);
    }
}
