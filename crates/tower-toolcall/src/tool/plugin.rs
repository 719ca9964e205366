use std::sync::Arc;

use crate::Tools;

/// An object whose methods a model can call. The `#[plugin]` attribute implements it, and has an example.
pub trait Plugin {
    /// Makes a registry of the object's functions, and leaves the host its own handle on the object.
    fn to_tools(self: &Arc<Self>) -> Tools;

    /// Makes a registry of the object's functions, which then own the object.
    fn into_tools(self) -> Tools
    where
        Self: Sized,
    {
        Arc::new(self).to_tools()
    }
}
