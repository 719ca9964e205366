//! The process of a source that has a `command`.

use std::{
    env,
    ffi::OsString,
    io::{self, BufRead, BufReader, PipeReader, Read},
    process::Command,
    sync::LazyLock,
    time::Duration,
};

use tokio_util::task::TaskTracker;

use crate::config::Environment;

/// What programs need to start and to find their files, on Unix and then on Windows. `LC_*` is passed on too.
#[rustfmt::skip]
const BASIC: [&str; 22] = [
    "HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
    "APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT",
    "TEMP", "TMP", "USERNAME", "USERPROFILE",
];

/// A longer line is logged in parts.
const MAX_LINE: u64 = 64 << 10;

/// Counts the pipes of standard error that are open, which is how a process is seen to end.
static RUNNING: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// What the process prints to standard error goes to the log, where its secrets are masked.
pub(super) fn command(source: &str, words: &[OsString], environment: &Environment) -> io::Result<Command> {
    let mut command = Command::new(&words[0]);
    if let Environment::Only { variables, folder } = environment {
        let is_basic =
            |name: &str| name.starts_with("LC_") || BASIC.iter().any(|basic| name.eq_ignore_ascii_case(basic));
        let basic = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_basic));
        command.env_clear().envs(basic).envs(variables).current_dir(folder);
    }
    let (printed, stderr) = io::pipe()?;
    let (source, running) = (source.to_owned(), RUNNING.token());
    std::thread::Builder::new().spawn(move || {
        log(&source, printed);
        drop(running);
    })?;
    command.args(&words[1..]).stderr(stderr);
    Ok(command)
}

fn log(source: &str, printed: PipeReader) {
    let (mut printed, mut line) = (BufReader::new(printed), Vec::new());
    while printed.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
        // Masked before the log escapes it, which would change how a secret is spelt.
        let text = String::from_utf8_lossy(&line);
        tracing::info!(source, line = &*crate::secrets::redact(text.trim_end()), "a source printed");
        line.clear();
    }
}

/// Gives the processes whose input has been closed a moment to end by themselves. What is left is killed with the runtime.
pub async fn processes_ended() {
    RUNNING.close();
    let _ = tokio::time::timeout(Duration::from_secs(2), RUNNING.wait()).await;
}
