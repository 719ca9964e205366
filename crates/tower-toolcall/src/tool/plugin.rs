use std::sync::Arc;

use crate::Tools;

/// An object whose methods are tools. `#[plugin]` implements it.
pub trait Plugin {
    /// The tools of an object that the host goes on using.
    fn to_tools(self: &Arc<Self>) -> Tools;

    /// The tools, which share this object.
    fn into_tools(self) -> Tools
    where
        Self: Sized,
    {
        Arc::new(self).to_tools()
    }
}
