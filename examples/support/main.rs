//! A support chat for two shops, with refunds that wait for staff and runs that survive a crash.
//!
//! `cargo run --example support` needs no key, and prints what to try. `docs/tutorial.md` builds it step by step.
//!
//! | file | holds |
//! |---|---|
//! | `functions.rs` | what the model can call, and the layers around it |
//! | `chat.rs` | the customer's routes, in the AI SDK's protocol and in AG-UI |
//! | `inbox.rs` | the staff's routes |
//! | `auth.rs` | who is signed in |
//! | `page/` | the web page |
//! | `shop.rs`, `stand_in.rs` | stand-ins for the shop's API and for a model |

mod auth;
mod chat;
mod functions;
mod inbox;
mod page;
mod shop;
mod stand_in;

use std::{net::Ipv4Addr, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    response::{IntoResponse, Response},
};
use clap::Parser;
use examples::{real_model, stop_signal};
use tokio::net::TcpListener;
use tower_toolcall::{Agent, Error};
use tower_toolcall_sql::SqlStore;

use crate::auth::Sessions;

/// How long after a crash the next process takes over. It is shorter than the default so that you need not wait.
const LEASE: Duration = Duration::from_secs(3);

const INSTRUCTIONS: &str = "You are a shop's support agent. Answer briefly, in plain text. \
    Look an order up before you refund it, and refund its whole price unless the customer asks for less.";

const THINGS_TO_TRY: &str = "
  Where is order 1001?   The shop turns away every third request, and the retry layer tries again.
  Refund order 1001.     It is paid at once. Ask again, and it is not paid again.
  Refund order 1002.     It is above $50, so it waits in the staff inbox.
  Return order 1005.     It waits until the customer confirms it.
  Refund order 1004.     The shop pays, and its answer is lost. Ask again, and the agent finds out.
  Refund order 1003.     The shop pays, and answers 4 s later. Kill this process meanwhile, and start it again.
  Where is order 2001?   That is the other shop's order, so it does not exist here.
";

/// Serves a support chat on 127.0.0.1.
#[derive(Parser)]
struct Settings {
    /// The port. With 0, any free one.
    #[arg(long, env, default_value_t = 3000)]
    port: u16,
    /// The SQLite file. The shop lists the refunds that it has paid beside it, in FILE.refunds.
    #[arg(long, env, value_name = "FILE", default_value = "support.db")]
    database: String,
    /// Ask this model at OPENAI_BASE_URL (with OPENAI_API_KEY, if set) instead of the stand-in.
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

/// What every handler shares.
#[derive(Clone)]
struct App {
    agent: Agent,
    store: SqlStore,
    sessions: Sessions,
}

/// Lets a handler use `?` on the library's errors. Each becomes an envelope, with the status for its kind.
struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.0.into_http().into_response()
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Settings { port, database, model } = Settings::parse();
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(std::io::stderr).init();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.context("cannot listen; set another PORT")?;

    let store = SqlStore::open(format!("sqlite:{database}")).await?;
    let shop = shop::start(format!("{database}.refunds").into()).await;
    let tools = functions::tools(shop.uri(), &store)?;
    let agent = match model.clone() {
        Some(name) => Agent::new(real_model(name), tools),
        None => Agent::new(tower::service_fn(stand_in::answer), tools),
    };
    let agent = agent.instructions(INSTRUCTIONS).lease(LEASE);

    println!("Listening on http://{}", listener.local_addr()?);
    println!("The model is {}. Open the page, and try:", model.as_deref().unwrap_or("a stand-in that matches words"));
    println!("{THINGS_TO_TRY}\nTo start afresh, delete {database} and the files beside it that share its name.\n");

    // This resumes what an earlier process left unfinished, and each run whose refund the staff have decided.
    tokio::spawn(agent.recover(&store).every(Duration::from_millis(500)).into_future());

    let routes = Router::new().merge(page::routes()).merge(auth::routes()).merge(chat::routes()).merge(inbox::routes());
    let app = App { agent: agent.clone(), store, sessions: Sessions::new() };
    tokio::select! {
        served = axum::serve(listener, routes.with_state(app)).into_future() => served?,
        () = stop_signal() => {}
    }
    // A refund that has started is finished and recorded. The next process does the rest.
    agent.shutdown().await;
    Ok(())
}
