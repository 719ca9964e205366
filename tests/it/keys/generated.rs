//! Over random schemas, every spelling of a call has its key, and any other call has another.
//!
//! A call is drawn as what the function sees, with every default filled in, and is then spelt at random.

use std::cell::RefCell;

use fastrand::Rng;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};
use tower_toolcall::{CallKey, Definition};

use super::{checked, key, tool};

enum Type {
    Integer,
    Number,
    Text,
    Uuid,
    Time,
    Free,
    Nullable(Box<Type>),
    List(Box<Type>),
    Map(Box<Type>),
    Object(Vec<Field>),
    /// The position of a variant is its `tag`.
    Tagged(Vec<Vec<Field>>),
}

struct Field {
    name: &'static str,
    of: Type,
    presence: Presence,
}

enum Presence {
    Required,
    Optional,
    Default(Value),
}

struct Draw {
    rng: Rng,
    /// Whether the schema stands for Rust types.
    is_typed: bool,
    definitions: Map<String, Value>,
}

const UUID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

impl Draw {
    fn pick(&mut self, values: Value) -> Value {
        self.rng.choice(values.as_array().unwrap()).unwrap().clone()
    }

    fn any_type(&mut self, depth: u8) -> Type {
        match self.rng.u8(..if depth == 0 { 6 } else { 14 }) {
            0 => Type::Integer,
            1 => Type::Number,
            2 => Type::Text,
            3 => Type::Uuid,
            4 => Type::Time,
            5 => Type::Free,
            6 | 7 => Type::Nullable(self.any_type(depth - 1).into()),
            8 => Type::List(self.any_type(depth - 1).into()),
            9 => Type::Map(self.any_type(depth - 1).into()),
            10 | 11 => Type::Object(self.fields(depth - 1)),
            _ => Type::Tagged((0..self.rng.u8(2..4)).map(|_| self.fields(depth - 1)).collect()),
        }
    }

