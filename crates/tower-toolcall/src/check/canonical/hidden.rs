//! The defaults of a Rust type that its schema does not show.
//!
//! schemars shows a default only if its type is `Serialize` and no `skip_serializing_if` skips it, and it shows the
//! `None` of an `Option<Option<T>>` as `null`. So before a call is respelt, each such default that it meets is
//! [looked for](super::probe). One that is not found is unknown, and nothing is assumed of it.

use std::{rc::Rc, sync::atomic::Ordering::Relaxed};

use foldhash::HashMap;
use serde_json::Value;

use super::{
    Place, PlaceId, Significant, Walk,
    forms::{Form, Parts, Properties},
    probe::{Hidden, Probe},
};
use crate::{
    check::shape::{Demand, Shape, Types},
    definition::Nulls,
    definition::declared::Step,
};

/// What has been found out about the optional properties of one call.
#[derive(Default)]
pub(super) struct Survey<'a> {
    found: HashMap<PlaceId, Hidden<'a>>,
    path: Vec<Step<'a>>,
    /// Whether the call, with its defaults filled in, may have a place for a property whose default is unknown.
    pub(super) may_meet_unknown: bool,
}

/// Whether any call could meet a hidden default.
pub(super) fn can_be_hidden(shape: &Shape, nulls: &Nulls) -> bool {
    let is_sure_of_parameters = match nulls {
        Nulls::AreValues => return false,
        Nulls::OfFields => false,
        Nulls::OfParameters { with_hidden_default } => with_hidden_default.is_empty(),
    };
    shape.nodes().enumerate().any(|(id, node)| {
        let mut optional = node.properties.iter().filter(|(name, _)| !node.required.contains(name));
        let is_sure = is_sure_of_parameters && id == Shape::ROOT;
        optional.any(|(_, property)| shape.node(*property).default.as_ref().map_or(!is_sure, Value::is_null))
    })
}

impl Survey<'_> {
    /// Whether `null` at this place is anything else than absence.
    pub(super) fn tells_null_from_absence(&self, place: &Place<'_>) -> bool {
        matches!(self.found.get(&place.id), Some(Hidden::Unspellable | Hidden::PerhapsNull | Hidden::Unknown))
    }
}

impl<'a> Walk<'a> {
    /// Looks for the hidden defaults in `given`, a part of `call`. Gives it without the properties whose default is unknown.
    pub(super) fn survey(&mut self, call: &Value, given: Form, place: &Place<'a>, outer: &Significant<'a>) -> Form {
        let parts = self.forms.parts(given);
        if outer.is_here() || place.nodes.is_empty() || matches!(*parts, Parts::Scalar(_)) {
            return given;
        }
        // serde takes the first branch that fits.
        let branch = match &place.alternatives[..] {
            [only] => Some(only),
            branches => branches.iter().find(|branch| self.fits_one(given, branch)),
        };
        let Some(demand) = branch else { return given };
        let parts = match &*parts {
            Parts::Scalar(_) => return given,
            Parts::Properties(all) => Parts::Properties(self.survey_object(call, all, demand, outer)),
            Parts::Items(items) => {
                let items = items.iter().enumerate().map(|(index, item)| {
                    let place = self.place(demand.of_item(index));
                    self.survey.path.push(Step::Item(index));
                    let item = self.survey(call, *item, &place, &outer.within(index));
                    self.survey.path.pop();
                    item
                });
                Parts::Items(items.collect())
            }
        };
        self.forms.respelt(given, parts)
    }

