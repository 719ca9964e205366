//! Holds a value that was not read from text to the same limits as one that was.

use std::io;

use serde_json::Value;

use super::{fault::Fault, read::too_deep};
use crate::call::Reading;

pub(super) fn too_large(max_bytes: usize) -> Fault {
    Fault::of_whole(format!("the value is larger than the limit of {max_bytes} bytes; send less"))
}

/// Checks the size and the depth, and says whether any number is a whole float.
pub(super) fn measure(value: &Value, reading: Reading) -> Result<bool, Fault> {
    // The depth comes first, as writing the value out recurses.
    let has_whole_float = has_whole_float(value, reading.max_depth).ok_or_else(|| too_deep(reading.max_depth))?;
    serde_json::to_writer(Room(reading.max_bytes), value).map_err(|_| too_large(reading.max_bytes))?;
    Ok(has_whole_float)
}

/// Gives `None` if the value has more than `levels` levels.
fn has_whole_float(value: &Value, levels: usize) -> Option<bool> {
    let any = |found: bool, part| Some(has_whole_float(part, levels - 1)? || found);
    match value {
        Value::Array(_) | Value::Object(_) if levels == 0 => None,
        Value::Array(items) => items.iter().try_fold(false, any),
        Value::Object(properties) => properties.values().try_fold(false, any),
        _ => Some(value.is_f64() && value.as_f64().is_some_and(|float| float.fract() == 0.0)),
    }
}

/// Takes so many bytes, and keeps none.
struct Room(usize);

impl io::Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
