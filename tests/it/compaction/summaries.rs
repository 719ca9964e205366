//! The model that summarises, and the list of writes that does not depend on it.

use serde_json::json;
use tower_toolcall::{
    ErrorKind, Event,
    agent::{Budget, Stop},
    layer::idempotency::Settlement,
    model::Finish,
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::*;

#[tokio::test]
async fn a_summary_counts_in_the_usage_and_is_not_streamed() {
    let model = Windowed::new(LIMIT, script().turn(costing("Hello there.", 5)));
    let mut run = model.limited(&Bank::default()).max_turns(1).run("Hi.").continuing(small_talk(8)).stream();
    let mut shown = String::new();
    while let Some(event) = run.next().await {
        match event {
            Event::Text(text) => shown += &text,
            Event::TextDiscarded(text) => panic!("{text}"),
            _ => {}
        }
    }
    assert_eq!((&*shown, model.summarised().len()), ("Hello there.", 1));
    assert_eq!(run.finish().await.unwrap().usage().total(), 705);
}

#[tokio::test]
async fn summaries_stop_when_the_budget_is_spent_and_those_that_were_paid_for_are_kept() {
    let model = Windowed::new(LIMIT, script());
    let agent = model.limited(&Bank::default()).budget(Budget::tokens(2000));
    let error = agent.run("Hi.").continuing(small_talk(60)).await.unwrap_err();
    assert!(matches!(error.stop(), Stop::TokenLimit));
    assert_eq!((error.usage().total(), compactions(error.conversation()).len()), (2100, 3));
}

#[tokio::test]
async fn a_summary_that_fails_or_is_not_whole_loses_nothing() {
    let unfinished = |finish| {
        let mut turn = costing("The customer", 9);
        turn.finish = finish;
        script().turn(turn)
    };
    let failures = [
        (script().fail(ErrorKind::Transient), 0),
        (unfinished(Finish::CutOff), 9),
        (unfinished(Finish::Refused), 9),
        (script().turn(costing(" ", 9)), 9),
        (script().turn(costing(&prose("", 9000), 9)).turn(costing(&prose("", 8000), 9)), 18),
    ];
    for (summariser, tokens) in failures {
        let (model, summariser) = (Windowed::new(LIMIT, script().say("Hello.")), summariser.say("They talked."));
        let agent = model.limited(&Bank::default()).summarise_with(summariser.clone());
        let error = agent.run("Hi.").continuing(small_talk(8)).await.unwrap_err();
        assert!(matches!(error.stop(), Stop::Failed(_)) && compactions(error.conversation()).is_empty());
        assert_eq!(error.usage().total(), tokens);

        agent.resume(error.into_conversation()).await.unwrap();
        assert_eq!(last_prompt(&summariser), text_of(&summariser.prompts()[0]));
        assert!(model.last().contains("They talked.") && model.summarised().is_empty());
    }
}

#[tokio::test]
async fn a_summary_that_is_too_long_is_sent_back_to_be_shortened() {
    let (model, summariser) = (
        Windowed::new(LIMIT, script().say("Hello.")),
        ScriptedModel::saying([&prose("Wordy", 4000), "<think>Shorter?</think>Brief."]),
    );
    let agent = model.limited(&Bank::default()).summarise_with(summariser.clone());
    agent.run("Hi.").continuing(small_talk(8)).await.unwrap();
    assert!(last_prompt(&summariser).contains("Wordy") && model.last().contains("them:\n\nBrief."));
}

#[tokio::test]
async fn a_summary_of_the_length_that_was_asked_for_is_taken_in_any_script() {
    for word in ["refunded ", "возвращено ", "已退款", "48151 "] {
        let summariser = script().react(move |prompt| {
            let words = words_after("at most ", prompt.instructions.as_deref().unwrap())[0].parse().unwrap();
            Ok(costing(&word.repeat(words), 0))
        });
        let model = Windowed::new(LIMIT, script().say("Hello."));
        let agent = model.limited(&Bank::default()).summarise_with(summariser);
        agent.run("Hi.").continuing(small_talk(8)).await.unwrap();
        assert!(model.last().contains(word));
    }
}

#[tokio::test]
async fn a_run_goes_on_without_its_summary_if_dropping_results_is_enough() {
    let lists = (16..19).fold(script(), |script, rows| script.call("list", order(rows)));
    let (model, summariser) = (Windowed::new(LIMIT, lists.say("Done.")), script());
    let agent = model.limited(&Bank::default()).summarise_with(summariser.clone());
    let answer = agent.run("List them.").continuing(small_talk(3)).await.unwrap();
    assert_eq!((summariser.prompts().len(), model.refused()), (1, 0));
    assert!(compactions(answer.conversation())[0].summary.is_none() && model.last().contains("Question 0"));
}

#[tokio::test]
async fn the_list_of_writes_gives_up_old_ones_that_were_made_and_never_one_that_waits_or_is_in_doubt() {
    let script = script().call("note", order(13)).call("refund", order(7));
    let script = (100..160).fold(script, |script, at| script.call("note", order(at)).call("look", order(at)));
    let (model, store) = (Windowed::new(LIMIT, script.say("Done.")), store());
    let chat = chat(&model.limited(&Bank::default()).max_turns(200), &store);
    waits(&chat, chat.run("Note 13, and refund 7.")).await;
    let answer = chat.run("Now note the others.").await.unwrap();

    let writes = compactions(answer.conversation()).pop().unwrap().writes.clone().unwrap();
    assert!(model.last().contains(&writes) && model.refused() == 0);
    assert!(writes.contains("\n- note {\"order\":13} may or may not have taken effect"), "{writes}");
    assert!(writes.contains("\n- refund {\"order\":7} waits for a person's approval"));
    assert!(writes.contains("Earlier writes were made too") && writes.contains("} was made, and gave {\"success\""));
    assert!(!writes.contains("{\"order\":100}") && !writes.contains("look"));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_settled_is_listed_as_it_turned_out() {
    for (settlement, listed) in [(Settlement::Happened(json!("Noted.")), 1), (Settlement::DidNotHappen, 0)] {
        let script = script().call("note", order(13)).say(prose("Unsure.", 12_000)).say("Hello.");
        let (model, store) = (Windowed::new(LIMIT, script), store());
        let chat = chat(&model.limited(&Bank::default()), &store);
        chat.run("Note 13.").await.unwrap();
        tokio::time::sleep(secs(60)).await;
        chat.settle(&chat.unknown_writes().await.unwrap()[0].id, "support/7", settlement).await.unwrap();
        chat.run("Hi.").await.unwrap();
        assert!(model.last().contains(GIST) && !model.last().contains("may or may not"));
        assert_eq!(model.last().matches("- note {\"order\":13} was made").count(), listed);
    }
}

#[tokio::test]
async fn a_layer_that_rewrites_a_stored_summary_stops_the_run() {
    use tower_toolcall::{
        Call,
        conversation::MemoryStore,
        model::{Conversation, Entry},
    };

    let redacting = tower::util::MapRequestLayer::new(|call: Call<Conversation>| {
        let redact = |mut entry: Entry| {
            if let Entry::Compacted(compacted) = &mut entry {
                compacted.summary = Some("Redacted.".into());
            }
            entry
        };
        call.map(|conversation| conversation.entries().iter().cloned().map(redact).collect::<Conversation>())
    });
    let model = Windowed::new(LIMIT, (0..20).fold(script(), |model, _| model.say(prose("", 2000))));
    let chat = model.limited(&Bank::default()).layer(redacting).conversation(&MemoryStore::new(), "ada", "long");
    while compactions(chat.run("Go on.").await.unwrap().conversation()).is_empty() {}
    let error = chat.run("And now?").await.unwrap_err();
    assert_eq!(crate::approval::fixture::kind_of(&error), ErrorKind::Misconfigured);
}
