//! A stored conversation behind a chat page.
//!
//! `fold` turns entries into a `transcript`, `watch` keeps that up to date, and `feed` sends a page what it lacks.
//! Only `ai_sdk` and `ag_ui` know what goes over the wire.

mod ag_ui;
mod ai_sdk;
mod endpoints;
mod feed;
mod fold;
mod input;
mod protocol;
mod show;
mod transcript;
mod watch;

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;

pub use self::show::Show;
use self::{protocol::Protocol, show::Levels};
use super::{body::KEEP_ALIVE, request::Reader};
use crate::{Error, agent::Run, conversation::Waiting, message::UserMessage};

/// A response of a [`ChatUi`]. An axum handler or a hyper service can return it as it is.
pub type ChatResponse = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

type MayDecide = Arc<dyn Fn(&Waiting) -> bool + Send + Sync>;

/// Serves a stored conversation to a chat page, in the protocol of Vercel's AI SDK (`useChat`) or in AG-UI.
///
/// The store is the only source of history. From a request it takes the newest user message, and the decisions that
/// [this user may make](Self::approver). A page is shown the model's text, and by default only the name and status of
/// each call. It authenticates nobody, and clones are cheap.
///
/// ```
/// use http::{Request, header::CONTENT_TYPE};
/// use http_body_util::BodyExt;
/// use serde_json::json;
/// use tower_toolcall::model::{Prompt, Turn};
/// use tower_toolcall::{Agent, Call, Error, Reply, Tools, conversation::MemoryStore, serve::ChatUi};
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// let model = tower::service_fn(|_: Call<Prompt>| async { Ok::<_, Error>(Reply::new(Turn::text("Hello, Ada."))) });
/// let (agent, store) = (Agent::new(model, Tools::new()), MemoryStore::new());
///
/// let message = json!({"id": "m1", "role": "user", "parts": [{"type": "text", "text": "Hello."}]});
/// let body = json!({"id": "ticket-17", "messages": [message]}).to_string();
/// let request = Request::post("/api/chat").header(CONTENT_TYPE, "application/json").body(body)?;
///
/// let response = ChatUi::ai_sdk().respond(request, |id| agent.conversation(&store, "acme/ada", id)).await;
/// let events = response.into_body().collect().await?.to_bytes();
/// assert!(str::from_utf8(&events)?.contains(r#""delta":"Hello, Ada.""#));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct ChatUi {
    protocol: &'static dyn Protocol,
    reader: Reader,
    levels: Levels,
    approver: Option<(Arc<str>, MayDecide)>,
    prepare_run: Arc<dyn Fn(Run) -> Run + Send + Sync>,
    check_message: Arc<dyn Fn(UserMessage) -> Result<UserMessage, Error> + Send + Sync>,
    has_whole_turns: bool,
    follows_waiting_calls: bool,
    follow_for: Duration,
    poll_interval: Duration,
    keep_alive: Duration,
    max_text_bytes: usize,
    max_conversation_bytes: usize,
    max_attachment_bytes: usize,
}

impl ChatUi {
    /// Speaks the UI message stream of Vercel's AI SDK, which `useChat` reads.
    ///
    /// It is for version 7 of the `ai` package. Version 6 cannot take text back, so it needs
    /// [`whole_turns`](Self::whole_turns).
    pub fn ai_sdk() -> Self {
        Self::new(&ai_sdk::AiSdk)
    }

    /// Speaks AG-UI 1.0, which the `HttpAgent` of `@ag-ui/client` reads.
    pub fn ag_ui() -> Self {
        Self::new(&ag_ui::AgUi)
    }

    fn new(protocol: &'static dyn Protocol) -> Self {
        Self {
            protocol,
            // There is room for an agent's default limit on attachments, in base64.
            reader: Reader { max_body_bytes: 32 << 20, ..Reader::new() },
            levels: Levels::default(),
            approver: None,
            prepare_run: Arc::new(|run| run),
            check_message: Arc::new(Ok),
            has_whole_turns: false,
            follows_waiting_calls: false,
            follow_for: Duration::from_secs(600),
            poll_interval: Duration::from_millis(250),
            keep_alive: KEEP_ALIVE,
            max_text_bytes: 64 << 10,
            max_conversation_bytes: 100 << 20,
            // In base64, this leaves room for text in AG-UI's snapshot.
            max_attachment_bytes: 5 << 20,
        }
    }

    /// Sets how much of each call the page is shown. The default is [`Show::Name`].
    pub fn show(mut self, show: Show) -> Self {
        self.levels.default = show;
        self
    }