    fn fields(&mut self, depth: u8) -> Vec<Field> {
        let names = &["a", "b", "c"][..self.rng.usize(1..=3)];
        let field = |name: &&'static str| {
            let of = self.any_type(depth);
            let presence = match self.rng.u8(..4) {
                0 => Presence::Required,
                1 => Presence::Optional,
                _ => match self.seen(&of) {
                    // In a Rust type that may be an `Option<Option<T>>`, which only real types can test.
                    Value::Null if self.is_typed => Presence::Optional,
                    default => Presence::Default(default),
                },
            };
            Field { name, of, presence }
        };
        names.iter().map(field).collect()
    }

    fn schema(&mut self, of: &Type) -> Value {
        let mut schema = match of {
            Type::Integer => json!({"type": "integer"}),
            Type::Number => json!({"type": "number"}),
            Type::Text => json!({"type": "string"}),
            Type::Uuid => json!({"type": "string", "format": "uuid"}),
            Type::Time => json!({"type": "string", "format": "date-time"}),
            Type::Free => json!({}),
            Type::Nullable(inner) if self.is_typed || self.rng.bool() => {
                json!({"anyOf": [self.schema(inner), {"type": "null"}]})
            }
            Type::Nullable(inner) => {
                let mut schema = self.schema(inner);
                schema["nullable"] = true.into();
                schema
            }
            Type::List(item) => json!({"type": "array", "items": self.schema(item)}),
            Type::Map(entry) => json!({"type": "object", "additionalProperties": self.schema(entry)}),
            Type::Object(fields) => self.object_schema(fields),
            Type::Tagged(variants) => {
                let keyword = self.rng.choice(["anyOf", "oneOf"]).unwrap();
                let variant = |(tag, fields): (usize, &Vec<Field>)| {
                    let mut schema = self.object_schema(fields);
                    schema["properties"]["tag"] = json!({"const": tag, "default": tag});
                    if self.rng.bool() {
                        schema["required"].as_array_mut().unwrap().push("tag".into());
                    }
                    schema
                };
                json!({keyword: variants.iter().enumerate().map(variant).collect::<Value>()})
            }
        };
        if self.rng.u8(..4) == 0 {
            let name = format!("T{}", self.definitions.len());
            self.definitions.insert(name.clone(), schema);
            schema = json!({"$ref": format!("#/$defs/{name}")});
        }
        if self.rng.u8(..6) == 0 { json!({"allOf": [schema]}) } else { schema }
    }

    fn object_schema(&mut self, fields: &[Field]) -> Value {
        let required = fields.iter().filter(|field| matches!(field.presence, Presence::Required));
        let mut schema = json!({"type": "object", "required": required.map(|field| field.name).collect::<Value>()});
        for Field { name, of, presence } in fields {
            schema["properties"][name] = self.schema(of);
            if let Presence::Default(default) = presence {
                schema["properties"][name]["default"] = self.spelt(of, default, false);
            }
        }
        schema
    }

    /// A value as the function sees it.
    fn seen(&mut self, of: &Type) -> Value {
        match of {
            Type::Integer => self.pick(json!([0, 100, 9007199254740992u64, 9007199254740993u64])),
            Type::Number => self.pick(json!([0, 5, 0.5])),
            Type::Text => self.pick(json!(["", "5", UUID, UUID.to_uppercase()])),
            Type::Uuid => self.pick(json!([UUID, UUID.replace('e', "a")])),
            Type::Time => {
                self.pick(json!(["2026-03-01T10:00:00Z", "2026-03-01T12:00:00+02:00", "2026-03-01T12:00:00Z"]))
            }
            Type::Free => self.pick(json!([null, 5, "5", {}, {"a": null}, [], [null]])),
            Type::Nullable(_) if self.rng.u8(..3) == 0 => Value::Null,
            Type::Nullable(inner) => self.seen(inner),
            Type::List(item) => (0..self.rng.u8(..3)).map(|_| self.seen(item)).collect(),
            Type::Map(entry) => (0..self.rng.u8(..3)).map(|at| (format!("k{at}"), self.seen(entry))).collect(),
            Type::Object(fields) => self.seen_object(fields),
            Type::Tagged(variants) => {
                let tag = self.rng.usize(..variants.len());
                let mut object = self.seen_object(&variants[tag]);
                object["tag"] = tag.into();
                object
            }
        }
    }

    fn seen_object(&mut self, fields: &[Field]) -> Value {
        fields.iter().filter_map(|field| Some((field.name, self.seen_field(field)?))).collect()
    }

    fn seen_field(&mut self, field: &Field) -> Option<Value> {
        match &field.presence {
            Presence::Default(default) if self.rng.bool() => Some(default.clone()),
            Presence::Optional if self.rng.bool() => None,
            Presence::Optional => {
                Some(self.seen(&field.of)).filter(|seen| Some(seen) != self.hidden_default(&field.of).as_ref())
            }
            _ => Some(self.seen(&field.of)),
        }
    }

    /// What serde gives a field that is left out, where that is sure from the schema alone.
    fn hidden_default(&self, of: &Type) -> Option<Value> {
        match of {
            _ if !self.is_typed => None,
            Type::Nullable(_) | Type::Free => Some(Value::Null),
            _ => None,
        }
    }

    /// Draws one part of a value again, at any depth.
    fn redraw(&mut self, of: &Type, seen: &mut Value) {
        let fields = match (of, &mut *seen) {
            (_, Value::Null) => return *seen = self.seen(of),
            _ if self.rng.u8(..5) == 0 => return *seen = self.seen(of),
            (Type::Nullable(inner), _) if !matches!(**inner, Type::Free | Type::Nullable(_)) => {
                return self.redraw(inner, seen);
            }
            (Type::List(item), Value::Array(items)) if !items.is_empty() => return self.redraw(item, &mut items[0]),
            (Type::Map(entry), Value::Object(all)) if !all.is_empty() => return self.redraw(entry, &mut all["k0"]),
            (Type::Object(fields), _) => fields,
            (Type::Tagged(variants), seen) => &variants[seen["tag"].as_u64().unwrap() as usize],
            _ => return *seen = self.seen(of),
        };
        let (field, object) = (self.rng.choice(fields).unwrap(), seen.as_object_mut().unwrap());
        match object.remove(field.name) {
            Some(mut part) if !matches!(field.presence, Presence::Optional) => {
                self.redraw(&field.of, &mut part);
                object.insert(field.name.into(), part);
            }
            _ => object.extend(self.seen_field(field).map(|part| (field.name.into(), part))),
        }
    }

    /// One way to write what the function sees, which may need `repairs`.
    fn spelt(&mut self, of: &Type, seen: &Value, repairs: bool) -> Value {
        match (of, seen) {
            (_, Value::Null) => Value::Null,
            (Type::Nullable(inner), _) => self.spelt(inner, seen, repairs),
            (Type::Integer | Type::Number, _) if repairs && self.rng.u8(..8) == 0 => seen.to_string().into(),
            (_, Value::Number(small)) if small.as_f64() < Some(1e3) && self.rng.bool() => small.as_f64().into(),
            (Type::Uuid, Value::String(uuid)) if self.rng.bool() => uuid.to_uppercase().into(),
            (Type::Time, Value::String(time)) => {
                let (t, z) = (self.rng.choice(["T", "t"]).unwrap(), self.rng.choice(["Z", "z", "+00:00"]).unwrap());
                let fraction = self.rng.choice(["", ".0", ".000"]).unwrap();
                format!("{}{fraction}{}", time[..19].replace('T', t), time[19..].replace('Z', z)).into()
            }
            (Type::List(item), Value::Array(all)) => all.iter().map(|one| self.spelt(item, one, repairs)).collect(),
            (Type::Map(entry), Value::Object(all)) => {
                all.iter().map(|(key, one)| (key, self.spelt(entry, one, repairs))).collect()
            }
            (Type::Object(fields), _) => self.spelt_object(fields, seen, repairs),
            (Type::Tagged(variants), _) => {
                let mut object = self.spelt_object(&variants[seen["tag"].as_u64().unwrap() as usize], seen, repairs);
                object["tag"] = seen["tag"].clone();
                object
            }
            _ => seen.clone(),
        }
    }

    fn spelt_object(&mut self, fields: &[Field], seen: &Value, repairs: bool) -> Value {
        let spelt = |field: &Field| match (seen.get(field.name), &field.presence) {
            (Some(part), Presence::Default(default)) if part == default && self.rng.bool() => None,
            (Some(part), _) => Some((field.name, self.spelt(&field.of, part, repairs))),
            (None, _) => Some((field.name, self.hidden_default(&field.of)?)).filter(|_| self.rng.bool()),
        };
        fields.iter().filter_map(spelt).collect()
    }

    /// JSON with its keys in any order, and exponents here and there.
    fn text(&mut self, value: &Value) -> String {
        match value {
            Value::Object(all) => {
                let mut members: Vec<_> =
                    all.iter().map(|(key, part)| format!("{key:?}:{}", self.text(part))).collect();
                self.rng.shuffle(&mut members);
                format!("{{{}}}", members.join(","))
            }
            Value::Array(all) => format!("[{}]", all.iter().map(|item| self.text(item)).collect::<Vec<_>>().join(",")),
            Value::Number(float) if float.is_f64() && self.rng.bool() => format!("{:e}", float.as_f64().unwrap()),
            scalar => scalar.to_string(),
        }
    }

    fn call(&mut self, of: &Type, seen: &Value) -> String {
        let spelt = self.spelt(of, seen, true);
        self.text(&spelt)
    }
}

