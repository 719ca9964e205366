use std::cmp::Reverse;

use super::{At, Finding, Miss, Walk};
use crate::{
    arguments::as_given,
    check::{explain, fault::Fault, shape::Demand},
};

impl<'s> Walk<'s> {
    pub(super) fn union(&mut self, at: At<'_>, branches: Vec<Demand<'s>>) -> Finding {
        self.open_unions += 1;
        // Most branches lose, so faults are worded only for the one that is reported.
        let mut findings = Vec::new();
        for branch in &branches {
            findings.push(self.decide(At { explain: false, ..at }, branch));
            if findings.last().is_some_and(|finding| finding.is_sound() && !finding.is_repaired) {
                findings.drain(..findings.len() - 1);
                break;
            }
        }
        let finding = if findings.iter().any(Finding::is_sound) {
            only_reading(at, findings, branches)
        } else {
            let is_ambiguous = findings.iter().any(Finding::is_ambiguous);
            let closest = self.closest(at, findings, branches);
            Finding { ambiguities: if is_ambiguous { closest.fault_count } else { 0 }, ..closest }
        };
        self.open_unions -= 1;
        if self.open_unions == 0 && !self.seen.is_empty() {
            self.seen = Default::default();
        }
        finding
    }

    fn closest(&mut self, at: At<'_>, findings: Vec<Finding>, branches: Vec<Demand<'s>>) -> Finding {
        let distance = |at: &usize| (&findings[*at].miss, Reverse(findings[*at].known_keys), findings[*at].fault_count);
        let Some(best) = (0..findings.len()).min_by_key(distance) else { return at.is_none_of(branches) };
        let miss = findings[best].miss.clone();
        let rivals: Vec<_> = (0..findings.len()).filter(|at| findings[*at].miss == miss).collect();
        // An object that came as a string is explained as that object.
        let held = self.unquoted.get(&std::ptr::from_ref(at.value)).and_then(|read| read.clone().ok());
        let object = held.as_ref().map_or(at.value, |read| &read.value).as_object();
        match &miss {
            Miss::Kind => at.is_none_of(branches),
            // No key points to any one of the objects.
            Miss::None if rivals.len() > 1 && object.is_some() && findings[best].known_keys == 0 => {
                let at = At { value: held.as_ref().map_or(at.value, |read| &read.value), ..at };
                Finding { miss, ..at.is_none_of(branches) }
            }
            Miss::Tag(key) if rivals.len() > 1 && object.is_some() => {
                let alternatives = rivals.iter().flat_map(|at| branches[*at].clone().alternatives());
                let tags: Vec<_> = alternatives.map(|branch| self.shape.demand(&branch.of_property(key))).collect();
                let mut finding = Finding { miss: miss.clone(), ..Finding::default() };
                finding.add(at.explain, || {
                    match object.and_then(|object| object.get(key)) {
                        Some(tag) => Fault::new(format!("{} is not {}", as_given(tag), explain::wanted(tags, tag))),
                        None => Fault::new(explain::missing(tags)),
                    }
                    .within(key)
                });
                finding
            }
            _ if at.explain => self.decide(at, &branches[best]),
            _ => findings[best].clone(),
        }
    }
}

/// The repair on which every branch that can be repaired agrees.
fn only_reading(at: At<'_>, findings: Vec<Finding>, branches: Vec<Demand<'_>>) -> Finding {
    let is_ambiguous = findings.iter().any(Finding::is_ambiguous);
    let mut sound = findings.into_iter().filter(Finding::is_sound).peekable();
    let first = sound.next().unwrap_or_default();
    if !is_ambiguous && sound.peek().is_none() {
        return first;
    }
    let repaired = first.fix.applied_to(at.value);
    if !is_ambiguous && sound.all(|other| other.fix.applied_to(at.value) == repaired) {
        return first;
    }
    let finding = at.fault(Miss::None, || {
        format!(
            "{} could be read in more than one way; give exactly {}",
            at.shown(),
            explain::wanted(branches, at.value)
        )
    });
    Finding { ambiguities: 1, ..finding }
}
