//! `toolcall serve`

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use axum::Router;
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;
use tower_toolcall::layer::gate::Operator;

use super::{own_caller, print, serve_stdio, summary};
use crate::{
    cli::Serve,
    config::{Config, Origin, did_you_mean},
    console::Console,
    gateway::{Gateway, PATIENCE, Supervisor},
    http, signals, store, telemetry,
    watch::Reloads,
};

/// How long the requests under way have to end, once the gateway is told to stop. Writes have as long as they need.
const GRACE: Duration = Duration::from_secs(10);

pub async fn run(file: Option<PathBuf>, serve: Serve) -> anyhow::Result<ExitCode> {
    let origin = Origin::new(file).with_api(serve.api)?.with_listen(serve.listen);
    let (stop, reloads) = (signals::stop()?, Reloads::of(origin.file())?);
    let config = origin.load()?;
    let address = (!serve.stdio).then(|| config.address()).transpose()?;
    let metrics = address.map(|_| telemetry::collect_metrics()).transpose()?;
    serve.caller.iter().try_for_each(|name| ensure_known(name, &config))?;
    // Only the gateway's own caller may call everything, so one that a reload takes out of the file gains nothing.
    let own = own_caller(&origin, "local");
    let caller = serve.caller.unwrap_or_else(|| own.clone());
    let store = store::open(&config).await?;
    let operator = Operator::new(store.clone());
    let mut supervisor = Supervisor::new(config, store, &own)?;
    let Some(states) = stop.run_until_cancelled(supervisor.connect(PATIENCE, |_| true)).await else {
        return Ok(ExitCode::SUCCESS);
    };
    supervisor.accept(states)?;
    let gateway = supervisor.gateway();
    let _following = supervisor.spawn(origin, reloads, address);

    let Some((address, metrics)) = address.zip(metrics) else {
        serve_stdio(gateway.mcp_server(gateway.config().search).on_behalf_of(caller), &gateway, stop).await?;
        return Ok(ExitCode::SUCCESS);
    };
    let cannot_listen = || gateway.config().at("listen", format_args!("cannot listen on {address}"));
    let listener = TcpListener::bind(address).await.with_context(cannot_listen)?;
    let console = Console::new(gateway.clone(), operator);
    print(summary::of(&gateway, &console, listener.local_addr()?))?;
    serve_http(listener, http::router(&gateway, &console, &caller, metrics, stop.clone()), &gateway, stop).await;
    Ok(ExitCode::SUCCESS)
}

fn ensure_known(caller: &str, config: &Config) -> anyhow::Result<()> {
    if !config.callers.is_empty() && !config.callers.contains_key(caller) {
        let advice = did_you_mean(caller, config.callers.keys().map(String::as_str));
        bail!(config.at("callers", format_args!("--caller names `{caller}`, which is not a caller here.{advice}")));
    }
    Ok(())
}

async fn serve_http(listener: TcpListener, router: Router, gateway: &Gateway, stop: CancellationToken) {
    let mut open = http::connections::accept(listener, router, &stop).await;
    let mut closed = async || while open.join_next().await.is_some() {};
    if timeout(GRACE, closed()).await.is_err() {
        gateway.catalogue.writes_finished().await;
        // For the answers of those writes to leave.
        let _ = timeout(Duration::from_secs(1), closed()).await;
    }
    open.shutdown().await;
    gateway.catalogue.writes_finished().await;
}
