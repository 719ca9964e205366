//! What is logged, and how a trace crosses MCP.

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tower_toolcall::{Effect, Error};
use tower_toolcall_mcp::{Client, Server, TraceContext};
use tracing::Level;
use tracing_subscriber::prelude::*;

use super::rogue::*;
use crate::{
    mcp::fixture::{self, Wire, client_of, hanging, one, until},
    support::{
        Act, Upstream, call,
        log::{Log, keep_callsites_on},
        ms, send,
    },
};

const PARENT: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";

#[tokio::test]
async fn a_key_in_the_address_or_a_header_is_in_no_error_or_log() {
    const KEY: &str = "s3cr3t";
    let (log, _guard) = Log::start();
    let quote = format!("Cannot POST /mcp?api_key={KEY}%2B1 with {KEY}+1 and {KEY}-token");
    let rogue = Rogue::new(move |state, _| match state.calls.len() {
        1 => Do::Refuse(500, quote.clone().into()),
        2 => Do::Refuse(400, rpc_error(-32600, &quote)),
        3 => Do::Refuse(307, Vec::new()),
        4 => Do::Send(quote.clone().into()),
        5 => fail_with(&quote),
        _ => Do::Die,
    });
    let client = |url: &str| {
        let token = format!("Bearer {KEY}-token").parse().unwrap();
        Client::http_with_headers(format!("{url}?api_key={KEY}%2B1"), [(http::header::AUTHORIZATION, token)])
    };
    let (tools, mut errors) = (client(&rogue.url(false).await).connect().await.unwrap().tools, Vec::<Error>::new());
    for _ in 0..6 {
        errors.push(ask(&tools, "t").await.unwrap_err());
    }
    // This server hangs up on everybody.
    let rude = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = rude.local_addr().unwrap();
    tokio::spawn(async move { while rude.accept().await.is_ok() {} });
    for url in [format!("http://{address}"), format!("https://{address}"), format!("ftp://{address}"), "http://".into()]
    {
        assert!(!format!("{:?}", client(&url)).contains(KEY));
        errors.push(client(&url).connect().await.unwrap_err());
    }
    assert!(errors[1].message().contains("Cannot POST /mcp?api_key=[redacted]"));
    let all = format!("{errors:?} {:?}", log.take_all());
    assert!(!all.contains(KEY) && all.contains("write ended"), "{all}");
}

#[tokio::test]
async fn an_ordinary_disconnect_is_not_logged_as_an_error() {
    let (log, _guard) = Log::start();
    let (tool, is_running) = hanging();
    let url = listen(axum::Router::new().fallback_service(Server::new(one(tool.clone())).into_http())).await;
    for client in [client_of(one(tool)), Client::http(url)] {
        let live = client.trust_annotations().connect_live().await.unwrap();
        let tools = live.catalogue.snapshot();
        tokio::select! {
            _ = ask(&tools, "hang") => panic!("it ended"),
            () = until(&is_running) => {}
        }
        drop((live, tools));
        until(|| !is_running()).await;
    }
    let rogue = Rogue::new(|_, _| say("ok"));
    let _live = rogue.on_a_stream().connect_live().await.unwrap();
    rogue.restart();
    until(|| rogue.state().connections == 2).await;
    tokio::time::sleep(ms(50)).await;
    assert_eq!(log.take(Level::ERROR), []);
}

#[tokio::test]
async fn a_trace_passes_through_our_server_and_client_without_an_exporter() {
    let rogue = Rogue::new(|_, _| say("ok"));
    let tools = rogue.on_a_stream().connect().await.unwrap().tools;
    let mut wire = Wire::to(tools.clone());
    for parent in
        [json!(PARENT), json!(PARENT.replace("-0123456789abcdef-", "-0000000000000000-")), json!("x\n"), json!(7)]
    {
        let mut request = fixture::call("t", json!({}));
        request["params"]["_meta"]["traceparent"] = parent;
        request["params"]["_meta"]["tracestate"] = "shop=7".into();
        assert_eq!(wire.ask(request).await["result"]["content"][0]["text"], "ok");
    }
    send(tools.get("t").unwrap(), call(1).with_extension(TraceContext::new(PARENT).unwrap())).await.unwrap();
    let sent = |(_, params): &(_, Value)| json!([params["_meta"]["traceparent"], params["_meta"]["tracestate"]]);
    let none = json!([null, null]);
    assert_eq!(
        json!(Vec::from_iter(rogue.state().calls.iter().map(sent))),
        json!([[PARENT, "shop=7"], none, none, none, [PARENT, null]])
    );
}

#[tokio::test]
async fn the_servers_spans_are_beneath_the_clients() {
    let exporter = InMemorySpanExporter::default();
    let tracer = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build().tracer("tests");
    keep_callsites_on();
    let _guard = tracing::subscriber::set_default(
        tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer)),
    );
    let served = one(Upstream::new([Act::Answer]).tool(Effect::Writes));
    let url = listen(axum::Router::new().fallback_service(Server::new(served.clone()).into_http())).await;
    for client in [client_of(served), Client::http(url)] {
        let tools = client.namespace("far").connect().await.unwrap().tools;
        exporter.reset();
        tools.invoke::<u32>("far-probe", json!({})).await.unwrap();
        let named = |name: &str| exporter.get_finished_spans().unwrap().into_iter().find(|span| span.name == name);
        let names = ["execute_tool far-probe", "tools/call", "execute_tool probe"];
        until(|| names.iter().all(|name| named(name).is_some())).await;
        let [near, serving, far] = names.map(|name| named(name).unwrap());
        assert_eq!(serving.parent_span_id, near.span_context.span_id());
        assert_eq!(
            (far.parent_span_id, far.span_context.trace_id()),
            (serving.span_context.span_id(), near.span_context.trace_id())
        );
    }
}
