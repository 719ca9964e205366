//! What is particular to Gemini. The other files here test it beside the other APIs.

use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Call, Error,
    ErrorKind::*,
    message::{Attachment, UserMessage},
    model::{Client, Conversation, Effort, Entry, Finish, Prompt, ToolChoice, Turn, Usage},
    plan::ToolCall,
};

use super::{
    Crm, FIND, Gemini, ask,
    canned::{Canned, greeter, streamed, whole},
    failover::{camera, message, shoots},
    items,
    replies::says,
    server::Server,
    text,
};
use crate::support::ms;

fn event(parts: Value, reason: Option<&str>) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]})
}

fn client(model: &Canned, name: &str) -> Client {
    model.behind(Client::gemini(name).base_url("http://model.test"))
}

async fn sent(name: &str, prompt: Prompt) -> Value {
    let model = greeter(Gemini);
    client(&model, name).oneshot(Call::new(prompt)).await.unwrap();
    model.last().into_body()
}

async fn read(events: &[Value]) -> Result<Turn, Error> {
    ask(Canned::new([streamed(events)]).client(Gemini)).await
}

#[tokio::test]
async fn an_address_is_taken_in_each_way_that_google_writes_it() {
    let vertex = "/v1/projects/p/locations/global";
    for (base, name, path) in [
        ("", "g-4", "/v1beta/models/g-4"),
        ("/", "models/g-4", "/v1beta/models/g-4"),
        ("/v1", "g-4", "/v1/models/g-4"),
        ("/v1beta/models/", "g-4", "/v1beta/models/g-4"),
        ("/v1beta/models/old:generateContent", "g-4", "/v1beta/models/g-4"),
        ("/gateway", "../a?b", "/gateway/v1beta/models/..%2Fa%3Fb"),
        (vertex, "g-4", &format!("{vertex}/publishers/google/models/g-4")),
        (&format!("{vertex}/publishers/google"), "g-4", &format!("{vertex}/publishers/google/models/g-4")),
    ] {
        let model = greeter(Gemini);
        let client = client(&model, name).base_url(format!("http://model.test{base}?k=v")).api_key("the key");
        for (streaming, method) in [(false, "generateContent?k=v"), (true, "streamGenerateContent?alt=sse&k=v")] {
            ask(client.clone().streaming(streaming)).await.unwrap();
            assert_eq!(model.last().uri().to_string(), format!("http://model.test{path}:{method}"));
            assert_eq!(model.last().headers()["x-goog-api-key"], "the key");
        }
    }
}

#[tokio::test]
async fn every_finish_reason_has_its_meaning_even_beside_a_call() {
    let filtered = "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR LANGUAGE ESCALATION";
    let failed = "MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS \
                  MISSING_THOUGHT_SIGNATURE OTHER SOMETHING_NEW";
    for (reasons, expected) in [
        ("STOP", Ok(Finish::Complete)),
        ("MAX_TOKENS CONTINUATION", Ok(Finish::CutOff)),
        (filtered, Ok(Finish::Filtered)),
        (failed, Err(Transient)),
    ] {
        for reason in reasons.split(' ') {
            let reply = event(json!([{"functionCall": {"name": FIND, "args": {"id": 1}}}]), Some(reason));
            for reply in [whole(200, &reply), whole(200, json!([reply])), streamed(&[reply])] {
                let (client, crm) = (Canned::new([reply]).client(Gemini), Crm::default());
                assert_eq!(ask(client.clone()).await.map(|turn| turn.finish).map_err(|error| error.kind()), expected);
                _ = Agent::new(client, crm.tools()).max_turns(1).run("Go.").await;
                assert_eq!(items(&crm.runs()).len(), usize::from(reason == "STOP"), "{reason}");
            }
        }
    }
}

#[tokio::test]
async fn a_turn_is_whole_only_if_nothing_follows_its_last_stop() {
    let words = |text: &str, reason| event(json!([{"text": text}]), reason);
    let stop = words("A", Some("STOP"));
    let piece = json!([{"functionCall": {"name": FIND, "willContinue": true}}]);
    for (events, expected) in [
        (vec![stop.clone(), words("B", Some("STOP"))], Ok(("AB", Finish::Complete))),
        (vec![stop.clone(), words("", None), json!({"usageMetadata": {}})], Ok(("A", Finish::Complete))),
        (vec![stop.clone(), words("B", None)], Err(NetworkError)),
        (vec![words("A", Some("FINISH_REASON_UNSPECIFIED")), stop.clone()], Ok(("AA", Finish::Complete))),
        (vec![words("A", Some("SAFETY")), stop], Ok(("AA", Finish::Filtered))),
        (vec![json!({"promptFeedback": {"blockReason": "OTHER"}})], Ok(("", Finish::Filtered))),
        (vec![event(json!([{"text": "Hm.", "thought": true}]), Some("STOP"))], Err(Transient)),
        (vec![event(piece, Some("STOP"))], Err(UpstreamError)),
    ] {
        let turn = read(&events).await;
        assert_eq!(turn.as_ref().map(|turn| (&*turn.text, turn.finish)).map_err(Error::kind), expected, "{events:?}");
    }
    let unfinished = Canned::new([whole(200, words("A", None))]);
    assert_eq!(ask(unfinished.client(Gemini)).await.unwrap_err().kind(), Transient);
}

