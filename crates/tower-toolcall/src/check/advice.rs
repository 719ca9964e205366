//! Shows what to write, for the mistakes that a model makes again when it is told only what is wrong.

use std::io;

use serde_json::{Map, Value};

use super::{
    explain::wanted,
    shape::{Demand, Types},
};

/// A longer value is not repeated, and a part of one would be copied as if it were the whole.
const MAX_EXAMPLE_BYTES: usize = 400;

/// What to write in place of a value whose type `demands` do not allow.
pub(super) fn instead_of(given: &Value, demands: &[Demand<'_>]) -> Option<String> {
    let alternatives = || demands.iter().cloned().flat_map(Demand::alternatives);
    let takes_any = |types| alternatives().filter(move |one| one.types().meets(types) && one.members().is_none());
    if takes_any(Types::of(given)).next().is_some() {
        return None;
    }
    let items: Vec<_> = takes_any(Types::ARRAY).map(|list| list.first_item()).collect();
    if !items.is_empty() && !given.is_null() {
        return Some(as_list(given, &items));
    }
    let is_amount = |text: &str| text.contains(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_err();
    (given.as_str().is_some_and(is_amount) && takes_any(Types::NUMBER).next().is_some())
        .then(|| "write one plain number, with no quotes, unit or separators, and any arithmetic worked out".to_owned())
}

fn as_list(given: &Value, items: &[Demand<'_>]) -> String {
    let is_item = |value: &Value| items.iter().any(|item| may_be(value, item));
    // An empty value more likely stands for no items than for one.
    let is_empty = given == "" || given.as_object().is_some_and(Map::is_empty);
    let one = example(&[given]).filter(|_| !is_empty && is_item(given));
    let pieces = given.as_str().filter(|text| text.len() <= MAX_EXAMPLE_BYTES && text.contains(','));
    let pieces = pieces.map(|text| text.split(',').map(|piece| Value::from(piece.trim())).collect::<Vec<_>>());
    match (one, pieces.filter(|pieces| pieces.iter().all(is_item)).and_then(|pieces| example(&pieces))) {
        (Some(one), Some(several)) => format!("write {several} for several items, or {one} for one"),
        (Some(list), None) | (None, Some(list)) => format!("write {list}"),
        (None, None) => format!("write a list in [ ], in which each item is {}", wanted(items.to_vec(), given)),
    }
}

/// Whether a value is of a type and a member that `demand` allows. Its parts are not looked at.
fn may_be(value: &Value, demand: &Demand<'_>) -> bool {
    let allows = |one: &Demand<'_>| {
        one.types().meets(Types::of(value)) && one.members().is_none_or(|members| members.contains(value))
    };
    demand.clone().alternatives().iter().any(allows)
}

/// An unlisted property that holds what should have stood in its place, as in `{"arguments": {…}}`.
pub(super) struct Wrapper<'v> {
    pub(super) key: &'v str,
    pub(super) inner: &'v Map<String, Value>,
    /// Whether listed properties stand beside it that it does not have.
    has_company: bool,
}

impl<'v> Wrapper<'v> {
    pub(super) fn find(properties: &'v Map<String, Value>, demand: &Demand<'_>) -> Option<Self> {
        // A model that copies the schema has an object where each value should be.
        let belongs = |(key, value): &(&String, &Value)| {
            demand.lists(key) && (!value.is_object() || may_be(value, &demand.property(key)))
        };
        let is_misplaced = |inner: &Map<String, Value>| {
            inner.iter().filter(belongs).count() * 2 > inner.len()
                && inner.keys().any(|key| !properties.contains_key(key))
        };
        // Then it is more likely that property under a wrong name.
        let suits_a_free_property = |inner: &Map<String, Value>| {
            let free = demand.listed().filter(|name| !properties.contains_key(*name));
            free.flat_map(|name| demand.property(name).alternatives()).any(|one| inner.keys().all(|key| one.lists(key)))
        };
        let mut objects = properties.iter().filter_map(|(key, value)| Some((key, value.as_object()?)));
        let (key, inner) = objects.find(|(key, inner)| !demand.lists(key) && is_misplaced(inner))?;
        if suits_a_free_property(inner) {
            return None;
        }
        let has_company = properties.keys().any(|key| demand.lists(key) && !inner.contains_key(key));
        Some(Self { key, inner, has_company })
    }

    pub(super) fn advice(&self) -> String {
        let advice = "there is no such property; move what it holds one level up";
        match example(self.inner).filter(|_| !self.has_company) {
            Some(inner) => format!("{advice}, and write just {inner}"),
            None => advice.to_owned(),
        }
    }
}

/// The whole of a value as JSON, if it is short and needs no escapes.
fn example(value: &impl serde::Serialize) -> Option<String> {
    let mut text = io::Cursor::new([0; MAX_EXAMPLE_BYTES]);
    serde_json::to_writer(&mut text, value).ok()?;
    let text = String::from_utf8_lossy(&text.get_ref()[..text.position() as usize]);
    (!text.contains('\\')).then(|| text.into_owned())
}
