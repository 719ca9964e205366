//! The states of a write, and the count that gives a call its state.

use serde::{Deserialize, Serialize};

/// What a call may have written. The [module](super) says how one state leads to another.
///
/// The states are ordered, so that the state of two calls together is the greater of theirs.
///
/// ```
/// use tower_toolcall::{Call, Effect, write::WriteState};
///
/// for (effect, state) in [(Effect::Writes, WriteState::InFlight), (Effect::Idempotent, WriteState::Repeatable)] {
///     let call = Call::new(());
///     let _running = call.begin_write(Some(effect))?;
///     assert_eq!(call.write_state(), state);
/// }
/// # Ok::<_, tower_toolcall::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WriteState {
    /// Nothing was written.
    #[default]
    Unwritten,
    /// This call wrote nothing, but another call with its idempotency key may write, or a job that it left running may.
    Keyed,
    /// An idempotent function may have written. Running the same function again does no harm.
    Repeatable,
    /// A write started, and the upstream refused it.
    Refused,
    /// A write took effect.
    Written,
    /// A write has started, and has not ended.
    InFlight,
    /// A write started, and nobody knows whether it took effect.
    Unknown,
}

impl WriteState {
    const ALL: [Self; 7] =
        [Self::Unwritten, Self::Keyed, Self::Repeatable, Self::Refused, Self::Written, Self::InFlight, Self::Unknown];

    /// Whether the call may go to the same service again.
    pub fn allows_retry(self) -> bool {
        self <= Self::Repeatable
    }

    /// Whether anything may have changed.
    pub fn may_have_written(self) -> bool {
        self == Self::Repeatable || self >= Self::Written
    }

    /// Whether a write has started whose outcome is not known, or not yet.
    pub fn is_in_doubt(self) -> bool {
        self >= Self::InFlight
    }

    /// This state of an idempotent write, as its own call sees it.
    pub(super) fn if_idempotent(self) -> Self {
        self.min(Self::Repeatable)
    }
}

/// How many of a call's writes are in each state.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally([u32; WriteState::ALL.len()]);

impl Tally {
    /// Moves one write. One that is `Unwritten` is not counted.
    pub(super) fn shift(&mut self, from: WriteState, to: WriteState) {
        self.0[from as usize] -= u32::from(from != WriteState::Unwritten);
        self.0[to as usize] += u32::from(to != WriteState::Unwritten);
    }

    pub(super) fn state(&self) -> WriteState {
        WriteState::ALL.into_iter().rfind(|state| self.0[*state as usize] > 0).unwrap_or_default()
    }

    /// Unlike the state, this is not hidden by a refusal beside an idempotent write.
    pub(super) fn may_have_written(&self) -> bool {
        WriteState::ALL.into_iter().any(|state| state.may_have_written() && self.0[state as usize] > 0)
    }

    /// How many writes are in `state` or a later one.
    pub(super) fn at_least(&self, state: WriteState) -> u32 {
        self.0[state as usize..].iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::{WriteState::*, *};

    #[test]
    fn the_list_of_states_is_in_their_order() {
        assert!(WriteState::ALL.iter().enumerate().all(|(at, state)| *state as usize == at));
    }

    #[test]
    fn each_state_allows_what_the_table_says() {
        let holding = |holds: fn(WriteState) -> bool| Vec::from_iter(WriteState::ALL.into_iter().filter(|s| holds(*s)));
        assert_eq!(holding(WriteState::allows_retry), [Unwritten, Keyed, Repeatable]);
        assert_eq!(holding(WriteState::may_have_written), [Repeatable, Written, InFlight, Unknown]);
        assert_eq!(holding(WriteState::is_in_doubt), [InFlight, Unknown]);
    }

    #[test]
    fn one_write_that_wrote_nothing_does_not_clear_another() {
        let mut tally = Tally::default();
        tally.shift(Unwritten, InFlight);
        tally.shift(Unwritten, InFlight);
        tally.shift(InFlight, Unwritten);
        assert_eq!(tally.state(), InFlight);
        tally.shift(InFlight, Unwritten);
        assert_eq!(tally.state(), Unwritten);
    }

    #[test]
    fn a_call_is_in_the_last_state_of_any_of_its_writes() {
        let mut tally = Tally::default();
        for (ended, expected) in [(Refused, Refused), (Written, Written), (Refused, Written), (Unknown, Unknown)] {
            tally.shift(Unwritten, InFlight);
            tally.shift(InFlight, ended);
            assert_eq!(tally.state(), expected);
        }
        assert_eq!((tally.at_least(Refused), tally.at_least(Written)), (4, 2));
    }
}
