use crate::{Problem, ProblemKind, util::text::push_segment};

/// A [`Problem`] whose path is still being gathered, from the inside out.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    /// Innermost first. A fault of the whole input has no path, and takes none.
    segments: Option<Vec<String>>,
    message: String,
    kind: Option<ProblemKind>,
}

impl Fault {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { segments: Some(Vec::new()), message: message.into(), kind: None }
    }

    pub(super) fn of_whole(message: String) -> Self {
        Self { segments: None, message, kind: None }
    }

    pub(super) fn of_kind(self, kind: ProblemKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    pub(super) fn within(mut self, segment: &str) -> Self {
        if let Some(segments) = &mut self.segments {
            let mut escaped = String::new();
            push_short_segment(&mut escaped, segment);
            segments.push(escaped);
        }
        self
    }

    pub(super) fn message(&self) -> &str {
        &self.message
    }
}

/// A key may be as long as the whole input, and is repeated in every path beneath it.
pub(super) fn push_short_segment(pointer: &mut String, segment: &str) {
    push_segment(pointer, &crate::util::text::shortened(segment, 100));
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let path: String = fault.segments.into_iter().flatten().rev().collect();
        fault.kind.into_iter().fold(Problem::new(fault.message).at(path), Problem::of_kind)
    }
}
