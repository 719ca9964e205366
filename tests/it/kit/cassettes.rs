//! Traffic is recorded from servers on loopback or in memory, and played back once they are gone.

use std::{
    convert::Infallible,
    fs, io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Agent, Call, Definition, Effect, Error, ErrorKind, Tool, Tools,
    agent::Stop,
    layer::{FallbackLayer, RetryLayer},
    model::{Client, Prompt, Turn},
    plan::ToolCall,
};
use tower_toolcall_test::{Cassette, ScriptedModel};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::method};

use crate::support::{Act, Upstream, ms};

/// A file in a folder that does not exist yet.
fn file(test: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cassettes").join(test);
    _ = fs::remove_dir_all(&folder);
    folder.join("traffic.txt")
}

/// It has no key, and no server.
fn offline(cassette: &Cassette) -> Client {
    Client::chat_completions("scripted").base_url("http://model.test").http_service(cassette.clone())
}

fn tools() -> Tools {
    Tools::new().tool(Upstream::new([Act::Answer]).tool(Effect::ReadOnly))
}

async fn ask(client: Client, text: &str) -> Result<String, Error> {
    Ok(client.oneshot(Call::new(Prompt::new(text))).await?.into_data().text)
}

/// Records the answer "Re: …" to each of `questions`.
async fn answers_to(test: &str, questions: &[&str]) -> PathBuf {
    let server = ScriptedModel::saying(questions.iter().map(|question| format!("Re: {question}"))).serve().await;
    let path = file(test);
    let cassette = Cassette::record(&path);
    for question in questions {
        ask(server.client().http_service(cassette.clone()), question).await.unwrap();
    }
    cassette.finish();
    path
}

fn complaint(cassette: &Cassette) -> String {
    *catch_unwind(AssertUnwindSafe(|| cassette.finish())).unwrap_err().downcast().unwrap()
}

#[tokio::test]
async fn a_run_plays_back_with_its_retry_its_stream_and_its_own_generated_ids() {
    for streaming in [false, true] {
        let model = ScriptedModel::new()
            .fail(ErrorKind::RateLimited)
            .turn(Turn::calls([1, 2].map(|n| ToolCall::new("", "probe", json!({"n": n}).to_string()))))
            .react(|prompt| Ok(Turn::text(format!("Voilà, {}", prompt.conversation.calls().last().unwrap().id))));
        let run = async |client: Client| {
            let model = RetryLayer::new().backoff(ms(1), ms(1)).layer(client.streaming(streaming));
            Agent::new(model, tools()).run("Go.").await.unwrap()
        };
        let (path, server) = (file("run"), model.serve().await);
        let cassette = Cassette::record(&path);
        let recorded = run(server.client().http_service(cassette.clone())).await;
        cassette.finish();
        let address = server.url();
        drop(server);

        let cassette = Cassette::replay(&path).unwrap();
        let played = run(offline(&cassette)).await;
        cassette.finish();

        let [old_id, id] = [&recorded, &played].map(|answer| &answer.conversation().calls().last().unwrap().id);
        assert_ne!(old_id, id);
        assert_eq!(played.text(), format!("Voilà, {id}"));
        let text = fs::read_to_string(&path).unwrap();
        assert!(!text.contains(old_id) && !text.contains(&address["http://".len()..]), "{text}");
        assert_eq!(text.contains("\n< data: [DONE]\n"), streaming);
    }
}

