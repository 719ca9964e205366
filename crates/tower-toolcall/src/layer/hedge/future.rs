use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::Duration,
};

use pin_project_lite::pin_project;
use tokio::time::{Instant, Sleep, sleep_until};
use tower::{BoxError, Service};

use super::{Hedge, policy::Policy};
use crate::{
    Call, CallContext, Effect, Error, ErrorKind, Reply, Source,
    kit::WhenReady,
    layer::count,
    util::{after, lock},
    write::{Entrant, Race, WriteState},
};

pin_project! {
    /// The future of [`Hedge`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, T>
    where
        S: Service<Call<T>>,
    {
        #[pin]
        first: Option<Attempt<S, T>>,
        // Boxed, as few calls are hedged.
        second: Option<Pin<Box<Attempt<S, T>>>>,
        #[pin]
        timer: Option<Sleep>,
        // What the second attempt will be made of.
        spare: Option<(S, Call<T>)>,
        // How one attempt failed, while the other may yet do better.
        setback: Option<Result<S::Response, Error>>,
        race: Race,
        watch: Stopwatch,
    }
}

pin_project! {
    struct Attempt<S, T>
    where
        S: Service<Call<T>>,
    {
        #[pin]
        future: WhenReady<S, T>,
        entrant: Entrant,
    }
}

impl<S: Service<Call<T>>, T> Attempt<S, T> {
    fn new(race: &Race, service: S, call: Call<T>) -> Self {
        let (call, entrant) = race.enter(call);
        Self { future: WhenReady::new(service, call), entrant }
    }
}

/// Times a call until it has an answer, or the beginning of one.
struct Stopwatch {
    policy: Arc<Mutex<Policy>>,
    call: CallContext,
    start: Option<Instant>,
}

impl Stopwatch {
    fn stop(&mut self) {
        if let Some(start) = self.start.take().filter(|_| self.call.effect() == Some(Effect::ReadOnly)) {
            lock(&self.policy).record(start.elapsed());
        }
    }
}

impl<S: Service<Call<T>> + Clone, T: Clone> ResponseFuture<S, T> {
    pub(super) fn new(Hedge { inner, policy }: &Hedge<S>, call: Call<T>) -> Self {
        // A layer around a tool learns the effect only once the first attempt has got there.
        let may_be_a_read = matches!(call.effect(), None | Some(Effect::ReadOnly));
        let (wait, now, race) = (lock(policy).wait().filter(|_| may_be_a_read), Instant::now(), Race::new());
        Self {
            timer: wait.map(|wait| sleep_until(after(now, wait))),
            spare: wait.map(|_| (inner.clone(), call.clone())),
            watch: Stopwatch { policy: policy.clone(), call: call.context().clone(), start: Some(now) },
            first: Some(Attempt::new(&race, inner.clone(), call)),
            second: None,
            setback: None,
            race,
        }
    }
}

impl<S, T, U> Future for ResponseFuture<S, T>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>>,
{
    type Output = Result<Reply<U>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = loop {
            if let Poll::Ready(result) = self.as_mut().poll_attempts(cx) {
                break result;
            }
            ready!(self.as_mut().poll_hedge(cx));
        };
        let mut this = self.project();
        // The other attempt is cancelled now, rather than when the caller drops this.
        this.first.set(None);
        (*this.second, *this.spare) = (None, None);
        if shows_latency(&result) {
            this.watch.stop();
        }
        Poll::Ready(result.map_err(|error| this.watch.call.pass_on(error)))
    }
}

impl<S, T, U> ResponseFuture<S, T>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>>,
{
    fn poll_attempts(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Reply<U>, Error>> {
        let mut this = self.project();
        for is_first in [true, false] {
            let is_alone = this.first.is_none() || this.second.is_none();
            let attempt =
                if is_first { this.first.as_mut().as_pin_mut() } else { this.second.as_mut().map(Pin::as_mut) };
            let Some(attempt) = attempt.map(Attempt::project) else { continue };
            if !is_alone {
                attempt.entrant.wake_on_act(cx.waker());
            }
            let poll = attempt.future.poll(cx);
            let has_won = attempt.entrant.has_won();
            let drops_the_first = match poll {
                Poll::Pending if !has_won => continue,
                Poll::Pending => {
                    this.timer.set(None);
                    this.watch.stop();
                    !is_first
                }
                Poll::Ready(result) if has_won || (worth(&result) == Worth::Answer && attempt.entrant.win()) => {
                    return Poll::Ready(result);
                }
                Poll::Ready(result) if is_alone => {
                    let earlier = this.setback.take().filter(|earlier| rank(earlier) >= rank(&result));
                    return Poll::Ready(earlier.unwrap_or(result));
                }
                Poll::Ready(result) => {
                    *this.setback = Some(result);
                    is_first
                }
            };
            if drops_the_first { this.first.set(None) } else { *this.second = None }
        }
        Poll::Pending
    }

    /// Is ready when it has made the second attempt.
    fn poll_hedge(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        ready!(this.timer.as_mut().as_pin_mut().map_or(Poll::Pending, |timer| timer.poll(cx)));
        this.timer.set(None);
        let Some((service, call)) = this.spare.take() else { return Poll::Pending };
        let only_reads = call.effect() == Some(Effect::ReadOnly) && call.write_state() == WriteState::Unwritten;
        if !only_reads || call.ensure_in_time().is_err() || !lock(&this.watch.policy).spend() {
            return Poll::Pending;
        }
        count("tower_toolcall.hedges", &call);
        *this.second = Some(Box::pin(Attempt::new(this.race, service, call)));
        Poll::Ready(())
    }
}

/// What the end of an attempt is worth to the caller, from least to most.
#[derive(PartialEq, PartialOrd)]
enum Worth {
    TurnedAway,
    Failure,
    Degraded,
    /// Live data, or an error such as `NOT_FOUND`, which the other attempt would get too.
    Answer,
}

fn worth<U>(result: &Result<Reply<U>, Error>) -> Worth {
    match result {
        Ok(reply) if reply.source() == Source::Live => Worth::Answer,
        Ok(_) => Worth::Degraded,
        Err(error) if error.was_turned_away() => Worth::TurnedAway,
        Err(error) if error.kind().is_unavailable() => Worth::Failure,
        Err(_) => Worth::Answer,
    }
}

/// Of two failures, one that asks for a wait is passed on, so that a retry keeps to it.
fn rank<U>(result: &Result<Reply<U>, Error>) -> (Worth, Option<Duration>) {
    (worth(result), result.as_ref().err().and_then(Error::retry_after))
}

/// Whether the upstream did the call's work. Other refusals, as of bad arguments, come sooner than any real answer.
fn shows_latency<U>(result: &Result<Reply<U>, Error>) -> bool {
    let is_about_the_data = |error: &Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Rejected);
    worth(result) == Worth::Answer && result.as_ref().err().is_none_or(is_about_the_data)
}

opaque_debug!(ResponseFuture<S, T> where S: Service<Call<T>>);
