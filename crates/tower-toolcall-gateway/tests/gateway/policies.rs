//! What a call gets with no policy, and with one.

use std::time::Duration;

use serde_json::{Value, json};
use tower_toolcall::{Effect, ErrorKind};
use wiremock::ResponseTemplate;

use crate::fixture::{Folder, Shop, code, envelope, ok, order, refund, until};

#[tokio::test]
async fn with_no_policy_a_read_is_retried_and_a_write_never() {
    let shop = Shop::start().await;
    shop.answer("/orders/7", ResponseTemplate::new(503), 2).await;
    shop.answer("/refunds", ResponseTemplate::new(504), 1).await;
    let folder = Folder::with(&shop.settings(""));
    let gateway = folder.serve().await;
    assert_eq!(gateway.code("shop-getOrder", order()).await, "OK");
    assert_eq!(gateway.code("shop-createRefund", refund(5)).await, "OUTCOME_UNKNOWN");

    let over_mcp = gateway.mcp().connect().await.unwrap().tools;
    assert_eq!(
        over_mcp.invoke::<Value>("shop-createRefund", refund(5)).await.unwrap_err().kind(),
        ErrorKind::OutcomeUnknown
    );
    assert_eq!((shop.count("/orders/7").await, shop.count("/refunds").await), (3, 1));

    for _ in 0..2 {
        assert_eq!(
            code(&envelope(gateway.post("shop-createRefund", refund(6)).header("idempotency-key", "k")).await),
            "OK"
        );
    }
    assert_eq!(shop.count("/refunds").await, 2);
}

#[tokio::test]
async fn a_sources_functions_share_a_circuit_unless_one_has_its_own() {
    let shop = Shop::start().await;
    shop.answer("/orders/7", ResponseTemplate::new(503), 99).await;
    let more = "breaker = { consecutive = 2, open_for = \"1m\" }\n[[policy]]\nmatch = \"*\"\nretry = false\n\
        [[policy]]\nmatch = \"shop-getFile\"\nbreaker = true";
    let folder = Folder::with(&shop.settings(more));
    let gateway = folder.serve().await;
    for expected in ["TRANSIENT", "TRANSIENT", "CIRCUIT_OPEN"] {
        assert_eq!(gateway.code("shop-getOrder", order()).await, expected);
    }
    assert_eq!(gateway.code("shop-createRefund", refund(1)).await, "CIRCUIT_OPEN");
    assert_eq!(gateway.code("shop-getFile", json!({"name": "a"})).await, "OK");
}

#[tokio::test]
async fn a_post_that_only_reads_gets_stale_answers_for_each_caller() {
    let shop = Shop::start().await;
    let more = "[callers.a]\ntoken = \"token-a\"\n[callers.b]\ntoken = \"token-b\"\n[[policy]]\nmatch = \"shop-search*\"\n\
        effect = \"read_only\"\nstale = \"10m\"\nfallback = { value = \"none\" }\nretry = { backoff = \"1ms\" }";
    let folder = Folder::with(&shop.settings(more));
    let mut gateway = folder.serve().await;
    gateway.token = Some("token-a");
    assert_eq!(gateway.code("shop-searchProducts", json!({})).await, "OK");
    shop.answer("/search", ResponseTemplate::new(503), 99).await;
    let stale = gateway.call("shop-searchProducts", json!({})).await;
    assert_eq!((&stale["source"], &stale["data"]), (&json!("stale"), &json!({"ok": true})));
    gateway.token = Some("token-b");
    assert_eq!(gateway.call("shop-searchProducts", json!({})).await["data"], "none");
    assert_eq!(shop.count("/search").await, 7);
}