#[tokio::test]
async fn a_result_that_was_cut_is_read_by_this_runs_reference() {
    // It streams its arguments three bytes at a time, so the ref is in no one event.
    let model = tower::service_fn(|request: http::Request<Full<Bytes>>| async {
        let body = request.into_body().collect().await?.to_bytes();
        let body = String::from_utf8_lossy(&body);
        let call = |name: &str, arguments: Value| {
            let delta = |piece: &[u8]| json!({"tool_calls": [{"function": {"name": name, "arguments": str::from_utf8(piece).unwrap()}}]});
            let arguments = arguments.to_string();
            arguments.as_bytes().chunks(3).map(delta).collect()
        };
        let deltas: Vec<Value> = match body.split_once("with ref ") {
            _ if body.contains("needle") => vec![json!({"content": "Found."})],
            Some((_, rest)) => call("read_result", json!({"ref": rest[..12], "pointer": "/1"})),
            None => call("long", json!({})),
        };
        let events = deltas.iter().map(|delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]})));
        Ok::<_, Infallible>(http::Response::new(events.collect::<String>() + "data: [DONE]\n\n"))
    });
    let run = async |cassette: Cassette| {
        let definition = Definition::new("long", "Is long.", json!({"type": "object"})).with_effect(Effect::ReadOnly);
        let long = Tool::from_fn(definition, |_, _| async { Ok(json!(["hay ".repeat(10_000), "needle"])) });
        let answer = Agent::new(offline(&cassette), Tools::new().tool(long)).run("Go.").await;
        cassette.finish();
        assert_eq!(answer.unwrap().text(), "Found.");
    };
    let path = file("reference");
    run(Cassette::record_through(&path, model)).await;
    run(Cassette::replay(&path).unwrap()).await;
}

const WRITTEN: &str = r#"tower-toolcall cassette, version 1

> POST /chat/completions
> {
>   "messages": [
>     {
>       "content": "Hi",
>       "role": "user"
>     }
>   ],
>   "model": "scripted"
> }
< 200
< content-type: text/event-stream
<
< data: {"choices": [{"delta": {"content": "Héllo."}, "finish_reason": "stop"}]}
<
<
"#;

/// Gives each request the chunks, where `None` is a failure of the connection.
fn in_memory(path: &Path, chunks: Vec<Option<&'static [u8]>>) -> Cassette {
    let reply = move |_| {
        let frame = |chunk: Option<_>| chunk.map(Bytes::from_static).map(Frame::data).ok_or(io::Error::other("reset"));
        let body = StreamBody::new(stream::iter(chunks.clone()).map(frame));
        let head = http::Response::builder().header("content-type", "text/event-stream").header("date", "today");
        std::future::ready(head.body(body))
    };
    Cassette::record_through(path, tower::service_fn(reply))
}

#[tokio::test]
async fn the_file_has_a_fixed_form_and_reads_alike_however_it_was_saved() {
    let path = file("form");
    let start = b"data: {\"choices\": [{\"delta\": {\"content\": \"H\xc3";
    let cassette = in_memory(&path, vec![Some(start), Some(b"\xa9llo.\"}, \"finish_reason\": \"stop\"}]}\r\n\r\n")]);
    ask(offline(&cassette), "Hi").await.unwrap();
    cassette.finish();
    assert_eq!(fs::read_to_string(&path).unwrap(), WRITTEN);

    for saved in [
        WRITTEN.to_owned(),
        WRITTEN.replace('\n', "\r\n"),
        format!("\u{feff}{}", WRITTEN.replace('\n', "\r\n")),
        WRITTEN.trim_end().to_owned(),
        WRITTEN.replace('\n', "  \n"),
        format!("# A greeting.\n\n{WRITTEN}\n\n"),
    ] {
        fs::write(&path, &saved).unwrap();
        let cassette = Cassette::replay(&path).unwrap();
        assert_eq!(ask(offline(&cassette), "Hi").await.unwrap(), "Héllo.", "{saved:?}");
        cassette.finish();
    }
}

