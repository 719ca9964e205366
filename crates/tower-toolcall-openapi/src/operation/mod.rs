//! Finds a document's operations, and works out each one's definition and how its requests are made.

pub(crate) mod body;
mod endpoint;
mod hideable;
pub(crate) mod names;
pub(crate) mod parameter;
mod result;
pub(crate) mod template;

use http::Method;
use serde_json::Value;
use tower_toolcall::Effect;

use self::template::Template;
pub(crate) use self::{
    endpoint::{Endpoint, Reader, api_keys},
    hideable::Hideable,
};
use crate::{document::Document, text::scalar};

const METHODS: [Method; 8] = [
    Method::GET,
    Method::PUT,
    Method::POST,
    Method::DELETE,
    Method::OPTIONS,
    Method::HEAD,
    Method::PATCH,
    Method::TRACE,
];

/// One operation of a document. [`OpenApi::customize`](crate::OpenApi::customize) may change it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    name: String,
    method: Method,
    path: String,
    effect: Effect,
    with_slashes: Vec<String>,
}

impl Operation {
    /// Returns the name of the operation's function, with the namespace.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the HTTP method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// Returns the path as the document has it, such as `/orders/{id}`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Returns the function's effect. By default GET and HEAD read, PUT and DELETE are idempotent, and the rest write.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// Corrects the effect, for a GET that writes or a POST that only searches.
    pub fn set_effect(&mut self, effect: Effect) {
        self.effect = effect;
    }

    /// Lets the path parameter of this name span several segments, as a file's path does. A `.`, a `..` or an empty
    /// segment is still refused.
    ///
    /// Returns whether the path has such a parameter.
    pub fn allow_slash(&mut self, parameter: &str) -> bool {
        let is_named = |name: &str| name == parameter || parameter.strip_suffix("_path") == Some(name);
        let template = Template::new(&self.path, is_named);
        let name =
            template.ok().and_then(|template| template.placeholders().find(|it| is_named(it)).map(str::to_owned));
        name.map(|name| self.with_slashes.push(name)).is_some()
    }
}

/// An operation's object and its path item, or why they cannot be reached.
pub(crate) type Owners<'d> = Result<[&'d Value; 2], String>;

pub(crate) fn operations<'d>(
    document: &'d Document,
    namespace: Option<&str>,
) -> Result<Vec<(Operation, Owners<'d>)>, String> {
    let mut found = Vec::new();
    // Azure lists apart the operations that differ only in their query.
    let paths = document.entries(&document.root, "paths")?.chain(document.entries(&document.root, "x-ms-paths")?);
    for (path, written) in paths.filter(|(path, _)| !path.starts_with("x-")) {
        let item = match document.follow(written) {
            Ok(item) => item,
            // Its methods are unknown, so one entry stands for them all.
            Err(reason) => {
                found.push((Method::GET, path, Err(reason)));
                continue;
            }
        };
        let shared = if written.get("parameters").is_some() { written } else { item };
        for method in METHODS {
            let mut members = [written, item].into_iter().filter_map(Value::as_object).flatten();
            if let Some((_, operation)) = members.find(|(key, _)| key.eq_ignore_ascii_case(method.as_str())) {
                let operation = document.follow(operation).and_then(|operation| match operation {
                    Value::Object(_) => Ok([operation, shared]),
                    _ => Err("it is not an object".to_owned()),
                });
                found.push((method, path, operation));
            }
        }
    }
    let id = |owners: &Owners<'_>| {
        let id = scalar(&owners.as_ref().ok()?[0]["operationId"])?;
        // Of an id in another script, nothing but `_` would be left.
        id.contains(|c: char| c.is_ascii_alphanumeric()).then(|| id.trim().to_owned())
    };
    let written: Vec<_> = found.iter().map(|(method, path, owners)| (id(owners), method, path.as_str())).collect();
    let names = names::of_functions(&written, namespace);
    let named = found.into_iter().zip(names).map(|((method, path, owners), name)| {
        let effect = match method {
            Method::GET | Method::HEAD => Effect::ReadOnly,
            Method::PUT | Method::DELETE => Effect::Idempotent,
            _ => Effect::Writes,
        };
        (Operation { name, method, path: path.clone(), effect, with_slashes: Vec::new() }, owners)
    });
    Ok(named.collect())
}
