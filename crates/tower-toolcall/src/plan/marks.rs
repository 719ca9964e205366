//! How untrusted text follows a plan's references, and which steps the guard holds for a person.

use std::sync::Arc;

use super::{CheckedStep, History, PastCall, Proposal, reference};
use crate::{
    Call,
    util::text::{listed, quoted},
};

/// Enough for an approver to see what is at stake.
const MOST_NAMED: usize = 5;

/// Where an untrusted result comes from.
#[derive(Clone, Debug)]
pub(super) struct Provenance {
    function: Arc<str>,
    /// The function that first gave the text, if this one was passed it.
    first: Option<Arc<str>>,
}

/// What untrusted text has to do with one step.
#[derive(Clone, Debug, Default)]
pub(super) struct Marks {
    /// The JSON Pointer to each argument that holds some. There is no provenance once a value stands for the reference.
    arguments: Vec<(String, Option<Provenance>)>,
    /// Why the guard wants a person.
    pub(super) hold: Option<String>,
    /// The guard holds it, and its values were not there to be seen when the plan was checked.
    pub(super) is_unseen: bool,
    /// The JSON Pointers to the values that take untrusted text, and that references fill. There are none without the
    /// guard, since marks then change nothing.
    pub(super) referenced_text: Vec<String>,
}

impl Marks {
    pub(super) fn of_past(call: &PastCall) -> Self {
        let first = call.record.untrusted_from.clone().map(|function| Provenance { function, first: None });
        Self { arguments: Vec::from_iter(first.map(|first| (String::new(), Some(first)))), ..Self::default() }
    }

    pub(super) fn pointers(&self) -> Vec<String> {
        self.arguments.iter().map(|(pointer, _)| pointer.clone()).collect()
    }
}

impl PastCall {
    pub(super) fn provenance(&self) -> Option<Provenance> {
        let provenance = || Provenance { function: self.function().into(), first: self.record.untrusted_from.clone() };
        self.envelope.is_untrusted().then(provenance)
    }
}

impl CheckedStep {
    /// Whether its outcome is known to be untrusted: its function is marked so, or it is passed such a result.
    ///
    /// Another step's may turn out to be, if its function calls an untrusted one.
    pub fn is_untrusted(&self) -> bool {
        self.tool.is_untrusted() || self.has_untrusted_arguments()
    }

    /// Why the [guard](super::ValidatePlanLayer::guard_untrusted) lets it run only with a person's approval, if it
    /// does.
    pub fn why_held(&self) -> Option<&str> {
        self.marks.hold.as_deref()
    }

    pub(super) fn has_untrusted_arguments(&self) -> bool {
        !self.marks.arguments.is_empty()
    }

    /// The function that first gave the untrusted text in its arguments, as far as that is known.
    pub(crate) fn untrusted_from(&self) -> Option<Arc<str>> {
        let (_, provenance) = self.marks.arguments.first()?;
        Some(match provenance.clone() {
            Some(Provenance { function, first }) => first.unwrap_or(function),
            None => self.function().name().into(),
        })
    }

    /// That of its result, if that is untrusted.
    pub(super) fn provenance(&self) -> Provenance {
        Provenance { function: self.function().name().into(), first: self.untrusted_from() }
    }

    /// Works its marks out, given the provenance of each result that is untrusted.
    pub(super) fn find_marks(
        &self,
        history: &History,
        is_guarded: bool,
        provenance_of: impl Fn(&str) -> Option<Provenance>,
    ) -> Marks {
        let template = self.template.iter().filter(|it| it.inputs.iter().any(|id| provenance_of(id).is_some()));
        let holes = template.filter_map(|template| template.repaired.as_value()).flat_map(|it| reference::holes(it).0);
        let mut arguments: Vec<_> = holes
            .filter_map(|hole| {
                let provenance = hole.references.iter().find_map(|from| provenance_of(from.step))?;
                Some((hole.path, Some(provenance)))
            })
            .collect();
        // A step that was edited, or that has gone on waiting by itself, has values in place of its references.
        for pointer in history.decided.iter().filter(|asked| asked.is_about(self)).flat_map(|asked| &asked.untrusted) {
            if !arguments.iter().any(|(known, _)| known == pointer) {
                arguments.push((pointer.clone(), None));
            }
        }
        let hold = (is_guarded && self.tool.is_sink()).then(|| self.reason_to_hold(&arguments, history)).flatten();
        let referenced_text = if is_guarded { self.referenced_text(&arguments) } else { Vec::new() };
        Marks { is_unseen: hold.is_some() && !self.is_known(), arguments, hold, referenced_text }
    }

