use std::{
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::Instant;

use super::{
    circuit_ref::CircuitRef,
    machine::{Role, Ticket, Verdict},
};
use crate::{CallContext, Error, ErrorKind, telemetry::meter::function_label};

/// An admitted call. It reports when dropped, so a probe that is cancelled frees its place.
pub(super) struct Permit {
    breaker: CircuitRef,
    ticket: Ticket,
    verdict: Verdict,
}

impl Permit {
    #[inline]
    pub(super) fn acquire(breaker: CircuitRef) -> Result<Self, Error> {
        let ticket = match breaker.0.summary.closed() {
            Some((epoch, _)) => Ticket { epoch, role: Role::Ordinary },
            None => breaker.update(|machine| machine.admit(Instant::now())).map_err(refusal)?,
        };
        Ok(Self { breaker, ticket, verdict: Verdict::Unknown })
    }

    #[inline]
    pub(super) fn is_candidate(&self) -> bool {
        self.ticket.role == Role::Candidate
    }

    /// Waits to hear whether this call is the probe. If the state changes first, it asks to be admitted again.
    #[cold]
    pub(super) fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        while self.is_candidate() {
            let machine = self.breaker.lock();
            match machine.role_of(self.ticket) {
                Some(Role::Candidate) => {
                    self.breaker.0.link.iter().for_each(|link| link.candidate.register(cx.waker()));
                    return Poll::Pending;
                }
                Some(role) => self.ticket.role = role,
                None => {
                    drop(machine);
                    self.ticket = self.breaker.update(|machine| machine.admit(Instant::now())).map_err(refusal)?;
                }
            }
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn finish(mut self, context: &CallContext, error: Option<&Error>) {
        use ErrorKind::{ContextOverflow, Denied, NotFound, Rejected, UpstreamError};
        self.verdict = match error {
            None => Verdict::Healthy,
            // The deadline passed before the attempt began, which says nothing of the upstream.
            Some(error) if error.was_turned_away() && error.kind() == ErrorKind::Timeout => Verdict::Unknown,
            Some(error) if self.breaker.0.counts.holds(error) => Verdict::Failed,
            Some(error)
                if matches!(error.cause_kind(), NotFound | Rejected | Denied | UpstreamError | ContextOverflow) =>
            {
                Verdict::Healthy
            }
            Some(_) => Verdict::Unknown,
        };
        if self.verdict == Verdict::Failed {
            self.breaker.0.name.get_or_init(|| function_label(context).into());
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let changes_nothing = match self.verdict {
            Verdict::Healthy => self.breaker.0.summary.closed().is_some_and(|(_, at_rest)| at_rest),
            Verdict::Unknown => self.ticket.role == Role::Ordinary,
            Verdict::Failed => false,
        };
        if !changes_nothing {
            self.breaker.update(|machine| machine.record(self.ticket, self.verdict, Instant::now()));
        }
    }
}

fn refusal(wait: Option<Duration>) -> Error {
    wait.into_iter().fold(Error::from(ErrorKind::CircuitOpen).not_started(), Error::with_retry_after)
}
