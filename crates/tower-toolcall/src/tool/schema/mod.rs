//! JSON Schemas from Rust types, in the form that a model is shown.

mod close;
mod prose;

use std::any::type_name;

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::transform_subschemas};
use serde_json::{Value, json};

pub(super) use self::prose::unwrap_lines;
use crate::{Definition, definition::Nulls};

impl Definition {
    /// Describes a function whose arguments are the fields of `Args`, with the schema that
    /// `#[tool]` would give them: inlined, and taking no unknown property at any depth.
    ///
    /// ```
    /// use tower_toolcall::Definition;
    ///
    /// #[derive(schemars::JsonSchema)]
    /// struct Search {
    ///     /// The words to look for.
    ///     query: String,
    /// }
    ///
    /// let definition = Definition::typed::<Search>("search", "Searches the manual.");
    /// assert_eq!(definition.parameters()["properties"]["query"]["description"], "The words to look for.");
    /// ```
    ///
    /// # Panics
    ///
    /// If `Args` is not written as a JSON object.
    #[track_caller]
    pub fn typed<Args: JsonSchema>(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self::new(name, description, schema_for_arguments::<Args>()).with_nulls(Nulls::OfFields)
    }
}

/// The schema of any `T` that a model writes. Every `$ref` in it points into its `$defs`.
pub(crate) fn schema_for_input<T: JsonSchema + ?Sized>() -> Value {
    input_schema(|generator| generator.subschema_for::<T>().to_value())
}

/// [`schema_for_input`] with the root that providers ask of a function's parameters.
#[track_caller]
pub(super) fn schema_for_arguments<T: JsonSchema>() -> Value {
    let mut schema = schema_for_input::<T>();
    assert!(
        may_be_object(&schema),
        "`{}` cannot hold all the arguments of a function, as it is not a JSON object: use a struct with named fields",
        type_name::<T>()
    );
    if schema.get("type").is_none() && branches(&schema).is_none() {
        schema["additionalProperties"] = true.into();
    }
    schema["type"] = "object".into();
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    schema
}

fn may_be_object(schema: &Value) -> bool {
    match schema.get("type") {
        Some(kind) => kind == "object",
        None => branches(schema).is_none_or(|branches| branches.iter().any(may_be_object)),
    }
}

fn branches(schema: &Value) -> Option<&Vec<Value>> {
    schema["oneOf"].as_array().or(schema["anyOf"].as_array())
}

pub(super) fn input_schema(root: impl FnOnce(&mut SchemaGenerator) -> Value) -> Value {
    close::close(generate(SchemaSettings::draft2020_12().for_deserialize(), root))
}

#[cfg(feature = "macros")]
pub(super) fn schema_for_output<T: JsonSchema>() -> Value {
    generate(SchemaSettings::draft2020_12().for_serialize(), |generator| generator.subschema_for::<T>().to_value())
}

fn generate(mut settings: SchemaSettings, root: impl FnOnce(&mut SchemaGenerator) -> Value) -> Value {
    settings.inline_subschemas = true;
    let mut generator = settings.into_generator();
    let mut schema = Schema::try_from(root(&mut generator)).expect("a generator makes schemas");
    let (object, definitions) = (schema.ensure_object(), generator.take_definitions(false));
    if !definitions.is_empty() {
        object.insert("$defs".into(), definitions.into());
    }
    tidy(&mut schema);
    schema.to_value()
}

/// Drops what costs tokens and tells a model nothing, or makes a provider refuse the schema.
fn tidy(schema: &mut Schema) {
    let is_number = |kind: &Value| kind == "integer" || kind == "number";
    if schema
        .get("type")
        .is_some_and(|kind| is_number(kind) || kind.as_array().is_some_and(|all| all.iter().any(is_number)))
    {
        // serde would turn a larger number into infinity.
        if schema.remove("format").is_some_and(|format| format == "float") {
            let bounds = schema.ensure_object();
            bounds.entry("minimum").or_insert(json!(-3.4e38));
            bounds.entry("maximum").or_insert(json!(3.4e38));
            // Widened to an `f64`, a default of 0.7 would be shown as 0.699999988079071.
            if let Some(default) = bounds.get_mut("default")
                && let Some(Ok(short)) = default.as_f64().map(|wide| (wide as f32).to_string().parse::<f64>())
            {
                *default = short.into();
            }
        }
    }
    // schemars takes a title from a doc comment's opening heading, which may be all that it says.
    if let Some(title) = schema.remove("title") {
        schema.ensure_object().entry("description").or_insert(title);
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = unwrap_lines(description);
    }
    transform_subschemas(&mut tidy, schema);
    // That walk passes over this keyword, where a flattened map may keep the schema of its values.
    if let Some(Ok(values)) = schema.get_mut("unevaluatedProperties").map(<&mut Schema>::try_from) {
        tidy(values);
    }
}
