//! The canonical form of a value that may take any of several branches.

use super::{
    Defaults, Place, Significant, Walk,
    forms::{Form, Parts},
};
use crate::check::shape::{Demand, Types};

impl<'a> Walk<'a> {
    /// The form on which all the branches that fit agree, and which fits no other branch.
    pub(super) fn in_any(&mut self, given: Form, branches: &[Demand<'a>], significant: &Significant<'a>) -> Form {
        if let [only] = branches {
            return self.in_one(given, only, significant);
        }
        let (fitting, rivals): (Vec<_>, Vec<_>) = branches.iter().partition(|branch| self.fits_one(given, branch));
        let forms: Vec<_> = fitting.iter().map(|branch| self.in_one(given, branch, significant)).collect();
        let mut form = forms.into_iter().reduce(|one, other| self.agreed(given, one, other)).unwrap_or(given);
        // A default that is filled in comes from the branch that was taken, and does not choose another.
        if self.aim == Defaults::FilledIn {
            return form;
        }
        for rival in rivals {
            if form != given && self.fits_one(form, rival) {
                form = self.apart_from(rival, given, form);
            }
        }
        form
    }

    /// `given`, with only the changes that both `one` and `other` make.
    fn agreed(&mut self, given: Form, one: Form, other: Form) -> Form {
        if one == other {
            return one;
        }
        if let Some(form) = self.agreed.get(&[given, one, other]) {
            return *form;
        }
        let parts = match [given, one, other].map(|form| self.forms.parts(form)).each_ref().map(|parts| &**parts) {
            [Parts::Items(all), Parts::Items(ones), Parts::Items(others)] => {
                Parts::Items((0..all.len()).map(|at| self.agreed(all[at], ones[at], others[at])).collect())
            }
            [Parts::Properties(all), Parts::Properties(ones), Parts::Properties(others)] => {
                let kept = all.iter().filter_map(|(&key, &part)| match (ones.get(key), others.get(key)) {
                    (None, None) => None,
                    (Some(one), Some(other)) => Some((key, self.agreed(part, *one, *other))),
                    _ => Some((key, part)),
                });
                let added = ones.iter().filter(|(key, one)| !all.contains_key(*key) && others.get(*key) == Some(one));
                Parts::Properties(kept.chain(added.map(|(key, one)| (*key, *one))).collect())
            }
            _ => return given,
        };
        let form = self.forms.respelt(given, parts);
        self.agreed.insert([given, one, other], form);
        form
    }

    /// Puts back a property that rules `rival` out. A tag may have a default, and still chooses the branch.
    fn apart_from(&mut self, rival: &Demand<'a>, given: Form, form: Form) -> Form {
        let (Parts::Properties(all), Parts::Properties(kept)) = (&*self.forms.parts(given), &*self.forms.parts(form))
        else {
            return given;
        };
        let telling = all.iter().filter(|(key, part)| {
            let place = self.place(rival.of_property(key));
            !self.fits(**part, &place)
        });
        let Some((key, part)) = telling.min_by_key(|(key, _)| rival.only_value_of(key).is_none()) else { return given };
        let mut kept = kept.clone();
        kept.insert(key, *part);
        self.forms.respelt(given, Parts::Properties(kept))
    }

    fn fits(&mut self, form: Form, place: &Place<'a>) -> bool {
        if place.nodes.is_empty() {
            return true;
        }
        if let Some(fits) = self.fits.get(&(form, place.id)) {
            return *fits;
        }
        let fits = place.alternatives.iter().any(|branch| self.fits_one(form, branch));
        if Types::of(self.forms.source(form)).meets(Types::ARRAY | Types::OBJECT) {
            self.fits.insert((form, place.id), fits);
        }
        fits
    }

    /// It goes by the keywords that a shape has, so it may find too many branches but never too few.
    pub(super) fn fits_one(&mut self, form: Form, demand: &Demand<'a>) -> bool {
        let value = self.forms.source(form);
        let mut keywords =
            demand.nodes.iter().flat_map(|node| node.members.iter().map(|members| &members.check).chain(&node.limits));
        if !demand.types().meets(Types::of(value)) || !keywords.all(|keywords| keywords.allow(value)) {
            return false;
        }
        let parts = self.forms.parts(form);
        let mut fits = |part: &Form, nodes| {
            let place = self.place(nodes);
            self.fits(*part, &place)
        };
        match &*parts {
            Parts::Scalar(_) => true,
            Parts::Items(items) => items.iter().enumerate().all(|(index, item)| fits(item, demand.of_item(index))),
            Parts::Properties(all) => {
                demand.required().all(|name| all.contains_key(name))
                    && all.iter().all(|(key, part)| fits(part, demand.of_property(key)))
            }
        }
    }
}
