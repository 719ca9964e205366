//! `toolcall approvals` and `toolcall unknown`. They need only the store, so they work whether or not a gateway runs.

use std::{
    path::PathBuf,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::anyhow;
use clap::Subcommand;
use serde_json::{Value, json};
use tower_toolcall::{Caller, Error, layer::gate::Operator};

use crate::{commands::print, config::Origin, secrets, sources::why, store};

/// The most that one `list` prints.
const LIMIT: usize = 10_000;

#[derive(Subcommand)]
pub enum Approvals {
    /// Lists the calls that wait, oldest first
    List {
        /// Prints JSON
        #[arg(long)]
        json: bool,
    },
    /// Lets the next such call from that caller run, within 24 hours
    Approve {
        /// The call's `approvalId`, as `list` shows it
        id: String,
    },
    /// Refuses such calls for an hour
    Deny {
        /// The call's `approvalId`, as `list` shows it
        id: String,
        /// What the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum Unknown {
    /// Lists the writes whose outcome is unknown, oldest first
    List {
        /// Prints JSON
        #[arg(long)]
        json: bool,
    },
    /// Says that a write did not take effect, so that the call can run again
    Release {
        /// The write's id, as `list` shows it
        id: String,
    },
    /// Says that a write took effect, which its next repeat is told
    Happened {
        /// The write's id, as `list` shows it
        id: String,
        /// The result that the repeat gets
        #[arg(long, value_name = "JSON", value_parser = |text: &str| text.parse::<Value>())]
        result: Option<Value>,
    },
}

impl Approvals {
    pub async fn run(self, file: Option<PathBuf>) -> anyhow::Result<ExitCode> {
        let operator = open(file).await?;
        let done = match self {
            Self::List { json } => {
                let calls = Listed::waiting(&operator, LIMIT).await;
                calls.map(|calls| list(&calls, json, "No call waits for approval."))
            }
            Self::Approve { id } => operator.approve(id.trim(), "operator").await.map(|()| APPROVED.into()),
            Self::Deny { id, reason } => {
                operator.deny(id.trim(), reason.unwrap_or_default()).await.map(|()| DENIED.into())
            }
        };
        report(done)
    }
}

impl Unknown {
    pub async fn run(self, file: Option<PathBuf>) -> anyhow::Result<ExitCode> {
        let operator = open(file).await?;
        let done = match self {
            Self::List { json } => {
                let writes = Listed::unknown(&operator, LIMIT).await;
                writes.map(|writes| list(&writes, json, "No write has an unknown outcome."))
            }
            Self::Release { id } => operator.release(id.trim()).await.map(|()| RELEASED.into()),
            Self::Happened { id, result } => operator.happened(id.trim(), result).await.map(|()| HAPPENED.into()),
        };
        report(done)
    }
}

pub const APPROVED: &str = "Approved. The call runs when its caller sends it again.";
pub const DENIED: &str = "Denied. Its caller is told so for the next hour.";
pub const RELEASED: &str = "Released. The call can run again.";
pub const HAPPENED: &str = "Recorded. The next repeat is told that the write took effect.";

async fn open(file: Option<PathBuf>) -> anyhow::Result<Operator> {
    Ok(Operator::new(store::open(&Origin::new(file).load_store_only()?).await?))
}

fn report(done: Result<String, Error>) -> anyhow::Result<ExitCode> {
    print(done.map_err(|error| anyhow!(why(&error)))?)?;
    Ok(ExitCode::SUCCESS)
}

/// A call that waits, or a write whose outcome is unknown.
pub struct Listed {
    pub id: String,
    pub caller: String,
    pub function: String,
    pub arguments: Value,
    pub since: SystemTime,
}

impl Listed {
    pub async fn waiting(operator: &Operator, limit: usize) -> Result<Vec<Self>, Error> {
        let calls = operator.waiting(limit).await?.into_iter();
        Ok(calls.map(|call| Self::new(call.id, call.caller, call.function, call.arguments, call.since)).collect())
    }

    pub async fn unknown(operator: &Operator, limit: usize) -> Result<Vec<Self>, Error> {
        let writes = operator.unknown(limit).await?.into_iter();
        Ok(writes.map(|call| Self::new(call.id, call.caller, call.function, call.arguments, call.since)).collect())
    }

    fn new(id: String, caller: Option<Caller>, function: String, arguments: Value, since: SystemTime) -> Self {
        Self { id, caller: caller.map(|caller| caller.to_string()).unwrap_or_default(), function, arguments, since }
    }
}

fn list(calls: &[Listed], as_json: bool, if_none: &str) -> String {
    if calls.len() == LIMIT {
        eprintln!("Only the oldest {LIMIT} are listed.");
    }
    if as_json {
        let object = |Listed { id, caller, function, arguments, since }: &Listed| json!({"id": id, "caller": caller, "function": function, "arguments": arguments, "since": time(*since)});
        return shown(&format!("{:#}", Value::from_iter(calls.iter().map(object))));
    }
    let entry = |Listed { id, caller, function, arguments, since }: &Listed| {
        shown(&format!("{id}\n  {function}, from {caller}, {}\n  {arguments}", ago(*since)))
    };
    if calls.is_empty() { if_none.into() } else { Vec::from_iter(calls.iter().map(entry)).join("\n\n") }
}

pub fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

pub fn ago(time: SystemTime) -> String {
    match time.elapsed().unwrap_or(Duration::ZERO).as_secs() {
        seconds @ ..60 => format!("{seconds} s ago"),
        seconds @ ..7200 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

/// A model's text as a person may be shown it: with no secret, and with a JSON escape for each character that would hide
/// or reorder a part of it, or command a terminal.
pub fn shown(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in secrets::redact(text).chars() {
        let is_unseen = matches!(
            character,
            '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
                | '\u{e0000}'..='\u{e01ef}'
        );
        if is_unseen || (character.is_control() && character != '\n') {
            shown.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            shown.push(character);
        }
    }
    shown
}
