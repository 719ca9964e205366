//! Goes on after a provider has refused a request for something in its history, such as an image that it cannot read.
//!
//! Every later request would hold the same thing. Providers name it in too many ways, so it is found by leaving it out.

use super::{Exit, Session};
use crate::{
    ErrorKind,
    agent::Stop,
    conversation::{Compacted, Entry, Progress, Spent, Turn, Withheld},
    model::Prompt,
};

impl Session {
    /// Gives the model's turn and, if something had to be left out for it, the entry that keeps that out from now on.
    pub(super) async fn request_what_is_taken(
        &mut self,
        progress: &Progress,
        prompt: Prompt,
    ) -> Result<(Turn, Option<Entry>), Exit> {
        let mut reply = self.request(progress, prompt).await;
        for withheld in [Withheld::NewAttachments, Withheld::RefusedMessages, Withheld::AllAttachments] {
            if !is_refusal(&reply) {
                break;
            }
            let Some(rest) = self.journal.read(|state| state.view().without(withheld)) else { continue };
            if let Ok(blocked) = &reply {
                self.spend(Spent::on(blocked)).await?;
            }
            self.ensure_may_spend(&self.journal.progress())?;
            reply = self.request(progress, self.prompt_of(progress, rest)).await;
            if !is_refusal(&reply) {
                let (turn, compacted) = (reply?, Compacted { withheld: Some(withheld), ..Compacted::default() });
                tracing::warn!(?withheld, "the model's provider took the request only with part of it left out");
                return Ok((turn, Some(Entry::Compacted(compacted))));
            }
        }
        Ok((reply?, None))
    }
}

fn is_refusal(reply: &Result<Turn, Exit>) -> bool {
    match reply {
        Ok(turn) => turn.is_blocked(),
        Err(exit) => matches!(exit, Exit::Stop(Stop::Failed(error)) if error.kind() == ErrorKind::UpstreamError),
    }
}