thread_local!(static SCHEMA: RefCell<Value> = const { RefCell::new(Value::Null) });

/// A Rust type whose schema is whatever was last drawn.
struct Drawn;

impl JsonSchema for Drawn {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Drawn".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        SCHEMA.with_borrow(Value::clone).try_into().unwrap()
    }
}

/// Whether `filled` has a value in each place where the function sees one, and in no other.
fn has_all_of(filled: &Value, seen: &Value) -> bool {
    match (filled, seen) {
        (Value::Object(filled), Value::Object(all)) => {
            filled.keys().all(|key| all.contains_key(key))
                && all.iter().all(|(key, part)| has_all_of(filled.get(key).unwrap_or(&Value::Null), part))
        }
        (Value::Array(filled), Value::Array(all)) => {
            filled.len() == all.len() && filled.iter().zip(all).all(|(filled, item)| has_all_of(filled, item))
        }
        _ => filled == seen || (filled.is_number() && filled.as_f64() == seen.as_f64()),
    }
}

fn try_schemas(is_typed: bool) {
    let (mut respelt, mut changed) = (0, 0);
    for seed in 0..300 {
        let mut draw = Draw { rng: Rng::with_seed(seed), is_typed, definitions: Map::new() };
        let fields = draw.fields(3);
        let mut schema = draw.object_schema(&fields);
        schema["$defs"] = draw.definitions.clone().into();
        SCHEMA.set(schema.clone());
        let definition = if is_typed { Definition::typed::<Drawn>("f", "") } else { Definition::new("f", "", schema) };
        let (tool, root) = (tool(definition), Type::Object(fields));
        for _ in 0..5 {
            let seen = draw.seen(&root);
            let first = draw.call(&root, &seen);
            let arguments = checked(&tool, &first);
            let its_key = CallKey::new("f", &arguments);
            assert_eq!(CallKey::new("f", &arguments.canonical()), its_key, "seed {seed}: {first}");
            assert!(has_all_of(arguments.with_defaults().as_value().unwrap(), &seen), "seed {seed}: {first} is {seen}");
            for _ in 0..3 {
                let again = draw.call(&root, &seen);
                assert_eq!(key(&tool, &again), its_key, "seed {seed}: {first} and {again}");
                assert_eq!(checked(&tool, &again).with_defaults(), arguments.with_defaults(), "seed {seed}: {again}");
                respelt += usize::from(checked(&tool, &again) != arguments);

                let mut other = seen.clone();
                draw.redraw(&root, &mut other);
                let text = draw.call(&root, &other);
                assert_eq!(key(&tool, &text) == its_key, other == seen, "seed {seed}: {first} and {text}");
                changed += usize::from(other != seen);
            }
        }
    }
    assert!(respelt > 1500 && changed > 1500, "only {respelt} calls were respelt, and {changed} changed");
}

#[test]
fn schemas_given_at_run_time() {
    try_schemas(false);
}

#[test]
fn schemas_of_rust_types() {
    try_schemas(true);
}
