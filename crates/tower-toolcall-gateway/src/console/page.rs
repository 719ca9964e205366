//! The page. maud escapes every value, and [`shown`] takes the secrets out of any text that is not our own.

use std::time::SystemTime;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tower_toolcall::{Error, ErrorKind, layer::CircuitState};

use super::{
    LIMIT,
    latest::{Outcome, Past},
};
use crate::{
    gateway::{SourceStatus, Status},
    operator::{Listed, ago, shown, time},
    sources::{State, why},
};

pub(super) const STYLE: &str = include_str!("style.css");

pub(super) enum Notice {
    Done(&'static str),
    Failed(String),
}

pub(super) struct Page {
    pub(super) notice: Option<Notice>,
    pub(super) waiting: Result<Vec<Listed>, Error>,
    pub(super) unknown: Result<Vec<Listed>, Error>,
    pub(super) status: Status,
    pub(super) calls: Vec<Past>,
}

impl Page {
    pub(super) fn render(&self) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "toolcall console" }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header {
                        h1 { "toolcall " span.quiet { "console" } }
                        span.quiet { (time(SystemTime::now())) " · " a href="/console" { "Reload" } }
                    }
                    main {
                        @match &self.notice {
                            Some(Notice::Done(words)) => p.notice.good role="status" { (words) },
                            Some(Notice::Failed(words)) => p.notice.bad role="alert" { (shown(words)) },
                            None => {}
                        }
                        section #waiting {
                            h2 { "Waiting for approval" }
                            (list(&self.waiting, "No call waits.", decisions))
                        }
                        section #unknown {
                            h2 { "Writes with an unknown outcome" }
                            (list(&self.unknown, "No write is in doubt.", settlements))
                        }
                        section #sources {
                            h2 { "Sources" }
                            table {
                                thead { tr { th { "Source" } th { "Circuit" } th.wide { "State" } } }
                                tbody { @for (name, status) in &self.status.sources { (source(name, status)) } }
                            }
                        }
                        section #latest {
                            h2 { "Latest calls " span.quiet { "of this process" } }
                            (latest(&self.calls))
                        }
                    }
                }
            }
        }
    }
}

fn list(calls: &Result<Vec<Listed>, Error>, if_none: &str, actions: fn(&str) -> Markup) -> Markup {
    html! {
        @match calls {
            Err(error) => p.notice.bad role="alert" { (shown(&why(error))) },
            Ok(calls) => {
                @for call in calls {
                    article {
                        h3 { code { (shown(&call.function)) } }
                        p.quiet { "from " b { (shown(&call.caller)) } ", " (when(call.since)) " · " code { (call.id) } }
                        pre { (shown(&format!("{:#}", call.arguments))) }
                        div.actions { (actions(&call.id)) }
                    }
                }
                @if calls.is_empty() { p.quiet { (if_none) } }
                @if calls.len() == LIMIT { p.quiet { "These are the oldest " (LIMIT) ". The command line lists more." } }
            }
        }
    }
}

fn decisions(id: &str) -> Markup {
    html! {
        form method="post" action={ "/console/approvals/" (id) "/approve" } { button.primary { "Approve" } }
        form method="post" action={ "/console/approvals/" (id) "/deny" } {
            input name="reason" maxlength="1000" aria-label="Reason" placeholder="Reason, which the model is told";
            button { "Deny" }
        }
    }
}

fn settlements(id: &str) -> Markup {
    html! {
        form method="post" action={ "/console/unknown/" (id) "/happened" } { button { "It happened" } }
        form method="post" action={ "/console/unknown/" (id) "/release" } { button { "Release" } }
        span.quiet { "Look upstream first. After a release, the call can run again." }
    }
}

fn source(name: &str, status: &SourceStatus) -> Markup {
    let (tone, circuit) = match status.circuit.as_ref().map(|circuit| circuit.state()) {
        None => ("quiet", "none"),
        Some(CircuitState::Closed) => ("good", "closed"),
        Some(CircuitState::HalfOpen) => ("warn", "half open"),
        Some(_) => ("bad", "open"),
    };
    html! {
        tr {
            td { code { (shown(name)) } }
            td { span class={ "tag " (tone) } { (circuit) } }
            td.wide {
                @match (&status.withheld, &status.state) {
                    (Some(reason), _) => { "Up, with " (shown(reason)) }
                    (_, State::Up(offer)) => { "Up. Functions: " (offer.functions.len()) ", skipped: " (offer.skipped.len()) "." }
                    (_, State::Connecting) => { "Starting." }
                    (_, State::Down(reason) | State::Invalid(reason)) => { "Down: " (shown(reason)) }
                }
            }
        }
    }
}

fn latest(calls: &[Past]) -> Markup {
    html! {
        @if calls.is_empty() {
            p.quiet { "No call has been made yet." }
        } @else {
            table {
                thead {
                    tr {
                        th { "Began" } th { "Caller" } th { "Function" } th.number { "Took" } th { "Outcome" }
                        th.wide { "Repairs and errors" }
                    }
                }
                tbody { @for past in calls { (call(past)) } }
            }
        }
    }
}

fn call(past: &Past) -> Markup {
    let (tone, code, words) = match &past.outcome {
        Outcome::Succeeded(note) => ("good", "OK", *note),
        Outcome::Failed(kind @ (ErrorKind::ApprovalRequired | ErrorKind::InProgress), _) => ("warn", kind.code(), None),
        Outcome::Failed(kind, words) => ("bad", kind.code(), Some(&**words)),
        Outcome::Left => ("warn", "CANCELLED", Some("The client left. A write that had started went on.")),
    };
    html! {
        tr {
            td.quiet { (when(past.began)) }
            td { @if let Some(caller) = &past.caller { (shown(caller.as_str())) } }
            td { code { (shown(&past.function)) } }
            td.number { (past.took.as_millis()) " ms" }
            td { span class={ "tag " (tone) } { (code) } }
            td.wide {
                @for repair in &past.repairs { div { "Repaired: " (shown(repair)) } }
                @if let Some(words) = words { div { (shown(words)) } }
            }
        }
    }
}

fn when(at: SystemTime) -> Markup {
    html! { time datetime=(time(at)) title=(time(at)) { (ago(at)) } }
}
