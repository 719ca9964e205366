//! Changes to a value, kept apart from it so that trying a branch of a union copies nothing.

use std::rc::Rc;

use serde_json::{Number, Value};

use crate::{
    Repair, RepairKind,
    check::{fault::push_short_segment, read::Read},
};

#[derive(Clone, Default)]
pub(crate) enum Fix {
    #[default]
    Keep,
    /// `4.0` becomes `4`, which is no repair.
    Integer(Number),
    /// The value becomes another, which is then fixed in turn.
    Reread(Rc<Interpretation>, Rc<Fix>),
    Items(Rc<[(usize, Fix)]>),
    Properties(Rc<[PropertyFix]>),
}

/// Another way to read a value.
pub(crate) struct Interpretation {
    pub(super) read: Rc<Read>,
    pub(super) repairs: Vec<RepairKind>,
}

pub(crate) struct PropertyFix {
    pub(super) key: String,
    pub(super) new_key: Option<String>,
    /// `None` leaves the property out.
    pub(super) fix: Option<Fix>,
}

impl Fix {
    pub(super) fn is_keep(&self) -> bool {
        matches!(self, Self::Keep)
    }

    pub(crate) fn apply(&self, value: &mut Value, repairs: &mut Vec<Repair>) {
        Log { path: String::new(), repairs }.apply(self, value);
    }

    pub(crate) fn applied_to(&self, value: &Value) -> Value {
        let mut value = value.clone();
        self.apply(&mut value, &mut Vec::new());
        value
    }
}

struct Log<'a> {
    path: String,
    repairs: &'a mut Vec<Repair>,
}

impl Log<'_> {
    fn apply(&mut self, fix: &Fix, value: &mut Value) {
        match (fix, value) {
            (Fix::Integer(integer), value) => *value = integer.clone().into(),
            (Fix::Reread(reading, then), value) => {
                reading.repairs.iter().for_each(|kind| self.record(*kind));
                *value = reading.read.value.clone();
                self.apply(then, value);
            }
            (Fix::Items(fixes), Value::Array(items)) => {
                for (index, fix) in fixes.iter() {
                    self.within(&index.to_string(), |log| log.apply(fix, &mut items[*index]));
                }
            }
            (Fix::Properties(fixes), Value::Object(properties)) => {
                for PropertyFix { key, new_key, fix } in fixes.iter() {
                    let Some(mut value) = properties.remove(key) else { continue };
                    let key = new_key.as_ref().unwrap_or(key);
                    self.within(key, |log| {
                        if new_key.is_some() {
                            log.record(RepairKind::Key);
                        }
                        let Some(fix) = fix else { return log.record(RepairKind::NullLeftOut) };
                        log.apply(fix, &mut value);
                        properties.insert(key.clone(), value);
                    });
                }
            }
            _ => {}
        }
    }

    fn within(&mut self, segment: &str, then: impl FnOnce(&mut Self)) {
        let outer = self.path.len();
        push_short_segment(&mut self.path, segment);
        then(self);
        self.path.truncate(outer);
    }

    fn record(&mut self, kind: RepairKind) {
        if self.repairs.len() < Repair::MAX_RECORDED {
            self.repairs.push(Repair::new(&self.path, kind));
        }
    }
}
