//! Builds the schema of a function's parameters, with what `#[arg]` says of each.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::{
    definition::{Nulls, View},
    tool::schema::input_schema,
};

pub struct Parameters {
    pub(super) schema: Value,
    pub(super) nulls: Nulls,
    pub(super) views: Vec<View>,
}

pub struct Property {
    name: &'static str,
    required: bool,
    hides_default: bool,
    of_type: fn(&mut SchemaGenerator) -> Schema,
    view: View,
    annotations: Map<String, Value>,
    constraints: Vec<Constraint>,
}

struct Constraint {
    /// Its key in `#[arg]`.
    key: &'static str,
    /// Its keyword for each JSON type that it applies to.
    keywords: &'static [(&'static str, &'static str)],
    value: Value,
}

impl Property {
    pub(super) fn new<T: DeserializeOwned + JsonSchema>(name: &'static str, required: bool) -> Self {
        let (of_type, view) = (SchemaGenerator::subschema_for::<T>, View::of::<T>(Some(name)));
        Self { name, required, hides_default: false, of_type, view, annotations: Map::new(), constraints: Vec::new() }
    }

    pub fn description(mut self, docs: &str) -> Self {
        self.annotations.insert("description".into(), docs.into());
        self
    }

    pub fn default(mut self, shown: Option<Value>) -> Self {
        self.required = false;
        self.hides_default = shown.is_none();
        self.annotations.extend(shown.map(|value| ("default".into(), value)));
        self
    }

    pub fn minimum(self, bound: impl Into<Value>) -> Self {
        self.constrain("range", &[("integer", "minimum"), ("number", "minimum")], bound.into())
    }

    pub fn maximum(self, bound: impl Into<Value>) -> Self {
        self.constrain("range", &[("integer", "maximum"), ("number", "maximum")], bound.into())
    }

    pub fn min_length(self, bound: usize) -> Self {
        let keywords = &[("string", "minLength"), ("array", "minItems"), ("object", "minProperties")];
        self.constrain("length", keywords, bound.into())
    }

    pub fn max_length(self, bound: usize) -> Self {
        let keywords = &[("string", "maxLength"), ("array", "maxItems"), ("object", "maxProperties")];
        self.constrain("length", keywords, bound.into())
    }

    pub fn pattern(self, pattern: &str) -> Self {
        self.constrain("pattern", &[("string", "pattern")], pattern.into())
    }

    pub fn schema_of_all<const N: usize>(properties: [Self; N]) -> Parameters {
        let with_hidden_default =
            properties.iter().filter(|each| each.hides_default).map(|each| each.name.into()).collect();
        let views = properties.iter().map(|each| each.view.clone()).collect();
        let schema = input_schema(|generator| {
            let required: Vec<_> = properties.iter().filter(|each| each.required).map(|each| each.name).collect();
            let properties: Map<_, _> =
                properties.into_iter().map(|each| (each.name.into(), each.into_schema(generator))).collect();
            let mut schema = json!({"type": "object", "properties": properties});
            if !required.is_empty() {
                schema["required"] = required.into();
            }
            schema
        });
        Parameters { schema, nulls: Nulls::OfParameters { with_hidden_default }, views }
    }

    fn constrain(mut self, key: &'static str, keywords: &'static [(&str, &str)], value: Value) -> Self {
        self.constraints.push(Constraint { key, keywords, value });
        self
    }

    fn into_schema(self, generator: &mut SchemaGenerator) -> Value {
        let mut schema = (self.of_type)(generator);
        schema.ensure_object().extend(self.annotations);
        let mut schema = schema.to_value();
        for Constraint { key, keywords, value } in self.constraints {
            let applicable: Vec<_> = keywords.iter().filter(|(kind, _)| may_be(&schema, kind)).collect();
            // A validator would pass over it in silence, and the author would believe it enforced.
            assert!(
                !applicable.is_empty(),
                "`#[arg({key})]` does not apply to the type of `{}`: `range` is for numbers, `pattern` for \
                 strings, and `length` for strings, lists and maps",
                self.name
            );
            for (_, keyword) in applicable {
                tighten(&mut schema, keyword, &value);
            }
        }
        schema
    }
}

fn may_be(schema: &Value, kind: &str) -> bool {
    match (&schema["type"], schema["anyOf"].as_array().or(schema["oneOf"].as_array())) {
        (Value::String(only), _) => only == kind,
        (Value::Array(kinds), _) => kinds.iter().any(|each| each == kind),
        (_, Some(branches)) => branches.iter().any(|branch| may_be(branch, kind)),
        (_, None) => true,
    }
}

/// Adds a constraint without loosening the one that the type has.
fn tighten(schema: &mut Value, keyword: &str, value: &Value) {
    let Some(own) = schema.get(keyword) else { return schema[keyword] = value.clone() };
    match (own.as_f64(), value.as_f64()) {
        (Some(own), Some(new)) if (new > own) != keyword.starts_with("min") => {}
        (Some(_), Some(_)) => schema[keyword] = value.clone(),
        _ => {
            let mut all = schema["allOf"].as_array().cloned().unwrap_or_default();
            all.push(json!({ keyword: value }));
            schema["allOf"] = all.into();
        }
    }
}

/// Shows a default if its type is `Serialize`, or it is `None` or an empty `Vec`. An inherent method wins over a
/// trait's, and `&self` over `&mut self`.
pub struct DefaultValue<T>(pub T);

impl<T: Serialize> DefaultValue<T> {
    pub fn shown(&self) -> Option<Value> {
        serde_json::to_value(&self.0).ok()
    }
}

pub trait ItemsNotSerialize {
    fn shown(&self) -> Option<Value>;
}

impl<T> ItemsNotSerialize for DefaultValue<Option<T>> {
    fn shown(&self) -> Option<Value> {
        self.0.is_none().then_some(Value::Null)
    }
}

impl<T> ItemsNotSerialize for DefaultValue<Vec<T>> {
    fn shown(&self) -> Option<Value> {
        self.0.is_empty().then(|| json!([]))
    }
}

pub trait NotSerialize {
    fn shown(&mut self) -> Option<Value> {
        None
    }
}

impl<T> NotSerialize for DefaultValue<T> {}
