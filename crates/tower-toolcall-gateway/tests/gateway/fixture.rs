//! A folder with a settings file, the program at work in it, and an API for it to call.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{any, path},
};

/// Generous, since it is reached only by a test that fails.
const PATIENCE: Duration = Duration::from_secs(60);

pub const SHOP: &str = r#"
openapi: 3.1.0
info: {title: Shop, version: "1"}
paths:
  /orders/{id}:
    get:
      operationId: getOrder
      parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
  /files/{name}:
    get:
      operationId: getFile
      parameters: [{name: name, in: path, required: true, schema: {type: string}}]
  /search:
    post: {operationId: searchProducts}
  /refunds:
    post:
      operationId: createRefund
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, properties: {cents: {type: integer, maximum: 50000}}}
"#;

/// A user's folder. It is also the home of what runs in it.
pub struct Folder(TempDir);

/// What a command that has ended printed.
#[derive(Debug)]
pub struct Ran {
    pub is_success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub fn failed_with(&self, words: &[&str]) {
        assert!(!self.is_success && words.iter().all(|word| self.stderr.contains(word)), "{words:?}: {self:?}");
    }
}

impl Folder {
    /// With `shop.yaml` and no settings. Its name has what a URL or a shell would misread.
    pub fn empty() -> Self {
        let folder = Self(tempfile::Builder::new().prefix("café 100%25 ?#").tempdir().unwrap());
        folder.write("shop.yaml", SHOP);
        folder
    }

    pub fn with(settings: &str) -> Self {
        let folder = Self::empty();
        folder.write("toolcall.toml", settings);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolcall"));
        command.args(arguments).current_dir(&self.0).env_clear().env("HOME", self.0.path());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).stdin(Stdio::null());
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Ran {
        run(self.command(arguments)).await
    }

    /// Starts `toolcall serve` on a free port.
    pub async fn serve(&self) -> Gateway {
        self.serve_with(&[], &[]).await
    }

    pub async fn serve_with(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Gateway {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0"]);
        command.args(arguments).envs(variables.iter().copied()).stdout(file("stdout")).stderr(file("stderr"));
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut gateway =
            Gateway { process: command.spawn().unwrap(), output, url: String::new(), token: None, client };
        until(async || gateway.summary().contains("mcpServers") || gateway.process.try_wait().unwrap().is_some()).await;
        let url = gateway.summary().split_whitespace().find(|word| word.starts_with("http://")).map(str::to_owned);
        gateway.url = url.unwrap_or_else(|| panic!("it did not start: {}", gateway.log()));
        gateway
    }
}

pub async fn run(mut command: Command) -> Ran {
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { is_success: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// A running `toolcall serve`. It is killed when this is dropped.
pub struct Gateway {
    process: Child,
    output: TempDir,
    pub url: String,
    /// The bearer token of the requests that follow.
    pub token: Option<&'static str>,
    client: reqwest::Client,
}

impl Gateway {
    pub fn summary(&self) -> String {
        fs::read_to_string(self.output.path().join("stdout")).unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join("stderr")).unwrap()).into_owned()
    }

    pub async fn logs(&self, words: &str) {
        until(async || self.log().contains(words)).await;
    }

    /// Makes `change`, and waits until the gateway has applied the file or refused it.
    pub async fn reloads_after(&self, change: impl FnOnce()) {
        let count =
            || self.log().matches("the file was read again").count() + self.log().matches("the file is bad").count();
        let before = count();
        change();
        until(async || count() > before).await;
    }

    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        self.token.into_iter().fold(request, reqwest::RequestBuilder::bearer_auth)
    }

    pub fn get(&self, path: &str) -> reqwest::RequestBuilder {
        self.request(reqwest::Method::GET, path)
    }

    pub fn post(&self, function: &str, arguments: Value) -> reqwest::RequestBuilder {
        self.request(reqwest::Method::POST, &format!("/tools/{function}")).json(&arguments)
    }

    /// The envelope of a call over plain HTTP.
    pub async fn call(&self, function: &str, arguments: Value) -> Value {
        envelope(self.post(function, arguments)).await
    }

    /// The code of a call's error, or `OK`.
    pub async fn code(&self, function: &str, arguments: Value) -> String {
        code(&self.call(function, arguments).await).to_owned()
    }

    pub async fn names(&self) -> Vec<String> {
        names(&envelope(self.get("/tools")).await["data"])
    }

    pub fn mcp(&self) -> tower_toolcall_mcp::Client {
        let authorization =
            self.token.map(|token| (http::header::AUTHORIZATION, format!("Bearer {token}").parse().unwrap()));
        tower_toolcall_mcp::Client::http_with_headers(format!("{}/mcp", self.url), authorization).trust_annotations()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub async fn ended(&mut self) -> ExitStatus {
        until(async || self.process.try_wait().unwrap().is_some()).await;
        self.process.wait().unwrap()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if std::thread::panicking() {
            eprintln!("{}{}", self.summary(), self.log());
        }
    }
}

pub async fn envelope(request: reqwest::RequestBuilder) -> Value {
    request.send().await.unwrap().json().await.unwrap()
}

pub fn code(envelope: &Value) -> &str {
    if envelope["success"] == true { "OK" } else { envelope["error"]["code"].as_str().unwrap() }
}

pub fn names(functions: &Value) -> Vec<String> {
    functions.as_array().unwrap().iter().map(|function| function["name"].as_str().unwrap().to_owned()).collect()
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE, "what the test waited for did not happen");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// The API of [`SHOP`]. It answers `{"ok": true}` unless it is told otherwise.
pub struct Shop(pub MockServer);

impl Shop {
    pub async fn start() -> Self {
        let server = MockServer::builder().start().await;
        Mock::given(any()).respond_with(ok()).with_priority(u8::MAX).mount(&server).await;
        Self(server)
    }

    /// The table of the source `shop`, and then `more`.
    pub fn settings(&self, more: &str) -> String {
        format!("[sources.shop]\nopenapi = \"shop.yaml\"\nbase_url = \"{}\"\n{more}", self.0.uri())
    }

    /// Answers the next `times` requests for a path.
    pub async fn answer(&self, at: &str, response: ResponseTemplate, times: u64) {
        Mock::given(path(at)).respond_with(response).up_to_n_times(times).mount(&self.0).await;
    }

    pub async fn requests(&self, at: &str) -> Vec<wiremock::Request> {
        self.0.received_requests().await.unwrap().into_iter().filter(|request| request.url.path() == at).collect()
    }

    pub async fn count(&self, at: &str) -> usize {
        self.requests(at).await.len()
    }
}

pub fn ok() -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(json!({"ok": true}))
}

pub fn order() -> Value {
    json!({"id": 7})
}

pub fn refund(cents: i64) -> Value {
    json!({"body": {"cents": cents}})
}

pub async fn status(request: reqwest::RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}
