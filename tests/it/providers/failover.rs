//! One API takes over from another, in a conversation with images, PDFs, parallel calls and a summary.

use serde_json::{Value, json};
use tower::Layer;
use tower_toolcall::{
    Agent, Call, Definition, Effect, Error, ErrorKind, Reply, Tool, Tools,
    conversation::MemoryStore,
    layer::FallbackLayer,
    message::{Attachment, UserMessage},
    model::Entry,
};
use tower_toolcall_test::{Fault, FaultLayer, ScriptedModel};

use super::{
    APIS, modes,
    replies::{Say, says},
    server::{Server, signature},
};
use crate::support::round_trip;

/// An image and a PDF that no other `owner` has.
fn media(owner: &str) -> [Attachment; 2] {
    let file = |start: &[u8]| [start, owner.as_bytes()].concat();
    [Attachment::new("image/png", file(b"\x89PNG\r\n\x1a\n")), Attachment::new("application/pdf", file(b"%PDF-1.7"))]
}

pub fn message() -> UserMessage {
    media("user").into_iter().fold(UserMessage::new("Compare these."), UserMessage::with_attachment)
}

/// One function, whose result has the media of its `subject`. Gemini refuses its name, and its data as JSON.
pub fn camera() -> Tools {
    let schema = json!({"type": "object", "properties": {"subject": {"type": "string"}}, "required": ["subject"]});
    let shoot = tower::service_fn(|call: Call| async move {
        let media = media(call.input().as_value().unwrap()["subject"].as_str().unwrap());
        Ok::<_, Error>(media.into_iter().fold(Reply::new(json!({"$ref": "#/shot"})), Reply::with_attachment))
    });
    Tools::new().tool(Tool::new(Definition::new("3d_shot", "Shoots.", schema).with_effect(Effect::ReadOnly), shoot))
}

pub fn shoots(subjects: [&str; 2]) -> Say {
    let call = |say: Say, subject| say.calling(subject, "3d_shot", &json!({"subject": subject}).to_string());
    subjects.into_iter().fold(says("Shooting."), call)
}

/// Each is there once, and as nothing but data: a value of its own, or the end of a data URL.
#[track_caller]
fn assert_sent(body: &Value, owners: &[&str]) {
    let body = body.to_string();
    for data in owners.iter().flat_map(|owner| media(owner)).map(|media| media.to_base64()) {
        let as_data = ["\"data\":\"", ";base64,"].map(|lead| body.matches(&format!("{lead}{data}\"")).count());
        assert_eq!((body.matches(&data).count(), as_data.iter().sum::<usize>()), (1, 1), "{data} in {body}");
    }
}

#[tokio::test]
async fn every_api_takes_over_from_every_other_and_hands_back_also_after_storage() {
    const SUMMARY: &str = "Earlier, the old door was photographed.";
    for ((from, streaming), to) in modes().flat_map(|mode| APIS.map(|to| (mode, to))) {
        let case = format!("{from:?} to {to:?}, streaming {streaming}");
        // A server is overloaded once its script has run out.
        let first = Server::start(from, [shoots(["old1", "old2"]), says("A door."), shoots(["aaa", "bbb"])]).await;
        let second =
            Server::start(to, [shoots(["ccc", "ddd"]), says("Alike.")].into_iter().chain(vec![says("Yes."); 3])).await;
        let model = FallbackLayer::service(second.client().streaming(streaming));
        let agent = Agent::new(model.layer(first.client().streaming(streaming)), camera()).instructions("Be brief.");
        let mut earlier = agent.run("Shoot the old door.").await.expect(&case).into_conversation();
        earlier.push(Entry::Summary(SUMMARY.into()));

        let answer = agent.run(message()).continuing(earlier).await.expect(&case);

        assert_eq!(answer.text(), "Alike.", "{case}");
        let taken_over = &second.bodies().await[0];
        assert_sent(taken_over, &["user", "aaa", "bbb"]);
        let text = taken_over.to_string();
        assert!(text.contains(SUMMARY) && !text.contains("old1") && !text.contains("signed-"), "{case}: {text}");

        // Storage changes nothing that either is sent, and the first would take the conversation back.
        let mut sent = Vec::new();
        let chat = agent.conversation(&MemoryStore::new(), "ada", "doors");
        chat.import(answer.conversation().clone()).await.unwrap();
        let continued = [answer.conversation().clone(), round_trip(answer.conversation())];
        for run in
            continued.map(|earlier| agent.run("Sure?").continuing(earlier)).into_iter().chain([chat.run("Sure?")])
        {
            assert_eq!(run.await.expect(&case).text(), "Yes.");
            sent.push([first.last_body().await, second.last_body().await]);
        }
        assert_eq!(first.complaint(&sent[0][0]).await, None, "{case}");
        assert_eq!([&sent[0]; 2], [&sent[1], &sent[2]], "{case}");
        for (body, own) in sent[1].iter().zip([signature(from, 2), signature(to, 0)]) {
            assert_sent(body, &["user", "aaa", "bbb", "ccc", "ddd"]);
            assert!(body.to_string().contains(&own) && body.to_string().contains(SUMMARY), "{case}: {body}");
        }
    }
}

#[tokio::test]
async fn every_api_takes_over_a_conversation_that_its_agent_has_compacted() {
    for (from, to) in APIS.into_iter().flat_map(|from| APIS.map(|to| (from, to))) {
        let long = says(&"A door. ".repeat(20_000));
        let first = Server::start(from, [shoots(["old1", "old2"]), long, shoots(["aaa", "bbb"])]).await;
        let second = Server::start(to, [says("Alike.")]).await;
        let overflow = FaultLayer::script([Fault::none(), Fault::none(), Fault::error(ErrorKind::ContextOverflow)]);
        let model = overflow.layer(FallbackLayer::service(second.client()).layer(first.client()));
        let agent = Agent::new(model, camera()).summarise_with(ScriptedModel::saying(["It was a red door."; 9]));
        let earlier = agent.run("Shoot the old door.").await.unwrap().into_conversation();

        let answer = agent.run(message()).continuing(round_trip(&earlier)).await;

        assert_eq!(answer.unwrap_or_else(|error| panic!("{from:?} to {to:?}: {error:?}")).text(), "Alike.");
        let taken_over = second.last_body().await;
        assert_sent(&taken_over, &["user", "aaa", "bbb"]);
        assert!(taken_over.to_string().contains("a red door") && !taken_over.to_string().contains("A door. A door."));
    }
}
