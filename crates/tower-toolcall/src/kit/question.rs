use serde::Serialize;

use crate::{Arguments, CallKey};

/// An input that a layer can keep an answer for. [`Arguments`] are one, and so is any type that serialises.
pub trait Question {
    /// The key of a call to `function` with this input. With none, no answer is kept.
    fn key(&self, function: &str) -> Option<CallKey>;
}

impl Question for Arguments {
    fn key(&self, function: &str) -> Option<CallKey> {
        Some(CallKey::new(function, self))
    }
}

impl<T: Serialize> Question for T {
    fn key(&self, function: &str) -> Option<CallKey> {
        Some(CallKey::new(function, &serde_json::to_value(self).ok()?.into()))
    }
}