#[tokio::test]
async fn only_an_amount_up_to_the_limit_needs_no_approval() {
    let shop = Shop::start().await;
    let more = "[[policy]]\nmatch = \"shop-*\"\napproval = true\n[[policy]]\nmatch = \"shop-getFile\"\napproval = false\n\
        [[policy]]\nmatch = \"shop-createRefund\"\napproval = { path = \"/body/cents\", above = 100 }";
    let folder = Folder::with(&shop.settings(more));
    let gateway = folder.serve().await;
    for body in [json!({"cents": 101}), json!({"cents": "101"}), json!({"cents": -500}), json!({})] {
        let waiting = gateway.call("shop-createRefund", json!({"body": body})).await;
        assert!(code(&waiting) == "APPROVAL_REQUIRED" && waiting["error"]["approvalId"].is_string(), "{waiting}");
    }
    assert_eq!(gateway.code("shop-getOrder", order()).await, "APPROVAL_REQUIRED");
    assert!(shop.0.received_requests().await.unwrap().is_empty());
    assert_eq!(gateway.code("shop-createRefund", refund(100)).await, "OK");
    assert_eq!(gateway.code("shop-getFile", json!({"name": "a"})).await, "OK");
}

#[tokio::test]
async fn a_policy_can_allow_a_slash_turn_repairs_off_and_make_a_slow_call_a_job() {
    let shop = Shop::start().await;
    shop.answer("/refunds", ok().set_delay(Duration::from_secs(1)), 1).await;
    let more = "[[policy]]\nmatch = \"shop-getFile\"\nallow_slash = [\"name\"]\n[[policy]]\nmatch = \"shop-getOrder\"\nstrict = true\n\
        [[policy]]\nmatch = \"shop-createRefund\"\nbackground = \"50ms\"";
    let folder = Folder::with(&shop.settings(more));
    let gateway = folder.serve().await;
    assert_eq!(gateway.code("shop-getFile", json!({"name": "a/b"})).await, "OK");
    assert_eq!(shop.count("/files/a/b").await, 1);
    assert_eq!(gateway.code("shop-getOrder", json!({"id": "7"})).await, "INVALID_ARGUMENTS");

    let job = json!({"job_id": gateway.call("shop-createRefund", refund(1)).await["error"]["jobId"]});
    gateway.reloads_after(|| folder.write("toolcall.toml", shop.settings(more) + "\n[jobs]\ncapacity = 9")).await;
    until(async || gateway.call("get_job", job.clone()).await["data"]["outcome"]["data"] == json!({"ok": true})).await;
    assert_eq!(shop.count("/refunds").await, 1);
}

#[tokio::test]
async fn with_search_reads_and_writes_go_through_two_tools_and_keep_their_policies() {
    let shop = Shop::start().await;
    let more = "[callers.a]\ntoken = \"token-a\"\nallow = [\"shop-getOrder\", \"shop-create*\"]\n\
        [[policy]]\nmatch = \"shop-createRefund\"\napproval = true";
    let folder = Folder::with(&format!("search = true\n{}", shop.settings(more)));
    let mut gateway = folder.serve().await;
    gateway.token = Some("token-a");
    let tools = gateway.mcp().connect().await.unwrap().tools;
    let listed = Vec::from_iter(tools.iter().map(|tool| (tool.definition().name(), tool.definition().effect())));
    assert_eq!(
        listed,
        [
            ("call_function", Effect::Writes),
            ("call_read_function", Effect::ReadOnly),
            ("find_functions", Effect::ReadOnly)
        ]
    );

    let found =
        tools.invoke::<Value>("find_functions", json!({"query": "get order file"})).await.unwrap().data().to_string();
    assert!(found.contains("shop-getOrder") && !found.contains("shop-getFile"), "{found}");
    let through = async |tool, name, arguments| {
        tools.invoke::<Value>(tool, json!({"name": name, "arguments": arguments})).await.err().map(|error| error.kind())
    };
    assert_eq!(through("call_read_function", "shop-getOrder", order()).await, None);
    assert_eq!(through("call_read_function", "shop-createRefund", refund(1)).await, Some(ErrorKind::Rejected));
    assert_eq!(through("call_function", "shop-createRefund", refund(1)).await, Some(ErrorKind::ApprovalRequired));
    assert_eq!(shop.count("/refunds").await, 0);

    gateway.reloads_after(|| folder.write("toolcall.toml", shop.settings(more))).await;
    assert!(gateway.mcp().connect().await.unwrap().tools.get("shop-getOrder").is_some());
}

