//! A server on a stream that stops answering. That nothing is left behind is measured in the MCP crate's own tests.

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower_toolcall::{ErrorKind, Tools};

use super::rogue::*;
use crate::support::secs;

async fn connect(rogue: &Rogue, timeout: u64) -> Tools {
    rogue.on_a_stream().connect().await.unwrap().tools.map(|tool| tool.timeout(secs(timeout)))
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_or_floods_is_replaced_within_a_minute() {
    for (floods, timeout, is_stateless) in [(false, 1, false), (false, 30, true), (true, 1, false), (true, 30, false)] {
        let misbehave = move || if floods { Do::Flood } else { Do::Freeze };
        let rogue = Rogue::new(move |state, _| if state.connections == 1 { misbehave() } else { say("ok") });
        rogue.state().is_stateless = is_stateless;
        let (tools, start) = (connect(&rogue, timeout).await, Instant::now());
        assert_eq!(ask(&tools, "t").await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        tokio::time::sleep_until(start + secs(59)).await;
        assert_eq!(ask(&tools, "t").await.unwrap(), "ok");
        assert_eq!(rogue.state().connections, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_answers_probes_is_kept_though_a_tool_hangs() {
    for is_stateless in [false, true] {
        let rogue = Rogue::new(|state, _| if state.calls.len() == 1 { Do::Ignore } else { say("ok") });
        rogue.state().is_stateless = is_stateless;
        let tools = connect(&rogue, 300).await;
        assert_eq!(ask(&tools, "t").await.unwrap_err().cause_kind(), ErrorKind::Timeout);
        sleep(secs(300)).await;
        assert_eq!(ask(&tools, "t").await.unwrap(), "ok");
        assert_eq!(rogue.state().connections, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_call_keeps_its_silent_server_while_others_get_a_new_one() {
    let rogue = Rogue::new(|state, _| if state.connections == 1 { Do::Freeze } else { say("ok") });
    let (tools, start) = (connect(&rogue, 600).await, Instant::now());
    let later = async {
        sleep(secs(59)).await;
        ask(&tools, "t").await.unwrap();
        assert_eq!(start.elapsed(), secs(59));
    };
    let (long, ()) = tokio::join!(ask(&tools, "t"), later);
    assert_eq!((long.unwrap_err().cause_kind(), start.elapsed()), (ErrorKind::Timeout, secs(600)));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_waits_behind_a_full_pipe_is_not_in_doubt() {
    for timeout in [1, 600] {
        let rogue = Rogue::new(|_, _| Do::Freeze);
        let tools = connect(&rogue, timeout).await;
        let large =
            || async { tools.invoke::<Value>("t", json!({"text": "x".repeat(100_000)})).await.unwrap_err().kind() };
        let kinds = tokio::join!(large(), large(), large());
        assert_eq!(kinds, (ErrorKind::OutcomeUnknown, ErrorKind::OutcomeUnknown, ErrorKind::Timeout));
    }
}
