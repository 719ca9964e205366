//! A server's process, and those that it starts. Behind `sh -c` or `npx`, the server is one of the latter.

use std::{
    process::{Command, Stdio},
    sync::Mutex,
    time::Duration,
};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tower_toolcall::{Error, ErrorKind};

use crate::lock;

/// How long a server has to end what it is doing once its input has closed.
const AFTER_CLOSING: Duration = Duration::from_secs(5);
const AFTER_TERMINATING: Duration = Duration::from_secs(2);

pub(in crate::client) struct Program(Mutex<tokio::process::Command>);

impl Program {
    pub(in crate::client) fn new(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        Self(Mutex::new(command))
    }

    pub(super) fn start(&self) -> Result<(ChildStdout, ChildStdin, Group), Error> {
        let mut leader = lock(&self.0).spawn().map_err(|error| {
            Error::new(ErrorKind::Misconfigured, "The MCP server could not be started.").with_source(error)
        })?;
        let (output, input) = leader.stdout.take().zip(leader.stdin.take()).expect("both are piped");
        let group = Group {
            #[cfg(unix)]
            id: leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)),
            leader,
        };
        Ok((output, input, group))
    }
}

/// What is left of it is killed when this is dropped.
pub(super) struct Group {
    leader: Child,
    /// It is forgotten as soon as the group is found empty, since another may then get the same.
    #[cfg(unix)]
    id: Option<Pid>,
}

impl Group {
    /// For a server whose input has closed.
    pub(super) async fn stop(mut self) {
        self.wait(AFTER_CLOSING).await;
        #[cfg(unix)]
        self.signal(Signal::TERM);
        self.wait(AFTER_TERMINATING).await;
        #[cfg(unix)]
        self.signal(Signal::KILL);
        let _ = self.leader.start_kill();
        self.wait(AFTER_TERMINATING).await;
    }

    async fn wait(&mut self, limit: Duration) {
        let ending = async {
            let _ = self.leader.wait().await;
            // The others are not our children, so they cannot be waited for.
            #[cfg(unix)]
            while self.id.is_some_and(|id| test_kill_process_group(id).is_ok()) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            #[cfg(unix)]
            self.id.take();
        };
        let _ = tokio::time::timeout(limit, ending).await;
    }

    #[cfg(unix)]
    fn signal(&self, signal: Signal) {
        if let Some(id) = self.id {
            let _ = kill_process_group(id, signal);
        }
    }
}

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