    /// Sets how much the page is shown of the calls of one function, whether that is more or less than of the others.
    ///
    /// A call of a function that its run was not offered gets the lowest level that is set, unless it has its own. So
    /// do `get_job` and `read_result`, which give other functions' results.
    ///
    /// If the agent has no function of this name, any function may have been meant. Then none that lacks a level of its
    /// own is shown more than this.
    pub fn show_function(mut self, function: impl Into<String>, show: Show) -> Self {
        Arc::make_mut(&mut self.levels.by_function).insert(function.into(), show);
        self
    }

    /// Lets this user approve or deny the waiting calls that `may_decide` picks. By default nobody may decide.
    ///
    /// Decisions are recorded as made `by` this name, so set it for each request. The user is shown the arguments of
    /// those calls while they wait, and why approval is needed, whatever [`show`](Self::show) says.
    pub fn approver(
        self,
        by: impl Into<Arc<str>>,
        may_decide: impl Fn(&Waiting) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { approver: Some((by.into(), Arc::new(may_decide))), ..self }
    }

    /// Hands each run to `prepare` before it starts, to set its instructions, functions, deadline or extensions.
    ///
    /// The id of a new message's run is always the id of that message. A run that recovery resumes, as after staff have
    /// decided, does not come this way, so prepare it in [`Recovery::with`](crate::agent::Recovery::with) too.
    pub fn prepare_run(self, prepare: impl Fn(Run) -> Run + Send + Sync + 'static) -> Self {
        Self { prepare_run: Arc::new(prepare), ..self }
    }

    /// Hands each new message to `check` before it is stored, to redact it, mark it as untrusted or refuse it.
    ///
    /// An error becomes the response, so the user can read its message.
    pub fn check_message(
        self,
        check: impl Fn(UserMessage) -> Result<UserMessage, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { check_message: Arc::new(check), ..self }
    }

    /// Sends the text of each turn only once it is stored, so that none is ever taken back.
    pub fn whole_turns(self) -> Self {
        Self { has_whole_turns: true, ..self }
    }

    /// Keeps a [`follow`](Self::follow) open while calls wait for somebody else, so that the page sees the outcome.
    ///
    /// By default it ends, since many pages take no input while a stream is open.
    pub fn follow_waiting_calls(self) -> Self {
        Self { follows_waiting_calls: true, ..self }
    }

    /// Sets how long one stream follows a reply through the store. The default is 10 minutes.
    ///
    /// If the run is still going then, the stream ends in the error `IN_PROGRESS`.
    pub fn follow_for(self, time: Duration) -> Self {
        Self { follow_for: time, ..self }
    }

    /// Sets how often a stream that follows a reply reads the store. The default is 250 ms, and it is at least 1 ms.
    pub fn poll_interval(self, interval: Duration) -> Self {
        Self { poll_interval: interval.max(Duration::from_millis(1)), ..self }
    }

    /// Sets the silence after which a comment is sent, so that a proxy keeps the connection. The default is 15 s.
    pub fn keep_alive(self, interval: Duration) -> Self {
        Self { keep_alive: interval, ..self }
    }

    /// Sets the size above which a request's body is refused. The default is 32 MiB.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.reader.max_body_bytes = bytes;
        self
    }

    /// Sets how long a whole body may take to arrive. The default is 30 s.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.reader.body_timeout = timeout;
        self
    }

    /// Sets the size above which a message's text is refused. The default is 64 KiB.
    pub fn max_text_bytes(self, bytes: usize) -> Self {
        Self { max_text_bytes: bytes, ..self }
    }

    /// Sets how many bytes of text and uploads a user may send in one conversation. The default is 100 MiB.
    ///
    /// Each request reads its whole conversation, so this bounds what a request costs.
    pub fn max_conversation_bytes(self, bytes: usize) -> Self {
        Self { max_conversation_bytes: bytes, ..self }
    }

    /// Sets how many bytes of a conversation's attachments a page is sent. The default is 5 MiB.
    ///
    /// It gets the newest that fit, and a description of each of the others. [`Agent::max_attachments`] limits uploads.
    ///
    /// [`Agent::max_attachments`]: crate::Agent::max_attachments
    pub fn max_shown_attachment_bytes(self, bytes: usize) -> Self {
        Self { max_attachment_bytes: bytes, ..self }
    }

    /// The name of this user, if they may decide about the call.
    fn approver_of(&self, waiting: &Waiting) -> Option<&str> {
        self.approver.as_ref().filter(|(_, may_decide)| may_decide(waiting)).map(|(by, _)| &**by)
    }
}

opaque_debug!(ChatUi);
