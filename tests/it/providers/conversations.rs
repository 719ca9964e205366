//! Whole conversations, each of whose requests has to pass the server's rules.

use serde_json::{Value, json};
use tower::ServiceBuilder;
use tower_toolcall::{
    Agent, Tools,
    agent::Stop,
    layer::{FallbackLayer, RetryLayer},
    model::{Conversation, Usage},
};

use super::{
    APIS, Anthropic, Api, Chat, Crm, FIND, Gemini, Responses, modes,
    replies::{Say, THOUGHT, finds, says},
    rules::output_schema,
    server::{Server, signature},
};
use crate::support::ms;

/// Runs `first` and then an answer. Gives the function's runs, the transcript and the last request.
async fn after(api: Api, streaming: bool, first: Say) -> (Value, Conversation, String) {
    let (server, crm) = (Server::start(api, [first, says("Done.")]).await, Crm::default());
    let answer = Agent::new(server.client().streaming(streaming), crm.tools()).run("Go.").await;
    let answer = answer.unwrap_or_else(|error| panic!("{api:?}, streaming {streaming}: {error:?}"));
    (crm.runs(), answer.into_conversation(), server.last_body().await.to_string())
}

#[tokio::test]
async fn three_turns_and_a_stored_sequel_keep_all_their_reasoning() {
    for (api, streaming) in modes() {
        let script =
            [finds("a", 1).calling("b", FIND, r#"{"id":2}"#), finds("c", 3), says("Found three."), says("Bye.")];
        let (server, crm) = (Server::start(api, script).await, Crm::default());
        let agent = Agent::new(server.client().streaming(streaming), crm.tools()).instructions("Be brief.");

        let answer = agent.run("Find them.").await.unwrap();
        let usage = Usage::new(30, 15).with_cache(if api == Anthropic { 21 } else { 0 }, 0);
        assert_eq!((answer.text(), answer.usage()), ("Found three.", usage));
        assert_eq!(crm.runs(), json!([{"id": 1}, {"id": 2}, {"id": 3}]));

        let stored = serde_json::from_str(&serde_json::to_string(answer.conversation()).unwrap()).unwrap();
        assert_eq!(agent.run("Thanks.").continuing(stored).await.unwrap().text(), "Bye.");
        let last = server.last_body().await;
        assert_eq!(server.was_streamed().await, streaming);
        let last = last.to_string();
        assert!((0..2).all(|turn| last.contains(&signature(api, turn))), "{last}");
        assert_eq!(last.matches(if api == Responses { "encrypted_content" } else { THOUGHT }).count(), 3, "{last}");
    }
}

#[tokio::test]
async fn another_provider_takes_over_in_mid_conversation_without_the_reasoning() {
    for ((from, streaming), to) in modes().flat_map(|mode| APIS.map(|to| (mode, to))) {
        // Each is legal for its maker alone.
        let id = if from == Chat { "functions.find:0".into() } else { "x".repeat(60) };
        let (first, second) =
            (Server::start(from, [finds(&id, 1)]).await, Server::start(to, [finds("b", 2), says("Done.")]).await);
        let model = ServiceBuilder::new()
            .layer(FallbackLayer::service(second.client().streaming(streaming)))
            .layer(RetryLayer::new().attempts(2).backoff(ms(1), ms(1)))
            .service(first.client().streaming(streaming));
        let crm = Crm::default();

        assert_eq!(Agent::new(model, crm.tools()).run("Go.").await.unwrap().text(), "Done.");

        assert_eq!(crm.runs(), json!([{"id": 1}, {"id": 2}]));
        let (first, second) = (first.bodies().await, second.bodies().await);
        assert_eq!((first.len(), second.len()), (5, 2));
        let taken_over = second[0].to_string();
        assert!(!taken_over.contains("signed-") && !taken_over.contains(THOUGHT), "{taken_over}");
        assert!(taken_over.contains("Looking"));
        assert!(
            second[1].to_string().contains(&signature(to, 0)) && first[4].to_string().contains(&signature(from, 0))
        );
        assert!(from == to || !first[4].to_string().contains(&signature(to, 0)));
    }
}

#[tokio::test]
async fn a_shortened_conversation_is_accepted() {
    for (api, streaming) in modes() {
        let server =
            Server::start(api, [finds("first", 1), finds("second", 2), finds("third", 3), says("Done.")]).await;
        let agent = Agent::new(server.client().streaming(streaming), Crm::default().tools());

        let answer = agent.shorten(|whole| whole.last_turns(2)).run("Go.").await.unwrap();

        assert_eq!(answer.conversation().calls().count(), 3);
        let last = server.last_body().await.to_string();
        assert_eq!(["Go.", "first", "second", "third"].map(|word| last.contains(word)), [true, false, true, true]);
        assert_eq!(last.contains(&signature(api, 2)), api != Anthropic);
    }
}

#[tokio::test]
async fn thinking_is_left_out_once_what_it_is_bound_to_has_changed() {
    let server = Server::start(Anthropic, vec![says("Hello."); 5]).await;
    let agent = Agent::new(server.client(), Crm::default().tools());
    let other_system = Agent::new(server.client().extra_body(json!({"system": "Be long."})), Crm::default().tools());
    let earlier = agent.run("Hi").await.unwrap().into_conversation();

    for (run, is_kept) in [
        (agent.run("More").instructions("Be brief."), false),
        (agent.run("More").tools(|_| false), false),
        (other_system.run("More"), false),
        (agent.run("More"), true),
    ] {
        run.continuing(earlier.clone()).await.unwrap();
        assert_eq!(server.last_body().await.to_string().contains(THOUGHT), is_kept);
    }
}

#[tokio::test]
async fn a_blank_message_is_accepted() {
    for api in APIS {
        let server = Server::start(api, [says("Yes?"), says("Still here.")]).await;
        let agent = Agent::new(server.client(), Tools::new());
        let earlier = agent.run("").await.unwrap().into_conversation();
        assert_eq!(agent.run(" ").continuing(earlier).await.unwrap().text(), "Still here.");
    }
}

#[tokio::test]
async fn reasoning_that_cannot_be_replayed_takes_its_items_ids_with_it() {
    let (_, _, last) = after(Responses, false, Say { is_hollow: true, ..finds("a", 1) }).await;
    assert!(last.contains("Looking") && last.contains("commentary") && !last.contains("signed-"), "{last}");
}

#[tokio::test]
async fn a_misspelt_name_is_replayed_legally_and_recorded_as_written() {
    for (api, streaming) in modes() {
        for (name, runs) in [
            ("crm.Find_User", json!([{}])),
            ("functions.crm-find_user", json!([{}])),
            ("multi_tool_use.parallel", json!([])),
        ] {
            let (ran, transcript, _) = after(api, streaming, says("").calling("a", name, "{}")).await;
            assert_eq!((ran, &*transcript.calls().next().unwrap().name), (runs, name));
        }
    }
}

#[tokio::test]
async fn repaired_arguments_are_replayed_as_received_with_their_signature() {
    for (api, streaming) in modes() {
        let (runs, _, last) = after(api, streaming, says("").calling("a", FIND, r#"{"id": "7"}"#)).await;
        assert_eq!(runs, json!([{"id": 7}]));
        let received = match api {
            Anthropic => r#""input":{"id":"7"}"#,
            Gemini => r#""args":{"id":"7"}"#,
            Chat | Responses => r#""arguments":"{\"id\": \"7\"}""#,
        };
        assert!(last.contains(received) && last.contains(&signature(api, 0)), "{last}");
    }
}

#[tokio::test]
async fn unreadable_arguments_are_refused_and_do_not_poison_the_next_request() {
    for (api, streaming) in modes() {
        for arguments in [r#"{"a":"#, "[1]"] {
            let (runs, transcript, last) = after(api, streaming, says("").calling("a", FIND, arguments)).await;
            assert_eq!((runs, &*transcript.calls().next().unwrap().arguments), (json!([]), arguments));
            assert!(last.contains("INVALID_ARGUMENTS"));
        }
    }
}

#[tokio::test]
async fn blank_arguments_are_an_empty_object() {
    for (api, streaming) in modes() {
        for arguments in ["", " ", "null"] {
            assert_eq!(after(api, streaming, says("").calling("a", FIND, arguments)).await.0, json!([{}]));
        }
    }
}

#[tokio::test]
async fn missing_and_repeated_ids_are_made_distinct() {
    for (api, streaming) in modes() {
        for id in ["", "c1"] {
            let (runs, transcript, _) = after(api, streaming, finds(id, 1).calling(id, FIND, r#"{"id":2}"#)).await;
            assert_eq!(runs, json!([{"id": 1}, {"id": 2}]));
            let ids: Vec<_> = transcript.calls().map(|call| &call.id).collect();
            assert_ne!(ids[0], ids[1]);
            assert!(transcript.results().map(|result| &result.id).eq(ids));
        }
    }
}

#[tokio::test]
async fn a_turn_that_is_cut_off_runs_nothing_and_can_be_continued() {
    for (api, streaming) in modes() {
        let cut_off = Say { is_cut_off: true, ..finds("a", 1).calling("b", FIND, r#"{"id":"#) };
        let (server, crm) = (Server::start(api, [cut_off, says("Sorry.")]).await, Crm::default());
        let agent = Agent::new(server.client().streaming(streaming), crm.tools());

        let error = agent.run("Go.").await.unwrap_err();

        assert!(matches!(error.stop(), Stop::CutOff), "{error:?}");
        assert_eq!(agent.run("Go on.").continuing(error.into_conversation()).await.unwrap().text(), "Sorry.");
        assert_eq!(crm.runs(), json!([]));
    }
}

#[tokio::test]
async fn a_typed_answer_uses_structured_output_and_is_still_checked() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Score {
        #[schemars(range(max = 10))]
        points: u32,
    }
    for (api, strict) in modes() {
        for has_tools in [false, true] {
            let server = Server::start(api, [says(r#"{"points": 11}"#), says(r#"{"points": 9}"#)]).await;
            let agent = Agent::new(server.client().strict(strict), Crm::default().tools());

            let answer = agent.run("Score it.").tools(|_| has_tools).typed::<Score>().await.unwrap();

            assert_eq!(answer.value().points, 9);
            let last = server.last_body().await;
            let expected = (strict && !(api == Chat && has_tools)).then(|| json!(["points"]));
            assert_eq!(output_schema(api, &last).map(|schema| schema["required"].clone()), expected);
        }
    }
}
