use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, future::BoxFuture, stream};

use super::{Agent, Answer, Chat, Run, RunError, Stop, service::Role};
use crate::{
    Error,
    conversation::{ConversationId, ConversationStore, Stored},
};

type Resume = dyn Fn(ConversationId, Run) -> BoxFuture<'static, bool> + Send + Sync;

/// A pass over a store's interrupted conversations, from [`Agent::recover`]. Await it.
///
/// It resumes each conversation that this agent began, that has work to do, and that no process is working on. Its
/// output is how many it resumed. Keep it going with [`every`](Self::every), so that it also acts on each new decision
/// and on requests for approval that have expired.
///
/// ```
/// use tower_toolcall::{Agent, Error, conversation::ConversationStore};
///
/// async fn recover(agent: &Agent, store: &impl ConversationStore) -> Result<usize, Error> {
///     let recovery = agent.recover(store).concurrency(4).with(|conversation, run| async move {
///         let answer = run.extension("what the functions need").await?;
///         println!("to {}: {answer}", conversation.caller());
///         Ok(answer)
///     });
///     recovery.await
/// }
/// ```
///
/// A single pass fails only if the store cannot list its conversations. A run that fails for a temporary reason is due
/// again after 5 seconds, and then after twice as long each time, for about 11 hours.
#[must_use = "nothing is recovered unless this is awaited"]
pub struct Recovery<S> {
    agent: Agent,
    store: S,
    concurrency: usize,
    interval: Option<Duration>,
    resume: Arc<Resume>,
}

enum Cursor {
    Start,
    After(ConversationId),
    End,
}

impl<S: ConversationStore> Recovery<S> {
    pub(super) fn new(agent: Agent, store: S) -> Self {
        Self { agent, store, concurrency: 8, interval: None, resume: boxed(|_, run: Run| run.into_future()) }
    }

    /// Sets how many conversations run at a time. The default is 8, and it is at least 1.
    pub fn concurrency(self, conversations: usize) -> Self {
        Self { concurrency: conversations.max(1), ..self }
    }

    /// Begins another pass `interval` after each, until the agent is [shut down](Agent::shutdown).
    ///
    /// A long run does not hold up the next pass, and a store that fails is logged and tried again.
    pub fn every(self, interval: Duration) -> Self {
        Self { interval: Some(interval.max(Duration::from_millis(10))), ..self }
    }

    /// Hands each run to `resume`, which can give it settings, must await it, and may deliver its answer.
    ///
    /// Extensions, instructions, a deadline and the type of the answer are not stored, so set them here. A run ends in
    /// [`Stop::Interrupted`] if another process resumed it first.
    pub fn with<F, T>(self, resume: impl Fn(ConversationId, Run) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Answer<T>, RunError>> + Send + 'static,
    {
        Self { resume: boxed(resume), ..self }
    }

    /// The page at `cursor`, and the cursor after it. There is none once it is time to stop.
    async fn page(&self, cursor: Cursor) -> Result<Option<(Vec<ConversationId>, Cursor)>, Error> {
        let (list, shutdown) = (self.store.interrupted(), &self.agent.shutdown.signal);
        let listing = async {
            match (cursor, self.interval) {
                (Cursor::Start, _) => list.await.map(Some),
                (Cursor::After(last), _) => list.after(last).await.map(Some),
                (Cursor::End, None) => Ok(None),
                (Cursor::End, Some(interval)) => {
                    tokio::time::sleep(interval).await;
                    list.await.map(Some)
                }
            }
        };
        match shutdown.run_until_cancelled(listing).await.unwrap_or(Ok(None)) {
            Ok(page) => Ok(page.map(|page| (page.to_vec(), page.next().cloned().map_or(Cursor::End, Cursor::After)))),
            Err(error) if self.interval.is_some() => {
                tracing::warn!(?error, "the interrupted conversations cannot be listed");
                Ok(Some((Vec::new(), Cursor::End)))
            }
            Err(error) => Err(error),
        }
    }

    /// Says whether the conversation was taken up.
    async fn take_up(&self, id: ConversationId) -> bool {
        let chat = Chat::new(self.agent.clone(), Stored::new(&self.store, id.clone()));
        let progress = match chat.open().await {
            Ok(journal) => journal.progress(),
            Err(error) => {
                tracing::warn!(conversation = %id, ?error, "an interrupted conversation cannot be read");
                return false;
            }
        };
        let is_ours = progress
            .run
            .started
            .as_ref()
            .is_some_and(|run| run.agent == self.agent.name && run.is_planner == self.agent.planning.is_some());
        // The list may be old by now, and a run that has stopped since is not interrupted.
        is_ours && progress.is_due() && (self.resume)(id, chat.resume().in_role(Role::Rescuer)).await
    }
}

fn boxed<F, T>(resume: impl Fn(ConversationId, Run) -> F + Send + Sync + 'static) -> Arc<Resume>
where
    F: Future<Output = Result<Answer<T>, RunError>> + Send + 'static,
{
    Arc::new(move |id, run| {
        let ended = resume(id.clone(), run);
        Box::pin(async move {
            let Err(error) = ended.await else { return true };
            if !matches!(error.stop(), Stop::Waiting | Stop::Interrupted | Stop::Cancelled) {
                tracing::warn!(conversation = %id, stop = error.stop().code(), "a run that was recovered gave no answer");
            }
            !matches!(error.stop(), Stop::Interrupted)
        })
    })
}

impl<S: ConversationStore> IntoFuture for Recovery<S> {
    type Output = Result<usize, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let pages = stream::try_unfold(Cursor::Start, |cursor| self.page(cursor))
                .map_ok(|ids| stream::iter(ids).map(Ok::<_, Error>));
            let taken = pages.try_flatten().map_ok(|id| async { Ok(self.take_up(id).await) }).boxed();
            taken
                .try_buffer_unordered(self.concurrency)
                .try_fold(0, |count, was_taken| async move { Ok(count + usize::from(was_taken)) })
                .await
        })
    }
}

opaque_debug!(Recovery<S>);
