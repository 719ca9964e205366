//! Starts a run, as a future or as a stream.

use std::{pin::pin, sync::Arc};

use futures_util::future::{Either, select};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::{Run, Settings};
use crate::{
    Call, Error, ErrorKind,
    agent::{
        Answer, RunError, RunFuture, RunStream, Stop,
        service::{Attempts, Setup},
    },
    conversation::{Conversation, Journal},
};

impl<T: DeserializeOwned> Run<T> {
    /// Starts the run as a stream of events.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Error, Event};
    ///
    /// async fn chat(agent: &Agent) -> Result<(), Error> {
    ///     let mut run = agent.run("Will it rain in Oslo?").stream();
    ///     while let Some(event) = run.next().await {
    ///         if let Event::Text(text) = event {
    ///             print!("{text}");
    ///         }
    ///     }
    ///     println!("({} tokens)", run.finish().await?.usage().total());
    ///     Ok(())
    /// }
    /// ```
    pub fn stream(mut self) -> RunStream<T> {
        let events;
        (self.settings.call, events) = self.settings.call.with_events();
        RunStream::new(events, self.into_future())
    }
}

impl<T: DeserializeOwned> IntoFuture for Run<T> {
    type Output = Result<Answer<T>, RunError>;
    type IntoFuture = RunFuture<T>;

    fn into_future(self) -> RunFuture<T> {
        let checked = self.settings.check();
        let attempts = Arc::new(Attempts::new(self.settings.message.is_some(), self.settings.is_id_unique));
        let Settings { agent, call, message, instructions, is_narrowed, output, save, stored, role, cancel_on, .. } =
            self.settings;
        let call = stored.iter().fold(call, |call, stored| call.with_caller(stored.id.caller().clone()));
        let journal = Arc::new(stored.map_or_else(|| Journal::in_memory(save), Journal::stored));
        let cancel = CancellationToken::new();
        let setup = Setup {
            agent,
            instructions,
            is_narrowed,
            output,
            role,
            journal,
            cancel: cancel.clone(),
            attempts,
            stands_in: false,
            has_layers: false,
            earlier: 0,
        };
        RunFuture::new(setup.clone(), async move {
            checked.map_err(|error| setup.stopped(Stop::Failed(error), &Conversation::new()))?;
            // The run is not polled first, so that a signal which has ended already lets nothing start.
            let run = pin!(setup.run(call, message));
            let Some(signal) = cancel_on else { return run.await };
            match select(signal, run).await {
                Either::Left(((), run)) => {
                    cancel.cancel();
                    run.await
                }
                Either::Right((ended, _)) => ended,
            }
        })
    }
}

impl Settings {
    fn check(&self) -> Result<(), Error> {
        let limits = self.agent.dispatcher.result_limits.attachments;
        if self.message.as_ref().is_some_and(|message| !limits.excess(message.attachments()).is_empty()) {
            return Err(Error::rejected(format!("The message has too much attached: {limits}.")));
        }
        let (Some(stored), call): (_, &Call<Conversation>) = (&self.stored, &self.call) else { return Ok(()) };
        if call.caller().is_some_and(|caller| caller != stored.id.caller()) {
            return Err(Error::denied("The conversation is another caller's."));
        }
        if self.save.is_some() || call.input().len() > 0 {
            let message = "A run in a store takes neither `continuing` nor `save_with`. To move a conversation there, use `Chat::import`.";
            return Err(Error::new(ErrorKind::Misconfigured, message));
        }
        Ok(())
    }
}
