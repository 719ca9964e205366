//! The names by which a client knows the functions, where those are another server's.

use std::borrow::Cow;

use rmcp::model::Tool;

#[derive(Clone, Debug, Default)]
pub(super) struct Aliases {
    #[cfg(feature = "client")]
    original: Option<crate::Listing>,
}

impl Aliases {
    #[cfg(feature = "client")]
    pub(super) fn of(original: crate::Listing) -> Self {
        Self { original: Some(original) }
    }

    /// The schemas stay ours, since calls and results are held to those.
    pub(super) fn list(&self, tool: Tool) -> Tool {
        #[cfg(feature = "client")]
        if let Some(listed) = self.original.as_ref().and_then(|original| original.tool(&tool.name)) {
            use serde::Deserialize;

            let mut tool = tool;
            tool.name = String::deserialize(&listed["name"]).map_or(tool.name, Cow::Owned);
            tool.title = Deserialize::deserialize(&listed["title"]).ok();
            tool.annotations = Deserialize::deserialize(&listed["annotations"]).ok();
            tool.icons = Deserialize::deserialize(&listed["icons"]).ok();
            return tool;
        }
        tool
    }

    /// The function that a client means by `name`.
    pub(super) fn resolve(&self, name: Cow<'static, str>) -> Cow<'static, str> {
        #[cfg(feature = "client")]
        if let Some(function) = self.original.as_ref().and_then(|original| original.function(&name)) {
            return function.into();
        }
        name
    }
}