    fn survey_object(
        &mut self,
        call: &Value,
        given: &Properties<'a>,
        demand: &Demand<'a>,
        outer: &Significant<'a>,
    ) -> Properties<'a> {
        let is_optional = demand.is_optional();
        let mut kept = Properties::new();
        for key in given.keys().copied().chain(demand.listed().filter(|key| !given.contains_key(key))) {
            let (place, significant) = (self.place(demand.of_property(key)), outer.within(key));
            self.survey.path.push(Step::Property(key));
            let may_hide = is_optional(key) && !significant.is_here();
            let hidden = may_hide.then(|| self.look_for_default(call, demand, &place)).flatten();
            let part = given.get(key).map(|part| self.survey(call, *part, &place, &significant));
            let may_be_the_default = |part: &Form| match hidden {
                Some(Hidden::Unknown) => true,
                Some(Hidden::PerhapsNull) => self.forms.source(*part).is_null(),
                _ => false,
            };
            kept.extend(part.filter(|part| !may_be_the_default(part)).map(|part| (key, part)));
            self.survey.path.pop();
        }
        kept
    }

    /// Gives `None` where the schema shows the default.
    fn look_for_default(&mut self, call: &Value, object: &Demand<'a>, place: &Place<'a>) -> Option<Hidden<'a>> {
        let shown = self.defaults(place);
        if !self.survey.found.contains_key(&place.id) && shown.iter().all(|form| self.forms.source(*form).is_null()) {
            let hidden = self.hidden_default(call, object, place, !shown.is_empty());
            let default = if let Hidden::Is(value) = hidden { Some(self.forms.of(value)) } else { None };
            self.defaults.insert(place.id, Rc::from(default.as_slice()));
            if let (Hidden::PerhapsNull | Hidden::Unknown, Some(Step::Property(property))) =
                (hidden, self.survey.path.last())
            {
                tracing::debug!(
                    property,
                    "a default is unknown: derive `Debug` for the parameter, or state the default"
                );
            }
            self.survey.found.insert(place.id, hidden);
        }
        let hidden = self.survey.found.get(&place.id).copied();
        let is_unknown = matches!(hidden, Some(Hidden::PerhapsNull | Hidden::Unknown));
        let has_parts = |default: &Form| Types::of(self.forms.source(*default)).meets(Types::ARRAY | Types::OBJECT);
        self.survey.may_meet_unknown |= is_unknown || self.defaults[&place.id].iter().any(has_parts);
        hidden
    }

    fn hidden_default(&self, call: &Value, object: &Demand<'a>, place: &Place<'a>, shows_null: bool) -> Hidden<'a> {
        let (spellings, path) = (self.spellings, &self.survey.path[..]);
        let takes_null = place.alternatives.iter().any(|demand| demand.types().meets(Types::NULL));
        let presumed = match (&spellings.nulls, path) {
            (Nulls::OfParameters { with_hidden_default }, [Step::Property(key)]) => {
                if with_hidden_default.iter().any(|name| name == key) {
                    Hidden::Unknown
                } else {
                    Hidden::Is(&Value::Null)
                }
            }
            // An `Option<Option<T>>` needs `#[serde(default)]`, which a plain `Option` may have too.
            _ if takes_null && shows_null => Hidden::PerhapsNull,
            _ if takes_null || shows_null => Hidden::Is(&Value::Null),
            _ => Hidden::Unknown,
        };
        let is_plain = || place.nodes.iter().map(|node| &spellings.plain_options[*node]);
        if is_plain().all(|is_plain| is_plain.load(Relaxed)) {
            return presumed;
        }
        let Some(probe) = Probe::new(&spellings.views, call, path) else { return presumed };
        let is_parameter = matches!((&spellings.nulls, path), (Nulls::OfParameters { .. }, [_]));
        let found = probe.default(&place.alternatives).unwrap_or_else(|| match presumed {
            Hidden::Is(_) if !is_parameter && probe.may_have_default(&Vec::from_iter(object.listed())) => {
                Hidden::Unknown
            }
            _ => presumed,
        });
        // Only what is presumed anyway is remembered, so that no key depends on which calls came before.
        if matches!((presumed, found), (Hidden::Is(_), Hidden::Is(Value::Null))) {
            is_plain().for_each(|is_plain| is_plain.store(true, Relaxed));
        }
        found
    }
}
