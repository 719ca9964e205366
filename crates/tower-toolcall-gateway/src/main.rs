//! The `toolcall` program. It reads a file, and stacks the library's layers in front of the sources that the file names.

mod cli;
mod commands;
mod config;
mod console;
mod functions;
mod gateway;
mod http;
mod operator;
mod secrets;
mod signals;
mod sources;
mod store;
mod telemetry;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("error: {}", secrets::redact(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let is_a_server = matches!(cli.command, Command::Serve(_) | Command::Wrap(_));
    let _traces = telemetry::start(cli.log_format, is_a_server)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let ended = runtime.block_on(async {
        let ended = match cli.command {
            Command::Serve(serve) => commands::serve::run(cli.config, serve).await,
            Command::Wrap(wrap) => commands::wrap::run(cli.config, wrap).await,
            Command::Check(check) => commands::check::run(cli.config, check).await,
            Command::Call(call) => commands::call::run(cli.config, call).await,
            Command::Approvals(approvals) => approvals.run(cli.config).await,
            Command::Unknown(unknown) => unknown.run(cli.config).await,
        };
        sources::processes_ended().await;
        ended
    });
    // A read of standard input cannot be cancelled, so it is not waited for to its end.
    runtime.shutdown_timeout(std::time::Duration::from_millis(200));
    ended
}
