//! A Temporal worker that runs conversations as workflows. `docs/temporal.md` says how to run it.

mod activities;
mod agent;
mod workflow;

use std::{env, time::Duration};

use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, Url};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::signal::unix::{SignalKind, signal};
use tower_toolcall_sql::SqlStore;

use self::{activities::Conversations, workflow::Support};

/// How long a worker may be silent before another takes over, for Temporal and for the journal alike.
const LEASE: Duration = Duration::from_secs(10);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let setting = |name: &str, default: &str| env::var(name).unwrap_or_else(|_| default.into());
    let store = SqlStore::open(&setting("DATABASE_URL", "sqlite:support.db")).await?;
    let expiry = Duration::from_secs(setting("APPROVAL_SECONDS", "86400").parse()?);
    let agent = agent::support().lease(LEASE).approvals_expire_after(expiry);

    let runtime = Runtime::from_current_tokio(Default::default())?;
    let server = Url::parse(&setting("TEMPORAL_URL", "http://127.0.0.1:7233"))?;
    let connection = Connection::connect(ConnectionOptions::new(server).build()).await?;
    let client = Client::new(connection, ClientOptions::new("default").build())?;
    let options = WorkerOptions::new("support")
        .register_workflow::<Support>()?
        .register_activities(Conversations { agent: agent.clone(), store })
        .build();
    let mut worker = Worker::new(&runtime, client, options)?;

    // At a deploy, a write that has started is finished and recorded, and another worker does the rest.
    let (mut terminate, stop_polling) = (signal(SignalKind::terminate())?, worker.shutdown_handle());
    tokio::spawn(async move {
        terminate.recv().await;
        stop_polling();
        agent.shutdown().await;
    });
    Ok(worker.run().await?)
}
