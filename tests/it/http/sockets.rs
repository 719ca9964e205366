//! In an axum app, on a real connection.

use axum::{Router, routing};
use tokio::{io::AsyncWriteExt, net::TcpStream, sync::mpsc, time::timeout};
use tower_toolcall::{Agent, Tool};

use super::*;
use crate::support::{after, definition, ms, secs, servers::serve_on_loopback};

async fn begin_post(address: &str, path: &str) -> TcpStream {
    let mut connection = TcpStream::connect(address).await.unwrap();
    let head = format!("POST {path} HTTP/1.1\r\nhost: test\r\ncontent-type: application/json\r\n\r\n");
    connection.write_all(head.as_bytes()).await.unwrap();
    connection
}

#[tokio::test]
async fn it_nests_in_a_router() {
    let address =
        serve_on_loopback(Router::new().nest_service("/tools", probe(Effect::Writes, Act::Answer).1.into_http()))
            .await
            .to_string();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    for path in ["tools", "tools/"] {
        let manifest: Value =
            client.get(format!("http://{address}/{path}")).send().await.unwrap().json().await.unwrap();
        assert_eq!(manifest["data"][0]["name"], "probe");
    }
    let response = client.post(format!("http://{address}/tools/probe")).json(&json!({})).send().await.unwrap();
    assert_eq!(response.text().await.unwrap(), r#"{"success":true,"data":1}"#);
}

#[tokio::test]
async fn a_write_outlasts_its_connection_and_shutdown_can_wait_for_it() {
    let (upstream, tools) = probe(Effect::Writes, after(ms(100), Act::Answer));
    let address = serve_on_loopback(Router::new().fallback_service(tools.clone().into_http())).await.to_string();
    let connection = begin_post(&address, "/probe").await;
    let started = async {
        while upstream.runs() == 0 {
            tokio::task::yield_now().await;
        }
    };
    timeout(secs(10), started).await.unwrap();
    drop(connection);
    tools.writes_finished().await;
    assert_eq!((upstream.runs(), upstream.answers()), (1, 1));
}

#[tokio::test]
async fn closing_the_connection_cancels_the_run() {
    // The function hands out a channel that closes when its future is dropped.
    let (started, mut starts) = mpsc::unbounded_channel();
    let function = Tool::from_fn(definition(Effect::ReadOnly), move |_, _| {
        let started = started.clone();
        async move {
            let (alive, watch) = mpsc::channel::<()>(1);
            started.send(watch).unwrap();
            alive.closed().await;
            Ok(())
        }
    });
    let model = ScriptedModel::new().call("probe", "{}").say("Over.");
    let agent = Agent::new(model.clone(), Tools::new().tool(function));
    let address = serve_on_loopback(Router::new().route("/", routing::post(async move || agent.run("Go.").into_sse())))
        .await
        .to_string();

    let connection = begin_post(&address, "/").await;
    let mut watch = timeout(secs(10), starts.recv()).await.unwrap().unwrap();
    drop(connection);
    assert_eq!(timeout(secs(10), watch.recv()).await, Ok(None));
    assert_eq!(model.prompts().len(), 1);
}
