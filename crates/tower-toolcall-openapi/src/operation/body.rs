//! A request's body: which of its media types is used, and what the model gives for it.

use std::collections::{BTreeMap, BTreeSet};

use http::HeaderValue;
use serde_json::{Value, json};

use super::parameter::{Declared, Format, Location};
use crate::{
    document::Document,
    schema::{Converter, Fault, Object, drop_properties},
    text::{flag, list},
};

const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";
pub(crate) const JSON: &str = "application/json";
pub(crate) const BYTES: &str = "application/octet-stream";

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Json,
    Form,
    Multipart,
    Text,
    Bytes,
}

impl Kind {
    pub(crate) fn of(media_type: &str) -> Self {
        let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let is_text = |ending| {
            matches!(
                ending,
                "xml" | "yaml" | "ndjson" | "jsonl" | "jsonlines" | "graphql" | "javascript" | "sql" | "jwt"
            )
        };
        match essence.rsplit(['/', '+', '-']).next().unwrap_or_default() {
            _ if essence == FORM => Self::Form,
            _ if essence.starts_with("multipart/") => Self::Multipart,
            _ if essence.starts_with("image/") => Self::Bytes,
            "json" => Self::Json,
            _ if essence.starts_with("application/x-amz-json") => Self::Json,
            ending if essence.starts_with("text/") || is_text(ending) => Self::Text,
            _ => Self::Bytes,
        }
    }
}

/// How one property of a form is written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Field {
    /// Without one, a list is repeated and an object is JSON.
    pub(crate) format: Option<Format>,
    pub(crate) media_type: Option<String>,
    pub(crate) is_file: bool,
}

#[derive(Debug)]
pub(crate) struct Body {
    pub(crate) kind: Kind,
    pub(crate) media_type: String,
    pub(crate) fields: BTreeMap<String, Field>,
    /// The properties at its top that the model is offered.
    pub(crate) properties: BTreeSet<String>,
}

/// A body as the document has it.
pub(super) struct DeclaredBody<'d> {
    pub(super) is_required: bool,
    media_type: String,
    schema: &'d Value,
    description: &'d Value,
    /// Swagger's `formData`, which takes the place of the schema.
    parameters: Vec<Declared<'d>>,
    fields: BTreeMap<String, Field>,
}

impl<'d> DeclaredBody<'d> {
    /// `parameters` are those that Swagger puts in the body.
    pub(super) fn of(
        document: &'d Document,
        operation: &'d Value,
        parameters: Vec<Declared<'d>>,
    ) -> Result<Option<Self>, String> {
        let declared = document.get(operation, "requestBody")?;
        let mut offers = Vec::new();
        for (media_type, content) in document.entries(declared, "content")? {
            let content = document.follow(content)?;
            offers.push((concrete(media_type, document.get(content, "schema").unwrap_or(&Value::Null)), content));
        }
        let Some((media_type, content)) = offers.into_iter().min_by_key(|(media_type, _)| rank(media_type)) else {
            return Ok(Self::of_swagger(document, operation, parameters));
        };
        let mut fields = BTreeMap::new();
        for (name, encoding) in document.entries(content, "encoding")? {
            let encoding = document.follow(encoding)?;
            let has_style = ["style", "explode", "allowReserved"].iter().any(|key| encoding.get(key).is_some());
            let media_type = encoding["contentType"].as_str().map(|types| types.trim().to_owned());
            let format = has_style.then(|| Format::of(encoding, Location::Form));
            fields.insert(name.clone(), Field { format, media_type, is_file: false });
        }
        let (is_required, description) = (flag(&declared["required"]) == Some(true), &declared["description"]);
        Ok(Some(Self {
            is_required,
            media_type,
            schema: &content["schema"],
            description,
            parameters: Vec::new(),
            fields,
        }))
    }

