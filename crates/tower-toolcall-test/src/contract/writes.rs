//! The checks that a layer is safe with writes.

use std::{fmt, time::Duration};

use tokio::time::sleep;
use tower::{ServiceBuilder, ServiceExt, layer::layer_fn};
use tower_toolcall::{Call, Effect, Error, ErrorKind::*, Reply};

use super::{
    Boxed, HOUR, Verdict, Wrap, boxed, code, ensure, send,
    upstream::{Act, Upstream, answer, call, fail},
};

const TOOL_TIMEOUT: Duration = Duration::from_secs(3 * HOUR.as_secs());
/// Enough to trip a breaker, or use up a limit, that shows its state within ten calls.
const ATTEMPTS: usize = 12;

/// Where the layer stands.
#[derive(Clone, Copy)]
enum Place {
    AroundATool,
    InATool,
    AroundAService,
    /// The timeout's error says nothing of the write that it left running.
    AroundTowersTimeout,
}

const PLACES: [Place; 4] = [Place::AroundATool, Place::InATool, Place::AroundAService, Place::AroundTowersTimeout];

impl Place {
    fn stack(self, wrap: Wrap<'_>, upstream: &Upstream, effect: Effect) -> Boxed {
        let tool = upstream.tool(effect).timeout(TOOL_TIMEOUT);
        match self {
            Self::AroundATool => wrap(boxed(tool)),
            Self::InATool => boxed(tool.layer(layer_fn(|inner| wrap(boxed(inner))))),
            Self::AroundAService => {
                boxed(wrap(upstream.service()).map_request(move |call: Call| call.with_effect(effect)))
            }
            Self::AroundTowersTimeout => {
                wrap(boxed(ServiceBuilder::new().timeout(Duration::from_secs(1)).service(tool)))
            }
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AroundATool => "around a tool",
            Self::InATool => "given to `Tool::layer`",
            Self::AroundAService => "around a plain service",
            Self::AroundTowersTimeout => "around tower's timeout and a tool",
        })
    }
}

/// What came of one write that started, and then failed or was slow.
struct Trial {
    setting: String,
    result: Result<Reply, Error>,
    runs: usize,
    is_real_answer: bool,
}

async fn trials(wrap: Wrap<'_>, effect: Effect) -> Vec<Trial> {
    let acts = [
        ("lost its connection", fail(NetworkError)),
        ("failed with an internal error", fail(Internal)),
        ("took five seconds", Act(Duration::from_secs(5), Ok(()))),
        ("took two hours", Act(2 * HOUR, Ok(()))),
        ("timed out", Act(2 * TOOL_TIMEOUT, Err(Timeout.into()))),
    ];
    let mut trials = Vec::new();
    for place in PLACES {
        for (what, act) in &acts {
            // An earlier success gives a cache something to answer with.
            for earlier in [0, 1] {
                let upstream = Upstream::new([answer()]);
                let service = place.stack(wrap, &upstream, effect);
                for _ in 0..earlier {
                    let _ = send(&service, call(0)).await;
                }
                upstream.then([act.clone()]);
                let before = upstream.runs();
                let result = send(&service, call(0)).await;
                let is_real_answer = result.as_ref().is_ok_and(|reply| upstream.gave(reply));
                sleep(3 * TOOL_TIMEOUT).await;
                let (setting, runs) = (format!("{place}, a write that {what}"), upstream.runs() - before);
                // A layer that knows a repeat by its arguments rightly does not start the second call.
                if runs > 0 || earlier == 0 {
                    trials.push(Trial { setting, result, runs, is_real_answer });
                }
            }
        }
    }
    trials
}

/// Sends clones of one call, as a retry layer does, and gives each attempt's result and the runs in all.
async fn attempts(wrap: Wrap<'_>, place: Place) -> (Vec<Result<Reply, Error>>, usize) {
    let upstream = Upstream::new([fail(NetworkError)]);
    let (service, call) = (place.stack(wrap, &upstream, Effect::Writes), call(0));
    let mut results = Vec::new();
    for _ in 0..ATTEMPTS {
        results.push(send(&service, call.clone()).await);
    }
    (results, upstream.runs())
}

pub(super) async fn is_not_repeated(wrap: Wrap<'_>) -> Verdict {
    for Trial { setting, runs, .. } in trials(wrap, Effect::Writes).await {
        ensure(runs > 0, format!("{setting} was never started, so the rules on writes could not be tried"))?;
        ensure(runs == 1, format!("{setting} ran {runs} times"))?;
    }
    // Only a tool counts a call's attempts.
    for place in [Place::AroundATool, Place::InATool] {
        let (_, runs) = attempts(wrap, place).await;
        ensure(runs == 1, format!("{place} and under a retry layer, a write ran {runs} times"))?;
    }
    Ok(())
}

pub(super) async fn gets_no_made_up_answer(wrap: Wrap<'_>) -> Verdict {
    for effect in [Effect::Writes, Effect::Idempotent] {
        for Trial { setting, result, is_real_answer, .. } in trials(wrap, effect).await {
            let Ok(reply) = result else { continue };
            ensure(is_real_answer, format!("{setting} (`Effect::{effect:?}`) was answered with {}", reply.data()))?;
        }
    }
    Ok(())
}

/// Neither code invites a repeat. A success is another rule's matter.
fn is_open(result: &Result<Reply, Error>) -> bool {
    result.as_ref().err().is_none_or(|error| matches!(error.kind(), OutcomeUnknown | InProgress))
}

pub(super) async fn stays_unknown(wrap: Wrap<'_>) -> Verdict {
    let trials = trials(wrap, Effect::Writes).await;
    trials.iter().try_for_each(|Trial { setting, result, .. }| {
        ensure(is_open(result), format!("{setting} gave {}", code(result)))
    })
}

pub(super) async fn a_later_attempt_stays_unknown(wrap: Wrap<'_>) -> Verdict {
    for place in [Place::AroundATool, Place::InATool] {
        for (result, number) in attempts(wrap, place).await.0.iter().zip(1..).skip(1) {
            let seen = format!("{place}, attempt {number} of a write that may have happened gave {}", code(result));
            ensure(result.is_err() && is_open(result), seen)?;
        }
    }
    Ok(())
}

pub(super) async fn is_not_unknown_without_cause(wrap: Wrap<'_>) -> Verdict {
    for place in PLACES {
        let upstream = Upstream::new([fail(Error::rejected("Out of stock."))]);
        let result = send(&place.stack(wrap, &upstream, Effect::Writes), call(0)).await;
        ensure(code(&result) != "OUTCOME_UNKNOWN", format!("{place}, a write that was REJECTED gave OUTCOME_UNKNOWN"))?;
    }
    Ok(())
}
