//! Reading the file, and what is said of a bad one.

use crate::fixture::{Folder, SHOP, run};

const SOURCE: &str = "[sources.shop]\nopenapi = \"shop.yaml\"\nbase_url = \"http://127.0.0.1:9\"\n";

#[tokio::test]
async fn a_fault_is_reported_with_its_line_and_the_nearest_spelling() {
    let policy = |line| format!("{SOURCE}[[policy]]\nmatch = \"shop-*\"\n{line}\n");
    let after = |lines| format!("{SOURCE}{lines}\n");
    let cases = [
        (format!("lisen = \"127.0.0.1:1\"\n{SOURCE}"), 1, "Did you mean `listen`?"),
        (format!("listen = \"8080\"\n{SOURCE}"), 1, "a host and a port"),
        (format!("listen = \"0.0.0.0:8080\"\n{SOURCE}"), 1, "only on loopback"),
        (format!("redis = \"localhost\"\n{SOURCE}"), 1, "redis://"),
        (policy("timout = \"5s\""), 6, "Did you mean `timeout`?"),
        (policy("timeout = 5"), 6, "add a unit"),
        (policy("timeout = \"0s\""), 6, "longer than zero"),
        (policy("effect = \"readonly\""), 6, "Did you mean `read_only`?"),
        (policy("retry = { atempts = 2 }"), 6, "Did you mean `attempts`?"),
        (policy("retry = [5]"), 6, "found list"),
        (policy("breaker = { failure_rate = [0.5, 20, \"1m\"] }"), 6, "does not take a list"),
        (policy("[policy.retry]\n\nattempts = 0"), 8, "`retry.attempts` must be at least 1"),
        (policy("rate_limit = true"), 6, "has no defaults"),
        (policy("rate_limit = { calls = 5 }"), 6, "needs the key `period`"),
        (policy("approval = { path = \"body.cents\", above = 1 }"), 6, "JSON Pointer"),
        (policy("approval = { above = 1 }"), 6, "needs `path`"),
        (policy("approval = \"yes\""), 6, "expected true, or a table"),
        (after("[[policy]]\napproval = true"), 4, "needs the key `match`"),
        (after("[[policy]]\nmatch = \"shop-createRefnud\"\napproval = true"), 5, "Did you mean `shop-createRefund`?"),
        (after("[[policy]]\nmatch = [\"shop-*\", \"shpo-*\"]"), 5, "`shpo-*` picks no function"),
        (after("[[policy]]\nmatch = \"shop-[\""), 5, "unclosed character class"),
        (after("[policy]\nmatch = \"shop-*\""), 4, "[[policy]]"),
        (after("[callers.a]\ntoken = \"abcd\"\nallow = [\"Shop-*\"]"), 6, "picks no function"),
        (
            after("[callers.a]\ntoken = \"${SUPORT_TOKEN}\""),
            5,
            "`SUPORT_TOKEN` is not set. Did you mean `SUPPORT_TOKEN`?",
        ),
        (after("[callers.a]\ntoken = \"${EMPTY}\""), 5, "is empty"),
        (after("[callers.a]\ntoken = \"abcd\"\n[callers.b]\ntoken = \"abcd\""), 7, "must differ"),
        (format!("console_token = \"abcd\"\n{SOURCE}[callers.a]\ntoken = \"abcd\""), 1, "must differ"),
        (after("env = { A = \"b\" }"), 4, "only for a source with `command`"),
        (after("url = \"http://127.0.0.1:9\""), 1, "`sources.shop` must have exactly one"),
        (after("headers = { A = \"b\\nc\" }"), 4, "line break"),
        (after("[sources.my-crm]\nurl = \"http://127.0.0.1:9\""), 4, "no `-`"),
        (after("[sources.crm]\nurl = \"127.0.0.1:9/mcp\""), 5, "http://"),
        (after("[sources.git]\ncommand = \"git serve\""), 5, "expected a list"),
        (after("[sources.other]\nopenapi = \"missing.yaml\""), 5, "missing.yaml"),
        (after("oops"), 4, "expected `=`"),
        (after("hide\u{a0}= []"), 4, "no-break"),
        (after("hide = [“id”]"), 4, "curly quotes"),
        (after("[sources.other]\nopenapi = \"C:\\Users\\shop.yaml\""), 5, "single quotes"),
        (format!("```toml\n{SOURCE}```"), 1, "Markdown"),
    ];
    for (settings, line, words) in cases {
        let folder = Folder::with(&settings);
        let mut check = folder.command(&["check"]);
        check.env("SUPPORT_TOKEN", "s3cret-s3cret").env("EMPTY", "");
        run(check).await.failed_with(&[&format!("toolcall.toml:{line}:"), words]);
    }
}

#[tokio::test]
async fn a_file_is_read_as_people_save_it() {
    let clean = format!("{SOURCE}[[policy]] # für alle\nmatch = \"shop-get*\"\ntimeout = \"5s\"\n");
    let expected = Folder::with(&clean).run(&["check", "--json"]).await.json();
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));

    let folder = Folder::empty();
    std::fs::create_dir(folder.path("my APIs")).unwrap();
    folder.write("my APIs/boutique é.yml", as_on_windows(SHOP));
    folder.write("my APIs/gateway.toml", as_on_windows(&clean.replace("shop.yaml", "boutique é.yml")));
    assert_eq!(folder.run(&["check", "--json", "--config", "my APIs/gateway.toml"]).await.json(), expected);

    folder.write("toolcall.toml", Vec::from_iter(as_on_windows(&clean).encode_utf16().flat_map(u16::to_le_bytes)));
    folder.run(&["check"]).await.failed_with(&["toolcall.toml is not UTF-8"]);
}

#[tokio::test]
async fn a_missing_file_or_an_empty_one_says_what_to_do() {
    Folder::empty().run(&["serve"]).await.failed_with(&["--config", "--openapi"]);
    Folder::empty().run(&["serve", "--config", "other.toml"]).await.failed_with(&["cannot read other.toml"]);
    Folder::with("").run(&["serve"]).await.failed_with(&["there is no source"]);
}

#[tokio::test]
async fn a_variable_may_have_a_default_or_be_escaped() {
    let policy =
        "[[policy]]\nmatch = \"shop-getOrder\"\ntimeout = \"${WAIT:-7s}\"\nfallback = { value = [\"$${HOME}\"] }";
    let checked = Folder::with(&format!("{SOURCE}{policy}")).run(&["check"]).await;
    assert!(checked.stdout.contains(r#"timeout = "7s""#) && checked.stdout.contains(r#"["${HOME}"]"#), "{checked:?}");
}
