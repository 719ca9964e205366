//! What is given up, and in which order, to keep within a limit.

use serde_json::json;
use tower_toolcall::{
    Agent, ErrorKind, Reply, Tools,
    message::{Attachment, UserMessage},
    model::{Conversation, Message, Prompt, Turn},
    plan::ToolCall,
};

use super::fixture::*;

#[tokio::test]
async fn old_results_are_dropped_before_any_turn_is_summarised() {
    let script = (14..19).fold(script(), |script, rows| script.call("list", order(rows))).say("Done.");
    let model = Windowed::new(LIMIT, script);
    let answer = model.limited(&Bank::default()).run("List them.").await.unwrap();

    assert_eq!((model.refused(), model.summarised().len(), compactions(answer.conversation()).len()), (0, 0, 1));
    let sent = model.script.prompts().pop().unwrap().conversation;
    let sent: Vec<_> = sent.results().map(|result| result.text()).collect();
    assert!(sent.len() == 5 && sent[0].contains("left out to save room") && sent[4].contains("\"row\":17"));
    assert!(answer.conversation().results().all(|result| result.text().contains("\"row\":9")));
}

#[tokio::test]
async fn a_summary_stands_for_old_turns_and_the_request_stays_as_it_was() {
    let request = prose("Look at all of them,", 900);
    let looks = (0..40).fold(script(), |script, at| script.call("look", json!({"order": at, "memo": prose("", 150)})));
    let model = Windowed::new(LIMIT, looks.say("Done."));
    let answer = model.limited(&Bank::default()).run(&request).await.unwrap();

    assert_eq!(model.refused(), 0);
    assert!(model.script.prompts().iter().all(|prompt| text_of(prompt).matches(&request).count() == 1));
    assert!(model.last().contains(GIST) && model.last().contains("\"order\":39}"));
    assert!(!model.last().contains("\"order\":0}") && model.summarised()[0].contains("\"order\":0}"));
    assert!(model.summarised()[1].contains(GIST));
    assert_eq!(answer.conversation().messages().len(), 42);
}

#[tokio::test]
async fn the_results_of_one_turn_are_cut_to_fit_together() {
    let model = Windowed::new(LIMIT, script().calls((14..20).map(|rows| ("list", order(rows)))).say("Done."));
    model.limited(&Bank::default()).run("List them.").await.unwrap();
    assert_eq!(model.refused(), 0);
    assert_eq!([r#"{\"row\":0,"#, "call read_result with ref"].map(|text| model.last().matches(text).count()), [6, 6]);
}

#[tokio::test]
async fn a_turn_that_is_too_long_by_itself_is_summarised_with_its_results() {
    let model =
        Windowed::new(LIMIT, script().call("note", json!({"order": 1, "memo": prose("", 30_000)})).say("Done."));
    model.limited(&Bank::default()).run("Note it.").await.unwrap();
    assert_eq!((model.refused(), model.summarised().len()), (0, 1));
    assert!(model.last().contains("- note {") && model.last().ends_with("Note it.\n"));
}

#[tokio::test]
async fn a_backlog_of_many_limits_is_summarised_in_steps_that_each_fit_and_skip_nothing() {
    let model = Windowed::new(LIMIT, script().say("Hello."));
    model.limited(&Bank::default()).run("Hi.").continuing(small_talk(60)).await.unwrap();
    assert!(model.refused() == 0 && model.summarised().len() > 5);
    let read = words_after("Question ", &(model.summarised().concat() + &model.last()));
    assert_eq!(read, (0..60).map(|at| at.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn old_attachments_are_dropped_and_those_of_the_request_are_not() {
    let photo = |name: &str| Attachment::new("image/png", name.as_bytes()).named(name);
    let tools = Tools::new().tool(constant("chart", Reply::new(json!("Drawn.")).with_attachment(photo("chart"))));
    let model = script().call("chart", "{}").say("Here.").react(|prompt| {
        let read = json!({"ref": first_ref(prompt)}).to_string();
        Ok(Turn::calls([ToolCall::new("again", "read_result", read)]))
    });
    let agent = Agent::new(model.clone().say("Alike."), tools).context_limit(6000);
    let earlier = agent.run(UserMessage::new("Draw this.").with_attachment(photo("old"))).await.unwrap();
    let message = UserMessage::new("And this?").with_attachment(photo("new"));
    agent.run(message).continuing(earlier.into_conversation()).await.unwrap();

    let attached = |prompt: &Prompt| {
        let attachments = prompt.conversation.messages().into_iter().flat_map(|message| match message {
            Message::User(message) => message.attachments().cloned().collect::<Vec<_>>(),
            Message::Model(_, results) => results.iter().flat_map(|result| result.attachments()).collect(),
        });
        attachments.map(|attachment| attachment.name().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(model.prompts().iter().map(attached).collect::<Vec<_>>(), ["old", "old chart", "new", "new chart"]);
    assert!(last_prompt(&model).contains("[Left out to save room: \"old\""));
}

#[tokio::test]
async fn the_providers_count_decides_when_it_is_time() {
    for (counted, summaries) in [(1500, 0), (LIMIT, 1)] {
        let model = Windowed::new(LIMIT, script().turn(costing("Yes.", counted)).say("Bye."));
        let agent = model.limited(&Bank::default());
        let earlier = agent.run("Hi.").continuing(small_talk(3)).await.unwrap().into_conversation();
        agent.run("Bye.").continuing(earlier).await.unwrap();
        assert_eq!(model.summarised().len().min(1), summaries);
    }
}

#[tokio::test]
async fn the_limit_is_on_what_is_left_after_shortening() {
    let model = Windowed::new(LIMIT, script().say("Hello."));
    let agent = model.limited(&Bank::default()).shorten(|said| said.last_turns(2));
    let answer = agent.run("Hi.").continuing(small_talk(60)).await.unwrap();
    assert!(compactions(answer.conversation()).is_empty());
    assert_eq!(words_after("Question ", &model.last()), ["58", "59"]);
}

#[tokio::test]
async fn the_last_turns_of_a_compacted_conversation_can_be_continued() {
    let looks = (0..30).fold(script(), |script, at| script.call("look", json!({"order": at, "memo": prose("", 150)})));
    let bank = Bank::default();
    let whole = Windowed::new(LIMIT, looks.say("Done.")).limited(&bank).run("Look.").await.unwrap().into_conversation();
    for turns in 0..30 {
        let model = Windowed::new(LIMIT, script().say("Bye."));
        let kept: Conversation = serde_json::from_value(json!(whole.last_turns(turns))).unwrap();
        model.limited(&bank).run("Thanks.").continuing(kept).await.unwrap();
        assert!(model.last().ends_with("Thanks.\n") && model.refused() == 0);
    }
}

#[tokio::test]
async fn instructions_that_leave_no_room_fail_before_any_request() {
    let model = Windowed::new(LIMIT, script());
    let error = model.limited(&Bank::default()).instructions(prose("", 20_000)).run("Hi.").await.unwrap_err();
    assert_eq!((kind_of(&error), model.refused()), (ErrorKind::ContextOverflow, 0));
    assert!(error.to_string().contains("The instructions and functions are too long for the limit of 4000 tokens"));
    assert!(compactions(error.conversation()).is_empty());
}
