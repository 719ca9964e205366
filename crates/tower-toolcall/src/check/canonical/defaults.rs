//! Leaves out the properties that have their defaults, or fills them in.

use std::rc::Rc;

use foldhash::HashSet;

use super::{
    Place, Significant, Walk,
    forms::{Form, Properties},
};
use crate::{check::shape::Demand, definition::Nulls};

impl<'a> Walk<'a> {
    pub(super) fn without_defaults(
        &mut self,
        given: &Properties<'a>,
        demand: &Demand<'a>,
        outer: &Significant<'a>,
    ) -> Properties<'a> {
        let is_optional = demand.is_optional();
        let mut kept = Properties::new();
        for (&key, &part) in given {
            let (place, significant) = (self.place(demand.of_property(key)), outer.within(key));
            let form = self.canonical(part, &place, &significant);
            if !is_optional(key) || significant.is_here() || !self.is_as_if_absent(form, &place, &significant) {
                kept.insert(key, form);
            }
        }
        kept
    }

    pub(super) fn with_defaults(
        &mut self,
        given: &Properties<'a>,
        demand: &Demand<'a>,
        outer: &Significant<'a>,
    ) -> Properties<'a> {
        let (mut all, is_optional) = (Properties::new(), demand.is_optional());
        for key in given.keys().copied().chain(demand.listed().filter(|key| !given.contains_key(key))) {
            let (place, significant) = (self.place(demand.of_property(key)), outer.within(key));
            let form = match given.get(key) {
                // A default may spell out a hidden one, such as a `None`.
                Some(part)
                    if (self.forms.source(*part).is_null() || self.defaults(&place).is_empty())
                        && is_optional(key)
                        && !significant.is_here()
                        && self.is_as_if_absent(*part, &place, &significant) =>
                {
                    None
                }
                Some(part) => Some(self.canonical(*part, &place, &significant)),
                None if significant.is_here() => None,
                None => self.only_default(&place, &significant),
            };
            all.extend(form.map(|form| (key, form)));
        }
        all
    }

    /// A default of `null` is no value, as for an `Option`.
    fn only_default(&mut self, place: &Place<'a>, significant: &Significant<'a>) -> Option<Form> {
        let defaults = self.defaults(place);
        let mut forms = defaults.iter().map(|default| self.canonical(*default, place, significant));
        let first = forms.next()?;
        (forms.all(|other| other == first) && !self.forms.source(first).is_null()).then_some(first)
    }

    fn is_as_if_absent(&mut self, form: Form, place: &Place<'a>, significant: &Significant<'a>) -> bool {
        let defaults = self.defaults(place);
        if !defaults.is_empty() {
            return defaults.iter().all(|default| self.canonical(*default, place, significant) == form);
        }
        self.spellings.nulls != Nulls::AreValues
            && self.forms.source(form).is_null()
            && !self.survey.tells_null_from_absence(place)
    }

    /// Every default that is given for a place. One beside a `$ref` or a union hides those within.
    pub(super) fn defaults(&mut self, place: &Place<'a>) -> Rc<[Form]> {
        let (shape, forms) = (&*self.spellings.shape, &mut self.forms);
        let find = || {
            let (mut found, mut pending, mut seen) = (Vec::new(), place.nodes.clone(), HashSet::default());
            while let Some(node) = pending.pop().map(|id| shape.node(id)) {
                match &node.default {
                    Some(default) => found.push(forms.of(default)),
                    None => pending
                        .extend(node.also.iter().chain(node.unions.iter().flatten()).filter(|id| seen.insert(**id))),
                }
            }
            found.into()
        };
        self.defaults.entry(place.id).or_insert_with(find).clone()
    }
}