    fn referenced_text(&self, untrusted: &[(String, Option<Provenance>)]) -> Vec<String> {
        let marked = self.tool.untrusted_arguments();
        if marked.is_empty() {
            return Vec::new();
        }
        let template = self.template.iter().filter_map(|template| template.repaired.as_value());
        let holes = template.flat_map(|it| reference::holes(it).0).filter(|hole| !hole.references.is_empty());
        let replaced = untrusted.iter().filter(|(_, from)| from.is_none()).map(|(pointer, _)| pointer.clone());
        let is_within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let mut pointers = Vec::new();
        for hole in holes.map(|hole| hole.path).chain(replaced) {
            pointers.extend(marked.iter().filter(|text| is_within(text, &hole)).cloned());
            pointers.extend(marked.iter().any(|text| is_within(&hole, text)).then_some(hole));
        }
        pointers
    }

    fn reason_to_hold(&self, arguments: &[(String, Option<Provenance>)], history: &History) -> Option<String> {
        let guarded = arguments.iter().filter(|(pointer, _)| self.tool.guards(pointer));
        let exposure = history.exposure.iter().map(|exposure| format!("the model has read untrusted text, {exposure}"));
        let reasons = exposure.chain(guarded.map(|(pointer, provenance)| reason(pointer, provenance.as_ref())));
        Some(listed(reasons, MOST_NAMED)).filter(|reasons| !reasons.is_empty())
    }
}

fn reason(pointer: &str, provenance: Option<&Provenance>) -> String {
    let argument =
        if pointer.is_empty() { "every argument".into() } else { format!("the argument {}", quoted(pointer)) };
    match provenance {
        None => format!("{argument} holds untrusted text"),
        Some(Provenance { function, first: None }) => {
            format!("{argument} comes from {function:?}, whose results are untrusted")
        }
        Some(Provenance { function, first: Some(first) }) => {
            format!("{argument} comes from {function:?}, which was given untrusted text from {first:?}")
        }
    }
}

impl Proposal {
    /// Tells the `call` of `step` what the services beneath it have to know of untrusted text.
    pub(super) fn with_marks(&self, step: &CheckedStep, call: Call) -> Call {
        let (arguments, mut context) = call.into_parts();
        // An exposed model may have taken all of the arguments from such text.
        let pointers = if self.history().exposure.is_some() { vec![String::new()] } else { step.marks.pointers() };
        let has_untrusted_input = !pointers.is_empty();
        if step.has_untrusted_arguments() {
            // A job or a record of the call may give its outcome long after this plan has ended.
            context.declare_untrusted();
        }
        if self.sound.is_guarded {
            context.set_guarded();
            let unjudged = Vec::from_iter(pointers.into_iter().filter(|pointer| !step.tool.guards(pointer)));
            if !unjudged.is_empty() {
                context.set_unjudged_arguments(unjudged);
            }
        }
        let call = Call::from_parts(arguments, context);
        if has_untrusted_input { call.with_untrusted_input() } else { call }
    }

    /// Whether a rule or a layer can find an untrusted value among the arguments of its steps, or of earlier ones.
    pub(super) fn shows_untrusted_values(&self) -> bool {
        self.history().has_untrusted_arguments
            || self.new_steps().iter().any(|step| {
                step.has_untrusted_arguments()
                    && (step.is_known() || step.marks.arguments.iter().any(|(_, from)| from.is_none()))
            })
    }
}
