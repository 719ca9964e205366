//! No output holds a token, a header's value or a variable's.

use serde_json::json;
use wiremock::ResponseTemplate;

use crate::{
    fixture::{Folder, Shop, order, refund, run},
    mcp_server,
};

/// Every secret here has it.
const MARK: &str = "hunter2";

#[tokio::test]
async fn what_a_source_quotes_is_masked_in_answers_logs_and_the_store() {
    let shop = Shop::start().await;
    let echo = json!({"error": "not with Bearer shop-hunter2, key%2Fhunter2 or literal-hunter2"});
    shop.answer("/orders/7", ResponseTemplate::new(400).set_body_json(&echo), 9).await;
    shop.answer("/refunds", ResponseTemplate::new(404).set_body_json(&echo), 9).await;
    let more = format!(
        "headers = {{ Authorization = \"Bearer ${{SHOP_KEY}}\", X-Other = \"literal-hunter2\" }}\nquery = {{ key = \"key/hunter2\" }}\n\
         [callers.a]\ntoken = \"token-hunter2\"\n[sources.down]\nurl = \"{}/${{PATH_KEY}}\"\n{}",
        shop.0.uri(),
        mcp_server::settings("env = { API_KEY = \"${GIT_KEY}\" }"),
    );
    let folder = Folder::with(&shop.settings(&more));
    let variables = [
        ("SHOP_KEY", "shop-hunter2\n"),
        ("GIT_KEY", "git\"hunter2\nsecond-line-hunter2"),
        ("PATH_KEY", "path-hunter2"),
        ("RUST_LOG", "trace"),
    ];
    let mut outputs = Vec::new();
    for format in ["text", "json"] {
        let mut gateway = folder.serve_with(&["--log-format", format], &variables).await;
        gateway.token = Some("token-hunter2");
        for (function, arguments) in
            [("shop-getOrder", order()), ("shop-createRefund", refund(1)), ("git-leak", json!({}))]
        {
            let answer = gateway.post(function, arguments).header("idempotency-key", format).send().await.unwrap();
            outputs.push(answer.text().await.unwrap());
            assert!(outputs.last().unwrap().contains("[redacted]"), "{outputs:?}");
        }
        gateway.mcp().connect().await.unwrap();
        gateway.logs("a source printed").await;
        outputs.extend([
            gateway.get("/metrics").send().await.unwrap().text().await.unwrap(),
            gateway.summary(),
            gateway.log(),
        ]);
    }
    for arguments in [&["check"][..], &["check", "--json"], &["call", "git-leak"], &["call", "down-x"]] {
        let mut command = folder.command(arguments);
        command.envs(variables);
        outputs.push(format!("{:?}", run(command).await));
    }
    for file in ["toolcall.db", "toolcall.db-wal"] {
        outputs.push(String::from_utf8_lossy(&std::fs::read(folder.path(file)).unwrap_or_default()).into_owned());
    }
    let leaks = Vec::from_iter(outputs.iter().flat_map(|output| output.lines()).filter(|line| line.contains(MARK)));
    assert!(leaks.is_empty(), "{leaks:#?}");
    assert_eq!(shop.requests("/orders/7").await[0].headers["authorization"], "Bearer shop-hunter2");
}

#[tokio::test]
async fn an_error_in_the_file_quotes_no_value() {
    let source = "[sources.shop]\nopenapi = \"shop.yaml\"\nbase_url = \"http://127.0.0.1:9\"\n";
    let long = format!("hunter2{}", "x".repeat(500));
    for settings in [
        format!("{source}[callers.a]\ntoken = \"hunter2"),
        format!("{source}[callers.a]\ntoken = hunter2"),
        format!("{source}[callers.a]\ntokn = \"hunter2\""),
        format!("{source}[callers.a]\ntoken = [\"hunter2\"]"),
        format!("{source}[callers]\na = \"hunter2\""),
        format!("{source}headers = \"Authorization: Bearer hunter2\""),
        format!("{source}headers = {{ A = \"hunter2\", A = \"hunter2\" }}"),
        format!("{source}headers = {{ A = \"hunter2 ${{MISSING}}\" }}"),
        format!("{source}[[policy]]\nmatch = \"*\"\ntimeout = \"${{KEY}}\""),
        format!("{source}[[policy]]\nmatch = \"*\"\neffect = \"${{KEY}}\""),
        format!("{source}[[policy]]\nmatch = \"${{KEY}}\""),
        format!("{source}[sources.other]\nopenapi = \"${{KEY}}\""),
        format!("store = \"postgress://ada:hunter2@localhost/db\"\n{source}"),
        format!("redis = \"reddis://ada:hunter2@localhost\"\n{source}"),
    ] {
        let folder = Folder::with(&settings);
        let mut serve = folder.command(&["serve", "--stdio"]);
        serve.env("KEY", &long);
        let ran = run(serve).await;
        ran.failed_with(&["toolcall.toml:"]);
        assert!(!format!("{ran:?}").contains(MARK), "{ran:?}");
    }
}

#[tokio::test]
async fn a_result_loses_its_credentials_and_keeps_the_other_values() {
    let env = r#"env = { API_KEY = "key-hunter2", OTHER = "${GIT_TOKEN}", GIT_AUTHOR_NAME = "A. N. Author", AT = "${PLACE}" }"#;
    let folder = Folder::with(&mcp_server::settings(env));
    let gateway = folder.serve_with(&[], &[("GIT_TOKEN", "token-hunter2"), ("PLACE", "/srv/documents")]).await;
    let about = gateway.call("git-repo_about", json!({})).await["data"]["env"].take();
    let values = ["API_KEY", "OTHER", "GIT_AUTHOR_NAME", "AT"].map(|name| about[name].as_str().unwrap());
    assert_eq!(values, ["[redacted]", "[redacted]", "A. N. Author", "/srv/documents"]);
}
