//! Works on the stored conversation. Temporal may run an activity any number of times, and the journal makes that safe.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::{
    ApplicationFailure,
    activities::{ActivityContext, ActivityError},
};
use tower_toolcall::{
    Agent, Error, ErrorKind,
    agent::{Chat, Stop},
    conversation::{ConversationId, Entry, Ticket, Waiting},
    plan::{Approval, Decision},
};
use tower_toolcall_sql::SqlStore;

const SECOND: Duration = Duration::from_secs(1);

/// What the customer wrote. Sent again under the same id, it is not added again.
#[derive(Serialize, Deserialize)]
pub struct Message {
    id: String,
    text: String,
}

/// What a person decided about a waiting call.
#[derive(Serialize, Deserialize)]
pub struct Verdict {
    ticket: Ticket,
    decision: Decision,
}

/// Where a run left the conversation.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Why it gave no answer, such as `WAITING`.
    stop: Option<String>,
    waiting: Vec<Request>,
    /// The ids of the writes that a person has to settle.
    unknown_writes: Vec<String>,
    /// When the first request for approval expires. The model is then told.
    pub resume_in: Option<Duration>,
}

/// What an approver has to see.
#[derive(Clone, Serialize, Deserialize)]
struct Request {
    ticket: Ticket,
    call: Approval,
    customer_said: Vec<String>,
}

pub struct Conversations {
    pub agent: Agent,
    pub store: SqlStore,
}

#[activities]
impl Conversations {
    /// Adds the message, if there is one, does whatever is left to do, and gives any answer.
    #[activity]
    pub async fn advance(
        self: Arc<Self>,
        ctx: ActivityContext,
        input: (ConversationId, Option<Message>),
    ) -> Result<(Option<String>, Outcome), ActivityError> {
        let (id, message) = input;
        with_heartbeat(&ctx, advance(self.chat(&id), message)).await
    }

    /// Records the verdict, or gives the reason why it does not count, such as a stale ticket.
    #[activity]
    pub async fn decide(
        self: Arc<Self>,
        ctx: ActivityContext,
        input: (ConversationId, Verdict),
    ) -> Result<Option<String>, ActivityError> {
        let (id, Verdict { ticket, decision }) = input;
        let deciding = async {
            match self.chat(&id).decide(&ticket, decision).await {
                Err(error) if error.is_retryable() => Err(error),
                decided => Ok(decided.err().map(|refusal| format!("{ticket}: {refusal}"))),
            }
        };
        with_heartbeat(&ctx, deciding).await
    }

    fn chat(&self, id: &ConversationId) -> Chat {
        self.agent.conversation(&self.store, id.caller().clone(), id.name())
    }
}

async fn advance(chat: Chat, message: Option<Message>) -> Result<(Option<String>, Outcome), Error> {
    let ended = match message {
        Some(Message { id, text }) => chat.run(text).id(id).await,
        None => chat.resume().await,
    };
    let (answer, stop, was_waiting) = match &ended {
        Ok(answer) => (Some(answer.to_string()), None, !answer.waiting().is_empty()),
        Err(run) => match run.stop() {
            Stop::NotSaved(error) => return Err(error.clone()),
            Stop::Failed(error) if error.is_retryable() => return Err(error.clone()),
            Stop::Interrupted => return Err(Error::new(ErrorKind::Transient, "The worker is shutting down.")),
            // A retry would grant a run that met a limit its turns anew.
            stop => (None, Some(stop.code().into()), matches!(stop, Stop::Waiting) || !run.waiting().is_empty()),
        },
    };
    let waiting = chat.waiting().await?;
    // If the request has expired since the run ended, it is no longer listed, and the model has still to be told.
    let expiry = waiting.iter().map(|call| call.expires_at).min().or(was_waiting.then(SystemTime::now));
    let outcome = Outcome {
        stop,
        waiting: waiting.into_iter().map(Request::from).collect(),
        unknown_writes: chat.unknown_writes().await?.into_iter().map(|write| write.id).collect(),
        resume_in: expiry.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default().max(SECOND)),
    };
    Ok((answer, outcome))
}

/// Tells Temporal that this worker is alive until `work` ends, and whether a failure is worth a retry.
async fn with_heartbeat<T>(
    ctx: &ActivityContext,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, ActivityError> {
    let mut work = pin!(work);
    loop {
        match tokio::time::timeout(SECOND, &mut work).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if error.is_retryable() => return Err(error.into()),
            Ok(Err(error)) => return Err(ApplicationFailure::non_retryable(error).into()),
            Err(_) => ctx.record_heartbeat(()).await?,
        }
    }
}

impl From<Waiting> for Request {
    fn from(Waiting { ticket, call, said, .. }: Waiting) -> Self {
        let said = said.entries().iter().filter_map(|entry| match entry {
            Entry::User(text) => Some(text.to_string()),
            _ => None,
        });
        Self { ticket, call, customer_said: said.collect() }
    }
}
