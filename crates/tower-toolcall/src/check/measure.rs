//! Holds a value that was not read from text to the same limits as one that was.

use serde_json::Value;

use super::{fault::Fault, read::too_deep};
use crate::call::Reading;

pub(super) fn too_large(max_bytes: usize) -> Fault {
    Fault::of_whole(format!("the value is larger than the limit of {max_bytes} bytes; send less"))
}

/// Checks the size and the depth, and says whether any number is a whole float.
pub(super) fn measure(value: &Value, reading: Reading) -> Result<bool, Fault> {
    let mut tally = Tally { reading, bytes: 0, has_whole_float: false };
    tally.add(value, 0)?;
    Ok(tally.has_whole_float)
}

struct Tally {
    reading: Reading,
    /// The least that the value could take as text.
    bytes: usize,
    has_whole_float: bool,
}

impl Tally {
    fn add(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        self.bytes += value.as_str().map_or(1, |text| text.len() + 2);
        match value {
            _ if self.bytes > self.reading.max_bytes => Err(too_large(self.reading.max_bytes)),
            Value::Array(_) | Value::Object(_) if depth >= self.reading.max_depth => {
                Err(too_deep(self.reading.max_depth))
            }
            Value::Array(items) => items.iter().try_for_each(|item| {
                self.bytes += 1;
                self.add(item, depth + 1)
            }),
            Value::Object(properties) => properties.iter().try_for_each(|(key, value)| {
                self.bytes += key.len() + 4;
                self.add(value, depth + 1)
            }),
            _ => {
                self.has_whole_float |= value.is_f64() && value.as_f64().is_some_and(|float| float.fract() == 0.0);
                Ok(())
            }
        }
    }
}