#[tokio::test]
async fn reads_can_be_hedged_joined_and_limited_while_writes_stay_single() {
    let shop = Shop::start().await;
    shop.answer("/orders/7", ok().set_delay(Duration::from_secs(300)), 1).await;
    for path in ["/files/a", "/refunds"] {
        shop.answer(path, ok().set_delay(Duration::from_secs(1)), 9).await;
    }
    let more = "[[policy]]\nmatch = \"*\"\nhedge = { after = \"100ms\", budget = 1.0 }\nretry = false\nadaptive_limit = true\n\
        coalesce = true\nconcurrency = 8\n[[policy]]\nmatch = \"shop-getFile\"\nhedge = false";
    let folder = Folder::with(&shop.settings(more));
    let gateway = folder.serve().await;
    let file = || gateway.code("shop-getFile", json!({"name": "a"}));
    let (hedged, first, second, write) = tokio::join!(
        gateway.code("shop-getOrder", order()),
        file(),
        file(),
        gateway.code("shop-createRefund", refund(1))
    );
    assert_eq!([hedged, first, second, write], ["OK"; 4]);
    assert_eq!([shop.count("/orders/7").await, shop.count("/files/a").await, shop.count("/refunds").await], [2, 1, 1]);
}

#[tokio::test]
async fn a_read_that_joins_another_does_not_count_against_the_rate_limit() {
    let shop = Shop::start().await;
    shop.answer("/orders/7", ok().set_delay(Duration::from_secs(1)), 1).await;
    let more = "[[policy]]\nmatch = \"shop-getOrder\"\ncoalesce = true\nrate_limit = { calls = 2, period = \"1h\" }";
    let folder = Folder::with(&shop.settings(more));
    let gateway = folder.serve().await;
    let read = || gateway.code("shop-getOrder", order());
    let (first, joined) = tokio::join!(read(), read());
    assert_eq!([first, joined, read().await, read().await], ["OK", "OK", "OK", "RATE_LIMITED"]);
    assert_eq!(shop.count("/orders/7").await, 2);
}

#[tokio::test]
async fn a_second_write_has_another_key_upstream_though_the_gates_key_is_from_the_arguments() {
    for policy in ["", "[[policy]]\nmatch = \"*\"\nidempotency = { key = \"all_arguments\", keep = \"1ms\" }"] {
        let shop = Shop::start().await;
        let folder = Folder::with(&shop.settings(&format!("idempotency_header = \"Idempotency-Key\"\n{policy}")));
        for _ in 0..2 {
            assert!(folder.run(&["call", "shop-createRefund", &refund(5).to_string()]).await.is_success);
        }
        let requests = shop.requests("/refunds").await;
        assert_ne!(requests[0].headers["idempotency-key"], requests[1].headers["idempotency-key"], "{policy}");
    }
}

#[tokio::test]
async fn an_unknown_write_is_logged_with_the_id_that_settles_it() {
    let shop = Shop::start().await;
    shop.answer("/refunds", ResponseTemplate::new(504), 1).await;
    let folder = Folder::with(&shop.settings(""));
    let gateway = folder.serve().await;
    assert_eq!(gateway.code("shop-createRefund", refund(5)).await, "OUTCOME_UNKNOWN");
    let listed = folder.run(&["unknown", "list", "--json"]).await.json();
    let log = gateway.log();
    assert!(log.contains(listed[0]["id"].as_str().unwrap()) && !log.contains("keyed"), "{log}");
}

#[tokio::test]
async fn an_amount_that_is_also_given_in_another_case_needs_approval() {
    let shop = Shop::start().await;
    // No schema lists these keys, so nothing else refuses them.
    let policy = "[[policy]]\nmatch = \"shop-createRefund\"\napproval = { path = \"/body/fee/cents\", above = 100 }";
    let folder = Folder::with(&shop.settings(policy));
    let gateway = folder.serve().await;
    for (body, expected) in [
        (json!({"fee": {"cents": 1, "a": 1, "A": 2}}), "OK"),
        (json!({"fee": {"cents": 1, "centſ": 999}}), "APPROVAL_REQUIRED"),
        (json!({"fee": {"cents": 1}, "Fee": {"cents": 999}}), "APPROVAL_REQUIRED"),
    ] {
        assert_eq!(gateway.code("shop-createRefund", json!({"body": body})).await, expected, "{body}");
    }
}
