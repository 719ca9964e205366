use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;
use tokio::{
    task::coop::unconstrained,
    time::{Instant, Sleep, sleep_until},
};

/// `start + wait`, where a wait too long for the clock is as good as for ever.
pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    const THIRTY_YEARS: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
    start + wait.min(THIRTY_YEARS)
}

/// How long a future may stay pending: for `wait`, and not past `deadline`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub(crate) wait: Duration,
    pub(crate) deadline: Option<Instant>,
}

impl Limit {
    pub(crate) fn of(wait: Duration) -> Self {
        Self { wait, deadline: None }
    }

    pub(crate) fn until(deadline: Option<Instant>) -> Self {
        Self { wait: Duration::MAX, deadline }
    }

    /// A timer that starts now, unless there is no limit.
    pub(crate) fn start(self) -> Option<Sleep> {
        (self.wait != Duration::MAX || self.deadline.is_some()).then(|| {
            let end = after(Instant::now(), self.wait);
            sleep_until(self.deadline.map_or(end, |deadline| deadline.min(end)))
        })
    }
}

pin_project! {
    /// Starts on first use, so that a future which is ready at once never reads the clock.
    #[project = TimerProj]
    enum Timer {
        Unstarted { limit: Limit },
        Started { #[pin] sleep: Sleep },
    }
}

pin_project! {
    /// Gives the inner future's output, or `None` once the limit has passed.
    pub(crate) struct Timed<F> {
        #[pin]
        future: F,
        #[pin]
        timer: Timer,
    }
}

impl<F> Timed<F> {
    pub(crate) fn new(future: F, limit: Limit) -> Self {
        Self { future, timer: Timer::Unstarted { limit } }
    }
}

impl<F: Future> Future for Timed<F> {
    type Output = Option<F::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Poll::Ready(output) = this.future.poll(cx) {
            return Poll::Ready(Some(output));
        }
        loop {
            match this.timer.as_mut().project() {
                // A future that uses up the task's budget at every poll must not starve its own timer.
                TimerProj::Started { sleep } => return Pin::new(&mut unconstrained(sleep)).poll(cx).map(|()| None),
                TimerProj::Unstarted { limit } => match limit.start() {
                    Some(sleep) => this.timer.set(Timer::Started { sleep }),
                    None => return Poll::Pending,
                },
            }
        }
    }
}
