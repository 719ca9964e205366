//! A parsed document, and where its references lead.

mod files;
mod parse;
mod yaml;

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use self::files::Files;
pub(crate) use self::parse::MAX_BYTES;
use crate::text::scalar;

/// How many references may be followed to find one thing.
const MAX_HOPS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Version {
    Swagger,
    V3_0,
    V3_1,
}

pub(crate) struct Document {
    pub(crate) root: Value,
    pub(crate) version: Version,
    pub(crate) paths: Vec<PathBuf>,
    files: Files,
}

impl Document {
    pub(crate) fn from_path(path: &Path) -> Result<Self, String> {
        let bytes = files::read(path, MAX_BYTES)?;
        let mut document = Self::from_bytes(&bytes)?;
        (document.files, document.paths) = files::load(&mut document.root, bytes.len(), path);
        Ok(document)
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let root = parse::parse(bytes)?;
        let Some(declared) = scalar(&root["openapi"]).or_else(|| scalar(&root["swagger"])) else {
            return Err("it is not an OpenAPI document, as it has no `openapi` or `swagger` version".into());
        };
        let version = match declared.trim().split('.').collect::<Vec<_>>()[..] {
            ["2", ..] => Version::Swagger,
            ["3"] | ["3", "0", ..] => Version::V3_0,
            ["3", ..] => Version::V3_1,
            _ => return Err(format!("its version is {declared:?}; OpenAPI 3 and Swagger 2.0 are read")),
        };
        Ok(Self { root, version, paths: Vec::new(), files: Files::new() })
    }

    /// What `value` stands for: itself, or the end of its chain of references.
    pub(crate) fn follow<'a>(&'a self, value: &'a Value) -> Result<&'a Value, String> {
        self.follow_within(value, &mut { MAX_HOPS })
    }

    /// A member of an object, followed. It is `Null` if it is not there.
    pub(crate) fn get<'a>(&'a self, object: &'a Value, key: &str) -> Result<&'a Value, String> {
        self.follow(&object[key])
    }

    /// The entries of the map that is a member of an object.
    pub(crate) fn entries<'a>(
        &'a self,
        object: &'a Value,
        key: &str,
    ) -> Result<impl Iterator<Item = (&'a String, &'a Value)> + use<'a>, String> {
        Ok(self.get(object, key)?.as_object().into_iter().flatten())
    }

    /// What one reference points at, which may be another.
    pub(crate) fn target(&self, reference: &str) -> Result<&Value, String> {
        self.target_within(reference, &mut { MAX_HOPS })
    }

    fn follow_within<'a>(&'a self, mut value: &'a Value, hops: &mut usize) -> Result<&'a Value, String> {
        while let Some(reference) = value["$ref"].as_str() {
            value = self.target_within(reference, hops)?;
        }
        Ok(value)
    }

    fn target_within(&self, reference: &str, hops: &mut usize) -> Result<&Value, String> {
        let fault = |why: &str| format!("the `$ref` {:?} {why}", reference.trim_end_matches('#'));
        *hops = hops.checked_sub(1).ok_or_else(|| fault("leads round in a circle"))?;
        let (name, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let file = match self.files.get(name) {
            _ if name.is_empty() => &self.root,
            Some(Ok(file)) => file,
            unread => {
                return self.schema_named(name, hops).filter(|_| fragment.is_empty()).ok_or_else(|| match unread {
                    Some(Err(reason)) => fault(&format!("names a file that cannot be used: {reason}")),
                    _ => fault("is not followed, as only files in or under the document's folder are read"),
                });
            }
        };
        let pointer = percent_decode_str(fragment).decode_utf8_lossy();
        let mut keys = pointer.split('/').filter(|key| !key.is_empty());
        let found = keys.try_fold(file, |at, key| self.step(at, &key.replace("~1", "/").replace("~0", "~"), hops));
        // A document that was converted from one version to another may still point where its schemas were.
        let moved = ["/definitions/", "/components/schemas/"].iter().find_map(|home| pointer.strip_prefix(home));
        found.or_else(|| self.schema_named(moved.unwrap_or(&pointer), hops)).ok_or_else(|| fault("points at nothing"))
    }

    fn step<'a>(&'a self, at: &'a Value, key: &str, hops: &mut usize) -> Option<&'a Value> {
        let member = |at: &'a Value| at.get(key).or_else(|| at.get(key.parse::<usize>().ok()?));
        member(at).or_else(|| member(self.follow_within(at, hops).ok()?))
    }

    /// One of the document's own schemas, by its name, `$anchor` or `$id`.
    fn schema_named(&self, name: &str, hops: &mut usize) -> Option<&Value> {
        let schemas = self.root.pointer("/components/schemas").or_else(|| self.root.get("definitions"))?;
        let schemas = self.follow_within(schemas, hops).ok()?.as_object()?;
        schemas.get(name).or_else(|| schemas.values().find(|schema| schema["$anchor"] == name || schema["$id"] == name))
    }
}
