//! Puts checked arguments in the one form that all the spellings of a call share.
//!
//! A mistake in one direction repeats a write, and in the other it swallows one. So a part is left
//! out or respelt only where the function is known not to tell, and is otherwise kept.

mod defaults;
mod format;
mod forms;
mod hidden;
mod probe;
mod union;

use std::{
    borrow::Cow,
    rc::Rc,
    sync::{Arc, atomic::AtomicBool},
};

use foldhash::HashMap;
use serde_json::Value;

use self::{
    forms::{Form, Forms, Parts},
    hidden::Survey,
};
use super::shape::{Demand, NodeId, Shape};
use crate::{
    arguments::Schema,
    call::Reading,
    definition::{Absence, Nulls, View},
};

/// What decides which spellings one function takes for the same arguments.
#[derive(Debug)]
pub(super) struct Spellings {
    shape: Arc<Shape>,
    nulls: Nulls,
    views: Vec<View>,
    /// For each node, whether it has been found to be of an `Option` that is `None` when it is left out.
    plain_options: Vec<AtomicBool>,
    /// The segments of each pointer under which nothing is left out.
    significant: Vec<Vec<String>>,
    /// Whether a value can have any other spelling than those of its numbers.
    are_several: bool,
    can_hide_defaults: bool,
}

impl Spellings {
    pub(super) fn new(shape: Arc<Shape>, absence: &Absence) -> Self {
        let has_options = absence.nulls != Nulls::AreValues;
        let are_several = shape.nodes().any(|node| {
            let is_optional = |name: &String| !node.required.contains(name);
            node.default.is_some() || node.format.is_some() || (has_options && node.properties.keys().any(is_optional))
        });
        let significant = absence.significant.iter().map(|pointer| super::result::segments(pointer).collect());
        let (nulls, views) = (absence.nulls.clone(), absence.views.clone());
        let plain_options = shape.nodes().map(|_| AtomicBool::new(false)).collect();
        let can_hide_defaults = hidden::can_be_hidden(&shape, &nulls);
        Self { can_hide_defaults, nulls, views, plain_options, significant: significant.collect(), are_several, shape }
    }
}

impl Schema for Spellings {
    fn canonical<'v>(&self, value: &'v Value) -> Cow<'v, Value> {
        self.respell(value, Defaults::LeftOut)
    }

    fn with_defaults<'v>(&self, canonical: &'v Value) -> Cow<'v, Value> {
        self.respell(canonical, Defaults::FilledIn)
    }

    fn without_unknown_defaults(&self, value: &Value) -> Option<Value> {
        if !self.can_hide_defaults {
            return None;
        }
        let (walk, _, outline) = Walk::begin(self, value, Defaults::LeftOut);
        walk.survey.may_meet_unknown.then(|| walk.forms.to_value(outline))
    }
}

/// What a walk does with a property that has its default.
#[derive(Clone, Copy, PartialEq)]
enum Defaults {
    LeftOut,
    FilledIn,
}

impl Spellings {
    fn respell<'v>(&self, value: &'v Value, aim: Defaults) -> Cow<'v, Value> {
        if !self.are_several {
            return Cow::Borrowed(value);
        }
        let (mut walk, given, _) = Walk::begin(self, value, aim);
        let root = walk.place(vec![Shape::ROOT]);
        let form = walk.canonical(given, &root, &self.significant());
        if form == given { Cow::Borrowed(value) } else { Cow::Owned(walk.forms.to_value(form)) }
    }

    fn significant(&self) -> Significant<'_> {
        Significant(self.significant.iter().map(Vec::as_slice).collect())
    }
}

/// The branches of a recursive union meet the same parts again, so each answer is remembered.
struct Walk<'a> {
    spellings: &'a Spellings,
    aim: Defaults,
    forms: Forms<'a>,
    places: HashMap<Vec<NodeId>, Rc<Place<'a>>>,
    canonical: HashMap<(Form, PlaceId, Significant<'a>), Form>,
    fits: HashMap<(Form, PlaceId), bool>,
    agreed: HashMap<[Form; 3], Form>,
    defaults: HashMap<PlaceId, Rc<[Form]>>,
    survey: Survey<'a>,
    depth: usize,
}

