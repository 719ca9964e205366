//! Reads TOML, and says where in it a fault is. No message quotes a line, as any line may hold a secret.

use std::{collections::HashMap, fmt::Display, ops::Range, path::Path};

use anyhow::{Context, anyhow, bail};
use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use super::{spelling::did_you_mean, variables};
use crate::secrets;

/// The keys that take a list. serde would read a list anywhere else as a table's values in order.
const LISTS: [&str; 7] = ["allow", "allow_slash", "command", "hide", "match", "policy", "when"];

/// A file that has been read.
#[derive(Default)]
pub struct Document {
    name: String,
    text: String,
    /// Where each key is, by a path such as `policy.0.retry.attempts`.
    places: HashMap<String, usize>,
    /// The values that variables were filled into, with their keys.
    expanded: Vec<(Range<usize>, String)>,
    /// The credentials that came from variables, each with the path of its key.
    credentials: Vec<(Vec<String>, String)>,
    /// A list under a key that takes none. It is reported last, since the fault is more often the key.
    stray_list: Option<String>,
}

impl Document {
    pub fn read<T: DeserializeOwned>(path: &Path, is_wanted: impl Fn(&str) -> bool) -> anyhow::Result<(T, Self)> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
        let Some(text) = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) else {
            bail!("{name} is not UTF-8, as TOML must be. Save it with that encoding.")
        };
        let mut document = Self { name, text: text.clone(), ..Self::default() };
        let mut root = DeTable::parse(&text).map_err(|error| document.explain_syntax(&error))?;
        *root.get_mut() =
            std::mem::take(root.get_mut()).into_iter().filter(|(key, _)| is_wanted(key.get_ref())).collect();
        document.visit_table(root.get_mut(), &mut Vec::new())?;
        let settings = T::deserialize(Deserializer::from(root)).map_err(|error| document.explain(&error))?;
        match document.stray_list.take() {
            Some(fault) => bail!(fault),
            None => Ok((settings, document)),
        }
    }

    /// `problem`, after the place of the key at `path`, or else of the nearest table around it.
    pub fn at(&self, path: &str, problem: impl Display) -> String {
        let mut around = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        self.at_offset(around.find_map(|path| self.places.get(path).copied()), problem)
    }

    /// The credentials that variables brought into the table at `table`.
    pub fn credentials_in(&self, table: &[&str]) -> Vec<String> {
        let is_within = |path: &[String]| path.get(..table.len()).is_some_and(|start| start == table);
        self.credentials.iter().filter(|(path, _)| is_within(path)).map(|(_, found)| found.clone()).collect()
    }

    fn at_offset(&self, offset: Option<usize>, problem: impl Display) -> String {
        match offset.and_then(|offset| self.text.get(..offset)) {
            Some(before) => {
                let column = before.chars().rev().take_while(|c| !matches!(c, '\n' | '\u{feff}')).count() + 1;
                format!("{}:{}:{column}: {problem}", self.name, before.matches('\n').count() + 1)
            }
            None if self.name.is_empty() => problem.to_string(),
            None => format!("{}: {problem}", self.name),
        }
    }

    fn visit_table(&mut self, table: &mut DeTable<'_>, path: &mut Vec<String>) -> anyhow::Result<()> {
        for (key, value) in table.iter_mut() {
            path.push(key.get_ref().to_string());
            self.places.insert(path.join("."), key.span().start);
            self.visit(value, path, key.get_ref())?;
            path.pop();
        }
        Ok(())
    }

    fn visit(&mut self, value: &mut Spanned<DeValue<'_>>, path: &mut Vec<String>, key: &str) -> anyhow::Result<()> {
        let span = value.span();
        match value.get_mut() {
            DeValue::Table(_) if *path == ["policy"] => {
                bail!(self.at("policy", "each policy begins with [[policy]], in two pairs of brackets."))
            }
            DeValue::Table(table) => self.visit_table(table, path)?,
            DeValue::Array(items) => {
                let is_free_form =
                    matches!(&path[..], [_, _, table, value, ..] if table == "fallback" && value == "value");
                if !is_free_form && !path.last().is_some_and(|last| LISTS.contains(&&**last)) {
                    self.stray_list = Some(self.at_offset(Some(span.start), format!("`{key}` does not take a list.")));
                }
                for (index, item) in items.iter_mut().enumerate() {
                    path.push(index.to_string());
                    self.places.insert(path.join("."), item.span().start);
                    self.visit(item, path, key)?;
                    path.pop();
                }
            }
            DeValue::String(text) if text.contains("${") => {
                // The address is printed at start-up, for clients to use.
                let is_secret = *path != ["listen"];
                let expanded = variables::expand(text, |name, value| {
                    if is_secret {
                        secrets::add(value);
                        secrets::add_in_urls(value);
                        self.credentials
                            .extend(secrets::credentials(name, value).into_iter().map(|it| (path.clone(), it)));
                    }
                });
                *text = expanded.map_err(|problem| anyhow!(self.at_offset(Some(span.start), problem)))?.into();
                self.expanded.push((span, key.to_owned()));
            }
            _ => {}
        }
        Ok(())
    }

    /// What comes with text that was copied from a page is hard to see, so it is named.
    fn explain_syntax(&self, error: &toml::de::Error) -> anyhow::Error {
        let offset = error.span().map(|span| span.start);
        let (before, after) = self.text.split_at_checked(offset.unwrap_or(0)).unwrap_or_default();
        let line = [before.rsplit('\n').next(), after.lines().next()].map(Option::unwrap_or_default).concat();
        let is_unseen = |c: char| (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{200b}'..='\u{200d}');
        let advice = if line.trim_start_matches('\u{feff}').starts_with("```") {
            ". Take out the Markdown fence."
        } else if line.contains(is_unseen) {
            ". The line has a no-break or zero-width space: type it again."
        } else if line.contains(['“', '”', '‘', '’']) {
            ". The line has curly quotes: type straight ones."
        } else if line.contains('\\') {
            ". A backslash in double quotes begins an escape: put a Windows path in single quotes."
        } else {
            ""
        };
        anyhow!(self.at_offset(offset, format_args!("{}{advice}", error.message())))
    }

    fn explain(&self, error: &toml::de::Error) -> anyhow::Error {
        let offset = error.span().map(|span| span.start);
        let expanded = self.expanded.iter().find(|(span, _)| Some(span.start) == offset);
        let problem = match (reword(error.message()), expanded) {
            // Other messages may quote a part of the value, which nothing would recognise as a secret.
            (_, Some((_, key))) if !error.message().starts_with("invalid type") => {
                format!("`{key}` is not valid once its variables are filled in.")
            }
            (problem, _) => problem,
        };
        anyhow!(self.at_offset(offset, problem))
    }
}

/// Puts serde's messages in the file's terms, with the nearest spelling and without the value.
fn reword(message: &str) -> String {
    let quoted = Vec::from_iter(message.split('`').skip(1).step_by(2));
    let choice = |what: &str| {
        let (given, known) = (quoted[0], &quoted[1..]);
        format!(
            "unknown {what} `{given}`.{} The {what}s here are {}.",
            did_you_mean(given, known.to_vec()),
            known.join(", ")
        )
    };
    if message.starts_with("unknown field `") {
        choice("key")
    } else if message.starts_with("unknown variant `") {
        choice("value")
    } else if let Some(key) = message.strip_prefix("missing field ") {
        format!("this table needs the key {key}.")
    } else if let Some((given, expected)) =
        message.strip_prefix("invalid type: ").and_then(|m| m.rsplit_once(", expected "))
    {
        let kind = given.split(['"', '`']).next().unwrap_or_default().trim();
        let in_toml = |words: &str| words.replace("sequence", "list").replace("map", "table");
        format!("expected {}, found {}.", in_toml(expected), in_toml(kind))
    } else {
        message.to_owned()
    }
}
