//! A server behind a shell. All of it holds a pipe open, so that the pipe's end shows when the last process is gone.

use std::{io::Read, process::Command};

use serde_json::json;
use tokio::{sync::oneshot, time::Instant};
use tower_toolcall_mcp::Client;

use crate::{
    mcp::fixture::{handshake, listed},
    support::secs,
};

const SERVER: &str = r#"
    trap '' TERM HUP PIPE
    echo >&2
    while read -r line; do
        id=${line#*\"id\":}
        case $line in
            *'"initialize"'*) reply='"result":'$HANDSHAKE ;;
            *tools/list*) reply='"result":'$LIST ;;
            *notifications/*) continue ;;
            *) reply='"error":{"code":-32601,"message":"No"}' ;;
        esac
        [ -n "$IS_MUTE" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%,*}" "$reply"
    done
    sleep 60"#;

/// The client, and what ends when the server has started and when all of it is gone.
fn stubborn(launcher: &str, is_mute: bool) -> (Client, oneshot::Receiver<()>, oneshot::Receiver<()>) {
    let (mut pipe, held) = std::io::pipe().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", launcher]).env("SERVER", SERVER).env("IS_MUTE", if is_mute { "1" } else { "" }).stderr(held);
    command.env("HANDSHAKE", handshake().to_string()).env("LIST", json!({"tools": [listed("t")]}).to_string());
    let ((starts, started), (ends, ended)) = (oneshot::channel(), oneshot::channel());
    std::thread::spawn(move || {
        let _ = pipe.read_exact(&mut [0]).map(|()| starts.send(()));
        let _ = pipe.read_to_end(&mut Vec::new()).map(|_| ends.send(()));
    });
    (Client::stdio(command), started, ended)
}

/// Lets ten seconds pass on the client's clock, and then waits for the system, with that clock stopped.
async fn ends_within_ten_seconds(ended: oneshot::Receiver<()>) {
    tokio::time::pause();
    tokio::time::sleep_until(Instant::now() + secs(10)).await;
    let (real_start, mut ended) = (std::time::Instant::now(), ended);
    while ended.try_recv().is_err() {
        assert!(real_start.elapsed() < secs(20), "a process is left");
        std::thread::sleep(crate::support::ms(5));
    }
    tokio::time::resume();
}

#[tokio::test]
async fn all_of_a_server_that_ignores_the_end_of_its_input_is_stopped() {
    // The second launcher exits at once, and leaves the server behind.
    for launcher in [r#"sh -c "$SERVER"; true"#, r#"exec 3<&0; sh -c "$SERVER" <&3 &"#] {
        let (client, _, ended) = stubborn(launcher, false);
        drop(client.connect_live().await.unwrap());
        ends_within_ten_seconds(ended).await;
    }
}

#[tokio::test]
async fn a_server_is_stopped_if_connecting_to_it_is_given_up() {
    let (client, started, ended) = stubborn(r#"sh -c "$SERVER"; true"#, true);
    tokio::select! {
        _ = client.connect() => panic!("it answered"),
        _ = started => {}
    }
    ends_within_ten_seconds(ended).await;
}

#[test]
fn a_server_is_stopped_when_the_runtime_ends() {
    let (client, _, ended) = stubborn(r#"sh -c "$SERVER"; true"#, false);
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    drop(runtime().block_on(client.connect()).unwrap());
    runtime().block_on(ends_within_ten_seconds(ended));
}
