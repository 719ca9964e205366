//! Shortens what the model is sent. Each step adds one entry and asks for at most one summary, so a crash loses no more.

use super::{Exit, Session};
use crate::{
    Error, ErrorKind,
    agent::{
        Stop,
        compaction::{Choice, Material, Size, list_writes},
    },
    conversation::{Compacted, Entry, Finish, Progress, Shown, Spent, Turn, tokens},
    model::Prompt,
};

/// A request for a summary is worth making only with about this many tokens.
const LEAST_REQUEST: u64 = 1000;

/// What this attempt has learnt of how much its models can read.
#[derive(Default)]
pub(super) struct Rooms {
    /// What the messages are being brought within, until the model has taken them.
    pub(super) messages: Option<u64>,
    /// The size of a request that the summariser may take, once it has refused one.
    summary: Option<u64>,
}

impl Session {
    /// Takes one step towards a `prompt` that fits, and says whether it had to.
    pub(super) async fn compact(&mut self, progress: &Progress, prompt: &Prompt) -> Result<bool, Exit> {
        let limit = self.agent.compaction.limit;
        if limit.is_none() && self.rooms.messages.is_none() {
            return Ok(false);
        }
        let size = self.size_of(prompt);
        let over = limit.and_then(|limit| Some((limit, size.room_if_over(limit)?)));
        if let Some((limit, room)) = over {
            let request = request_tokens(progress);
            if request > room {
                let what =
                    if size.preamble > request { "The instructions and functions are" } else { "The message is" };
                return Err(overflow(&format!("{what} too long"), limit, size.preamble, request));
            }
            self.narrow_room(room.min(size.messages.saturating_sub(1)));
        }
        let Some(room) = self.rooms.messages.filter(|room| size.messages > *room) else { return Ok(false) };
        match (self.compact_into(room).await?, over) {
            (false, Some((limit, _))) => {
                Err(overflow("The conversation cannot be made short enough", limit, size.preamble, size.messages))
            }
            (is_compacted, _) => Ok(is_compacted),
        }
    }

    /// Halves what can be halved, as the model has not said how much it can read.
    pub(super) async fn compact_after(&mut self, overflow: Error, progress: &Progress) -> Result<(), Exit> {
        let (messages, request) = (self.size_of(&self.prompt(progress)).messages, request_tokens(progress));
        let rest = messages.saturating_sub(request);
        if rest < messages / 10 {
            let message = "The message is longer than the model can read, with its instructions and functions.";
            return Err(Stop::Failed(overflow.with_message(message)).into());
        }
        let room = self.narrow_room(request + rest / 2);
        if self.compact_into(room).await? { Ok(()) } else { Err(Stop::Failed(overflow).into()) }
    }

    fn size_of(&self, prompt: &Prompt) -> Size {
        self.journal.read(|state| Size::of(prompt, self.agent.shorten.is_none().then(|| state.view())))
    }

    fn narrow_room(&mut self, room: u64) -> u64 {
        *self.rooms.messages.insert(self.rooms.messages.map_or(room, |known| known.min(room)))
    }

    /// Says whether anything could be made shorter.
    async fn compact_into(&mut self, room: u64) -> Result<bool, Exit> {
        let (all, reader) = (self.journal.read(|state| state.view().all()), self.offer.reader_name());
        let Some(choice) = Choice::of(&all, room, reader) else { return Ok(false) };
        let compacted = match choice.to_summarise {
            0 => choice.dropping,
            _ => match self.summarise(&all, &choice, room).await {
                Err(Exit::Stop(Stop::Failed(error))) if choice.is_dropping_enough => {
                    tracing::warn!(code = error.kind().code(), "a summary failed, so only old results were dropped");
                    choice.dropping
                }
                summarised => summarised?,
            },
        };
        tracing::info!(is_summary = compacted.summary.is_some(), "the conversation was compacted");
        self.append(vec![Entry::Compacted(compacted)]).await.map(|()| true)
    }

    async fn summarise(&mut self, all: &[Shown], choice: &Choice, room: u64) -> Result<Compacted, Exit> {
        let (old, request, reader) = (&all[..choice.to_summarise], Shown::request_in(all), choice.dropping.reader);
        let (mut too_long, mut is_untrusted) = (None::<(Material, String)>, false);
        loop {
            let size = self.rooms.summary.unwrap_or(u64::MAX).min(room.max(2 * LEAST_REQUEST));
            let size = size.min(self.agent.compaction.limit.unwrap_or(u64::MAX));
            let (most, is_second_try) = (choice.summary_tokens.min(size / 3), too_long.is_some());
            let material = match too_long.take() {
                Some((material, summary)) => material.again(&summary, size),
                None => Material::of(old, request, size, reader),
            };
            let prompt = material.prompt(if is_second_try { most / 2 } else { most });
            let sent = Size::of(&prompt, None);
            let turn = match self.request_summary(prompt).await {
                Err(Exit::Stop(Stop::Failed(error)))
                    if error.kind() == ErrorKind::ContextOverflow && sent.preamble + sent.messages > LEAST_REQUEST =>
                {
                    self.rooms.summary = Some((sent.preamble + sent.messages).min(size) / 2);
                    continue;
                }
                turn => turn?,
            };
            is_untrusted |= turn.is_untrusted;
            let summary = summary_in(turn)?;
            if tokens::of_text(&summary) <= most {
                let (registry, is_guarded) = (&self.agent.dispatcher.registry(), self.agent.dispatcher.is_guarded());
                let writes =
                    self.journal.read(|state| list_writes(state, registry, is_guarded, choice.summary_tokens / 2));
                let kept = all.len() - material.entries;
                return Ok(Compacted { summary: Some(summary), writes, is_untrusted, kept, ..choice.dropping.clone() });
            }
            if is_second_try {
                return Err(no_summary("was too long, twice"));
            }
            too_long = Some((material, summary));
        }
    }

    async fn request_summary(&self, prompt: Prompt) -> Result<Turn, Exit> {
        self.request_aside(self.agent.compaction.summariser.as_ref().unwrap_or(&self.agent.model), prompt).await
    }

    /// Counts the tokens of a reply that is no turn of the conversation.
    pub(super) async fn spend(&self, spent: Spent) -> Result<(), Exit> {
        if let Some(parent) = &self.parent {
            parent.spend(&spent).await;
        }
        let entries = Vec::from_iter((spent.usage.total() > 0).then_some(Entry::Spent(spent)));
        self.journal.append(|_| entries.clone()).await.map_err(Stop::NotSaved)?;
        Ok(())
    }
}

fn request_tokens(progress: &Progress) -> u64 {
    progress.request.clone().map_or(0, |request| tokens::of_entry(&Entry::User(request)))
}

fn summary_in(turn: Turn) -> Result<String, Exit> {
    match turn.finish {
        Finish::Complete if turn.text.trim().is_empty() || !turn.calls.is_empty() => Err(no_summary("was not given")),
        Finish::Complete => Ok(turn.text.trim().into()),
        Finish::CutOff => Err(no_summary("was cut off")),
        _ => Err(no_summary("was refused")),
    }
}

fn no_summary(why: &str) -> Exit {
    let message = format!("The conversation is too long, and the summary of its earlier turns {why}.");
    Stop::Failed(Error::new(ErrorKind::UpstreamError, message)).into()
}

fn overflow(what: &str, limit: u64, preamble: u64, messages: u64) -> Exit {
    let message = format!(
        "{what} for the limit of {limit} tokens: the request would take about {messages}, and {preamble} more for the \
        instructions and functions."
    );
    Stop::Failed(Error::new(ErrorKind::ContextOverflow, message)).into()
}
