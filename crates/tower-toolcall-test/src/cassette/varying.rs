//! Stands in for what differs from run to run, and for what nobody can read.

use serde_json::Value;
use tower_toolcall::__private::short_digest;

use super::pieces;

/// How the library writes an id of its own: the words before it, its prefix, and how many hex digits follow. The `ref`
/// of a result comes from its call's id.
const GENERATED: [(&str, &str, usize); 3] = [("", "call_tc_", 32), ("", "job_", 32), ("with ref ", "", 12)];
/// Longer than any word or address.
const BULKY: usize = 2048;

/// The generated ids in one request. Each is known by the order in which it first appears.
#[derive(Default)]
pub(super) struct Ids(Vec<String>);

impl Ids {
    pub(super) fn of(body: &Value) -> Self {
        let mut ids = Self::default();
        ids.gather("", body);
        ids
    }

    fn gather(&mut self, key: &str, value: &Value) {
        match value {
            // Mistral takes only ids of this length, so it is sent a digest of a generated one.
            Value::String(id) if key == "tool_call_id" && id.len() == 9 => self.add(id),
            Value::String(text) => {
                for (lead, prefix, digits) in GENERATED {
                    let start = [lead, prefix].concat();
                    let ids = text
                        .match_indices(&start)
                        .filter_map(|(at, _)| text.get(at + lead.len()..at + start.len() + digits));
                    ids.filter(|id| id.bytes().skip(prefix.len()).all(|byte| byte.is_ascii_hexdigit()))
                        .for_each(|id| self.add(id));
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.gather(key, item)),
            Value::Object(fields) => fields.iter().for_each(|(key, field)| self.gather(key, field)),
            _ => {}
        }
    }

    fn add(&mut self, id: &str) {
        if !self.0.iter().any(|known| known == id) {
            self.0.push(id.into());
        }
    }

    pub(super) fn hide(&self, text: &str) -> String {
        self.with_marks().fold(text.to_owned(), |text, (id, mark)| pieces::replace(&text, id, &mark))
    }

    /// Puts this run's ids into a recorded reply, where the model repeated them.
    pub(super) fn restore(&self, text: &str) -> String {
        self.with_marks().fold(text.into(), |text, (id, mark)| text.replace(&mark, id))
    }

    fn with_marks(&self) -> impl Iterator<Item = (&String, String)> {
        self.0.iter().zip((1..).map(|number| format!("[generated id {number}]")))
    }
}

/// A stand-in for an image, a file or a long signature, which every later request would repeat.
pub(super) fn digest_if_bulky(text: &str) -> Option<String> {
    let is_encoded = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=-_:;,.".contains(&byte);
    (text.len() > BULKY && text.bytes().all(is_encoded))
        .then(|| format!("[{} bytes, sha256 {}]", text.len(), short_digest(text, 16)))
}
