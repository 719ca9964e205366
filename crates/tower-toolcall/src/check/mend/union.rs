use std::cmp::Reverse;

use super::{At, Finding, Miss, Walk};
use crate::check::{explain, fault::Fault, shape::Demand};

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
        let finding = match findings.iter().any(Finding::is_sound) {
            true => only_reading(at, findings, branches),
            false => self.closest(at, findings, branches),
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
        match &miss {
            Miss::Kind => at.is_none_of(branches),
            // No key points to any one of the objects.
            Miss::None if rivals.len() > 1 && at.value.is_object() && findings[best].known_keys == 0 => {
                Finding { miss, ..at.is_none_of(branches) }
            }
            Miss::Tag(key) if rivals.len() > 1 && at.value.is_object() => {
                let alternatives = rivals.iter().flat_map(|at| branches[*at].clone().alternatives());
                let tags: Vec<_> = alternatives.map(|branch| self.shape.demand(&branch.of_property(key))).collect();
                let mut finding = Finding { miss: miss.clone(), ..Finding::default() };
                finding.add(at.explain, || {
                    match at.value.get(key) {
                        Some(tag) => Fault::new(format!(
                            "{} is not {}",
                            crate::util::text::shown(tag),
                            explain::wanted(tags, tag)
                        )),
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
    let mut sound = findings.into_iter().filter(Finding::is_sound).peekable();
    let first = sound.next().unwrap_or_default();
    if sound.peek().is_none() {
        return first;
    }
    let repaired = first.fix.applied_to(at.value);
    if sound.all(|other| other.fix.applied_to(at.value) == repaired) {
        return first;
    }
    at.fault(Miss::None, || {
        format!(
            "{} could be read in more than one way; give exactly {}",
            at.shown(),
            explain::wanted(branches, at.value)
        )
    })
}
