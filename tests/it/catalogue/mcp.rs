//! A catalogue and a search over MCP, as JSON lines.

use std::time::Duration;

use http_body_util::BodyExt;
use tokio::{
    io::{duplex, split},
    time::timeout,
};
use tower::ServiceExt;
use tower_toolcall::{
    Catalogue, Search,
    plan::{Dispatcher, Rules},
};
use tower_toolcall_mcp::Server;

use super::*;
use crate::{
    approval::fixture::{Bank, order},
    mcp::fixture::{self, Wire},
};

const CHANGED: &str = "notifications/tools/list_changed";

struct Client(Wire);

impl Client {
    fn of(server: Server) -> Self {
        Self(Wire::of(server))
    }

    async fn send(&mut self, message: Value) {
        self.0.send(message).await;
    }

    /// `null` if nothing comes.
    async fn next(&mut self) -> Value {
        timeout(Duration::from_secs(20), self.0.next()).await.ok().flatten().unwrap_or_default()
    }

    async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(request(method, params)).await;
        self.next().await
    }

    async fn page(&mut self, cursor: &Value) -> (Vec<String>, Value) {
        let result = self.ask("tools/list", json!({"cursor": cursor})).await["result"].take();
        let names = result["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into());
        (names.collect(), result["nextCursor"].clone())
    }

    /// The data, or the code of the error.
    async fn call(&mut self, name: &str, arguments: Value) -> Value {
        let result = self.ask("tools/call", json!({"name": name, "arguments": arguments})).await["result"].take();
        let mut text = fixture::text(&result);
        if result["isError"] == true { text["error"]["code"].take() } else { text }
    }
}

/// Has an id of its own, so that it can be sent while a subscription is open.
fn request(method: &str, params: Value) -> Value {
    let mut request = fixture::request(method, params);
    request["id"] = method.into();
    request
}

fn listen() -> Value {
    request("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))
}

#[tokio::test]
async fn pages_miss_and_repeat_nothing_when_the_list_changes_between_them() {
    let catalogue = Catalogue::new(reads(["b", "c", "d", "e", "f"]));
    let mut client = Client::of(Server::new(catalogue.clone()).page_size(2));
    let (first, cursor) = client.page(&Value::Null).await;
    catalogue.replace(reads(["a", "aa", "b", "d", "e", "f", "g"]));
    let (second, cursor) = client.page(&cursor).await;
    let (third, cursor) = client.page(&cursor).await;
    assert_eq!([first, second, third].concat(), ["b", "c", "d", "e", "f", "g"]);
    assert_eq!(cursor, Value::Null);
    assert_eq!(client.ask("tools/list", json!({"cursor": "2"})).await["error"]["code"], -32602);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_listens_or_has_initialised_is_told_of_changes_that_it_can_see() {
    for is_older in [false, true] {
        let catalogue = Catalogue::new(reads(["a"])).restrict(|_, function| function.name() != "hidden");
        let mut client = Client::of(Server::new(catalogue.clone()));
        if is_older {
            let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
            client.send(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})).await;
            assert_eq!(client.next().await["result"]["capabilities"]["tools"]["listChanged"], true);
            client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        } else {
            client.send(listen()).await;
            assert_eq!(client.next().await["method"], "notifications/subscriptions/acknowledged");
        }
        catalogue.replace(reads(["a", "hidden"]));
        assert_eq!(client.next().await, Value::Null);
        catalogue.replace(reads(["a", "b"]));
        assert_eq!(client.next().await["method"], CHANGED);
        assert_eq!(client.next().await, Value::Null);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_listens_over_http_is_told_of_a_change() {
    let catalogue = Catalogue::new(reads(["a"]));
    let request = http::Request::post("/")
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "subscriptions/listen");
    let service = Server::new(catalogue.clone()).into_http();
    let mut body = service.oneshot(request.body(listen().to_string()).unwrap()).await.unwrap().into_body();
    let mut read_until = async |wanted: &str| {
        while !String::from_utf8_lossy(body.frame().await.unwrap().unwrap().data_ref().unwrap()).contains(wanted) {}
    };
    read_until("acknowledged").await;
    catalogue.replace(reads(["b"]));
    timeout(Duration::from_secs(5), read_until(CHANGED)).await.unwrap();
}

#[tokio::test]
async fn with_search_a_write_cannot_pass_for_a_read_or_get_past_a_check() {
    let bank = Bank::default();
    let catalogue = Catalogue::new(bank.tools().merge(reads(["hidden"]))).restrict(|_, it| it.name() != "hidden");
    let rules = Rules::new().arguments("note", |given: Value, _| match given["order"] == 2 {
        true => Err(tower_toolcall::Error::rejected("not that one")),
        false => Ok(()),
    });
    let mut client = Client::of(Server::new(Dispatcher::from(catalogue.clone()).rules(rules)).search(Search::new()));
    let listed = client.ask("tools/list", json!({})).await["result"]["tools"].take();
    let hints =
        listed.as_array().unwrap().iter().map(|tool| json!([tool["name"], tool["annotations"]["readOnlyHint"]]));
    assert_eq!(
        Value::from_iter(hints),
        json!([["call_function", false], ["call_read_function", true], ["find_functions", true]])
    );

    for (name, through) in [("look", "call_read_function"), ("note", "call_function")] {
        let found = client.call("find_functions", json!({"query": name})).await["functions"][0].take();
        assert_eq!((&found["name"], &found["callWith"]), (&json!(name), &json!(through)));
        assert_eq!(client.call(through, wrapped(name, order(1))).await["order"], 1);
    }
    let refused = [
        ("call_read_function", wrapped("note", order(3)), "REJECTED"),
        ("call_read_function", wrapped("Note", order(3)), "REJECTED"),
        ("call_function", wrapped("note", order(2)), "INVALID_PLAN"),
        ("call_function", wrapped("note", order(1e30)), "INVALID_ARGUMENTS"),
        ("call_function", wrapped("refund", order(3)), "APPROVAL_REQUIRED"),
        ("call_function", wrapped("hidden", json!({})), "UNKNOWN_FUNCTION"),
        ("call_function", order(3), "INVALID_ARGUMENTS"),
        ("call_read_function", wrapped("call_function", wrapped("note", order(3))), "REJECTED"),
        ("call_read_function", wrapped("call_read_function", wrapped("note", order(3))), "REJECTED"),
    ];
    for (through, arguments, code) in refused {
        assert_eq!(client.call(through, arguments.clone()).await, code, "{arguments}");
    }
    assert_eq!(bank.ran(), ["look 1", "note 1"]);
    assert_eq!(client.call("find_functions", json!({"query": "hidden"})).await["functions"], json!([]));

    catalogue.replace(crowd(1));
    assert_eq!(client.call("find_functions", json!({"query": "gauge"})).await["functions"][0]["name"], "sensor_0");
    let search = wrapped("find_functions", json!({"query": "gauge"}));
    assert_eq!(client.call("call_read_function", search).await["functions"][0]["name"], "sensor_0");
}

#[tokio::test(start_paused = true)]
async fn a_server_on_stdio_ends_when_a_client_that_listens_leaves() {
    let (near, far) = duplex(1 << 16);
    let (input, output) = split(far);
    let serving = tokio::spawn(Server::new(Catalogue::new(reads(["a"]))).serve(input, output));
    let mut client = Client(Wire::over(near));
    client.send(listen()).await;
    assert_eq!(client.next().await["method"], "notifications/subscriptions/acknowledged");
    drop(client);
    timeout(Duration::from_secs(20), serving).await.unwrap().unwrap().unwrap();
}
