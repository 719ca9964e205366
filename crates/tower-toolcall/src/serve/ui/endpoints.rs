//! What a page can ask for: to send a message or a decision, the history, and to follow a reply.

use std::pin::pin;

use bytes::Bytes;
use futures_util::{Stream, stream};
use http::{Extensions, HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header::CACHE_CONTROL};
use http_body::Body;
use http_body_util::BodyExt;
use serde_json::Value;
use tower::BoxError;
use tracing::Instrument;

use super::{
    ChatResponse, ChatUi,
    feed::Feed,
    input::{Choice, Input, Repeat, malformed},
    protocol::{Out, Writer},
    transcript::{Phase, Transcript},
    watch::Watch,
};
use crate::{
    Error, ErrorKind,
    agent::{Chat, Run},
    conversation::{Entry, Ticket},
    message::UserMessage,
    plan::Decision,
    serve::{
        SseBody,
        response::{Failure, json, respond},
    },
    util::text::shortened,
};

const MAX_ID_BYTES: usize = 200;
const MAX_CHOICES: usize = 100;
const MAX_REASON_BYTES: usize = 1000;

impl ChatUi {
    /// Answers a page's `POST`: takes the user's new message or decisions, and streams the reply.
    ///
    /// `chat` is given the conversation's name from the request, and gives that conversation of the signed-in user. The
    /// request's extensions become the run's. The run has a task of its own, and goes on if the page leaves.
    ///
    /// A request that is refused gets an [`Envelope`](crate::Envelope), and its [`Error`] is among the response's
    /// extensions.
    ///
    /// | status | when |
    /// |---|---|
    /// | 400 | The body is malformed, the message is empty, or an upload is a link. |
    /// | 403 | The user may not make a decision that the request holds. |
    /// | 404 | The request continues a reply that the conversation does not have. |
    /// | 405, 415 | It is no `POST` of `application/json`. |
    /// | 408, 413 | The body is too slow, or the body, the message's text or the conversation is too large. |
    /// | 422 | The message is an edit, or has too much attached, or an approval's ticket is out of date. |
    /// | 500, 502 | The store failed. |
    pub async fn respond<B>(&self, request: Request<B>, chat: impl FnOnce(&str) -> Chat) -> ChatResponse
    where
        B: Body<Error: Into<BoxError>>,
    {
        let (head, body) = request.into_parts();
        let responding = async move {
            if head.method != Method::POST {
                return Err(Failure::wrong_method("POST"));
            }
            self.reader.admit(&head.headers, body.size_hint())?;
            let (input, writer) = self.protocol.read(&self.reader.text(pin!(body)).await?)?;
            check_id(&input.conversation)?;
            let watch = Watch::open(self, chat(&input.conversation)).await?;
            let (ui, extensions) = (self.clone(), head.extensions);
            // A page that leaves must not come between a decision and the run that acts on it.
            let acting = async move { ui.act(input, extensions, watch, writer).await };
            tokio::spawn(acting.in_current_span()).await.map_err(Error::internal)?
        };
        responding.await.unwrap_or_else(refusal)
    }

    /// Gives the conversation as a JSON array of the protocol's messages, which is empty if there is no conversation.
    ///
    /// If the store fails, the response is a 502 with an [`Envelope`](crate::Envelope).
    pub async fn history(&self, chat: Chat) -> ChatResponse {
        let history = Watch::open(self, chat).await.map(|watch| {
            let mut response = json(&Value::from(self.protocol.history(&watch.transcript)));
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            response.map(BodyExt::boxed_unsync)
        });
        history.unwrap_or_else(refusal)
    }

    /// Streams the latest reply from its start, and follows it for as long as any process is working on it.
    ///
    /// It starts nothing, so it is safe on `GET`. Text comes a turn at a time, as the store has no more. For the AI
    /// SDK, a conversation that does not exist is a 204. If the store fails, the response is a 502.
    pub async fn follow(&self, chat: Chat) -> ChatResponse {
        let writer = self.protocol.follower(chat.id().name());
        match Watch::open(self, chat).await {
            Ok(watch) => self.stream(watch.transcript.latest(), Cause::Following, watch, writer),
            Err(error) => refusal(error),
        }
    }

    async fn act(
        &self,
        Input { message, repeat, choices, continues, .. }: Input,
        extensions: Extensions,
        mut watch: Watch,
        writer: Box<dyn Writer>,
    ) -> Result<ChatResponse, Failure> {
        let (has_choices, transcript) = (!choices.is_empty(), &watch.transcript);
        let mut decisions = self.decisions(choices, transcript)?;
        let resent = message.as_ref().and_then(|(id, _)| transcript.place_of_message(id));
        if resent.is_some() && repeat == Repeat::Edit {
            return Err(Error::rejected("A message that has been sent cannot be edited. Send a new one.").into());
        }
        let new = message.filter(|_| resent.is_none());
        let message = new.map(|(id, content)| self.admit(id, content, &watch)).transpose()?;
        if message.is_some() {
            // The message sends an approval back to be asked again. If it then failed to be stored, the call would run.
            decisions.retain(|(_, decision)| matches!(decision, Decision::Denied { .. }));
        }
        let continued = continues.map(|id| {
            let place = transcript.exchanges.iter().position(|exchange| exchange.reply_id() == id);
            place.ok_or_else(|| Error::not_found("The conversation has no such reply."))
        });
        let place = continued.transpose()?.or(resent.filter(|_| !has_choices)).or(transcript.latest());

        let mut has_decided = false;
        for (ticket, decision) in decisions {
            has_decided |= watch.decide(&ticket, decision).await?;
        }
        let prepared = |run: Run| (self.prepare_run)(run.extensions(extensions));
        if let Some((id, message)) = message {
            watch.start(prepared(watch.chat.run(message)).unique_id(&id));
            let place = watch.stored(&id).await?;
            return Ok(self.stream(Some(place), Cause::Message, watch, writer));
        }
        let is_repeated = resent.is_some() || has_choices;
        let goes_on = match place.filter(|_| place == watch.transcript.latest()).map(|it| watch.transcript.phase(it)) {
            Some(Phase::Running) => is_repeated,
            Some(Phase::Failed(_)) => has_choices || (resent.is_some() && repeat == Repeat::Retry),
            _ => false,
        };
        if has_decided {
            watch.start(prepared(watch.chat.resume()));
        } else if goes_on {
            // A run outlives its request, so repeats that waited their turn would pile up.
            watch.start(prepared(watch.chat.resume()).unless_taken());
        }
        Ok(self.stream(place, if is_repeated { Cause::Resuming } else { Cause::Following }, watch, writer))
    }

