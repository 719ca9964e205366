//! How much of a schema is kept, and the search for the most that fits.

/// The deepest that a schema is tried at once it has to be cut.
const MAX_CUT_DEPTH: usize = 12;
/// A definition with too many parameters of its own may pass its limit by this factor, rather than be skipped.
const GRACE: usize = 8;
const RESULT_BYTES: usize = 2 * 1024;
const RESULT_DEPTH: usize = 5;

#[derive(Debug)]
pub(crate) enum Fault {
    TooLarge,
    Broken(String),
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::Broken(reason)
    }
}

/// Depths count properties: an argument is at 0, and the properties of `body` are at 1.
#[derive(Clone, Copy, Default)]
pub(crate) struct Detail {
    /// About how many bytes of JSON the schema may have.
    pub(super) bytes: usize,
    /// An object at this depth has no properties listed, and takes any.
    pub(super) cut_at: usize,
    /// No description deeper than this is kept.
    pub(super) described_to: usize,
    /// Descriptions are short, and there are no examples.
    pub(super) is_brief: bool,
    /// Each named object goes into `$defs`, and is not copied to where it is used.
    pub(super) is_shared: bool,
    /// Only types and property names are kept.
    pub(super) is_outline: bool,
}

impl Detail {
    /// What `make` gives for the most detail that fits in `bytes`. Words go before anything that is checked.
    ///
    /// Only a schema that is whole and has few words may fill more than half. One with `$defs` grows again in a dialect.
    pub(crate) fn of_arguments<T>(bytes: usize, mut make: impl FnMut(Self) -> Result<T, Fault>) -> Result<T, Fault> {
        let full = Self { bytes: bytes / 2, cut_at: usize::MAX, described_to: usize::MAX, ..Self::default() };
        let brief = |described_to| Self { described_to, is_brief: true, ..full };
        let (larger, shared) = (Self { bytes, ..brief(1) }, Self { is_shared: true, ..brief(0) });
        for detail in [full, brief(usize::MAX), brief(1), larger, Self { bytes, ..brief(0) }, shared] {
            match make(detail) {
                Err(Fault::TooLarge) => {}
                made => return made,
            }
        }
        brief(1).deepest(MAX_CUT_DEPTH, make)
    }

    /// The same for a result, of which a plan needs only the names and types.
    pub(crate) fn of_result<T>(make: impl FnMut(Self) -> Result<T, Fault>) -> Result<T, Fault> {
        let outline = Self { bytes: RESULT_BYTES, cut_at: 1, is_brief: true, is_outline: true, ..Self::default() };
        outline.deepest(RESULT_DEPTH, make)
    }

    fn deepest<T>(self, most: usize, mut make: impl FnMut(Self) -> Result<T, Fault>) -> Result<T, Fault> {
        let mut best = make(Self { cut_at: 1, bytes: self.bytes.saturating_mul(GRACE), ..self })?;
        for cut_at in 2..=most {
            match make(Self { cut_at, ..self }) {
                Err(Fault::TooLarge) => break,
                made => best = made?,
            }
        }
        Ok(best)
    }
}
