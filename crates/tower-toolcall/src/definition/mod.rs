#[cfg_attr(not(feature = "macros"), allow(dead_code, reason = "only `#[tool]` knows a parameter's type"))]
pub(crate) mod declared;
pub(crate) mod name;

use std::{
    any::Any,
    panic::RefUnwindSafe,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::declared::Field;
use crate::Arguments;

/// What a function does to the world, which decides what may be done when it fails.
///
/// | effect | retried | stale or fixed answer | fallback to another service |
/// |---|---|---|---|
/// | `ReadOnly` | yes | yes | yes |
/// | `Idempotent` | yes | never | only if nothing was written |
/// | `Writes` | only if nothing was written | never | only if nothing was written |
///
/// A function that declares no effect counts as a write.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Definition, Effect};
///
/// let now = Definition::new("now", "Tells the time.", json!({"type": "object"}));
/// assert_eq!(now.effect(), Effect::Writes);
/// assert_eq!(now.with_effect(Effect::ReadOnly).effect(), Effect::ReadOnly);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It changes nothing.
    ReadOnly,
    /// It changes something, and running it twice is the same as running it once.
    Idempotent,
    /// It changes something each time it runs.
    Writes,
}

/// A function's name, description, schemas and effect. Clones are cheap.
///
/// It serialises and deserialises as an object with the keys `name`, `description`, `parameters`, `returns` and
/// `effect`. A definition without an `effect` counts as a write, and an unknown key is an error. [Significant
/// defaults](Self::with_significant_defaults) are not serialised.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Definition, Effect};
///
/// let listed = json!({"name": "pay", "parameters": {"type": "object"}});
/// let definition = serde_json::from_value::<Definition>(listed)?.with_description("Pays an invoice.");
/// assert_eq!(definition.effect(), Effect::Writes);
/// # Ok::<_, serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition(Arc<Fields>);

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Eq for Definition {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a function's definition")]
struct Fields {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    returns: Option<Value>,
    #[serde(default = "writes")]
    effect: Effect,
    /// Whether the function's arguments are repaired.
    #[serde(skip, default = "yes")]
    is_repaired: bool,
    #[serde(skip)]
    absence: Absence,
    #[serde(skip)]
    memo: Memo,
}

fn writes() -> Effect {
    Effect::Writes
}

fn yes() -> bool {
    true
}

/// What has been worked out from the other fields, and so is no part of their value.
#[derive(Clone, Default)]
struct Memo(OnceLock<Arc<dyn Any + Send + Sync + RefUnwindSafe>>);

opaque_debug!(Memo);

impl PartialEq for Memo {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// What a schema cannot say about whether a function notices that an argument was left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Absence {
    pub(crate) nulls: Nulls,
    /// The JSON Pointers under which it always does.
    pub(crate) significant: Vec<String>,
    pub(crate) views: Vec<View>,
}

/// What the type of one parameter of a Rust function can tell about its defaults.
#[derive(Clone)]
pub(crate) struct View {
    /// `None` for a parameter that holds all the arguments.
    pub(crate) parameter: Option<&'static str>,
    pub(crate) may_have_default: fn(Field<'_>) -> bool,
    /// Prints the parameter as the function would get it from some arguments, if it takes them.
    pub(crate) print: Option<Arc<Print>>,
}

pub(crate) type Print = dyn Fn(&Arguments) -> Option<String> + Send + Sync + RefUnwindSafe;

impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        self.parameter == other.parameter
    }
}

opaque_debug!(View);

/// What `null` is for an optional property whose schema shows no default.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Nulls {
    /// A value like any other, which may mean "clear this".
    #[default]
    AreValues,
    /// As a rule, the `None` of an `Option` among the fields of a Rust type, as absence is.
    OfFields,
    /// The same, but the top level is a function's own parameters, of which only those named have a hidden default.
    #[cfg_attr(not(feature = "macros"), allow(dead_code, reason = "only `#[tool]` reads a function's parameters"))]
    OfParameters { with_hidden_default: Vec<String> },
}

