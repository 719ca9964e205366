use serde::Serialize;

use crate::{Arguments, CallKey};

/// An input from which a [`CallKey`] can be made, so that a layer can recognise the same call.
///
/// [`StaleLayer`](crate::layer::StaleLayer) and [`CoalesceLayer`](crate::layer::CoalesceLayer) need this of their
/// input. It is implemented for [`Arguments`] and for every type that is `Serialize`.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{CallKey, kit::ToCallKey};
///
/// struct Lookup {
///     city: String,
/// }
///
/// impl ToCallKey for Lookup {
///     fn key(&self, function: &str) -> Option<CallKey> {
///         Some(CallKey::new(function, &json!({"city": self.city.to_lowercase()}).into()))
///     }
/// }
///
/// assert_eq!(Lookup { city: "Oslo".into() }.key("sky"), Lookup { city: "OSLO".into() }.key("sky"));
/// ```
pub trait ToCallKey {
    /// Returns the key of a call to `function` with this input, or `None` if its answer must not be kept or shared.
    fn key(&self, function: &str) -> Option<CallKey>;
}

impl ToCallKey for Arguments {
    fn key(&self, function: &str) -> Option<CallKey> {
        Some(CallKey::new(function, self))
    }
}

impl<T: Serialize> ToCallKey for T {
    fn key(&self, function: &str) -> Option<CallKey> {
        Some(CallKey::new(function, &serde_json::to_value(self).ok()?.into()))
    }
}
