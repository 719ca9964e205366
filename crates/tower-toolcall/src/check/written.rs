//! JSON that is put together or taken apart before it is checked, and keeps its spelling meanwhile.

use std::fmt::Write;

use serde_json::Value;

use super::{
    measure::{measure, too_large},
    read::{Read, Spelling},
    read_text,
};
use crate::{Arguments, Problem, arguments::Given, call::Reading};

/// A value, and how its numbers were written.
#[derive(Debug)]
pub(crate) struct Written {
    pub(crate) value: Value,
    pub(super) spelling: Spelling,
}

/// Gives the value to write in place of a part, if any.
type Substitute<'a> = dyn FnMut(&Value) -> Result<Option<Value>, Problem> + 'a;

impl Written {
    pub(crate) fn from_text(text: &str, reading: Reading) -> Result<Self, Problem> {
        let Read { value, spelling, .. } = read_text(text, reading, true)?;
        Ok(Self { value, spelling })
    }

    pub(crate) fn from_arguments(arguments: &Arguments, reading: Reading) -> Result<Self, Problem> {
        let written = match arguments.given() {
            Given::Text(text) => Self::from_text(text, reading)?,
            Given::Value(value) => {
                measure(value, reading)?;
                Self { value: value.clone(), spelling: Spelling::Plain }
            }
        };
        Ok(written.unquoted(reading))
    }

    /// The array or object that a string holds, or else the value as it is.
    pub(crate) fn unquoted(self, reading: Reading) -> Self {
        let held = self.value.as_str().filter(|_| !reading.strict).and_then(|text| Self::from_text(text, reading).ok());
        held.filter(|held| held.value.is_array() || held.value.is_object()).unwrap_or(self)
    }

    /// Takes out a property, or an item by its index, and leaves `null`.
    pub(crate) fn take(&mut self, key: &str) -> Self {
        let part = match &mut self.value {
            Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get_mut(index)),
            value => value.get_mut(key),
        };
        Self { value: part.map(Value::take).unwrap_or_default(), spelling: self.spelling.take(key) }
    }

    /// The value as text, with its numbers as they were written.
    pub(crate) fn to_text(&self) -> String {
        self.to_text_with(usize::MAX, &mut |_| Ok(None)).expect("there is no limit, and nothing is substituted")
    }

    /// The same for the part at a JSON Pointer whose keys need no escapes.
    #[cfg(feature = "client")]
    pub(crate) fn text_at(&self, pointer: &str) -> Option<String> {
        let spelling = pointer.split('/').skip(1).fold(&self.spelling, Spelling::of_key);
        let mut writer = Writer { text: String::new(), max_bytes: usize::MAX, substitute: &mut |_| Ok(None) };
        writer.write(self.value.pointer(pointer)?, spelling).ok()?;
        Some(writer.text)
    }

    pub(crate) fn to_text_with(&self, max_bytes: usize, substitute: &mut Substitute<'_>) -> Result<String, Problem> {
        let mut writer = Writer { text: String::new(), max_bytes, substitute };
        writer.write(&self.value, &self.spelling)?;
        Ok(writer.text)
    }
}

struct Writer<'a, 'f> {
    text: String,
    max_bytes: usize,
    substitute: &'a mut Substitute<'f>,
}

impl Writer<'_, '_> {
    fn write(&mut self, value: &Value, spelling: &Spelling) -> Result<(), Problem> {
        if self.text.len() > self.max_bytes {
            return Err(too_large(self.max_bytes).into());
        }
        match ((self.substitute)(value)?, value) {
            (Some(substitute), _) => self.push(substitute),
            (None, Value::Array(items)) => {
                self.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.push(if index == 0 { "" } else { "," });
                    self.write(item, spelling.of_index(index))?;
                }
                self.push(']');
            }
            (None, Value::Object(properties)) => {
                self.push('{');
                for (index, (key, value)) in properties.iter().enumerate() {
                    self.push(format_args!("{}{}:", if index == 0 { "" } else { "," }, Value::from(key.as_str())));
                    self.write(value, spelling.of_key(key))?;
                }
                self.push('}');
            }
            (None, scalar) => self.push(spelling.text(scalar)),
        }
        Ok(())
    }

    fn push(&mut self, piece: impl std::fmt::Display) {
        write!(self.text, "{piece}").expect("a string takes any text");
    }
}
