//! Walks a value beside its schema, and finds for each part either its one reading or its faults.

mod finding;
mod fix;
mod hole;
mod object;
mod readings;
mod scalar;
mod union;

use std::{collections::HashMap, rc::Rc};

use serde_json::Value;

pub(super) use self::finding::{Finding, MAX_PROBLEMS};
pub(crate) use self::hole::Holes;
use self::{finding::Miss, fix::Fix};
use super::{
    advice, explain,
    fault::Fault,
    read::{Read, Spelling},
    shape::{Demand, NodeId, Shape, Types},
};
use crate::{arguments::as_given, call::Reading, util::text::shortened};

pub(super) fn inspect(shape: &Shape, value: &Value, spelling: &Spelling, holes: &Holes, reading: Reading) -> Finding {
    let mut walk = Walk {
        shape,
        holes,
        reading,
        open_unions: 0,
        seen: HashMap::new(),
        unquoted: HashMap::new(),
        pattern_gave_up: false,
    };
    walk.visit(At { value, spelling, depth: 0, explain: true }, vec![Shape::ROOT])
}

struct Walk<'s> {
    shape: &'s Shape,
    holes: &'s Holes,
    reading: Reading,
    open_unions: usize,
    /// Branches of a recursive union meet the same parts again, which would take exponential time.
    seen: HashMap<(*const Value, Vec<NodeId>, bool), Finding>,
    /// What strings hold. It also keeps alive the values that `seen` knows by their address.
    unquoted: HashMap<*const Value, Result<Rc<Read>, Fault>>,
    pattern_gave_up: bool,
}

/// A place in the value.
#[derive(Clone, Copy)]
struct At<'v> {
    value: &'v Value,
    spelling: &'v Spelling,
    depth: usize,
    /// Whether a fault here could still be among those shown.
    explain: bool,
}

impl<'v> At<'v> {
    fn part(self, value: &'v Value, spelling: &'v Spelling, so_far: &Finding) -> Self {
        Self { value, spelling, depth: self.depth + 1, explain: self.explain && so_far.has_room() }
    }

    fn shown(self) -> String {
        self.spelling.token().map_or_else(|| as_given(self.value), |token| shortened(token, 60).into_owned())
    }

    fn fault(self, miss: Miss, message: impl FnOnce() -> String) -> Finding {
        let mut finding = Finding { miss, ..Finding::default() };
        finding.add(self.explain, || Fault::new(message()));
        finding
    }

    fn is_none_of<'s>(self, demands: impl IntoIterator<Item = Demand<'s>>) -> Finding {
        self.fault(Miss::Kind, || {
            let demands: Vec<_> = demands.into_iter().collect();
            let advice = advice::instead_of(self.value, &demands).map(|advice| format!("; {advice}"));
            format!("{} is not {}{}", self.shown(), explain::wanted(demands, self.value), advice.unwrap_or_default())
        })
    }
}

impl<'s> Walk<'s> {
    fn visit(&mut self, at: At<'_>, ids: Vec<NodeId>) -> Finding {
        let demand = self.shape.demand(&ids);
        if let Some(types) = self.holes.get(&std::ptr::from_ref(at.value)) {
            return self.hole(at, *types, demand);
        }
        if self.open_unions == 0 || !(at.value.is_array() || at.value.is_object()) {
            return self.decide(at, &demand);
        }
        let key = (std::ptr::from_ref(at.value), ids, at.explain);
        if let Some(finding) = self.seen.get(&key) {
            return finding.clone();
        }
        let finding = self.decide(at, &demand);
        self.seen.insert(key, finding.clone());
        finding
    }

    fn decide(&mut self, at: At<'_>, demand: &Demand<'s>) -> Finding {
        if let Some(branches) = demand.branches() {
            return self.union(at, branches);
        }
        let as_given = self.as_given(at, demand);
        if as_given.is_sound() || self.reading.strict { as_given } else { self.reread(at, demand, as_given) }
    }

    /// Takes the value for the type that it has, though its parts may be repaired.
    fn as_given(&mut self, at: At<'_>, demand: &Demand<'s>) -> Finding {
        let is_member = || {
            demand.nodes.iter().filter_map(|node| node.members.as_ref()).all(|members| members.check.allow(at.value))
        };
        if !demand.types().meets(Types::of(at.value)) || !is_member() {
            return at.is_none_of([demand.clone()]);
        }
        let mut finding = match at.value {
            Value::Object(properties) => self.object(at, properties, demand),
            Value::Array(items) => self.array(at, items, demand),
            Value::Number(number) => scalar::number(at, number, demand.types()),
            _ => Finding::default(),
        };
        self.check_limits(at, demand, &mut finding);
        finding
    }

    fn array(&mut self, at: At<'_>, items: &[Value], demand: &Demand<'s>) -> Finding {
        let (mut finding, mut fixes) = (Finding::default(), Vec::new());
        for (index, item) in items.iter().enumerate() {
            let part = self.visit(at.part(item, at.spelling.of_index(index), &finding), demand.of_item(index));
            let fix = finding.absorb(part, || index.to_string());
            if !fix.is_keep() {
                fixes.push((index, fix));
            }
        }
        if !fixes.is_empty() {
            finding.fix = Fix::Items(fixes.into());
        }
        finding
    }
}
