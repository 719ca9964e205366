//! MCP on standard input and output: `wrap`, and `serve --stdio`.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    fixture::{Folder, Shop, names, order},
    mcp_server,
};

/// A client that shows what is on the wire. Any line that is not JSON fails the test.
struct Client {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    greeting: Value,
}

impl Client {
    fn of(mut command: Command) -> Self {
        let mut process =
            command.env("RUST_LOG", "error").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut client = Self { process, lines, greeting: Value::Null };
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        client.greeting = client.ask("initialize", hello);
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        serde_json::from_str::<Value>(&self.lines.next().unwrap().unwrap()).unwrap()["result"].take()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": name, "arguments": arguments}))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // This closes its input first, which is how a client ends a server.
        let ended = self.process.wait().unwrap();
        assert!(ended.success() || std::thread::panicking());
    }
}

fn wrap(folder: &Folder) -> Command {
    let mut command = folder.command(&["wrap", "--"]);
    command.args(mcp_server::command());
    command
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[test]
fn a_wrapped_server_keeps_its_names_words_and_environment() {
    let folder = Folder::empty();
    let mut command = wrap(&folder);
    command.env("ANYTHING", "at all");
    let mut client = Client::of(command);
    assert_eq!(client.greeting["instructions"], "Commit often.");
    let tools = client.ask("tools/list", json!({}))["tools"].take();
    assert_eq!(names(&tools), ["leak", "repo.about", "repo.commit"]);
    assert_eq!(tools[1]["annotations"], json!({"readOnlyHint": true}));
    assert_eq!(client.call("repo.about", json!({}))["structuredContent"]["env"]["ANYTHING"], "at all");

    assert!(text(&client.call("repo.commit", json!({"count": "many"}))).contains("INVALID_ARGUMENTS"));
    for said in [r#"Hook 1 failed for {"count":2}."#, r#"Hook 2 failed for {"count":2}."#] {
        let failed = client.call("repo.commit", json!({"count": "2"}));
        assert_eq!((&failed["isError"], text(&failed)), (&json!(true), said));
    }
    assert!(folder.path(".local/share/toolcall/toolcall.db").exists());
}

#[test]
fn a_policy_picks_a_wrapped_tool_by_its_own_name_and_other_sources_are_left_out() {
    let others = "[sources.shop]\nopenapi = \"missing.yaml\"\n[[policy]]\nmatch = \"shop-*\"\napproval = true\n";
    let folder = Folder::with(&format!("{others}[[policy]]\nmatch = \"repo.commit\"\napproval = true"));
    let waits = |extra: &[&str]| {
        let mut command = wrap(&folder);
        command.args(extra);
        let envelope: Value = serde_json::from_str(text(&Client::of(command).call("repo.commit", json!({})))).unwrap();
        envelope["error"]["approvalId"].as_str().unwrap().to_owned()
    };
    let first = waits(&[]);
    assert_eq!(waits(&[]), first, "the same server after a restart");
    assert_ne!(waits(&["--color=never"]), first, "another server with a tool of that name");
}

#[tokio::test]
async fn a_server_that_does_not_start_ends_wrap_with_its_own_words() {
    let ran = Folder::empty().run(&["wrap", "--", "sh", "-c", "echo no licence >&2"]).await;
    ran.failed_with(&["error: sh: ", "no licence"]);
    assert_eq!(ran.stdout, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_files_sources_are_served_on_stdio_as_one_of_its_callers() {
    let shop = Shop::start().await;
    let folder = Folder::with(&shop.settings("[callers.a]\ntoken = \"token-a\"\nallow = \"shop-getOrder\""));
    folder.run(&["serve", "--stdio", "--caller", "b"]).await.failed_with(&["`b`, which is not a caller"]);
    let mut own = Client::of(folder.command(&["serve", "--stdio"]));
    assert_eq!(names(&own.ask("tools/list", json!({}))["tools"]).len(), 4);
    let mut client = Client::of(folder.command(&["serve", "--stdio", "--caller", "a"]));
    assert_eq!(names(&client.ask("tools/list", json!({}))["tools"]), ["shop-getOrder"]);
    assert_eq!(text(&client.call("shop-getOrder", order())), r#"{"ok":true}"#);
}

#[test]
fn a_wrapped_servers_blocks_arrive_as_it_wrote_them() {
    let folder = Folder::empty();
    let mut client = Client::of(wrap(&folder));
    let block = |text: &str| json!({"type": "text", "text": text});
    for result in [
        json!({"content": [block("a \"line\"\n")], "structuredContent": {"content": "a \"line\"\n"}}),
        json!({"content": [block("{ \"id\": \"a\" }")], "structuredContent": {"id": "a"}}),
        json!({"content": [block("one"), block("two")]}),
        json!({"content": [block("one")]}),
    ] {
        let got = client.call("repo.about", json!({"result": result}));
        assert_eq!([&got["content"], &got["structuredContent"]], [&result["content"], &result["structuredContent"]]);
    }
}

#[test]
fn a_wrapped_server_cannot_echo_a_credential() {
    let db = |password| format!("[sources.db]\ncommand = [\"db\"]\nenv = {{ PGPASSWORD = \"{password}\" }}");
    for (file, name, value, shown) in [
        ("console_token = \"${CONSOLE_TOKEN}\"", "CONSOLE_TOKEN", "console-hunter2", "[redacted]"),
        (&db("${DB_PASSWORD}"), "DB_PASSWORD", "swordfish", "[redacted]"),
        ("", "GITHUB_TOKEN", "git-hunter2", "[redacted]"),
        (&db("db-hunter2"), "READ_FROM_THE_FILE", "db-hunter2", "[redacted]"),
        (&db("postgres"), "KIND", "postgres", "postgres"),
        ("", "DESKTOP_SESSION", "cinnamon", "cinnamon"),
    ] {
        let folder = if file.is_empty() { Folder::empty() } else { Folder::with(file) };
        let mut command = wrap(&folder);
        command.env(name, value);
        let about = Client::of(command).call("repo.about", json!({}));
        assert_eq!(about["structuredContent"]["env"][name], shown, "{name}");
    }
}
