use std::{
    borrow::Cow,
    fmt,
    hash::{Hash, Hasher},
    panic::RefUnwindSafe,
    sync::{Arc, OnceLock},
};

use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::{
    fingerprint::as_integer,
    quote::{as_given, verbatim},
};
use crate::{Error, Repair};

mod fingerprint;
mod quote;
mod refusal;

/// The arguments of a call: text as a model wrote it, or a JSON value. Clones are cheap.
///
/// A [`Tool`](crate::Tool) checks and repairs them before its layers see them. They are immutable and remember the
/// schema that they passed, so they are checked again only if a layer replaces them.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Arguments, Definition, Error, Tool};
///
/// let schema = json!({"properties": {"days": {"type": "integer"}}});
/// let forecast = Tool::from_fn(Definition::new("forecast", "Forecasts.", schema), |_, _| async { Ok(()) });
///
/// let written = Arguments::from_text("{'days': '3'}");
/// assert_eq!(written.as_value(), None);
/// assert_eq!(forecast.check(written)?, Arguments::from(json!({"days": 3})));
/// # Ok::<_, Error>(())
/// ```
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
    passed: Option<SharedSchema>,
    /// Made on first use, as most calls have none and a server may hold many calls.
    notes: OnceLock<Box<Notes>>,
}

#[derive(Clone, Default)]
struct Notes {
    repairs: Box<[Repair]>,
    /// The digest of the canonical form, once it has been asked for.
    fingerprint: OnceLock<Box<str>>,
    /// The canonical form, if the value is that with its defaults filled in.
    without_defaults: Option<Value>,
}

// Neither a schema nor the fingerprint changes once it is worked out.
impl RefUnwindSafe for Json {}

/// The box makes the pointer thin, as every waiting call holds one.
pub(crate) type SharedSchema = Arc<Box<dyn Schema>>;

/// A schema that arguments have passed.
pub(crate) trait Schema: fmt::Debug + Send + Sync {
    /// `value` as it is in every spelling of the same call, except for how its numbers are written.
    fn canonical<'v>(&self, value: &'v Value) -> Cow<'v, Value>;

    /// A canonical value, with each default that stands for a part which is left out.
    fn with_defaults<'v>(&self, canonical: &'v Value) -> Cow<'v, Value>;

    /// `value` without the properties whose default is unknown, or `None` if it has no place for one.
    fn without_unknown_defaults(&self, value: &Value) -> Option<Value>;
}

impl Json {
    fn new(value: Value) -> Self {
        Self { value, passed: None, notes: OnceLock::new() }
    }

    fn note(&mut self, change: impl FnOnce(&mut Notes)) {
        let mut notes = self.notes.take().unwrap_or_default();
        change(&mut notes);
        self.notes = notes.into();
    }

    fn into_arguments(self) -> Arguments {
        Arguments(Form::Json(Arc::new(self)))
    }

    fn canonical(&self) -> Cow<'_, Value> {
        self.passed.as_ref().map_or(Cow::Borrowed(self.shown()), |schema| schema.canonical(&self.value))
    }

    fn shown(&self) -> &Value {
        self.notes.get().and_then(|notes| notes.without_defaults.as_ref()).unwrap_or(&self.value)
    }
}

impl Arguments {
    /// Wraps arguments as a model wrote them. The text is not parsed until it is checked.
    pub fn from_text(text: impl AsRef<str>) -> Self {
        Self(Form::Text(text.as_ref().into()))
    }

    /// The arguments as JSON, or `None` for text that has not been checked yet.
    pub fn as_value(&self) -> Option<&Value> {
        match &self.0 {
            Form::Text(_) => None,
            Form::Json(json) => Some(&json.value),
        }
    }

    /// The argument of this name, or `None` if it is missing or the arguments are text that has not been checked yet.
    pub fn get(&self, name: &str) -> Option<&Value> {
        match self.as_value()?.as_object()? {
            // Comparing a few names is quicker than hashing one, as serde_json's `preserve_order` would.
            few if few.len() <= 8 => few.iter().find_map(|(key, value)| (key == name).then_some(value)),
            many => many.get(name),
        }
    }

