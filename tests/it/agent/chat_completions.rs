//! The loop, with the real client and a server on loopback.

use serde_json::{Value, json};
use tower_toolcall::{Agent, ErrorKind, agent::Stop, model::Client};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::path};

use super::fixture::{Shop, codes, order_schema};

async fn serve(replies: impl IntoIterator<Item = ResponseTemplate>) -> (MockServer, Client) {
    let server = MockServer::start().await;
    for reply in replies {
        Mock::given(path("/v1/chat/completions")).respond_with(reply).up_to_n_times(1).mount(&server).await;
    }
    let client = Client::chat_completions("small").base_url(format!("{}/v1", server.uri()));
    (server, client)
}

fn says(message: &Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(json!({"choices": [{"message": message}]}))
}

fn asks(calls: &[(&str, &str)]) -> Value {
    let call = |&(id, name): &(&str, &str)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": r#"{"order":1}"#}});
    json!({"role": "assistant", "content": "On it.", "tool_calls": calls.iter().map(call).collect::<Value>()})
}

#[tokio::test]
async fn the_server_gets_the_manifest_the_history_and_one_message_per_call_id() {
    let (calls, done) = (asks(&[("a", "look"), ("b", "refund")]), json!({"role": "assistant", "content": "Done."}));
    let (server, client) = serve([says(&calls), says(&done), says(&done)]).await;
    let agent = Agent::new(client.api_key("test-key"), Shop::default().tools()).instructions("Be brief.");

    let answer = agent.run("Refund it.").await.unwrap();
    assert_eq!(answer.text(), "Done.");
    agent.run("Thanks.").continuing(answer.into_conversation()).await.unwrap();

    let requests = server.received_requests().await.unwrap();
    assert_eq!(requests.len(), 3);
    assert_eq!(requests[0].headers["authorization"], "Bearer test-key");
    let first: Value = requests[0].body_json().unwrap();
    let tool = |name| {
        let function =
            json!({"name": name, "description": "Acts on an order.", "parameters": order_schema(), "strict": true});
        json!({"type": "function", "function": function})
    };
    assert_eq!(first["model"], "small");
    assert_eq!(first["tools"], json!([tool("look"), tool("refund")]));
    assert_eq!(
        requests[2].body_json::<Value>().unwrap()["messages"],
        json!([
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Refund it."},
            calls,
            {"role": "tool", "tool_call_id": "a", "content": r#"{"success":true,"data":{"look":1}}"#},
            {"role": "tool", "tool_call_id": "b", "content": r#"{"success":true,"data":{"refund":1}}"#},
            done,
            {"role": "user", "content": "Thanks."},
        ])
    );
}

#[tokio::test]
async fn a_server_that_fails_in_mid_run_leaves_the_transcript() {
    let (server, client) = serve([says(&asks(&[("a", "refund")])), ResponseTemplate::new(503)]).await;

    let error = Agent::new(client, Shop::default().tools()).run("Refund it.").await.unwrap_err();

    assert!(matches!(error.stop(), Stop::Failed(cause) if cause.kind() == ErrorKind::Transient), "{error:?}");
    assert_eq!(codes(error.conversation().results()), ["OK"]);
    assert_eq!(server.received_requests().await.unwrap().len(), 2);
}