    fn of_swagger(document: &'d Document, operation: &'d Value, mut parameters: Vec<Declared<'d>>) -> Option<Self> {
        let consumes = list(operation.get("consumes").unwrap_or(&document.root["consumes"]));
        let consumes = consumes.iter().filter_map(Value::as_str);
        if let Some(body) = parameters.iter().find(|parameter| parameter.location == Location::Body) {
            let (is_required, schema, description) = (body.is_required, body.schema, body.description);
            let offers = consumes.map(|offer| concrete(offer, document.follow(schema).unwrap_or(schema)));
            let media_type = offers.min_by_key(|offer| rank(offer)).unwrap_or(JSON.into());
            parameters.clear();
            return Some(Self { is_required, media_type, schema, description, parameters, fields: BTreeMap::new() });
        }
        parameters.first()?;
        let has_file = parameters.iter().any(|it| it.schema["type"] == "file" || it.schema["items"]["type"] == "file");
        let offered = consumes.map(Kind::of).filter(|kind| matches!(kind, Kind::Form | Kind::Multipart)).min();
        let field = |it: &Declared<'_>| {
            let format = (it.schema["type"] == "array").then_some(it.format);
            (it.name.clone(), Field { format, ..Field::default() })
        };
        Some(Self {
            is_required: parameters.iter().any(|parameter| parameter.is_required),
            media_type: if has_file || offered == Some(Kind::Multipart) { MULTIPART } else { FORM }.into(),
            schema: &Value::Null,
            description: &Value::Null,
            fields: parameters.iter().map(field).collect(),
            parameters,
        })
    }

    /// How the body is sent, and the schema of the argument, unless there is nothing to give.
    pub(super) fn convert(
        &self,
        converter: &mut Converter<'d, '_>,
        hidden: &[String],
    ) -> Result<Option<(Body, Value)>, Fault> {
        let mut schema = self.schema(converter)?;
        let Value::Object(object) = &mut schema else { return Ok(None) };
        drop_properties(object, &|name| hidden.iter().any(|hidden| hidden == name));
        let is_empty = object.get("properties").and_then(Value::as_object).is_some_and(Object::is_empty)
            && object.get("additionalProperties") == Some(&false.into())
            && ["patternProperties", "anyOf", "oneOf"].iter().all(|keyword| !object.contains_key(*keyword));
        if is_empty && !self.is_required {
            return Ok(None);
        }
        let media_type = self.media_type.clone();
        HeaderValue::from_str(&media_type).map_err(|_| format!("{media_type:?} is not a media type"))?;
        let (mut kind, mut fields) = (Kind::of(&media_type), self.fields.clone());
        if kind == Kind::Text && is_binary(&schema) {
            kind = Kind::Bytes;
        }
        match kind {
            Kind::Json => {}
            Kind::Form if schema["type"] == "string" => {}
            Kind::Form => drop(schema.as_object_mut().map(|it| it.entry("type").or_insert("object".into()))),
            Kind::Multipart if schema["type"] == "string" || schema["type"] == "array" => {
                // Jira describes its uploads as a list of the objects that its server makes of them.
                if schema["type"] == "array" {
                    schema["items"] = json!({"format": "binary"});
                }
                schema = json!({"type": "object", "properties": {"file": schema}, "required": ["file"]});
                mark_files(&mut schema, &mut fields);
            }
            Kind::Multipart => mark_files(&mut schema, &mut fields),
            Kind::Text if schema["type"] == "string" => {}
            Kind::Text => schema = as_text(&schema, &media_type),
            Kind::Bytes => schema = as_file(&schema),
        }
        let properties = property_names(&schema);
        Ok(Some((Body { kind, media_type, fields, properties }, schema)))
    }

    fn schema(&self, converter: &mut Converter<'d, '_>) -> Result<Value, Fault> {
        if self.parameters.is_empty() {
            return converter.convert(self.schema, self.description);
        }
        let mut properties = Object::new();
        for parameter in &self.parameters {
            properties.insert(parameter.name.clone(), converter.convert(parameter.schema, parameter.description)?);
        }
        let required: Vec<_> = self.parameters.iter().filter(|it| it.is_required).map(|it| &it.name).collect();
        Ok(json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false}))
    }
}

