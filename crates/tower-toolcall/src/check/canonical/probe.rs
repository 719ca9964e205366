//! Finds a default by trying values in its place, until the function would get what it gets for none.
//!
//! A parameter need be neither `Serialize` nor `PartialEq`, but most are `Debug`, so their printed forms are compared.

use std::{panic::catch_unwind, sync::LazyLock};

use foldhash::HashMap;
use serde_json::{Value, json};

use crate::{
    Arguments,
    check::shape::{Demand, Types},
    definition::View,
    definition::declared::{Field, Step},
};

/// What a function gets for a property that is left out.
#[derive(Clone, Copy)]
pub(super) enum Hidden<'a> {
    /// The same as for this value.
    Is(&'a Value),
    /// What it gets for no value at all, as the outer `None` of an `Option<Option<T>>` is.
    Unspellable,
    /// The same as for `null`, or else [`Unspellable`](Self::Unspellable).
    PerhapsNull,
    /// Possibly the same as for some value.
    Unknown,
}

/// A larger enum is not searched, as each try reads the parameter again.
const MAX_MEMBERS: usize = 64;

/// A scalar has a second value, which shows whether the field is printed at all.
static USUAL: LazyLock<[Value; 8]> =
    LazyLock::new(|| [json!(false), json!(true), json!(0), json!(1), json!(""), json!("x"), json!([]), json!({})]);

/// One property of one call.
pub(super) struct Probe<'p> {
    view: &'p View,
    call: &'p Value,
    object: &'p [Step<'p>],
    key: &'p str,
}

impl<'p> Probe<'p> {
    /// There is none if the type of the parameter that holds the property is not known.
    pub(super) fn new(views: &'p [View], call: &'p Value, path: &'p [Step<'p>]) -> Option<Self> {
        let (Step::Property(parameter), (Step::Property(key), object)) = (path.first()?, path.split_last()?) else {
            return None;
        };
        let view = views.iter().find(|view| view.parameter.is_none_or(|name| name == *parameter))?;
        Some(Self { view, call, object, key })
    }

    /// Whether the property, an `Option` in an object that lists these, may have a default.
    pub(super) fn may_have_default(&self, listed: &[&str]) -> bool {
        let object = self.object.iter().fold(self.call, |part, step| match step {
            Step::Property(key) => &part[key],
            Step::Item(index) => &part[index],
        });
        let path = &self.object[usize::from(self.view.parameter.is_some())..];
        catch_unwind(|| (self.view.may_have_default)(Field { path, object, listed, name: self.key })).unwrap_or(true)
    }

    /// Gives `None` if the parameter cannot be printed, or its type refuses the call without the property.
    pub(super) fn default<'a>(&self, branches: &[Demand<'a>]) -> Option<Hidden<'a>> {
        let (absent, null) = (self.printed(None)?, self.printed(Some(&Value::Null)));
        if null.as_ref() == Some(&absent) {
            return Some(Hidden::Is(&Value::Null));
        }
        let tried: Vec<_> = candidates(branches).into_iter().map(|value| (value, self.printed(Some(value)))).collect();
        let again = self.printed(None)?;
        let is_as_absent = |printed: &Option<String>| printed.as_ref().is_some_and(|it| is_like(it, &absent, &again));
        let somes = |printed: &str| printed.matches("Some(").count();
        let mut alike = tried.iter().filter(|(_, printed)| is_as_absent(printed));
        Some(match (alike.next(), alike.next()) {
            _ if is_as_absent(&null) => Hidden::Is(&Value::Null),
            (Some(&(only, _)), None) => Hidden::Is(only),
            _ if null.as_ref().is_some_and(|null| somes(null) > somes(&absent)) => Hidden::Unspellable,
            _ => Hidden::Unknown,
        })
    }

    /// The parameter as the function would get it, with this value for the property.
    fn printed(&self, value: Option<&Value>) -> Option<String> {
        let print = self.view.print.as_deref()?;
        let mut call = self.call.clone();
        let object = self.object.iter().try_fold(&mut call, |part, step| match step {
            Step::Property(key) => part.get_mut(*key),
            Step::Item(index) => part.get_mut(*index),
        });
        let object = object?.as_object_mut()?;
        match value {
            Some(value) => object.insert(self.key.into(), value.clone()),
            None => object.remove(self.key),
        };
        // The value may be one that the schema keeps from the type.
        catch_unwind(move || print(&Arguments::from(call))).ok()?
    }
}

fn candidates<'a>(branches: &[Demand<'a>]) -> Vec<&'a Value> {
    let mut all = Vec::new();
    for branch in branches {
        let members = branch.members().map(|members| if members.len() > MAX_MEMBERS { &[] } else { members });
        for value in members.unwrap_or(&*USUAL) {
            if !value.is_null() && branch.types().meets(Types::of(value)) && !all.contains(&value) {
                all.push(value);
            }
        }
    }
    all
}

/// Whether `printed` has the lines that two prints of one value share. They differ in the order of a `HashMap`, and
/// where a default is the time or is random.
fn is_like(printed: &str, first: &str, second: &str) -> bool {
    let [has, before, after] = [printed, first, second].map(|text| {
        let mut counts = HashMap::<&str, usize>::default();
        text.lines().for_each(|line| *counts.entry(line).or_default() += 1);
        counts
    });
    printed.lines().count() == first.lines().count()
        && before.iter().all(|(line, count)| has.get(line) >= after.get(line).min(Some(count)))
}