impl Definition {
    /// Describes a function whose arguments are given by the JSON Schema `parameters`.
    ///
    /// It counts as [`Effect::Writes`] until [`with_effect`](Self::with_effect) says otherwise.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        let (name, description) = (name.into(), description.into());
        Self(Arc::new(Fields {
            name,
            description,
            parameters,
            returns: None,
            effect: Effect::Writes,
            is_repaired: true,
            absence: Absence::default(),
            memo: Memo::default(),
        }))
    }

    /// Replaces the name. The name is checked when a [`Tool`](crate::Tool) is made from the definition.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.change().name = name.into();
        self
    }

    /// Replaces the description, which tells the model what the function is for.
    #[must_use]
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.change().description = description.into();
        self
    }

    /// Replaces the JSON Schema of the arguments.
    #[must_use]
    pub fn with_parameters(mut self, schema: Value) -> Self {
        self.change().parameters = schema;
        self
    }

    /// Declares what the function does to the world.
    #[must_use]
    pub fn with_effect(mut self, effect: Effect) -> Self {
        self.change().effect = effect;
        self
    }

    /// Sets the JSON Schema of the result.
    #[must_use]
    pub fn with_returns(mut self, schema: Value) -> Self {
        self.change().returns = Some(schema);
        self
    }

    /// Declares that, at or under a JSON Pointer into the arguments, sending a default or `null` differs from leaving
    /// it out.
    ///
    /// Such calls then have different [keys](crate::CallKey). The body of a PATCH is the usual case. `""` stands for
    /// all the arguments, and each use adds a pointer. A pointer that leads to no argument is an error when the
    /// [`Tool`](crate::Tool) is made.
    ///
    /// ```
    /// use serde_json::json;
    /// use tower_toolcall::{Definition, Error, Tool};
    ///
    /// let schema = json!({"properties": {"body": {"properties": {"private": {"default": false}}}}});
    /// let definition = Definition::new("update", "Changes a page.", schema).with_significant_defaults("/body");
    /// let update = Tool::from_fn(definition, |_, _| async { Ok(()) });
    ///
    /// let publish = update.check(json!({"body": {"private": false}}).into())?;
    /// assert_eq!(publish.canonical(), publish);
    /// # Ok::<_, Error>(())
    /// ```
    #[must_use]
    pub fn with_significant_defaults(mut self, pointer: impl Into<String>) -> Self {
        self.change().absence.significant.push(pointer.into());
        self
    }

    /// The name by which the model calls the function.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The text that tells the model what the function is for.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The JSON Schema of the arguments.
    pub fn parameters(&self) -> &Value {
        &self.0.parameters
    }

    /// The JSON Schema of the result, if it is known.
    pub fn returns(&self) -> Option<&Value> {
        self.0.returns.as_ref()
    }

    /// What the function does to the world.
    pub fn effect(&self) -> Effect {
        self.0.effect
    }

    pub(crate) fn is_repaired(&self) -> bool {
        self.0.is_repaired
    }

    pub(crate) fn absence(&self) -> &Absence {
        &self.0.absence
    }

    pub(crate) fn with_nulls(mut self, nulls: Nulls) -> Self {
        self.change().absence.nulls = nulls;
        self
    }

    #[cfg(feature = "macros")]
    pub(crate) fn with_views(mut self, views: Vec<View>) -> Self {
        self.change().absence.views = views;
        self
    }

    pub(crate) fn without_repairs(mut self) -> Self {
        self.change().is_repaired = false;
        self
    }

    /// The forms that providers take it in, which clones share. Their type is not known here, and there is only one.
    pub(crate) fn memo<T: Any + Default + Send + Sync + RefUnwindSafe>(&self) -> &T {
        let memo: &dyn Any = &**self.0.memo.0.get_or_init(|| Arc::new(T::default()));
        memo.downcast_ref().expect("a memo has one type")
    }

    fn change(&mut self) -> &mut Fields {
        let fields = Arc::make_mut(&mut self.0);
        fields.memo = Memo::default();
        fields
    }
}

/// Why a function cannot be registered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DefinitionError {
    /// Some provider would refuse the name.
    #[error("{0:?} is not a legal function name: use 1 to 64 ASCII letters, digits, `_` and `-`, namespaces included")]
    IllegalName(String),
    /// The registry already has a function of this name.
    #[error("two functions are named {0:?}: rename one with `Tool::named`, or give them namespaces with `Tools::nest`")]
    DuplicateName(String),
    /// The schema of the arguments cannot be used.
    #[error("the parameters of {name:?} are not a usable JSON Schema: {reason}")]
    Schema {
        /// The function's name.
        name: String,
        /// What is wrong with the schema.
        reason: String,
    },
    /// A pointer that was given to [`Tool::takes_untrusted`](crate::Tool::takes_untrusted) cannot be used.
    #[error("{name:?} cannot take untrusted text at {pointer:?}: {reason}")]
    UntrustedArgument {
        /// The function's name.
        name: String,
        /// The pointer.
        pointer: String,
        /// What is wrong with it.
        reason: String,
    },
}