    fn admit(
        &self,
        id: String,
        content: Result<UserMessage, Error>,
        watch: &Watch,
    ) -> Result<(String, UserMessage), Failure> {
        check_id(&id)?;
        let message = content?;
        if message.text().len() > self.max_text_bytes {
            let error = malformed(format!("The text is longer than the limit of {} bytes.", self.max_text_bytes));
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, error));
        }
        if message.text().trim().is_empty() && message.attachments().len() == 0 {
            return Err(malformed("The message is empty.").into());
        }
        let sent: usize = watch.journal.read(|state| {
            let entries = state.conversation().iter();
            entries.map(|entry| if let Entry::User(earlier) = entry { bytes_of(earlier) } else { 0 }).sum()
        });
        if sent + bytes_of(&message) > self.max_conversation_bytes {
            let limit = self.max_conversation_bytes;
            let error =
                malformed(format!("The conversation would be over its limit of {limit} bytes. Begin a new one."));
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, error));
        }
        Ok((id, (self.check_message)(message)?))
    }

    /// The decisions to record, if the user may make every one and each would count.
    fn decisions(&self, choices: Vec<Choice>, transcript: &Transcript) -> Result<Vec<(Ticket, Decision)>, Error> {
        if choices.len() > MAX_CHOICES {
            return Err(malformed(format!("A request may hold {MAX_CHOICES} decisions.")));
        }
        // The same words whether or not there is such a call, so that they tell nothing.
        let forbidden = || Error::new(ErrorKind::Denied, "You may not decide about this call.");
        let mut decisions = Vec::<(Ticket, Decision)>::new();
        for Choice { ticket, is_approved, reason } in choices {
            let ticket: Ticket = ticket.parse().map_err(|_| forbidden())?;
            let call = transcript.call_under(&ticket).filter(|_| self.approver.is_some()).ok_or_else(forbidden)?;
            // The request was sent again, or somebody else was quicker. The stream says what became of the call.
            if !call.waits() {
                continue;
            }
            let waiting = call.asking().ok_or_else(forbidden)?;
            let by = self.approver_of(waiting).ok_or_else(forbidden)?;
            // The host has judged the call as it is now. Under a later ticket, it may have other arguments.
            if is_approved && ticket != waiting.ticket {
                return Err(Error::rejected("This is not the call's current ticket. Look at the call again."));
            }
            if decisions.iter().any(|(earlier, _)| earlier.request == ticket.request) {
                return Err(malformed("A request may hold only one decision about a call."));
            }
            let reason = shortened(reason.as_deref().unwrap_or("No reason was given."), MAX_REASON_BYTES);
            decisions.push((ticket, if is_approved { Decision::approve(by) } else { Decision::deny(by, reason) }));
        }
        Ok(decisions)
    }

    /// The response that streams the reply of the exchange at `place`, if the conversation has any.
    fn stream(&self, place: Option<usize>, cause: Cause, watch: Watch, writer: Box<dyn Writer>) -> ChatResponse {
        let (mut headers, mut out) = (HeaderMap::new(), Out::default());
        writer.add_headers(&mut headers);
        if let Some(place) = place {
            let feed = Feed::new(watch, writer, place, cause == Cause::Message);
            let feed = feed.outlasting_waiting(self.follows_waiting_calls && cause == Cause::Following);
            return self.events(feed.into_stream(), headers);
        }
        writer.write_nothing(&mut out);
        if out.0.is_empty() {
            let mut response = ChatResponse::default();
            *response.status_mut() = StatusCode::NO_CONTENT;
            return response;
        }
        self.events(stream::iter([out.0.into()]), headers)
    }

    fn events(&self, events: impl Stream<Item = Bytes> + Send + 'static, headers: HeaderMap) -> ChatResponse {
        let mut response = SseBody::response(events, self.keep_alive);
        response.headers_mut().extend(headers);
        response.map(BodyExt::boxed_unsync)
    }
}

/// What a page is sent a stream for.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Message,
    /// It sent a decision, or a message for the second time.
    Resuming,
    Following,
}

fn bytes_of(message: &UserMessage) -> usize {
    message.text().len() + message.attachments().map(|file| file.bytes().len()).sum::<usize>()
}

/// An id becomes a key in the store, and some databases refuse control characters.
fn check_id(id: &str) -> Result<(), Error> {
    if (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control) {
        return Ok(());
    }
    Err(malformed(format!("An id must have 1 to {MAX_ID_BYTES} bytes, and no control character.")))
}

fn refusal(failure: impl Into<Failure>) -> ChatResponse {
    Response::map(respond(Err(failure.into())), BodyExt::boxed_unsync)
}