#[test]
fn a_file_that_is_not_a_cassette_is_refused_with_the_place_and_the_cause() {
    let path = file("refused");
    let error = Cassette::replay(&path).unwrap_err();
    assert!(error.kind() == io::ErrorKind::NotFound && error.to_string().contains("traffic.txt"), "{error}");

    fs::create_dir_all(path.parent().unwrap()).unwrap();
    for (text, cause) in [
        (String::new(), "its first line is not"),
        (WRITTEN.replace("version 1", "version 2"), "it has version 2, and this release reads version 1"),
        (WRITTEN.replace("< 200", "=======\n< 200"), "line 13 is not part of"),
        (WRITTEN.replace("\"Hi\",", "\"Hi\""), "at line 3 has a request that is not JSON"),
        (WRITTEN.replace("< 200", "< OK"), "at line 3 has \"OK\" for a status"),
        (WRITTEN.replace("content-type:", "content-type"), "for a header"),
        (WRITTEN[..WRITTEN.find("< 200").unwrap()].to_owned(), "at line 3 has no reply"),
    ] {
        fs::write(&path, text).unwrap();
        let error = Cassette::replay(&path).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_connection_that_failed_fails_again() {
    let path = file("failed");
    let refusing = tower::service_fn(|_| async { Err::<http::Response<String>, _>(io::Error::other("refused")) });
    for cassette in [Cassette::record_through(&path, refusing), in_memory(&path, vec![Some(b"data: \"\xc3"), None])] {
        assert_eq!(ask(offline(&cassette), "Hi").await.unwrap_err().kind(), ErrorKind::NetworkError);
        cassette.finish();
        assert!(fs::read_to_string(&path).unwrap().ends_with("! the connection failed\n"));

        let cassette = Cassette::replay(&path).unwrap();
        assert_eq!(ask(offline(&cassette), "Hi").await.unwrap_err().kind(), ErrorKind::NetworkError);
        cassette.finish();
    }
}

#[tokio::test]
async fn a_request_that_differs_shows_where_even_behind_a_fallback() {
    let long = "All the same so far. ".repeat(20);
    let cassette = Cassette::replay(answers_to("differs", &[&format!("{long}Oslo?")]).await).unwrap();

    let error = Agent::new(offline(&cassette), Tools::new()).run(format!("{long}Bergen?")).await.unwrap_err();
    let Stop::Failed(error) = error.stop() else { panic!("{error:?}") };
    let expected = r#"traffic.txt: Request 1 differs from the one recorded at line 3, at /messages/0/content:
  recorded: …l the same so far. All the same so far. Oslo?"
  sent:     …l the same so far. All the same so far. Bergen?"
"#;
    assert!(error.message().contains(expected) && !error.is_retryable(), "{error}");

    let model = FallbackLayer::service(ScriptedModel::saying(["Hidden."])).layer(offline(&cassette).temperature(0.5));
    _ = Agent::new(model, Tools::new()).run(format!("{long}Oslo?")).await;
    assert!(complaint(&cassette).contains(expected));

    let error = ask(offline(&cassette).temperature(0.5), &format!("{long}Oslo?")).await.unwrap_err();
    assert!(error.message().contains("at /temperature:\n  recorded: nothing\n  sent:     0.5\n"), "{error}");
    let error = ask(offline(&cassette).base_url("http://model.test/v2"), "Hi").await.unwrap_err();
    assert!(error.message().contains("sent:     POST /v2/chat/completions"), "{error}");
}

#[tokio::test]
async fn each_exchange_is_used_once_in_any_order() {
    let cassette = Cassette::replay(answers_to("order", &["a", "b", "c"]).await).unwrap();

    assert_eq!(ask(offline(&cassette), "b").await.unwrap(), "Re: b");
    assert!(complaint(&cassette).ends_with("2 of its exchanges went unused, the first at line 3."));
    assert_eq!(ask(offline(&cassette), "c").await.unwrap(), "Re: c");
    assert_eq!(ask(offline(&cassette), "a").await.unwrap(), "Re: a");
    cassette.finish();

    ask(offline(&cassette), "a").await.unwrap_err();
    assert!(complaint(&cassette).contains("Request 4 came after the last one that was recorded."));
}

#[tokio::test]
async fn what_is_redacted_may_differ_and_what_is_bulky_may_not() {
    let (path, server) = (file("redacted"), ScriptedModel::saying(["Yes.", "A cat."]).serve().await);
    let (cassette, image) = (Cassette::record(&path).redact("Ada \"L\"").redact("1 May"), "iVBORw0K".repeat(1000));
    for question in ["Is Ada \"L\" in on 1 May?", &image] {
        ask(server.client().http_service(cassette.clone()), question).await.unwrap();
    }
    cassette.finish();
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.contains("Is [redacted] in on [redacted]?") && text.contains("[8000 bytes, sha256 "), "{text}");

    let cassette = Cassette::replay(&path).unwrap();
    ask(offline(&cassette), "Is Bo out on 2 May?").await.unwrap_err();
    ask(offline(&cassette), &image.replace('K', "L")).await.unwrap_err();
    assert_eq!(ask(offline(&cassette), "Is Bo in on 2 May?").await.unwrap(), "Yes.");
    assert_eq!(ask(offline(&cassette), &image).await.unwrap(), "A cat.");
}

#[tokio::test]
async fn no_key_cookie_or_account_reaches_the_file() {
    let quoted = "Bad key hush-key/0001 (hush-key%2F0001), sk-proj-****hush, hush-query/2 or hush-header-3 for\nhush-org-4 \
                  in org-hush5AbCdEfGhIjK and projects/hush6, with hush-body-7, hush-cookie-8 and\nhush-9.";
    let error = json!({"error": {"message": quoted, "code": "invalid_api_key"}, "user_id": "user_2hushAbCdEfGhIjK"});
    for (status, body) in
        [(401, error.to_string().replace('/', "\\/")), (200, format!("{error:#}")), (200, format!("data: {error}\n\n"))]
    {
        let (path, server) = (file("secrets"), MockServer::start().await);
        let reply = ResponseTemplate::new(status)
            .set_body_raw(body.clone(), if body.starts_with('{') { "application/json" } else { "text/event-stream" })
            .insert_header("openai-organization", "hush-org-4")
            .insert_header("set-cookie", "session=hush-cookie-8; Path=/")
            .insert_header("x-request-id", "hush");
        Mock::given(method("POST")).respond_with(reply).mount(&server).await;
        let cassette = Cassette::record(&path);
        let client = Client::chat_completions("scripted")
            .base_url(format!("{}/projects/hush?key=hush-query%2F2", server.uri()))
            .api_key("hush-key/0001")
            .header("x-gateway", "Token hush-header-3")
            .header("api-key", "hush-9")
            .extra_body(json!({"search": [{"api_key": "hush-body-7"}]}));
        let recorded = ask(client.http_service(cassette.clone()), "Hi").await.unwrap_err();
        cassette.finish();

        let text = fs::read_to_string(&path).unwrap();
        assert!(!text.contains("hush") && text.contains("Bad key [redacted]"), "{text}");
        assert!(!format!("{cassette:?}").contains("hush"));
        let cassette = Cassette::replay(&path).unwrap();
        let client = offline(&cassette).base_url("http://model.test/projects/other");
        let played = ask(client.extra_body(json!({"search": [{"api_key": ""}]})), "Hi").await.unwrap_err();
        assert_eq!([recorded.kind(), played.kind()], [ErrorKind::Misconfigured; 2]);
        cassette.finish();
    }
}

#[tokio::test]
async fn a_secret_that_a_stream_splits_is_redacted() {
    let secret = "hush å \"hush\" hush";
    let (path, server) = (file("split"), ScriptedModel::saying([format!("Say {secret}, or {secret}.")]).serve().await);
    let cassette = Cassette::record(&path).redact(secret);
    ask(server.client().streaming(true).http_service(cassette.clone()), "How?").await.unwrap();
    cassette.finish();
    assert!(!fs::read_to_string(&path).unwrap().contains("hush"));

    let played = ask(offline(&Cassette::replay(&path).unwrap()).streaming(true), "How?").await.unwrap();
    assert_eq!(played, "Say [redacted], or [redacted].");
}
