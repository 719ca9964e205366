//! Turns a document's schemas into JSON Schema 2020-12 of a size that a model can use.
//!
//! References are replaced by their targets, as every provider's dialect would do anyway, so the size that is counted
//! is the size that a model reads. A cycle stays a `$ref`, as does what is too large to copy.
//! `nullable` is left for the library, which reads it.

mod detail;
mod discriminator;
mod keywords;
mod merge;
mod overlap;

use std::ptr;

use serde_json::{Map, Value, json};

pub(crate) use self::{
    detail::{Detail, Fault},
    keywords::Patterns,
};
use self::{discriminator::Discriminator, merge::merge};
use crate::{
    document::{Document, Version},
    text::{flag, list, prose, scalar},
};

pub(crate) type Object = Map<String, Value>;

/// How many schemas may be open at once, which bounds the stack and the depth of the result.
const MAX_NESTING: usize = 40;
const DESCRIPTION_BYTES: usize = 600;
const BRIEF_DESCRIPTION_BYTES: usize = 140;
const EXAMPLE_BYTES: usize = 100;

/// Converts the schemas of one function, which share their `$defs` and their limit.
pub(crate) struct Converter<'d, 'p> {
    document: &'d Document,
    patterns: &'p mut Patterns,
    detail: Detail,
    nesting: usize,
    /// The targets that are being converted, each with the place of its value.
    open: Vec<(&'d Value, Place)>,
    /// The targets that go into `$defs`, each with its name there.
    recurring: Vec<(&'d Value, String)>,
    /// How often something that the document asks for has been left out.
    omissions: usize,
    top_names: Vec<&'d str>,
}

/// Where in the arguments the value that a schema describes lies.
#[derive(Clone, Copy, Default, PartialEq)]
struct Place {
    /// How many properties lead to it.
    depth: usize,
    /// How many properties and items do.
    steps: usize,
}

impl Place {
    fn property(self) -> Self {
        Self { depth: self.depth + 1, ..self.item() }
    }

    fn item(self) -> Self {
        Self { steps: self.steps + 1, ..self }
    }
}

impl<'d, 'p> Converter<'d, 'p> {
    pub(crate) fn new(document: &'d Document, patterns: &'p mut Patterns, detail: Detail) -> Self {
        let (open, recurring, top_names) = Default::default();
        Self { document, patterns, detail, nesting: 0, open, recurring, omissions: 0, top_names }
    }

    /// The schema of an argument or a result. A `description` takes the place of the schema's own.
    pub(crate) fn convert(&mut self, schema: &'d Value, description: &Value) -> Result<Value, Fault> {
        self.top_names.clear();
        let mut converted = self.whole(schema, Place::default())?;
        if let Some(description) = self.description(description, Place::default()) {
            self.spend(description.len())?;
            converted["description"] = description.into();
        }
        Ok(converted)
    }

    /// The properties at the top of the schema that was converted last, with those that were left out.
    pub(crate) fn top_names(&self) -> &[&'d str] {
        &self.top_names
    }

    /// The `$defs` that the converted schemas use.
    pub(crate) fn into_definitions(mut self) -> Result<Object, Fault> {
        let mut definitions = Object::new();
        while let Some((target, name)) = self.recurring.get(definitions.len()).cloned() {
            let place = Place::default().property();
            self.open = vec![(target, place)];
            definitions.insert(name, self.whole(target, place)?);
        }
        Ok(definitions)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.detail.bytes = self.detail.bytes.checked_sub(bytes).ok_or(Fault::TooLarge)?;
        Ok(())
    }

    /// All that is asked of one value.
    fn whole(&mut self, schema: &'d Value, place: Place) -> Result<Value, Fault> {
        let mut whole = self.part(schema, place, false)?;
        drop_read_only(&mut whole);
        if !["type", "$ref", "anyOf", "oneOf", "allOf", "enum"].iter().any(|keyword| whole.contains_key(*keyword)) {
            let implied = [("properties", "object"), ("items", "array")];
            let kind = implied.into_iter().find(|(keyword, _)| whole.contains_key(*keyword));
            whole.extend(kind.map(|(_, kind)| ("type".to_owned(), kind.into())));
        }
        Ok(whole.into())
    }

    /// One schema of a value, which may be merged with others. It `is_inherited` as a part of an `allOf`.
    fn part(&mut self, schema: &'d Value, place: Place, is_inherited: bool) -> Result<Object, Fault> {
        if self.nesting == MAX_NESTING {
            return Err(Fault::TooLarge);
        }
        self.nesting += 1;
        let mut merged = Object::new();
        if let Some(reference) = schema["$ref"].as_str() {
            merged = self.referenced(reference, place, is_inherited)?;
        }
        // Before 3.1 nothing beside a `$ref` counts, though its authors mean their notes to.
        let has_more = !schema["$ref"].is_string() || self.document.version == Version::V3_1;
        if has_more {
            for part in list(&schema["allOf"]) {
                merge(&mut merged, self.part(part, place, true)?);
            }
        }
        let mut own = self.notes(schema, place);
        if has_more {
            keywords::copy_type(schema, &mut own);
        }
        if has_more && !self.detail.is_outline {
            keywords::copy_limits(schema, &mut own, self.patterns);
            self.omissions += usize::from(schema.get("pattern").is_some() && !own.contains_key("pattern"));
        }
        self.spend(2 + own.iter().map(|(keyword, value)| keyword.len() + 4 + size(value)).sum::<usize>())?;
        if has_more {
            self.add_properties(schema, place, &mut own)?;
            self.add_items(schema, place, &mut own)?;
            self.add_unions(schema, place, is_inherited, &mut own)?;
            self.add_conditions(schema, place, &mut own)?;
        }
        self.nesting -= 1;
        if merged.is_empty() {
            return Ok(own);
        }
        merge(&mut merged, own);
        Ok(merged)
    }

    fn referenced(&mut self, reference: &str, place: Place, is_inherited: bool) -> Result<Object, Fault> {
        let target = self.document.target(reference)?;
        // A subtype names its parent, which names its subtypes.
        if self.is_open_at(target, place) {
            return Ok(Object::new());
        }
        let is_open = self.open.iter().any(|(open, _)| ptr::eq(*open, target));
        let known = self.recurring.iter().position(|(known, _)| ptr::eq(*known, target));
        // What is cut at a depth ends there, unless it recurs through items alone.
        let is_cut = self.detail.cut_at != usize::MAX;
        if is_cut && self.open.iter().any(|(open, at)| ptr::eq(*open, target) && at.depth == place.depth) {
            self.omissions += 1;
            return Ok(Object::new());
        }
        let is_shared = known.is_some() || (self.detail.is_shared && target.get("properties").is_some());
        if !is_cut && (is_open || (is_shared && place.steps > 0 && !is_inherited && !self.is_in_place(place))) {
            // What is left out of it is not known yet.
            self.omissions += 1;
            let index = known.unwrap_or_else(|| self.add_recurring(target, reference));
            let pointer = format!("#/$defs/{}", self.recurring[index].1);
            self.spend(pointer.len() + 9)?;
            return Ok(Object::from_iter([("$ref".to_owned(), pointer.into())]));
        }
        self.open.push((target, place));
        let converted = self.part(target, place, is_inherited);
        self.open.pop();
        converted
    }

    fn is_open_at(&self, target: &Value, place: Place) -> bool {
        self.open.iter().any(|(open, at)| ptr::eq(*open, target) && *at == place)
    }

    /// Whether another target describes the same value. A `$ref` there could make a loop that enters no value.
    fn is_in_place(&self, place: Place) -> bool {
        self.open.last().is_some_and(|(_, at)| *at == place)
    }

    fn add_recurring(&mut self, target: &'d Value, reference: &str) -> usize {
        let last = reference.trim_end_matches('#').rsplit('/').next().unwrap_or_default();
        let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while name.is_empty() || self.recurring.iter().any(|(_, taken)| *taken == name) {
            name.push('_');
        }
        self.recurring.push((target, name));
        self.recurring.len() - 1
    }

    fn description(&self, text: &Value, place: Place) -> Option<String> {
        let most = if self.detail.is_brief { BRIEF_DESCRIPTION_BYTES } else { DESCRIPTION_BYTES };
        let is_wanted = !self.detail.is_outline && place.depth <= self.detail.described_to;
        text.as_str().filter(|_| is_wanted).map(|text| prose(text, most)).filter(|text| !text.is_empty())
    }

    fn notes(&self, schema: &Value, place: Place) -> Object {
        let mut notes = Object::new();
        if *schema == false {
            notes.insert("not".into(), json!({}));
        }
        if self.detail.is_outline {
            return notes;
        }
        if keywords::is_nullable(schema) {
            notes.insert("nullable".into(), true.into());
        }
        // Most titles are the name of a generated type. Those of constants say what a number means.
        let is_telling =
            |title: &&Value| schema.get("const").is_some() || title.as_str().is_some_and(|t| t.contains(' '));
        let title = schema.get("title").filter(is_telling).unwrap_or(&Value::Null);
        let description = self.description(&schema["description"], place).or_else(|| self.description(title, place));
        notes.extend(description.map(|text| ("description".to_owned(), text.into())));
        let example = schema.get("example").or_else(|| schema["examples"].get(0));
        let is_small = |example: &&Value| {
            list(example).len() <= 4
                && list(example).iter().all(|it| scalar(it).is_some())
                && size(example) <= EXAMPLE_BYTES
        };
        if let Some(example) = example.filter(|_| !self.detail.is_brief).filter(is_small) {
            notes.insert("examples".into(), json!([example]));
        }
        notes
    }

    fn add_properties(&mut self, schema: &'d Value, place: Place, to: &mut Object) -> Result<(), Fault> {
        let keywords = ["properties", "required", "additionalProperties", "patternProperties", "propertyNames"];
        if keywords.iter().all(|keyword| schema[keyword].is_null()) {
            return Ok(());
        }
        if place.depth >= self.detail.cut_at {
            self.omissions += 1;
            return Ok(());
        }
        let (mut properties, mut required) = (Object::new(), list(&schema["required"]).to_vec());
        required.retain(|name| !name.is_boolean());
        for (name, property) in self.document.entries(schema, "properties")? {
            self.spend(name.len() + 4)?;
            self.top_names.extend((place.steps == 0).then_some(name.as_str()));
            if !self.detail.is_outline && self.is_read_only(property, 3) {
                self.omissions += 1;
                properties.insert(name.clone(), json!({"readOnly": true}));
                continue;
            }
            required.extend((property["required"] == true).then(|| name.as_str().into()));
            properties.insert(name.clone(), self.whole(property, place.property())?);
        }
        if schema["properties"].is_object() {
            to.insert("properties".into(), properties.into());
        }
        if !required.is_empty() && !self.detail.is_outline {
            let required = keywords::names(&required.into());
            self.spend(size(&required) + 12)?;
            to.insert("required".into(), required);
        }
        self.add_other_properties(schema, place, to)
    }

    fn add_other_properties(&mut self, schema: &'d Value, place: Place, to: &mut Object) -> Result<(), Fault> {
        let mut by_pattern = Object::new();
        for (pattern, property) in self.document.entries(schema, "patternProperties")? {
            if !self.patterns.compiles(pattern, true) {
                self.omissions += 1;
                return Ok(());
            }
            by_pattern.insert(pattern.clone(), self.whole(property, place.property())?);
        }
        if !by_pattern.is_empty() {
            to.insert("patternProperties".into(), by_pattern.into());
        }
        for keyword in ["additionalProperties", "propertyNames"] {
            let converted = match (&schema[keyword], flag(&schema[keyword])) {
                (_, Some(allowed)) if allowed || !self.detail.is_outline => allowed.into(),
                (others @ Value::Object(_), _) => self.whole(others, place.property())?,
                _ => continue,
            };
            self.spend(keyword.len() + 8)?;
            to.insert(keyword.into(), converted);
        }
        Ok(())
    }

    fn is_read_only(&self, property: &Value, hops: usize) -> bool {
        let target = property["$ref"].as_str().and_then(|reference| self.document.target(reference).ok());
        let mut parts = list(&property["allOf"]).iter().take(4).chain(target);
        flag(&property["readOnly"]).unwrap_or_else(|| hops > 0 && parts.any(|part| self.is_read_only(part, hops - 1)))
    }

    fn add_items(&mut self, schema: &'d Value, place: Place, to: &mut Object) -> Result<(), Fault> {
        let (first, rest) = match &schema["items"] {
            // A list of one is a slip for the schema of all items.
            Value::Array(tuple) if tuple.len() == 1 => (&[][..], &tuple[0]),
            Value::Array(tuple) => (&tuple[..], &schema["additionalItems"]),
            rest => (list(&schema["prefixItems"]), rest),
        };
        if !first.is_empty() {
            let first: Result<_, _> = first.iter().map(|item| self.whole(item, place.item())).collect();
            to.insert("prefixItems".into(), first?);
        }
        if !rest.is_null() {
            self.spend(9)?;
            to.insert("items".into(), self.whole(rest, place.item())?);
        }
        if keywords::has_enum_of_items(schema) && !self.detail.is_outline {
            self.spend(size(&schema["enum"]))?;
            let items = to.entry("items").or_insert(json!({}));
            items["enum"] = keywords::members(&schema["enum"], &items["type"]);
        }
        Ok(())
    }

    fn add_unions(
        &mut self,
        schema: &'d Value,
        place: Place,
        is_inherited: bool,
        to: &mut Object,
    ) -> Result<(), Fault> {
        let discriminator = Discriminator::of(schema, self.document);
        let mut unions: Vec<(&str, Vec<_>)> = Vec::new();
        for keyword in ["anyOf", "oneOf"].into_iter().filter(|keyword| !list(&schema[keyword]).is_empty()) {
            unions.push((keyword, list(&schema[keyword]).iter().map(|it| (Some(it), it["$ref"].as_str())).collect()));
        }
        // A parent that lists no subtypes stands for those that its mapping names.
        if let Some(discriminator) = discriminator.as_ref().filter(|_| unions.is_empty() && !is_inherited) {
            unions.push(("anyOf", discriminator.references().map(|reference| (None, Some(reference))).collect()));
        }
        for (keyword, listed) in unions {
            let mut targets = listed.iter().filter_map(|(_, reference)| self.document.target((*reference)?).ok());
            // This is being converted as the parent of one of its own branches.
            if listed.is_empty() || (is_inherited && targets.any(|target| self.is_open_at(target, place))) {
                continue;
            }
            let (omissions, mut branches) = (self.omissions, Vec::new());
            for (branch, reference) in listed {
                let mut branch = match branch {
                    Some(branch) => self.part(branch, place, false)?,
                    None => self.referenced(reference.unwrap_or_default(), place, false)?,
                };
                if let (Some(discriminator), Some(reference)) = (&discriminator, reference)
                    && !self.detail.is_outline
                    && place.depth < self.detail.cut_at
                {
                    discriminator.tag(&mut branch, reference);
                }
                drop_read_only(&mut branch);
                let branch = Value::from(branch);
                branches.extend((!branches.contains(&branch)).then_some(branch));
            }
            // Branches that have lost what told them apart may both hold.
            let is_exact = omissions == self.omissions
                && discriminator.is_none()
                && !self.detail.is_outline
                && !(keyword == "oneOf" && overlap::has_unusable_branch(&branches));
            let keyword = if is_exact { keyword } else { "anyOf" };
            if is_exact || !branches.contains(&json!({})) {
                merge(to, Object::from_iter([(keyword.to_owned(), branches.into())]));
            }
        }
        Ok(())
    }

    /// A condition that has lost a part would refuse what the document allows, so it goes whole.
    fn add_conditions(&mut self, schema: &'d Value, place: Place, to: &mut Object) -> Result<(), Fault> {
        if self.detail.is_outline {
            return Ok(());
        }
        for group in [&["not"][..], &["if", "then", "else"], &["contains"]] {
            let (omissions, mut converted) = (self.omissions, Object::new());
            for keyword in group.iter().filter(|keyword| schema[keyword].is_object()) {
                let place = if *keyword == "contains" { place.item() } else { place };
                converted.insert((*keyword).into(), self.part(&schema[keyword], place, true)?.into());
            }
            if omissions == self.omissions {
                to.extend(converted);
            }
        }
        Ok(())
    }
}

/// Takes out the properties that only a response has. This waits for the merge, as another part may require one.
fn drop_read_only(schema: &mut Object) {
    let properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let names: Vec<_> = properties.filter(|(_, it)| it["readOnly"] == true).map(|(name, _)| name.clone()).collect();
    drop_properties(schema, &|name| names.iter().any(|dropped| dropped == name));
}

/// Takes properties out of an object's schema, and out of its branches.
pub(crate) fn drop_properties(schema: &mut Object, is_dropped: &dyn Fn(&str) -> bool) {
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.retain(|name, _| !is_dropped(name)),
            ("required", Value::Array(names)) => {
                names.retain(|name| !scalar(name).is_some_and(|name| is_dropped(&name)))
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => {
                branches.iter_mut().filter_map(Value::as_object_mut).for_each(|it| drop_properties(it, is_dropped));
            }
            _ => {}
        }
    }
}

/// About how many bytes a value has as JSON.
pub(crate) fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 2 + items.iter().map(|item| size(item) + 1).sum::<usize>(),
        Value::Object(members) => 2 + members.iter().map(|(key, member)| key.len() + 4 + size(member)).sum::<usize>(),
        _ => 4,
    }
}
