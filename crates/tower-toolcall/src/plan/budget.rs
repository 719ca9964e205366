//! Bounds the data that one plan holds. A few references can multiply a small plan's data a hundredfold.

use serde_json::Value;

use crate::{Arguments, Envelope, Error, ErrorKind, Reply};

/// The memory that is left for a plan's arguments and results.
pub(super) struct Budget {
    limit: usize,
    used: usize,
    /// Once a step has not fitted, none is tried, as finding out costs as much memory as the step's arguments.
    is_spent: bool,
}

impl Budget {
    pub(super) const DEFAULT_BYTES: usize = 64 << 20;

    pub(super) fn new(limit: usize) -> Self {
        Self { limit, used: 0, is_spent: false }
    }

    pub(super) fn ensure_left(&self) -> Result<(), Error> {
        if !self.is_spent && self.used < self.limit {
            return Ok(());
        }
        let message = format!(
            "This did not run, as the arguments and results of the plan have reached their limit of {} bytes of \
             memory. Pass less data between the steps.",
            self.limit
        );
        Err(Error::new(ErrorKind::NotRun, message))
    }

    /// Takes room for arguments that references gave, and sets as much aside for the result. Gives that amount.
    pub(super) fn admit(&mut self, arguments: &Arguments) -> Result<usize, Error> {
        let bytes = arguments.as_value().map_or(0, bytes_of);
        self.is_spent |= self.used.saturating_add(2 * bytes) > self.limit;
        self.ensure_left()?;
        self.used += 2 * bytes;
        Ok(bytes)
    }

    /// A result is always kept, as it may be a write's.
    pub(super) fn add_result(&mut self, result: &Envelope, set_aside: usize) {
        let attached = |reply: &Reply| reply.attachments().iter().map(|file| file.bytes().len()).sum::<usize>();
        let bytes = |reply: &Reply| bytes_of(reply.data()) + attached(reply);
        self.used = self.used - set_aside + result.result().map_or(0, bytes);
    }
}

/// About how much memory `value` takes, which can be 80 times the size of its text.
fn bytes_of(value: &Value) -> usize {
    /// A map allocates room for this many members at a time, and fills about half of it.
    const MEMBERS_OF_A_NODE: usize = 12;
    const MEMBER: usize = size_of::<(String, Value)>();
    let has_more = |part: &&Value| part.is_array() || part.is_object() || part.is_string();
    let (mut bytes, mut pending) = (0, vec![value]);
    while let Some(value) = pending.pop() {
        bytes += match value {
            Value::String(text) => text.capacity(),
            Value::Array(items) => {
                pending.extend(items.iter().filter(has_more));
                items.capacity() * size_of::<Value>()
            }
            Value::Object(members) if !members.is_empty() => {
                pending.extend(members.values().filter(has_more));
                MEMBER * MEMBERS_OF_A_NODE.max(2 * members.len()) + members.keys().map(String::len).sum::<usize>()
            }
            _ => 0,
        };
    }
    bytes
}