type PlaceId = usize;

/// The subschemas that apply to a part of the value.
struct Place<'a> {
    id: PlaceId,
    nodes: Vec<NodeId>,
    alternatives: Vec<Demand<'a>>,
}

/// What is left of each pointer to significant defaults, seen from a part of the value.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Significant<'a>(Vec<&'a [String]>);

impl Significant<'_> {
    fn within(&self, key: impl ToString) -> Self {
        let rest = self.0.iter().filter_map(|pointer| match pointer.split_first() {
            Some((first, rest)) => (*first == key.to_string()).then_some(rest),
            None => Some(*pointer),
        });
        Self(rest.collect())
    }

    fn is_here(&self) -> bool {
        self.0.iter().any(|pointer| pointer.is_empty())
    }
}

impl<'a> Walk<'a> {
    /// Only a chain of defaults within defaults goes deeper than arguments may.
    const MAX_DEPTH: usize = 2 * Reading::DEEPEST;

    /// A walk that knows the hidden defaults in `value`, the value's form, and that form as the survey left it.
    fn begin(spellings: &'a Spellings, value: &'a Value, aim: Defaults) -> (Self, Form, Form) {
        let (forms, places, canonical, fits, agreed, defaults, survey) = Default::default();
        let mut walk = Self { spellings, aim, forms, places, canonical, fits, agreed, defaults, survey, depth: 0 };
        let given = walk.forms.of(value);
        if !spellings.can_hide_defaults {
            return (walk, given, given);
        }
        let root = walk.place(vec![Shape::ROOT]);
        let outline = walk.survey(value, given, &root, &spellings.significant());
        (walk, given, outline)
    }

    fn place(&mut self, mut nodes: Vec<NodeId>) -> Rc<Place<'a>> {
        nodes.sort_unstable();
        nodes.dedup();
        let (id, shape) = (self.places.len(), &*self.spellings.shape);
        let new = |nodes: &Vec<_>| Place { id, nodes: nodes.clone(), alternatives: shape.demand(nodes).alternatives() };
        self.places.entry(nodes).or_insert_with_key(|nodes| Rc::new(new(nodes))).clone()
    }

    fn canonical(&mut self, given: Form, place: &Place<'a>, significant: &Significant<'a>) -> Form {
        match self.forms.source(given) {
            _ if place.nodes.is_empty() || self.depth == Self::MAX_DEPTH => return given,
            Value::Null | Value::Bool(_) | Value::Number(_) => return given,
            Value::String(_) => return self.in_any(given, &place.alternatives, significant),
            Value::Array(_) | Value::Object(_) => {}
        }
        let key = (given, place.id, significant.clone());
        if let Some(form) = self.canonical.get(&key) {
            return *form;
        }
        // A recursive schema's default may lead back here.
        self.canonical.insert(key.clone(), given);
        self.depth += 1;
        let form = self.in_any(given, &place.alternatives, significant);
        self.depth -= 1;
        self.canonical.insert(key, form);
        form
    }

    /// The canonical form under one way of deciding the unions.
    fn in_one(&mut self, given: Form, demand: &Demand<'a>, significant: &Significant<'a>) -> Form {
        let parts = match &*self.forms.parts(given) {
            _ if !demand.is_decided() => return given,
            Parts::Scalar(scalar) => {
                let mut formats = demand.nodes.iter().filter_map(|node| node.format.as_deref());
                let Some(text) = formats.find_map(|name| format::respell(name, scalar.as_str()?)) else { return given };
                Parts::Scalar(Cow::Owned(text.into()))
            }
            Parts::Items(items) => {
                let items = items.iter().enumerate().map(|(index, item)| {
                    let place = self.place(demand.of_item(index));
                    self.canonical(*item, &place, &significant.within(index))
                });
                Parts::Items(items.collect())
            }
            Parts::Properties(properties) => Parts::Properties(match self.aim {
                Defaults::LeftOut => self.without_defaults(properties, demand, significant),
                Defaults::FilledIn => self.with_defaults(properties, demand, significant),
            }),
        };
        self.forms.respelt(given, parts)
    }
}
