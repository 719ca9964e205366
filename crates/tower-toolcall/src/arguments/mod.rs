use std::{
    fmt,
    hash::{Hash, Hasher},
    num::NonZeroU64,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Repair};

mod refusal;

/// The arguments of a call: text as a model wrote it, or a JSON value. Clones are cheap.
///
/// A [`Tool`](crate::Tool) checks them before its layers see them. They are immutable and
/// remember the schema that they passed, so they are checked again only if a layer replaces them.
#[derive(Clone)]
pub struct Arguments(Form);

#[derive(Clone)]
enum Form {
    Text(Arc<str>),
    Json(Arc<Json>),
}

#[derive(Clone)]
struct Json {
    value: Value,
    passed: Option<SchemaId>,
    repairs: Box<[Repair]>,
}

/// Tells one compiled schema from every other in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SchemaId(NonZeroU64);

impl SchemaId {
    pub(crate) fn next() -> Self {
        static GIVEN: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(GIVEN.fetch_add(1, Ordering::Relaxed)))
    }
}

impl Arguments {
    /// Arguments as a model wrote them. They are read when they are checked.
    pub fn from_text(text: impl AsRef<str>) -> Self {
        Self(Form::Text(text.as_ref().into()))
    }

    /// The arguments as JSON. Checked arguments always have a value; unread text has none.
    pub fn as_value(&self) -> Option<&Value> {
        match &self.0 {
            Form::Text(_) => None,
            Form::Json(json) => Some(&json.value),
        }
    }

    /// One argument of [`as_value`](Self::as_value), by name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        match self.as_value()?.as_object()? {
            // Comparing a few names is quicker than hashing one, as serde_json's `preserve_order` would.
            few if few.len() <= 8 => few.iter().find_map(|(key, value)| (key == name).then_some(value)),
            many => many.get(name),
        }
    }

    /// Reads the arguments as a `T`, or says where they do not fit as `INVALID_ARGUMENTS`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        match &self.0 {
            Form::Json(json) => parse_value(&json.value),
            Form::Text(text) => parse_value(
                &serde_json::from_str(text).map_err(|error| Error::invalid_argument("", error.to_string()))?,
            ),
        }
    }

    /// What was put right when they were checked.
    pub fn repairs(&self) -> &[Repair] {
        if let Form::Json(json) = &self.0 { &json.repairs } else { &[] }
    }

    pub(crate) fn checked(value: Value, schema: SchemaId, repairs: Vec<Repair>) -> Self {
        Self(Form::Json(Arc::new(Json { value, passed: Some(schema), repairs: repairs.into() })))
    }

    /// Records a repair that came before the check.
    pub(crate) fn after_repair(mut self, repair: Repair) -> Self {
        if let Form::Json(json) = &mut self.0 {
            let repairs = &mut Arc::make_mut(json).repairs;
            *repairs = [repair].into_iter().chain(std::mem::take(repairs)).take(Repair::MAX_RECORDED).collect();
        }
        self
    }

    pub(crate) fn passed(&self, schema: SchemaId) -> bool {
        matches!(&self.0, Form::Json(json) if json.passed == Some(schema))
    }

    pub(crate) fn given(&self) -> Given<'_> {
        match &self.0 {
            Form::Text(text) => Given::Text(text),
            Form::Json(json) => Given::Value(&json.value),
        }
    }

    pub(crate) fn into_value(self) -> Value {
        match self.0 {
            Form::Text(text) => Value::from(&*text),
            Form::Json(json) => Arc::try_unwrap(json).map_or_else(|json| json.value.clone(), |json| json.value),
        }
    }
}

/// What [`Arguments`] hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Given<'a> {
    Text(&'a str),
    Value(&'a Value),
}

pub(crate) fn parse_value<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    // Tracking the path costs allocations, so it waits until there is a failure to place.
    T::deserialize(value)
        .or_else(|_| serde_path_to_error::deserialize(value).map_err(|error| refusal::explain(value, error)))
}

impl From<Value> for Arguments {
    fn from(value: Value) -> Self {
        Self(Form::Json(Arc::new(Json { value, passed: None, repairs: Box::default() })))
    }
}

impl PartialEq for Arguments {
    fn eq(&self, other: &Self) -> bool {
        self.given() == other.given()
    }
}

impl Eq for Arguments {}

impl Hash for Arguments {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.given().hash(state);
    }
}

impl fmt::Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.given() {
            Given::Text(text) => f.write_str(text),
            Given::Value(value) => value.fmt(f),
        }
    }
}

impl fmt::Debug for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Arguments").field(&self.given()).finish()
    }
}
