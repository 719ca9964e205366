//! Drives the official servers. It calls only tools that stay on this machine.

use std::{env, fs, path::Path, process::Command};

use serde_json::{Value, json};
use tower::{BoxError, ServiceExt};
use tower_toolcall::{Agent, Call, Effect, Envelope, ErrorKind, Event, Invocation};
use tower_toolcall_mcp::Client;
use tower_toolcall_test::ScriptedModel;

pub async fn drive(packages: &Path, folder: &Path, everything_url: &str) -> Result<(), BoxError> {
    let node = |server: &str, argument: &Path| {
        let mut command = Command::new("sh");
        // As behind `npx`, the server is not our own child.
        command
            .args(["-c", r#"node "$@" 2>/dev/null; exit"#, "sh"])
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.arg(packages.join(format!("@modelcontextprotocol/server-{server}/dist/index.js"))).arg(argument);
        Client::stdio(command)
    };
    filesystem(node("filesystem", folder), folder).await?;
    everything("stdio", node("everything", Path::new("stdio"))).await?;
    everything("HTTP", Client::http(everything_url)).await
}

async fn filesystem(client: Client, folder: &Path) -> Result<(), BoxError> {
    let remote = client.connect().await?;
    assert_eq!(remote.skipped, []);

    // The server is not trusted. A read fails, the file is made, and the same read runs again.
    let path = folder.join("notes.txt");
    let read = json!({"path": path});
    let model = ScriptedModel::new()
        .call("read_text_file", &read)
        .call("write_file", json!({"path": path, "content": "Rain 🌧"}))
        .call("read_text_file", &read)
        .say("Done.");
    let answer = Agent::new(model, remote.tools.clone()).run("Keep a note.").await?;
    let told: Vec<_> = answer.conversation().results().map(|result| result.text().to_string()).collect();
    assert!(told[0].contains("ENOENT") && told[2].contains("Rain 🌧"), "{told:?}");
    assert_eq!(fs::read_to_string(path)?, "Rain 🌧");
    println!("our client, the filesystem server, stdio: {} tools", remote.tools.len());
    Ok(())
}

async fn everything(transport: &str, client: Client) -> Result<(), BoxError> {
    let live = client.trust_annotations().connect_live().await?;
    let tools = live.catalogue.snapshot();
    assert_eq!(live.listing.skipped(), []);
    assert!(live.listing.instructions().is_some_and(|text| text.contains("Everything")));
    assert_eq!(tools.get("echo").map(|tool| tool.definition().effect()), Some(Effect::ReadOnly));

    assert_eq!(tools.invoke::<String>("echo", json!({"message": "på 😀"})).await?.data(), "Echo: på 😀");
    assert!(tools.invoke::<String>("get-sum", json!({"a": "19", "b": 23})).await?.data().contains("42"));
    let refused = tools.invoke::<String>("get-sum", json!({"a": 19})).await;
    assert_eq!(refused.map_err(|error| error.kind()).err(), Some(ErrorKind::InvalidArguments));
    let weather = tools.invoke::<Value>("get-structured-content", json!({"location": "Chicago"})).await?;
    assert!(weather.data()["temperature"].is_number());
    let image = Envelope::from(tools.invoke("get-tiny-image", json!({})).await);
    assert!(image.attachments()[0].bytes().starts_with(b"\x89PNG"));

    let long = Invocation::new("trigger-long-running-operation", json!({"duration": 0.3, "steps": 3}));
    let (call, mut events) = Call::new(long).with_events();
    let mut reports = Vec::new();
    let read = async {
        while let Some(event) = events.next().await {
            if let Event::Progress { progress, .. } = event {
                reports.push(progress.done);
            }
        }
    };
    tokio::join!(tools.clone().oneshot(call), read).0?;
    assert_eq!(reports, [1.0, 2.0, 3.0]);
    println!("our client, the everything server, {transport}: {} tools", tools.len());
    Ok(())
}
