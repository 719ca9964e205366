//! Puts checked arguments in the one form that all the spellings of a call share.
//!
//! A mistake in one direction repeats a write, and in the other it swallows one. So a part is left
//! out or respelt only where the schema says that the function cannot tell, and is otherwise kept.

mod format;
mod forms;
mod union;

use std::{borrow::Cow, rc::Rc, sync::Arc};

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use self::forms::{Form, Forms, Parts, Properties};
use super::shape::{Demand, NodeId, Shape, Types};
use crate::{
    arguments::Schema,
    call::Reading,
    definition::{Absence, Nulls},
};

/// What decides which spellings one function takes for the same arguments.
#[derive(Debug)]
pub(super) struct Spellings {
    shape: Arc<Shape>,
    nulls: Nulls,
    /// The segments of each pointer under which nothing is left out.
    significant: Vec<Vec<String>>,
    /// Whether a value can have any other spelling than those of its numbers.
    are_several: bool,
}

impl Spellings {
    pub(super) fn new(shape: Arc<Shape>, absence: &Absence) -> Self {
        let has_options = absence.nulls != Nulls::AreValues;
        let are_several = shape.nodes().any(|node| {
            let may_be_null = |id: &NodeId| shape.node(*id).types.meets(Types::NULL);
            node.default.is_some()
                || node.format.is_some()
                || (has_options && node.properties.values().any(may_be_null))
        });
        let significant = absence.significant.iter().map(|pointer| super::result::segments(pointer).collect());
        Self { nulls: absence.nulls.clone(), significant: significant.collect(), are_several, shape }
    }
}

impl Schema for Spellings {
    fn canonical<'v>(&self, value: &'v Value) -> Cow<'v, Value> {
        if !self.are_several {
            return Cow::Borrowed(value);
        }
        let mut walk = Walk {
            spellings: self,
            forms: Forms::default(),
            places: HashMap::default(),
            canonical: HashMap::default(),
            fits: HashMap::default(),
            agreed: HashMap::default(),
            defaults: HashMap::default(),
            depth: 0,
        };
        let (given, root) = (walk.forms.of(value), walk.place(vec![Shape::ROOT]));
        let form = walk.canonical(given, &root, &Significant(self.significant.iter().map(Vec::as_slice).collect()));
        if form == given { Cow::Borrowed(value) } else { Cow::Owned(walk.forms.to_value(form)) }
    }
}

/// The branches of a recursive union meet the same parts again, so each answer is remembered.
struct Walk<'a> {
    spellings: &'a Spellings,
    forms: Forms<'a>,
    places: HashMap<Vec<NodeId>, Rc<Place<'a>>>,
    canonical: HashMap<(Form, PlaceId, Significant<'a>), Form>,
    fits: HashMap<(Form, PlaceId), bool>,
    agreed: HashMap<[Form; 3], Form>,
    defaults: HashMap<PlaceId, Rc<[Form]>>,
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
            Parts::Properties(properties) => Parts::Properties(self.properties(properties, demand, significant)),
        };
        self.forms.respelt(given, parts)
    }

    fn properties(&mut self, given: &Properties<'a>, demand: &Demand<'a>, outer: &Significant<'a>) -> Properties<'a> {
        let required: HashSet<_> = demand.required().collect();
        let mut kept = Properties::new();
        for (&key, &part) in given {
            let (place, significant) = (self.place(demand.of_property(key)), outer.within(key));
            let form = self.canonical(part, &place, &significant);
            // A map's entry is there or not, whatever the default of its values.
            let is_optional = demand.lists(key) && !required.contains(key);
            if !is_optional || significant.is_here() || !self.is_as_if_absent(key, form, &place, &significant) {
                kept.insert(key, form);
            }
        }
        kept
    }

    fn is_as_if_absent(&mut self, key: &str, form: Form, place: &Place<'a>, significant: &Significant<'a>) -> bool {
        let defaults = self.defaults(place);
        if !defaults.is_empty() {
            return defaults.iter().all(|default| self.canonical(*default, place, significant) == form);
        }
        match &self.spellings.nulls {
            Nulls::AreValues => false,
            Nulls::AreNone { except } => {
                self.forms.source(form).is_null() && !(self.depth == 1 && except.iter().any(|name| name == key))
            }
        }
    }

    /// Every default that is given for a place. One beside a `$ref` or a union hides those within.
    fn defaults(&mut self, place: &Place<'a>) -> Rc<[Form]> {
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
