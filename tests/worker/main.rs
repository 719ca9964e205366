//! One worker, for the tests that need real processes: `worker DATABASE_URL BANK_URL LEASE_SECONDS`.
//!
//! It prints its address, takes messages and decisions there, and recovers what other workers have left. When its standard
//! input ends, it shuts down gracefully.

use std::{env, io, net::Ipv4Addr, process, time::Duration};

use axum::{Json, Router, routing::post};
use tokio::{net::TcpListener, task::spawn_blocking, time::sleep};
use tower::service_fn;
use tower_toolcall::{
    Agent, Call, CallContext, Envelope, Error, ErrorKind, Reply, SendWrite, State, Tools,
    agent::Stop,
    conversation::{ConversationId, Entry, Ticket},
    model::{Prompt, Turn},
    plan::{Decision, ToolCall},
    tool,
};
use tower_toolcall_sql::SqlStore;

#[derive(Clone)]
struct Bank {
    client: reqwest::Client,
    url: String,
}

impl Bank {
    async fn write(&self, function: &str, order: u32, context: &CallContext) -> Result<(), Error> {
        let write = (function, order, context.approved_by(), process::id());
        self.client.post(&self.url).json(&write).send_write().await?;
        Ok(())
    }
}

/// Books the return of an order.
#[tool(writes)]
async fn book(State(bank): State<Bank>, context: CallContext, order: u32) -> Result<(), Error> {
    bank.write("book", order, &context).await
}

/// Pays money back for an order.
#[tool(writes)]
async fn refund(State(bank): State<Bank>, context: CallContext, order: u32) -> Result<(), Error> {
    bank.write("refund", order, &context).await
}

/// A model that would pay twice if it could: it sends again a call that waits, and one whose outcome is unknown.
fn reply(entries: &[Entry]) -> Turn {
    let Some(Entry::User(order)) = entries.first() else { panic!("the first message is not first") };
    let since_message = entries.rsplit(|entry| matches!(entry, Entry::User(_))).next().unwrap();
    for function in ["book", "refund"] {
        let (all, latest) = (outcomes(entries, function), outcomes(since_message, function));
        let first_doubt = all.iter().position(|outcome| *outcome == Err(ErrorKind::OutcomeUnknown));
        let has_insisted = first_doubt.is_some_and(|at| at + 1 < all.len());
        if has_insisted || all.contains(&Ok(())) || all.contains(&Err(ErrorKind::Denied)) {
            continue;
        }
        if latest.last() == Some(&Err(ErrorKind::ApprovalRequired)) {
            return Turn::text("A colleague is looking at it.");
        }
        let id = format!("call_{}", entries.len());
        return Turn::calls([ToolCall::new(id, function, format!(r#"{{"order": {order}}}"#))]);
    }
    Turn::text("Done.")
}

/// That of a call which had waited, or was in doubt, comes in a message.
fn outcomes(entries: &[Entry], function: &str) -> Vec<Result<(), ErrorKind>> {
    let envelopes = entries.iter().filter_map(|entry| match entry {
        Entry::Result(result) if result.name == function => Some(result.envelope.clone()),
        Entry::Feedback(text) if text.contains(function) => {
            serde_json::from_str::<Envelope>(&text[text.rfind(r#"{"success""#)?..]).ok()
        }
        _ => None,
    });
    envelopes.map(|envelope| envelope.result().map(drop).map_err(Error::kind)).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [_, database, url, lease] = &env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: worker DATABASE_URL BANK_URL LEASE_SECONDS")
    };
    let store = SqlStore::open(database).await?;
    let bank = Bank { client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?, url: url.clone() };
    let tools = Tools::new().tool(book::with_state(bank.clone())).tool(refund::with_state(bank).needs_approval());
    let model = service_fn(|call: Call<Prompt>| async move {
        sleep(Duration::from_millis(fastrand::u64(..30))).await;
        Ok::<_, Error>(Reply::new(reply(call.input().conversation.entries())))
    });
    let agent = Agent::new(model, tools).lease(Duration::from_secs(lease.parse()?));

    let chat = {
        let (agent, store) = (agent.clone(), store.clone());
        move |id: ConversationId| agent.conversation(&store, id.caller().clone(), id.name())
    };
    let say = {
        let chat = chat.clone();
        // With an id, a message that the customer sends again is stored once.
        async move |Json((id, message)): Json<(ConversationId, String)>| match chat(id).run(&message).id(message).await
        {
            Err(error) if !matches!(error.stop(), Stop::Waiting | Stop::Interrupted) => format!("{:?}", error.stop()),
            _ => String::new(),
        }
    };
    let decide = async move |Json((id, ticket, is_approved)): Json<(ConversationId, Ticket, bool)>| {
        let decision = if is_approved { Decision::approve("staff") } else { Decision::deny("staff", "It arrived.") };
        let chat = chat(id);
        if chat.decide(&ticket, decision).await.is_ok() {
            tokio::spawn(chat.resume().into_future());
        }
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    println!("{}", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, Router::new().route("/say", post(say)).route("/decide", post(decide))).into_future(),
    );

    let recovering = agent.clone();
    tokio::spawn(async move {
        while recovering.recover(&store).await.inspect_err(|error| eprintln!("{error:?}")).is_ok() {
            sleep(Duration::from_millis(200)).await;
        }
    });
    spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await??;
    agent.shutdown().await;
    process::exit(0)
}
