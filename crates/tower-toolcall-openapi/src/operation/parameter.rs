//! A parameter, in any version of the format.

use serde_json::Value;

use crate::{
    document::Document,
    text::{flag, list, scalar},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Location {
    Path,
    Query,
    Header,
    Cookie,
    /// Swagger's `body`.
    Body,
    /// Swagger's `formData`.
    Form,
}

impl Location {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let all = [Self::Path, Self::Query, Self::Header, Self::Cookie, Self::Body, Self::Form];
        all.into_iter().find(|location| location.as_str().eq_ignore_ascii_case(text))
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Cookie => "cookie",
            Self::Body => "body",
            Self::Form => "formData",
        }
    }

    /// Whether two names in this location are one.
    pub(crate) fn is_same(self, this: &str, that: &str) -> bool {
        this == that || (self == Self::Header && this.eq_ignore_ascii_case(that))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Style {
    /// `simple`, `form` and the delimited ones, which differ in where they stand and in this separator.
    Joined(char),
    Label,
    Matrix,
    DeepObject,
    Json,
}

/// How a value is written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub(crate) style: Style,
    pub(crate) explode: bool,
    pub(crate) allows_reserved: bool,
}

impl Format {
    /// Of a parameter, or of an entry in a body's `encoding`.
    pub(super) fn of(declared: &Value, location: Location) -> Self {
        let is_form = matches!(location, Location::Query | Location::Cookie | Location::Form);
        // Swagger has the type beside the name, and joins a list with commas unless it is told otherwise.
        let is_swagger = declared.get("schema").is_none() && declared["type"] == "array";
        let written = declared["style"].as_str().or(declared["collectionFormat"].as_str());
        let (style, explode) = match written.or(is_swagger.then_some("csv")) {
            Some("label") if !is_form => (Style::Label, false),
            Some("matrix") if !is_form => (Style::Matrix, false),
            Some("deepObject") if is_form => (Style::DeepObject, true),
            Some("spaceDelimited" | "ssv") => (Style::Joined(' '), false),
            Some("pipeDelimited" | "pipes") => (Style::Joined('|'), false),
            Some("tsv") => (Style::Joined('\t'), false),
            Some("simple" | "csv") => (Style::Joined(','), false),
            _ => (Style::Joined(','), is_form),
        };
        let allows_reserved = is_form && flag(&declared["allowReserved"]) == Some(true);
        Self { style, explode: flag(&declared["explode"]).unwrap_or(explode), allows_reserved }
    }
}

/// A parameter as the document has it.
#[derive(Clone)]
pub(super) struct Declared<'d> {
    pub(super) name: String,
    pub(super) location: Location,
    pub(super) is_required: bool,
    pub(super) format: Format,
    pub(super) schema: &'d Value,
    pub(super) description: &'d Value,
}

impl<'d> Declared<'d> {
    /// Those of an operation and of its path item. The operation's own replace the item's.
    pub(super) fn all(document: &'d Document, owners: [&'d Value; 2]) -> Result<Vec<Self>, String> {
        let mut all: Vec<Self> = Vec::new();
        for owner in owners.into_iter().rev() {
            for written in list(document.get(owner, "parameters")?).iter().filter(|written| !written.is_null()) {
                let new = Self::new(document, written)?;
                let is_same = |old: &&mut Self| {
                    old.location == new.location
                        && (new.location == Location::Body || new.location.is_same(&old.name, &new.name))
                };
                match all.iter_mut().find(is_same) {
                    Some(old) => *old = new,
                    None => all.push(new),
                }
            }
        }
        Ok(all)
    }

    /// Whether each property of an object is sent as a parameter of its own.
    pub(super) fn is_spread(&self) -> bool {
        matches!(self.location, Location::Query | Location::Cookie)
            && matches!(self.format, Format { style: Style::Joined(_), explode: true, .. })
    }

    fn new(document: &'d Document, written: &'d Value) -> Result<Self, String> {
        let declared = document.follow(written)?;
        let location = declared["in"].as_str().and_then(Location::parse);
        let name = scalar(&declared["name"]).or((location == Some(Location::Body)).then_some("body".into()));
        let name = name.filter(|name| !name.is_empty()).ok_or("a parameter has no name")?.into_owned();
        let location = location.ok_or_else(|| format!("the parameter {name:?} has no usable `in`"))?;
        let mut format = Format::of(declared, location);
        let schema = match document.entries(declared, "content")?.next() {
            Some((media_type, content)) => {
                format.style = if media_type.contains("json") { Style::Json } else { format.style };
                &document.follow(content)?["schema"]
            }
            None => declared.get("schema").unwrap_or(declared),
        };
        let is_required = location == Location::Path || flag(&declared["required"]) == Some(true);
        let description = written.get("description").unwrap_or(&declared["description"]);
        Ok(Self { name, location, is_required, format, schema, description })
    }
}

/// A parameter that the model gives.
#[derive(Debug)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    pub(crate) argument: String,
    pub(crate) location: Location,
    pub(crate) format: Format,
    pub(crate) is_required: bool,
    pub(crate) allows_slash: bool,
}
