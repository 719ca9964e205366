use std::{
    future::{IntoFuture, pending},
    sync::{Arc, Mutex},
};

use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;
use tower_toolcall::{
    Agent, Effect, Error, Tools,
    agent::{Planner, Run, Stop},
    model::{Conversation, Entry, Finish, Turn},
    plan::ToolCall,
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::{Shop, asking, assert_paired, call, codes, refund_plan};
use crate::support::{Act, Upstream, ms, secs};

/// Keeps each entry as a line of JSON, which takes 2 ms.
#[derive(Clone, Default)]
struct Store(Arc<Mutex<Vec<String>>>);

impl Store {
    fn saving(&self, run: Run) -> Run {
        let store = self.clone();
        run.save_with(move |entry| {
            let store = store.clone();
            async move {
                sleep(ms(2)).await;
                serde_json::to_string(&entry).map(|line| store.0.lock().unwrap().push(line))
            }
        })
    }

    fn load(&self) -> Conversation {
        self.0.lock().unwrap().iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn busy(shop: &Shop) -> Agent {
    let turns = [asking(&[("refund", 1), ("look", 1), ("refund", 2)]), asking(&[("refund", 3)]), Turn::text("Done.")];
    Agent::new(ScriptedModel::from_iter(turns), shop.tools())
}

#[tokio::test(start_paused = true)]
async fn a_write_starts_only_after_its_entry_is_saved() {
    let (shop, store) = (Shop::default(), Store::default());
    let run = tokio::spawn(store.saving(busy(&shop).run("Go")).into_future());
    while !run.is_finished() {
        let saved = store.load().entries().iter().filter(|entry| matches!(entry, Entry::WriteStarted(_))).count();
        assert!(shop.started().iter().filter(|line| line.starts_with("refund")).count() <= saved);
        sleep(ms(1)).await;
    }
    let answer = run.await.unwrap().unwrap();
    assert_eq!(serde_json::json!(answer.conversation().entries()), serde_json::json!(store.load().entries()));
}

#[tokio::test(start_paused = true)]
async fn whenever_a_run_is_dropped_or_cancelled_each_call_is_saved_with_what_became_of_it() {
    for (at, is_dropped) in (0..50).flat_map(|at| [(at, true), (at, false)]) {
        let (shop, store) = (Shop::default(), Store::default());
        let run = store.saving(busy(&shop).run("Go"));
        if is_dropped {
            let _ = timeout(ms(at), run).await;
        } else if let Err(error) = run.cancel_on(sleep(ms(at))).await {
            assert!(matches!(error.stop(), Stop::Cancelled), "{error:?}");
        }
        sleep(secs(1)).await;
        let saved = store.load();
        assert_paired(&saved);
        let refunds = codes(saved.results().filter(|result| result.name == "refund"));
        let started = shop.started().iter().filter(|line| line.starts_with("refund")).count();
        assert_eq!(refunds.iter().filter(|code| **code == "OK").count(), started, "at {at} ms");
        assert!(refunds.iter().all(|code| ["OK", "NOT_RUN"].contains(code)), "at {at} ms: {refunds:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_until_a_dropped_run_has_saved_its_write() {
    let (tools, store) = (Shop::default().tools(), Store::default());
    let agent = Agent::new(ScriptedModel::from_iter([asking(&[("refund", 1)])]), tools.clone());
    timeout(ms(10), store.saving(agent.run("Go"))).await.unwrap_err();
    tools.writes_finished().await;
    assert_eq!(codes(store.load().results()), ["OK"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_fails_panics_or_hangs_stops_the_run_at_any_entry() {
    for (act, fails_at) in
        (0..13).flat_map(|at| [Act::Fail(Error::rejected("full")), Act::Panic, Act::Hang].map(|act| (act, at)))
    {
        let (shop, hook) = (Shop::default(), Upstream::new(vec![Act::Answer; fails_at].into_iter().chain([act])));
        let upstream = hook.clone();
        let run = busy(&shop).run("Go").save_with(move |_| {
            let saving = upstream.clone().play();
            async { saving.await.map(drop).map_err(BoxError::from) }
        });
        let error = run.await.unwrap_err();
        assert!(matches!(error.stop(), Stop::NotSaved(_)), "{error:?}");
        assert_paired(error.conversation());
        assert_eq!(hook.runs(), fails_at + 1);
        let saved = &error.conversation().entries()[..fails_at];
        let saved_starts = saved.iter().filter(|entry| matches!(entry, Entry::WriteStarted(_))).count();
        let started = shop.started().iter().filter(|line| line.starts_with("refund")).count();
        let refunds = codes(error.conversation().results().filter(|result| result.name == "refund"));
        assert!(started <= saved_starts && (started == 3) == (fails_at > 9), "{started} at entry {fails_at}");
        assert_eq!(refunds.iter().filter(|code| **code != "NOT_RUN").count(), started);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_a_finished_write_is_kept_and_nothing_is_run_again() {
    let (shop, store, slow) = (Shop::default(), Store::default(), Upstream::new([Act::Hang]));
    let tools = shop.tools().tool(slow.tool(Effect::ReadOnly));
    let turn = Turn::calls([call("a", "refund", 1), ToolCall::new("b", "probe", "{}"), call("c", "refund", 2)]);
    let agent = Agent::new(ScriptedModel::from_iter([turn, Turn::text("Done.")]), tools);
    let mut run = store.saving(agent.run("Go")).into_future();
    timeout(ms(19), &mut run).await.unwrap_err();

    let answer = agent.resume(store.load()).await.unwrap();
    assert_eq!(codes(answer.conversation().results()), ["OK", "NOT_RUN", "OUTCOME_UNKNOWN"]);
    assert_eq!((shop.started(), slow.runs()), (vec!["refund 1".into(), "refund 2".into()], 1));
}

#[tokio::test]
async fn resuming_a_run_that_had_answered_gives_that_answer() {
    let model = ScriptedModel::from_iter([Turn::text("[1]")]);
    let agent = Agent::new(model.clone(), Tools::new());
    let said = agent.run("Go").await.unwrap().into_conversation();
    assert_eq!(agent.resume(said).typed::<Vec<u8>>().await.unwrap().into_value(), [1]);
    assert_eq!(model.prompts().len(), 1);
}

#[tokio::test]
async fn resuming_a_reply_that_was_cut_off_asks_for_another() {
    let mut cut = Turn::text("It wi");
    cut.finish = Finish::CutOff;
    let model = ScriptedModel::from_iter([cut, Turn::text("It will rain.")]);
    let agent = Agent::new(model.clone(), Tools::new());
    let said = agent.run("Go").await.unwrap_err().into_conversation();
    assert_eq!(agent.resume(said).await.unwrap().text(), "It will rain.");
    assert!(matches!(model.prompts()[1].conversation.entries(), [.., Entry::Feedback(_)]));
}

#[tokio::test]
async fn a_plan_that_was_saved_without_its_results_is_said_to_have_maybe_run() {
    let crashed = Conversation::from_iter([Entry::User("Go".into()), Entry::Model(refund_plan())]);
    let agent = || Agent::new(ScriptedModel::from_iter([Turn::text("Let me check.")]), Shop::default().tools());
    let planner = Planner::new(agent()).simple_when(|_| true);
    for run in [agent().resume(crashed.clone()), planner.run("Well?").continuing(crashed)] {
        let answer = run.await.unwrap();
        let added = &answer.conversation().entries()[2..4];
        assert!(matches!(added, [Entry::Unsettled(_), Entry::Feedback(note)] if note.contains("may have")));
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_does_not_wait_for_a_rule_on_the_answer() {
    let (agent, start) = (Agent::new(ScriptedModel::from_iter([Turn::text("[1]")]), Tools::new()), Instant::now());
    let run = agent.run("Go").typed::<Vec<u8>>().check(|_, _| pending::<Result<(), Error>>());
    assert!(matches!(run.cancel_on(sleep(ms(3))).await.unwrap_err().stop(), Stop::Cancelled));
    assert_eq!(start.elapsed(), ms(3));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_plan_is_not_reported_as_breaking_a_rule() {
    let agent = Agent::new(ScriptedModel::from_iter([refund_plan()]), Shop::default().tools());
    let planner = Planner::new(agent).plans_only().max_plans(1).check_results(|_, _| Err(Error::rejected("too few")));
    let error = planner.run("Go").cancel_on(sleep(ms(2))).await.unwrap_err();
    assert!(matches!(error.stop(), Stop::Cancelled), "{error:?}");
}
