//! No output holds a token, a header's value or a variable's.

use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::{
    fixture::{Folder, Gateway, Shop, order, refund, run},
    mcp_server::{self, Crm},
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

/// What a caller gets when the tool of `source` answers with `text`.
async fn echoed(gateway: &Gateway, source: &str, text: &str) -> Value {
    let result = json!({"content": [{"type": "text", "text": text}]});
    gateway.call(&format!("{source}-repo_about"), json!({"result": result})).await["data"].take()
}

#[tokio::test]
async fn a_credential_is_masked_in_every_result_and_a_plain_word_only_in_those_of_its_own_source() {
    let shop = Shop::start().await;
    let text = "postgres at postgresql://db has PLATFORM-7 for john.smith, with shop-hunter2";
    shop.answer("/orders/7", ResponseTemplate::new(200).set_body_json(text), 1).await;
    let env = r#"env = { PGPASSWORD = "postgres", JIRA_PROJECT_KEY = "${JIRA_PROJECT_KEY}" }"#;
    let other = mcp_server::settings("env = { KIND = \"postgres\" }").replace("sources.git", "sources.other");
    let folder = Folder::with(&shop.settings(&format!(
        "query = {{ assignee = \"john.smith\", code = \"${{SHOP_KEY}}\" }}\n{}\n{other}",
        mcp_server::settings(env)
    )));
    let gateway = folder.serve_with(&[], &[("JIRA_PROJECT_KEY", "PLATFORM"), ("SHOP_KEY", "shop-hunter2")]).await;
    let masked = text.replace("shop-hunter2", "[redacted]");
    assert_eq!(echoed(&gateway, "other", text).await, masked);
    assert_eq!(echoed(&gateway, "git", text).await, masked.replace("postgres at", "[redacted] at"));
    assert_eq!(gateway.call("shop-getOrder", order()).await["data"], masked);
}

#[tokio::test]
async fn a_server_over_http_cannot_echo_its_credentials() {
    let crm = Crm::down().await;
    crm.offer(&["url-hunter2", "token-hunter2", "cookie-hunter2", "john-smith"]);
    let headers = r#"headers = { Authorization = "Bearer token-hunter2", Cookie = "id=cookie-hunter2", X-Author = "john-smith", X-Db = "redis://:url-hunter2@db" }"#;
    let folder = Folder::with(&crm.settings(headers));
    let gateway = folder.serve().await;
    for (name, said) in [
        ("url-hunter2", "[redacted]"),
        ("token-hunter2", "[redacted]"),
        ("cookie-hunter2", "[redacted]"),
        ("john-smith", "john-smith"),
    ] {
        assert_eq!(gateway.call(&format!("crm-{name}"), json!({})).await["data"], said);
    }
}

#[tokio::test]
async fn a_password_in_a_url_is_a_credential_wherever_a_process_is_given_it() {
    let given = [
        ("postgres://app:a-hunter2@db/x", "postgres://app:[redacted]@db/x"),
        ("postgres://app:b-hunter2@db/x", "postgres://app:[redacted]@db/x"),
        ("mongodb://app:c%2F=hunter2@a:1,b:2/x", "mongodb://app:[redacted]@a:1,b:2/x"),
        ("jdbc:mysql://db/x?user=reporting&password=d-hunter2", "jdbc:mysql://db/x?user=reporting&password=[redacted]"),
        ("PGPASSWORD=e-hunter2", "PGPASSWORD=[redacted]"),
        ("https://example.com:8443/@some-scope", "https://example.com:8443/@some-scope"),
    ];
    // The server takes further words for filters of tests.
    let command = [mcp_server::command(), given[2..].iter().map(|(word, _)| (*word).to_owned()).collect()].concat();
    let env = format!("env = {{ DATABASE_URL = \"{}\", OTHER = \"${{URL}}\", API_KEY = \"unrelated\" }}", given[0].0);
    let folder = Folder::with(&format!("[sources.git]\ncommand = {}\n{env}", json!(command)));
    let gateway = folder.serve_with(&[], &[("URL", given[1].0)]).await;
    for (text, masked) in given.into_iter().chain([("c/=hunter2", "[redacted]")]) {
        assert_eq!(echoed(&gateway, "git", text).await, masked);
        let failure = json!({"isError": true, "content": [{"type": "text", "text": text}]});
        let failed = gateway.call("git-repo_about", json!({"result": failure})).await;
        assert!(failed["success"] == false && !failed.to_string().contains(MARK), "{failed}");
    }

    let printing = format!("echo {} >&2", given[0].0);
    let wrapped = Folder::empty().run(&["wrap", "--", "sh", "-c", &printing]).await;
    wrapped.failed_with(&[given[0].1]);
    assert!(!wrapped.stderr.contains(MARK), "{wrapped:?}");
}
