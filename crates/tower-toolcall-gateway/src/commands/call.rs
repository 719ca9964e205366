//! `toolcall call`

use std::{io, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use tower::ServiceExt;
use tower_toolcall::{Arguments, Call, Envelope, Error, ErrorKind, Invocation, Reply};

use super::{own_caller, print};
use crate::{
    cli,
    config::{Config, Origin, on},
    gateway::{Gateway, Supervisor},
    secrets, signals,
    sources::State,
    store,
};

pub async fn run(file: Option<PathBuf>, asked: cli::Call) -> anyhow::Result<ExitCode> {
    let origin = Origin::new(file).with_api(asked.api)?;
    let mut config = origin.load()?;
    // A job would end with this process.
    config.policies.iter_mut().for_each(|policy| policy.background = None);
    let arguments = match &*asked.arguments {
        "-" => io::read_to_string(io::stdin()).context("cannot read the arguments")?,
        _ => asked.arguments,
    };
    let needed = sources_needed_for(&asked.name, &config);
    let (caller, store) = (own_caller(&origin, "operator"), store::open(&config).await?);
    let mut supervisor = Supervisor::new(config, store, &caller)?;
    let states = supervisor.connect(Duration::MAX, |name| needed.iter().any(|needed| needed == name)).await;
    supervisor.accept(states)?;
    let gateway = supervisor.gateway();

    let call = Call::new(Invocation::new(asked.name.clone(), Arguments::from_text(arguments))).with_caller(caller);
    let call = asked.idempotency_key.into_iter().fold(call, Call::with_idempotency_key);
    let outcome = signals::stop()?.run_until_cancelled(send(&gateway, call)).await;
    let envelope = outcome.map(Envelope::from);
    let printed = envelope.as_ref().map(print).transpose();
    gateway.catalogue.writes_finished().await;
    printed?;
    Ok(if envelope.is_some_and(|envelope| envelope.is_success()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn source_of<'a>(function: &'a str, config: &Config) -> Option<&'a str> {
    function.split_once('-').map(|(source, _)| source).filter(|name| config.sources.contains_key(*name))
}

/// The function's own source, and any other that shares an approval's pattern with it. Without those, a pattern that
/// picks only their functions would pass for a typo, and a write would be withheld.
fn sources_needed_for(function: &str, config: &Config) -> Vec<String> {
    let Some(own) = source_of(function, config) else { return config.sources.keys().cloned().collect() };
    let approvals = config.policies.iter().filter(|policy| on(&policy.approval).is_some());
    let patterns = approvals.flat_map(|policy| policy.patterns.iter());
    let shared = Vec::from_iter(patterns.filter(|pattern| pattern.could_pick_in(Some(own))));
    let is_needed = |name: &str| name == own || shared.iter().any(|pattern| pattern.could_pick_in(Some(name)));
    config.sources.keys().filter(|name| is_needed(name)).cloned().collect()
}

async fn send(gateway: &Gateway, call: Call<Invocation>) -> Result<Reply, Error> {
    let tools = gateway.catalogue.snapshot();
    if let Err(unknown) = tools.get_for(call.input().name(), &call) {
        let own = source_of(call.input().name(), &gateway.config());
        let mut sources = gateway.status.borrow().sources.clone();
        sources.retain(|name, _| own.is_none_or(|own| own == name));
        let missing = sources.into_iter().find_map(|(name, source)| match (source.state, source.withheld) {
            (State::Down(reason), _) => Some(format!("The source {name} is not served. {reason}")),
            (_, Some(reason)) => Some(format!("The source {name} has {reason}")),
            _ => None,
        });
        return Err(missing.map_or(unknown, |why| Error::new(ErrorKind::NotRun, secrets::redact(&why).into_owned())));
    }
    tools.oneshot(call).await
}
