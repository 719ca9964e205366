//! Values that are each stored once, so that comparing or remembering one takes constant time.

use std::{borrow::Cow, collections::BTreeMap, rc::Rc};

use foldhash::HashMap;
use serde_json::Value;

use crate::arguments::as_integer;

/// A value in [`Forms`]. Two are equal if their values are, with numbers compared by value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Form(usize);

pub(super) type Properties<'v> = BTreeMap<&'v str, Form>;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Parts<'v> {
    Scalar(Cow<'v, Value>),
    Items(Vec<Form>),
    Properties(Properties<'v>),
}

#[derive(Default)]
pub(super) struct Forms<'v> {
    /// Each form, and the value from which it was first made.
    all: Vec<(Rc<Parts<'v>>, &'v Value)>,
    known: HashMap<Rc<Parts<'v>>, Form>,
}

impl<'v> Forms<'v> {
    pub(super) fn of(&mut self, value: &'v Value) -> Form {
        let parts = match value {
            Value::Array(items) => Parts::Items(items.iter().map(|item| self.of(item)).collect()),
            Value::Object(all) => Parts::Properties(all.iter().map(|(key, part)| (&**key, self.of(part))).collect()),
            scalar => Parts::Scalar(as_integer(scalar).map_or(Cow::Borrowed(scalar), Cow::Owned)),
        };
        self.store(parts, value)
    }

    /// Another spelling of `given`.
    pub(super) fn respelt(&mut self, given: Form, parts: Parts<'v>) -> Form {
        self.store(parts, self.all[given.0].1)
    }

    fn store(&mut self, parts: Parts<'v>, source: &'v Value) -> Form {
        *self.known.entry(Rc::new(parts)).or_insert_with_key(|parts| {
            self.all.push((parts.clone(), source));
            Form(self.all.len() - 1)
        })
    }

    pub(super) fn parts(&self, form: Form) -> Rc<Parts<'v>> {
        self.all[form.0].0.clone()
    }

    /// A scalar itself, or the array or object that a form is a spelling of.
    pub(super) fn source(&self, form: Form) -> &Value {
        let (parts, source) = &self.all[form.0];
        if let Parts::Scalar(scalar) = &**parts { scalar } else { source }
    }

    pub(super) fn to_value(&self, form: Form) -> Value {
        match &*self.all[form.0].0 {
            Parts::Scalar(scalar) => Value::clone(scalar),
            Parts::Items(items) => items.iter().map(|item| self.to_value(*item)).collect(),
            Parts::Properties(all) => all.iter().map(|(key, part)| (*key, self.to_value(*part))).collect(),
        }
    }
}