#[tokio::test]
async fn calls_keep_their_digits_and_only_one_with_an_id_is_a_repeat() {
    let call = |id| format!(r#"{{"functionCall": {{{id} "name": "f", "args": {{"n": 12345678901234567890123}}}}}}"#);
    let parts = [call(""), call(""), call(r#""id": "a","#), call(r#""id": "a","#)].join(",");
    let reply = format!(r#"{{"candidates": [{{"content": {{"parts": [{parts}]}}, "finishReason": "STOP"}}]}}"#);
    let turn = read(&[reply.into()]).await.unwrap();
    assert_eq!(turn.calls.len(), 3);
    assert!(turn.calls.iter().all(|call| call.arguments.contains("12345678901234567890123")));
}

#[tokio::test]
async fn usage_is_the_last_that_counts_anything() {
    let early = json!({"promptTokenCount": 99, "totalTokenCount": 99});
    let last = json!({
        "promptTokenCount": 20, "toolUsePromptTokenCount": 10, "cachedContentTokenCount": 15,
        "candidatesTokenCount": 5, "thoughtsTokenCount": 100, "totalTokenCount": 135,
    });
    let mut events = vec![event(json!([{"text": "A"}]), Some("STOP"))];
    events.extend([early, last, json!({"trafficType": "ON_DEMAND"})].map(|usage| json!({"usageMetadata": usage})));
    assert_eq!(read(&events).await.unwrap().usage, Usage::new(30, 105).with_cache(15, 0).with_reasoning(100));
}

#[tokio::test]
async fn googles_errors_have_their_codes_and_their_waits() {
    let quota = |id: &str| json!([{"violations": [{"quotaId": id}]}, {"retryDelay": "3.5s"}]);
    let exceeded = "You exceeded your current quota, please check your plan and billing details.";
    let too_long = "The input token count (9) exceeds the maximum number of tokens allowed (8).";
    for (code, message, details, kind, wait) in [
        (400, "API key expired.", json!([{"reason": "API_KEY_INVALID"}]), Misconfigured, None),
        (400, too_long, json!([]), ContextOverflow, None),
        (400, "Request contains an invalid argument.", json!([]), UpstreamError, None),
        (404, "models/small is not found.", json!([]), Misconfigured, None),
        (429, exceeded, quota("GenerateRequestsPerMinutePerProject"), RateLimited, Some(ms(3500))),
        (429, exceeded, quota("GenerateRequestsPerDayPerProject"), QuotaExhausted, None),
        (503, "The model is overloaded.", json!([]), Transient, None),
    ] {
        let body = json!({"error": {"code": code, "message": message, "details": details}});
        for reply in [whole(code, &body), whole(code, json!([body])), streamed(&[body])] {
            let error = ask(Canned::new([reply]).client(Gemini)).await.unwrap_err();
            assert_eq!((error.kind(), error.retry_after()), (kind, wait), "{message}");
        }
    }
}

#[tokio::test]
async fn signed_parts_go_back_unjoined_and_only_to_their_model() {
    let call = json!({"functionCall": {"id": "a", "name": FIND, "args": {}}, "thoughtSignature": "two"});
    let second = json!({"functionCall": {"id": "b", "name": FIND, "args": {"id": 2}}});
    let signed = json!({"text": "c", "thoughtSignature": "one"});
    let model = Canned::new([streamed(&[
        event(json!([{"text": "a"}]), None),
        event(json!([{"text": "b"}, signed, call, second]), Some("STOP")),
    ])]);
    let turn = ask(client(&model, "own")).await.unwrap();
    let mut reworded = turn.clone();
    reworded.text = "New.".into();
    let mut unsigned = call.clone();
    unsigned["thoughtSignature"] = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=".into();

    for (name, turn, parts) in [
        ("own", &turn, json!([{"text": "ab"}, signed, call, second])),
        ("own", &reworded, json!([{"text": "New."}, call, second])),
        ("other", &turn, json!([{"text": "abc"}, unsigned, second])),
    ] {
        let mut conversation = Conversation::from("Hi");
        conversation.push(Entry::Model(turn.clone()));
        let body = sent(name, Prompt::new(conversation)).await;
        assert_eq!(body["contents"][1]["parts"], parts);
        assert!(text(&body["contents"][2]["parts"][0]["functionResponse"]["response"]["error"]).contains("UNKNOWN"));
    }
}

#[tokio::test]
async fn a_history_that_starts_with_the_model_is_accepted() {
    let (server, mut earlier) = (Server::start(Gemini, [says("Yes.")]).await, Conversation::new());
    earlier.push(Entry::Model(Turn::text("Welcome.")));
    earlier.push(Entry::Model(Turn::calls([ToolCall::new("a", FIND, "{}")])));
    let answer = Agent::new(server.client(), Crm::default().tools()).run("Well?").continuing(earlier).await;
    assert_eq!(answer.unwrap().text(), "Yes.");
}

#[tokio::test]
async fn a_name_that_it_would_refuse_is_changed_on_the_wire_alone() {
    let call = says("").calling("a", "functions.3d_shot", r#"{"subject": "a"}"#);
    let server = Server::start(Gemini, [call, says("Done.")]).await;

    let answer = Agent::new(server.client(), camera()).run("Go.").await.unwrap();

    assert_eq!(answer.conversation().calls().next().unwrap().name, "3d_shot");
    assert!(answer.conversation().results().next().unwrap().envelope.is_success());
    assert_eq!(server.last_body().await.to_string().matches(r#""name":"functions.3d_shot""#).count(), 3);
}

#[tokio::test]
async fn a_turns_choice_and_settings_are_sent_as_its_model_takes_them() {
    let mut prompt = Prompt::new("Hi");
    (prompt.tools, prompt.output) = (camera().manifest().into_iter().collect(), Some(json!({"type": "string"}).into()));
    for (choice, config, has_schema) in [
        (ToolChoice::Auto, Value::Null, true),
        (ToolChoice::None, json!({"mode": "NONE"}), true),
        (ToolChoice::Required, json!({"mode": "ANY"}), false),
        (
            ToolChoice::Function("3d_shot".into()),
            json!({"mode": "ANY", "allowedFunctionNames": ["functions.3d_shot"]}),
            false,
        ),
    ] {
        let mut prompt = prompt.clone();
        prompt.tool_choice = choice;
        let body = sent("gemini-4-hydrogen", prompt).await;
        assert_eq!(body["toolConfig"]["functionCallingConfig"], config);
        assert_eq!(body["generationConfig"]["responseMimeType"] == "application/json", has_schema);
    }
    assert_eq!(sent("gemini-2.5-flash", prompt).await.get("generationConfig"), None);

    for (name, effort, thinking) in [
        ("gemini-flash-latest", Effort::High, json!({"thinkingLevel": "HIGH"})),
        ("gemini-2.5-flash", Effort::None, json!({"thinkingBudget": 0})),
        ("gemini-2.5-pro", Effort::None, json!({"thinkingBudget": 128})),
        ("gemini-2.5-pro", Effort::Medium, json!({"thinkingBudget": 8192})),
    ] {
        let mut prompt = Prompt::new("Hi");
        let settings = &mut prompt.settings;
        (settings.max_tokens, settings.temperature, settings.top_p) = (Some(9), Some(0.5), Some(0.25));
        settings.effort = Some(effort);
        let expected = json!({"maxOutputTokens": 9, "temperature": 0.5, "topP": 0.25, "thinkingConfig": thinking});
        assert_eq!(sent(name, prompt).await["generationConfig"], expected);
    }
}

#[tokio::test]
async fn the_media_of_results_are_in_them_from_version_3_and_after_them_before() {
    for (name, in_result, following) in [("gemini-3.8-flash", 2, 0), ("gemini-2.5-flash", 0, 4)] {
        let model = Canned::new([shoots(["a", "b"]), says("Done.")].map(|say| whole(200, say.whole(Gemini, "s"))));
        Agent::new(client(&model, name), camera()).run(message()).await.unwrap();

        let contents = model.last().into_body()["contents"].take();
        let media =
            |holder: &Value| items(&holder["parts"]).iter().filter(|part| part["inlineData"].is_object()).count();
        let results: Vec<_> =
            items(&contents[2]["parts"]).iter().map(|part| media(&part["functionResponse"])).collect();
        assert_eq!((media(&contents[0]), results, media(&contents[3])), (2, vec![in_result; 2], following));
    }
}

#[tokio::test]
async fn it_is_told_of_a_gif_which_it_cannot_take() {
    let gif = Attachment::new("image/gif", b"GIF89a");
    let mut conversation = Conversation::new();
    let call = ToolCall::new("a", FIND, "{}");
    let reply = tower_toolcall::Reply::new(Value::Null).with_attachment(gif.clone());
    conversation.push(Entry::User(UserMessage::from(gif.clone())));
    conversation.push(Entry::Model(Turn::calls([call.clone()])));
    conversation.push(Entry::Result(tower_toolcall::plan::ToolResult::new(&call, Ok(reply).into())));

    let body = sent("gemini-4-hydrogen", Prompt::new(conversation)).await.to_string();

    assert!(body.matches(&gif.left_out()).count() == 2 && !body.contains(&gif.to_base64()), "{body}");
}