/// Plain JSON comes before the types that generators list beside it. JSON Patch comes last of those, as it is a list of
/// steps, and Kubernetes offers it for a schema that is an object.
pub(super) fn rank(media_type: &str) -> (Kind, bool, bool) {
    (Kind::of(media_type), media_type.contains("json-patch"), !media_type.starts_with(JSON) || media_type.contains('+'))
}

/// Those of an object's schema, and of its branches.
fn property_names(schema: &Value) -> BTreeSet<String> {
    let own = schema["properties"].as_object().into_iter().flat_map(Object::keys).cloned();
    let branches = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| list(&schema[keyword]));
    own.chain(branches.flat_map(property_names)).collect()
}

/// A type that can be sent, for a range such as `*/*`.
fn concrete(media_type: &str, schema: &Value) -> String {
    let is_structured = ["properties", "items", "allOf", "anyOf", "oneOf"].iter().any(|key| schema.get(key).is_some());
    match media_type.trim() {
        exact if !exact.contains('*') && exact.contains('/') => exact,
        "text/*" => "text/plain",
        "multipart/*" => MULTIPART,
        _ if is_binary(schema) => BYTES,
        range if is_structured || range.starts_with('*') || range.contains("json") || range.is_empty() => JSON,
        _ => BYTES,
    }
    .to_owned()
}

fn is_binary(schema: &Value) -> bool {
    schema["format"] == "binary" || schema["type"] == "file"
}

/// Notes which properties are files, and tells the model to give them in base64.
fn mark_files(schema: &mut Value, fields: &mut BTreeMap<String, Field>) {
    for branch in branches(schema) {
        mark_files(branch, fields);
    }
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let field = fields.entry(name.clone()).or_default();
        let is_raw = field.media_type.as_deref().is_some_and(|media_type| Kind::of(media_type) == Kind::Bytes);
        // Some documents say no more of an upload than that it is a string called `file`.
        field.is_file |= mark_file(property, is_raw || name == "file");
    }
}

fn mark_file(schema: &mut Value, is_likely: bool) -> bool {
    let says_more = ["format", "enum", "pattern", "properties", "items", "anyOf", "oneOf", "$ref"];
    let is_plain = says_more.iter().all(|keyword| schema.get(keyword).is_none())
        && schema.get("type").is_none_or(|kind| kind == "string");
    if is_binary(schema) || (is_likely && is_plain) {
        *schema = as_file(schema);
        return true;
    }
    let in_items = schema.get_mut("items").is_some_and(|items| mark_file(items, is_likely));
    branches(schema).fold(in_items, |found, branch| mark_file(branch, false) | found)
}

fn branches(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    let members = schema.as_object_mut().into_iter().flatten();
    members.filter(|(keyword, _)| keyword.ends_with("Of")).filter_map(|(_, it)| it.as_array_mut()).flatten()
}

fn as_file(schema: &Value) -> Value {
    json!({"type": "string", "contentEncoding": "base64", "description": noted(schema, "The file's content, in base64.")})
}

/// A body such as XML, which the model has to write out itself.
fn as_text(schema: &Value, media_type: &str) -> Value {
    let names: Vec<_> = schema["properties"].as_object().into_iter().flat_map(Object::keys).cloned().collect();
    let fields = if names.is_empty() { String::new() } else { format!(", with the fields {}", names.join(", ")) };
    json!({"type": "string", "description": noted(schema, &format!("The text of the body, as {media_type}{fields}."))})
}

fn noted(schema: &Value, note: &str) -> String {
    schema["description"].as_str().map_or_else(|| note.to_owned(), |description| format!("{description} {note}"))
}
