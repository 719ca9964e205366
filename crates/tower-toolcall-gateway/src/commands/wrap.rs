//! `toolcall wrap`

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::bail;

use super::{own_caller, serve_stdio};
use crate::{
    cli::Wrap,
    config::{Environment, Kind, Origin, Server, SourceSettings},
    gateway::Supervisor,
    signals,
    sources::State,
    store,
    watch::Reloads,
};

pub async fn run(file: Option<PathBuf>, wrap: Wrap) -> anyhow::Result<ExitCode> {
    let program = wrap.command[0].display().to_string();
    let server = Server::Process { command: wrap.command, environment: Environment::Whole };
    let source = SourceSettings::unnamed(Kind::Mcp { server, trust_annotations: wrap.trust_annotations });
    let origin = Origin::new(file).with_only(source);
    let (stop, reloads) = (signals::stop()?, Reloads::of(origin.file())?);
    let config = origin.load()?;
    let caller = wrap.caller.unwrap_or_else(|| own_caller(&origin, "local"));
    let store = store::open(&config).await?;
    let mut supervisor = Supervisor::new(config, store, &caller)?;
    let Some(states) = stop.run_until_cancelled(supervisor.connect(Duration::MAX, |_| true)).await else {
        return Ok(ExitCode::SUCCESS);
    };
    // A client shows its user a server that has ended, but not one that has no tools.
    let listing = match states.values().next() {
        Some(State::Down(reason)) => bail!("{program}: {reason}"),
        state => state.and_then(|state| state.offer()?.listing.clone()).unwrap_or_default(),
    };
    supervisor.accept(states)?;
    let gateway = supervisor.gateway();
    let _following = supervisor.spawn(origin, reloads, None);
    let server = gateway.mcp_server(gateway.config().search).standing_in_for(listing).on_behalf_of(caller);
    serve_stdio(server, &gateway, stop).await?;
    Ok(ExitCode::SUCCESS)
}