    /// Deserialises the arguments as a `T`. This makes no repairs.
    ///
    /// # Errors
    ///
    /// Returns `INVALID_ARGUMENTS` if the arguments are not JSON or not a `T`, with a problem that tells the model
    /// where.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        match &self.0 {
            Form::Json(json) => parse_value(&json.value),
            Form::Text(text) => parse_value(
                &serde_json::from_str(text).map_err(|error| Error::invalid_argument("", error.to_string()))?,
            ),
        }
    }

    /// The repairs that were made when the arguments were checked.
    pub fn repairs(&self) -> &[Repair] {
        let Form::Json(json) = &self.0 else { return &[] };
        json.notes.get().map_or(&[], |notes| &notes.repairs)
    }

    /// The arguments in the form that their [`CallKey`](crate::CallKey) is a digest of.
    ///
    /// A value that equals its default is left out, and so is `null` for an `Option`. Numbers, UUIDs and date-times
    /// have one spelling. JSON that was not checked has no schema, so only its numbers change, and unparsed text stays
    /// as it is.
    ///
    /// The result is for comparing calls, not for running one, and does not count as checked.
    ///
    /// - If a value fits several branches of a union, the key leaves out only what all of them would. It keeps a
    ///   default that tells one branch from another, such as a tag.
    /// - A `default` under `if`, `then`, `else` or `dependentSchemas` is not used.
    #[must_use]
    pub fn canonical(&self) -> Self {
        let Form::Json(json) = &self.0 else { return self.clone() };
        tidied(json.canonical()).into()
    }

    /// The [canonical](Self::canonical) arguments with their defaults filled in, at any depth.
    ///
    /// The result is the same for every spelling of a call. A `None` stays left out, and nothing is added under
    /// [significant defaults](crate::Definition::with_significant_defaults). `Display` and the
    /// [`CallKey`](crate::CallKey) still leave the defaults out, so a new optional parameter changes neither.
    ///
    /// ```
    /// use serde_json::json;
    /// use tower_toolcall::{Definition, Error, Tool};
    ///
    /// let schema = json!({"properties": {"order": {}, "currency": {"default": "EUR"}}});
    /// let pay = Tool::from_fn(Definition::new("pay", "Pays.", schema), |_, _| async { Ok(()) });
    ///
    /// let arguments = pay.check(json!({"order": 7.0}).into())?.with_defaults();
    /// assert_eq!(arguments.get("currency"), Some(&json!("EUR")));
    /// assert_eq!(arguments.to_string(), r#"{"order":7}"#);
    /// # Ok::<_, Error>(())
    /// ```
    #[must_use]
    pub fn with_defaults(&self) -> Self {
        let Form::Json(json) = &self.0 else { return self.clone() };
        let canonical = tidied(json.canonical());
        let value = tidied(match &json.passed {
            Some(schema) => schema.with_defaults(&canonical),
            None => Cow::Borrowed(&json.value),
        });
        Self::filled(value, canonical)
    }

    /// The arguments [with their defaults](Self::with_defaults), less the properties whose default is unknown.
    ///
    /// A Rust type may have a default that its schema hides and that cannot be discovered. A call that gives such a
    /// property may mean the same as one that leaves it out, though their keys differ. The two calls have the same
    /// outline, so a layer can treat the second as a possible repeat.
    ///
    /// Returns `None` if every default is known, in which case the key is enough.
    ///
    /// # Which defaults are unknown
    ///
    /// For a `#[tool]` that writes, the library looks for each hidden default: it tries likely values, and compares the
    /// parameter's `Debug` output with what leaving the property out gives.
    ///
    /// | the property | if its parameter is `Debug` | if not |
    /// |---|---|---|
    /// | not an `Option` | The default is found if it is a boolean, 0, 1, empty, or a member of an enum of up to 64. | The default is unknown. |
    /// | an `Option` | The same, and `None` is found too. If an `Option<Option<T>>` reads `null` as "clear this", `null` differs from leaving it out. | The default is `None` without `#[serde(default)]`, and unknown with it. That attribute cannot be detected in an enum or a flattened struct, so there the default is unknown if the field has a type of yours or a `skip_serializing_if`. |
    ///
    /// A function made from `Definition::typed` parses the JSON itself, so its keys follow the schema alone. An
    /// `Option` with no default there is `None`, and any other hidden default is unknown.
    pub fn outline(&self) -> Option<Self> {
        let Form::Json(json) = &self.0 else { return None };
        let schema = json.passed.as_ref()?;
        // Most calls end here, before their defaults are filled in.
        schema.without_unknown_defaults(&json.value)?;
        let outline = schema.without_unknown_defaults(self.with_defaults().as_value()?)?;
        let canonical = tidied(schema.canonical(&outline));
        Some(Self::filled(tidied(Cow::Owned(outline)), canonical))
    }

    /// Whether these differ from `other` at most in properties of unknown default that one of the two leaves out.
    pub(crate) fn may_be_same_as(&self, other: &Self) -> bool {
        let outline = |arguments: &Self| arguments.outline().as_ref().unwrap_or(arguments).fingerprint().into_owned();
        outline(self) == outline(other)
            && self
                .with_defaults()
                .as_value()
                .zip(other.with_defaults().as_value())
                .is_none_or(|(one, other)| agree_where_both_given(one, other, Value::eq))
    }

    fn filled(value: Value, without_defaults: Value) -> Self {
        let mut filled = Json::new(value);
        filled.note(|notes| notes.without_defaults = Some(without_defaults));
        filled.into_arguments()
    }

    /// The digest of the canonical form.
    pub(crate) fn fingerprint(&self) -> Cow<'_, str> {
        let Form::Json(json) = &self.0 else { return self.literal_fingerprint().into() };
        let notes = json.notes.get_or_init(Box::default);
        Cow::Borrowed(notes.fingerprint.get_or_init(|| fingerprint::of_value(&json.canonical()).into()))
    }

    /// The digest of the arguments as they are, which takes no account of their schema.
    fn literal_fingerprint(&self) -> String {
        match self.given() {
            Given::Text(text) => fingerprint::of_text(text),
            Given::Value(value) => fingerprint::of_value(value),
        }
    }

    #[inline]
    pub(crate) fn checked(value: Value, schema: SharedSchema, repairs: Vec<Repair>) -> Self {
        let mut json = Json { passed: Some(schema), ..Json::new(value) };
        if !repairs.is_empty() {
            json.note(|notes| notes.repairs = repairs.into());
        }
        json.into_arguments()
    }

    /// Records a repair that came before the check.
    pub(crate) fn after_repair(mut self, repair: Repair) -> Self {
        if let Form::Json(json) = &mut self.0 {
            Arc::make_mut(json).note(|Notes { repairs, .. }| {
                *repairs = [repair].into_iter().chain(std::mem::take(repairs)).take(Repair::MAX_RECORDED).collect();
            });
        }
        self
    }

    pub(crate) fn passed(&self, schema: &SharedSchema) -> bool {
        matches!(&self.0, Form::Json(json) if json.passed.as_ref().is_some_and(|passed| Arc::ptr_eq(passed, schema)))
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

/// `value` with one spelling of its numbers, and its keys in order even under serde_json's `preserve_order`.
fn tidied(value: Cow<'_, Value>) -> Value {
    let mut value = value.into_owned();
    fingerprint::respell_numbers(&mut value);
    value.sort_all_objects();
    value
}

/// Whether two values agree apart from properties that only one has. `same` judges whatever is not two objects or two
/// arrays.
pub(crate) fn agree_where_both_given(one: &Value, other: &Value, same: fn(&Value, &Value) -> bool) -> bool {
    let agree = |(one, other)| agree_where_both_given(one, other, same);
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            one.iter().filter_map(|(key, part)| Some((part, other.get(key)?))).all(agree)
        }
        (Value::Array(one), Value::Array(other)) => one.len() == other.len() && one.iter().zip(other).all(agree),
        _ => same(one, other),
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
        Json::new(value).into_arguments()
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
        match &self.0 {
            Form::Text(text) => f.write_str(text),
            Form::Json(json) => json.shown().fmt(f),
        }
    }
}

impl fmt::Debug for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Arguments").field(&self.given()).finish()
    }
}
