//! `toolcall check`

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::bail;
use serde_json::{Value, json};
use tower_toolcall::{Definition, Tools};
use tower_toolcall_sql::SqlStore;

use super::print;
use crate::{
    cli::Check,
    config::{Config, Origin, Policy, on},
    functions::{States, Unmatched},
    gateway::Supervisor,
    secrets,
    sources::{Function, State, count},
};

/// A definition of this size takes some 4,000 tokens of each request that lists it.
const LARGE: usize = 16 << 10;

pub async fn run(file: Option<PathBuf>, check: Check) -> anyhow::Result<ExitCode> {
    let config = Origin::new(file).with_api(check.api)?.load()?;
    config.address()?;
    // No call is made, so the real store is left alone.
    let mut supervisor = Supervisor::new(config, SqlStore::open("sqlite::memory:").await?, "operator")?;
    let states = supervisor.connect(Duration::MAX, |_| true).await;
    let (config, tools) = (supervisor.gateway().config(), supervisor.preview(&states)?);

    let report = Report::new(&config, &states, &tools);
    print(if check.json { format!("{:#}", report.json()) } else { report.text() })?;
    let down = states.iter().filter_map(|(name, state)| match state {
        State::Down(reason) => {
            Some(config.at(&format!("sources.{name}"), format_args!("the source {name} is down. {reason}")))
        }
        State::Invalid(reason) => Some(config.at(&format!("sources.{name}.openapi"), reason)),
        _ => None,
    });
    let unmatched = Unmatched::all(&config, &states).into_iter().map(|found| found.explain(&config, &states));
    let faults = Vec::from_iter(down.chain(unmatched));
    if !faults.is_empty() {
        bail!(faults.join("\nerror: "));
    }
    Ok(ExitCode::SUCCESS)
}

struct Report<'a> {
    /// Each function as it would be served.
    served: Vec<(&'a Definition, &'a Function, Policy)>,
    skipped: Vec<(&'a str, String)>,
}

impl<'a> Report<'a> {
    fn new(config: &Config, states: &'a States, tools: &'a Tools) -> Self {
        let (mut served, mut skipped) = (Vec::new(), Vec::new());
        for offer in states.values().filter_map(State::offer) {
            for function in &offer.functions {
                match tools.get(function.name()) {
                    Some(tool) => {
                        served.push((tool.definition(), function, Policy::of(&function.names(), &config.policies)))
                    }
                    None => skipped.push((function.name(), "a policy has `enabled = false`".to_owned())),
                }
            }
            skipped.extend(offer.skipped.iter().map(|(name, reason)| (&**name, secrets::redact(reason).into_owned())));
        }
        Self { served, skipped }
    }

    fn json(&self) -> Value {
        let tools = self.served.iter().map(|(definition, function, policy)| {
            let mut tool = json!({"name": definition.name(), "effect": definition.effect(), "parameters": definition.parameters()});
            secrets::redact_json(&mut tool["parameters"]);
            if let Some((method, path)) = &function.route {
                (tool["method"], tool["path"]) = (json!(method), json!(secrets::redact(path)));
            }
            tool["policy"] = shown(policy);
            tool
        });
        let skipped = self.skipped.iter().map(|(name, reason)| json!({"name": name, "reason": reason}));
        json!({"tools": Vec::from_iter(tools), "skipped": Vec::from_iter(skipped)})
    }

    fn text(&self) -> String {
        let width = self.served.iter().map(|(definition, ..)| definition.name().len()).max().unwrap_or(0);
        let (mut lines, mut large) = (Vec::new(), Vec::new());
        for (definition, function, policy) in &self.served {
            let (name, effect) = (definition.name(), json!(definition.effect()));
            let route = function.route.as_ref().map(|(method, path)| format!("{method} {}", secrets::redact(path)));
            let line =
                format!("{name:width$}  {:10}  {}", effect.as_str().unwrap_or_default(), route.unwrap_or_default());
            lines.push(line.trim_end().to_owned());
            let settings = shown(policy);
            lines.extend(settings.as_object().into_iter().flatten().map(|(key, value)| format!("    {key} = {value}")));
            let bytes = definition.description().len() + definition.parameters().to_string().len();
            if bytes > LARGE {
                large.push(format!("  {name}: {} KiB", bytes >> 10));
            }
        }
        let skipped =
            Vec::from_iter(self.skipped.iter().map(|(name, reason)| format!("  {}: {reason}", name.escape_debug())));
        for (title, section) in
            [("Very large definitions, which fill a model's context:", large), ("Skipped:", skipped)]
        {
            if !section.is_empty() {
                lines.push(format!("\n{title}"));
                lines.extend(section);
            }
        }
        lines.push(format!("\n{}, {} skipped.", count(self.served.len()), self.skipped.len()));
        lines.join("\n")
    }
}

/// The keys that some policy gives, with their defaults filled in.
fn shown(policy: &Policy) -> Value {
    let mut settings = json!(policy);
    if on(&policy.approval).is_some() && settings["approval"] == json!({}) {
        settings["approval"] = true.into();
    }
    secrets::redact_json(&mut settings);
    settings
}
