//! Reads the files that a document's references name.
//!
//! Each reference is rewritten to name its file from the document's folder, so that it means the same wherever it stands.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::parse::{MAX_BYTES, parse, too_large};

/// Aliases let a small file hold many values, so the bytes of all files are not limit enough.
const MAX_VALUES: usize = 8_000_000;

/// A file that cannot be read spoils only the operations that need it.
pub(super) type Files = HashMap<String, Result<Value, String>>;

pub(super) fn read(path: &Path, most: usize) -> Result<Vec<u8>, String> {
    if path.metadata().is_ok_and(|file| file.len() > most as u64) {
        return Err(too_large());
    }
    // A pipe has no size to go by.
    let mut bytes = Vec::new();
    let reading = File::open(path).and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes));
    if reading.map_err(|error| error.to_string())? > most { Err(too_large()) } else { Ok(bytes) }
}

/// The files that `root`, which has `size` bytes and lies at `path`, leads to, and the path of each.
pub(super) fn load(root: &mut Value, size: usize, path: &Path) -> (Files, Vec<PathBuf>) {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let root_name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut links = Links { root_name: &root_name, named: Vec::new(), values: 0 };
    links.rewrite(root, "");
    let (mut files, mut paths, mut bytes_left) = (Files::new(), vec![path.to_owned()], MAX_BYTES - size);
    while let Some(name) = links.named.pop() {
        if files.contains_key(&name) {
            continue;
        }
        paths.push(folder.join(&name));
        let file = within(folder, &name).and_then(|path| {
            if links.values > MAX_VALUES {
                return Err(format!("the document's files have more than {MAX_VALUES} values"));
            }
            let bytes = read(&path, bytes_left)?;
            bytes_left -= bytes.len();
            let mut value = parse(&bytes)?;
            links.rewrite(&mut value, &name);
            Ok(value)
        });
        files.insert(name, file);
    }
    (files, paths)
}

fn within(folder: &Path, name: &str) -> Result<PathBuf, String> {
    let real = |path: &Path| path.canonicalize().map_err(|error| error.to_string());
    let path = real(&folder.join(name))?;
    match (path.starts_with(real(folder)?), path.is_file()) {
        (false, _) => Err("it is a link that leads out of the document's folder".into()),
        (true, false) => Err("it is not a file".into()),
        (true, true) => Ok(path),
    }
}

struct Links<'a> {
    root_name: &'a str,
    named: Vec<String>,
    values: usize,
}

impl Links<'_> {
    fn rewrite(&mut self, value: &mut Value, file: &str) {
        self.values += 1;
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.rewrite(item, file)),
            Value::Object(members) => {
                for (key, member) in members {
                    match (key.as_str(), member) {
                        ("$ref", Value::String(reference)) => self.rewrite_one(reference, file),
                        ("discriminator", member) if member["mapping"].is_object() => {
                            self.rewrite_mapping(member, file)
                        }
                        (_, member) => self.rewrite(member, file),
                    }
                }
            }
            _ => {}
        }
    }

    fn rewrite_mapping(&mut self, discriminator: &mut Value, file: &str) {
        for target in discriminator["mapping"].as_object_mut().into_iter().flat_map(|mapping| mapping.values_mut()) {
            if let Value::String(reference) = target {
                self.rewrite_one(reference, file);
            }
        }
    }

    fn rewrite_one(&mut self, reference: &mut String, file: &str) {
        let (path, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        // A bare word is the name of a schema.
        if (path.is_empty() && file.is_empty()) || !reference.contains(['#', '.', '/']) {
            return;
        }
        let Some(mut name) = (if path.is_empty() { Some(file.to_owned()) } else { beside(file, path) }) else { return };
        if name == self.root_name {
            name.clear();
        } else if !path.is_empty() {
            self.named.push(name.clone());
        }
        *reference = format!("{name}#{fragment}");
    }
}

/// The name of what `path` leads to from `file`, unless that is outside the folder or is an address.
fn beside(file: &str, path: &str) -> Option<String> {
    let path = percent_decode_str(path).decode_utf8_lossy();
    if path.starts_with(['/', '\\']) || path.contains([':', '#']) {
        return None;
    }
    let mut segments: Vec<_> = file.split('/').collect();
    segments.pop();
    for segment in path.split(['/', '\\']) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()?),
            name => segments.push(name),
        }
    }
    Some(segments.join("/")).filter(|name| !name.is_empty())
}
