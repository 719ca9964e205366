//! Decides whether a write may start, may be repeated, or has an unknown outcome.
//!
//! A request that times out may have been carried out all the same, so a layer cannot tell from an
//! error alone whether it is safe to try again. Every call therefore counts the writes that were
//! started under it. Its clones share that count, so the count holds under anyone's layers.
//!
//! Most layers need three methods of the call:
//!
//! ```
//! use tower_toolcall::{Tools, layer::from_fn};
//!
//! let tools = Tools::new().layer(from_fn(|call, next| async move {
//!     let error = match next.run(call.clone()).await {
//!         Ok(reply) => return Ok(reply),
//!         Err(error) => error,
//!     };
//!     if error.kind().is_outage() && call.may_retry(&error) {
//!         return next.run(call).await;
//!     }
//!     Err(call.pass_on(error))
//! }));
//! ```
//!
//! | to | use |
//! |---|---|
//! | return an error | [`CallContext::pass_on`] |
//! | call the same service again | [`CallContext::may_retry`] |
//! | answer in the failed service's place | [`CallContext::may_replace`] |
//! | see what the call has done so far | [`CallContext::write_state`] |
//!
//! # The states of one write
//!
//! A [`Write`] is counted before its function starts, in its own call and in each of that call's ancestors.
//!
//! | from | when | to |
//! |---|---|---|
//! | [`Unwritten`] | it begins | [`InFlight`] |
//! | [`InFlight`] | it succeeds, or fails with [`Error::after_write`] | [`Written`] |
//! | [`InFlight`] | it fails with [`Error::nothing_written`] or [`Error::not_started`] | [`Unwritten`] |
//! | [`InFlight`] | it fails with a [refusal](Error::refused) | [`Refused`] |
//! | [`InFlight`] | it fails in any other way, or is dropped | [`Unknown`] |
//!
//! A thread cannot be stopped, so the write of a plain function stays in flight past its timeout, until it returns.
//!
//! What an error says holds only for the call that first passed it on. So a nested call's "nothing was
//! written" cannot clear the write of the function that returns it with `?`.
//!
//! # The state of a call
//!
//! A call is in the last of these states that any write under it is in. To its own call, an idempotent
//! function's write is `Repeatable` in all but the first. To an ancestor it is a write like any other.
//!
//! | state | may be retried | may be replaced | an error becomes |
//! |---|---|---|---|
//! | [`Unwritten`] | yes | yes | itself |
//! | [`Keyed`] | yes | no | itself |
//! | [`Repeatable`] | yes | no | itself, but says that the call may have taken effect if it said otherwise |
//! | [`Refused`] | no | no | itself, or as for `Repeatable` if there is such a write too |
//! | [`Written`] | no | no | `OUTCOME_UNKNOWN`, unless it is the write's own `RESULT_LOST` |
//! | [`InFlight`] | no | no | `OUTCOME_UNKNOWN` |
//! | [`Unknown`] | no | no | `OUTCOME_UNKNOWN` |
//!
//! # Layers that do more
//!
//! | a layer that | uses |
//! |---|---|
//! | makes attempts that may overlap | [`CallContext::begin_attempt`], or [`Race`] if all but one will be discarded |
//! | gives a call the result of an earlier read | [`Moment`] |
//! | hands the call to another service | [`CallContext::begin_backup`], [`CallContext::ensure_wanted`], [`CallContext::begin_write`] and [`Beneath`] |
//! | lets work outlive the call | [`CallContext::detach`], [`CallContext::keep_running`] and [`CallContext::declare_ongoing`] |
//! | keeps a record of each write | [`CallContext::hold_key`], [`CallContext::holds_key`], [`CallContext::rule_out_earlier_write`] and [`Records`] |
//!
//! [`Unwritten`]: WriteState::Unwritten
//! [`Keyed`]: WriteState::Keyed
//! [`Repeatable`]: WriteState::Repeatable
//! [`Refused`]: WriteState::Refused
//! [`Written`]: WriteState::Written
//! [`InFlight`]: WriteState::InFlight
//! [`Unknown`]: WriteState::Unknown

mod attempt;
mod beneath;
mod consent;
mod evidence;
mod failure;
mod hold;
mod ledger;
mod race;
mod recent;
mod records;
mod state;
mod thread;

pub use self::{
    attempt::Write,
    beneath::Beneath,
    hold::{Hold, Running},
    ledger::Ongoing,
    race::{Entrant, Race},
    recent::Moment,
    records::{RecordKeepers, Records},
    state::WriteState,
};
pub(crate) use self::{consent::Consent, evidence::Evidence, ledger::Ledger, records::Derivation};
#[cfg(doc)]
use crate::{CallContext, Error};
