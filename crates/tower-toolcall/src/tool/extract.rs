//! Parameters that the host fills in. None has a JSON Schema, so none can be shown to the model.

use std::ops::Deref;

/// A parameter of a `#[tool]` function that gets a clone of the value given to `with_state`.
#[derive(Clone, Copy, Debug, Default)]
pub struct State<S>(pub S);

/// A parameter of a `#[tool]` function that gets a clone of a value attached with
/// [`Call::with_extension`](crate::Call::with_extension).
///
/// A call without one is `DENIED`, unless the parameter is an `Option<Extension<T>>`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extension<T>(pub T);

impl<S> Deref for State<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

impl<T> Deref for Extension<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
