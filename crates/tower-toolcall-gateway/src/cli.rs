//! The command line.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::operator::{Approvals, Unknown};

const MORE: &str = "\
Examples:
  toolcall serve --openapi shop.yaml --base-url http://localhost:3000
  toolcall wrap -- npx -y @modelcontextprotocol/server-filesystem ./docs
  toolcall check
  toolcall call shop-getOrder '{\"id\": 7}'

Environment:
  RUST_LOG                     What is logged, such as `debug` or `warn,toolcall=info`
  OTEL_EXPORTER_OTLP_ENDPOINT  Where traces are sent, over OTLP/HTTP";

/// Puts argument checks, retries, approvals and a guard against repeated writes in front of OpenAPI services and MCP
/// servers.
#[derive(Parser)]
#[command(name = "toolcall", version, after_help = MORE)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The settings file [default: toolcall.toml, if there is one]
    #[arg(long, short, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The form of the log, which goes to standard error
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT", env = "TOOLCALL_LOG_FORMAT")]
    pub log_format: LogFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serves /mcp, /tools, /console, /health and /metrics
    Serve(Serve),
    /// Stands in for a stdio MCP server in a client's settings
    Wrap(Wrap),
    /// Shows each function with its effect and policy, and what was skipped; serves nothing
    Check(Check),
    /// Makes one call as the caller `operator`, and prints its envelope
    Call(Call),
    /// Lists, approves and denies the calls that wait for a person
    #[command(subcommand)]
    Approvals(Approvals),
    /// Lists and settles the writes whose outcome is unknown
    #[command(subcommand)]
    Unknown(Unknown),
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// One API, in place of the file's sources.
#[derive(Args)]
pub struct Api {
    /// Uses this OpenAPI document in place of the file's sources, so that no file is needed
    #[arg(long, value_name = "FILE_OR_URL")]
    pub openapi: Option<String>,
    /// Where that API is, in place of the document's servers
    #[arg(long, value_name = "URL", requires = "openapi")]
    pub base_url: Option<String>,
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub api: Api,
    /// The address to listen on, in place of the file's [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "stdio")]
    pub listen: Option<String>,
    /// Serves MCP on standard input and output, and opens no port
    #[arg(long)]
    pub stdio: bool,
    /// Whose calls those on standard input are [default: local]
    #[arg(long, value_name = "NAME", requires = "stdio")]
    pub caller: Option<String>,
}

#[derive(Args)]
pub struct Wrap {
    /// Believes the server about which tools are read-only or idempotent, so that those are retried
    #[arg(long)]
    pub trust_annotations: bool,
    /// Whose calls these are in the store [default: a name made from the command and the folder]
    #[arg(long, value_name = "NAME")]
    pub caller: Option<String>,
    /// The server's program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub api: Api,
    /// Prints JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Call {
    #[command(flatten)]
    pub api: Api,
    /// The function, such as shop-getOrder
    pub name: String,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(default_value = "{}")]
    pub arguments: String,
    /// Makes all calls with this key one write
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<String>,
}
