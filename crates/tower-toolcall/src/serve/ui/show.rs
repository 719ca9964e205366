//! How much of each call a page is shown.

use std::{collections::HashMap, sync::Arc};

use crate::{Tool, Tools, agent::Chat, definition::name::check_name};

/// How much of a call a chat page is shown. Each level includes those before it.
///
/// An error's source is never shown.
///
/// ```
/// use tower_toolcall::serve::{ChatUi, Show};
///
/// let ui = ChatUi::ai_sdk().show(Show::Arguments).show_function("get_order", Show::Results);
/// assert!(Show::default() < Show::Arguments);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Show {
    /// The function's name, whether the call succeeded, a failure's code, and whether the data is degraded.
    #[default]
    Name,
    /// Also the arguments.
    Arguments,
    /// Also the result's data, or the error's message, and the messages of progress.
    Results,
    /// Also the images and files that are attached to the result.
    Everything,
}

/// The level for each function.
#[derive(Clone, Default)]
pub(super) struct Levels {
    pub(super) default: Show,
    pub(super) by_function: Arc<HashMap<String, Show>>,
}

impl Levels {
    /// The name to show for a call that a model wrote as `written`, and how much else of it to show.
    pub(super) fn of(&self, written: &str, functions: &Tools, offered: Option<&[String]>) -> (String, Show) {
        // A misspelt name is repaired, so it must get the level of the function that runs.
        let known = functions.resolve(written).ok().map(|tool| tool.definition().name());
        // A function that the run was not `offered` may be one that this caller must not know of.
        let known = known.filter(|known| offered.map_or(*known == written, |all| all.iter().any(|name| name == known)));
        let name = known.unwrap_or(written);
        let is_about_itself = |tool: &Tool| !tool.binding().follows_jobs;
        let show = match self.by_function.get(name) {
            Some(show) => *show,
            None if known.and_then(|name| functions.get(name)).is_some_and(is_about_itself) => {
                // A name that is misspelt, or lacks its namespace, may have been meant to hide this function.
                let is_stray = |name: &str| functions.get(name).is_none() && !Chat::is_built_in(name, functions);
                let strays = self.by_function.iter().filter(|(name, _)| is_stray(name));
                strays.map(|(_, show)| *show).fold(self.default, Show::min)
            }
            // It may have been meant for any function, or give the result of any function's job.
            None => self.by_function.values().copied().fold(self.default, Show::min),
        };
        // A confused model writes the arguments into the name.
        (if check_name(name).is_ok() { name } else { "unknown" }.to_owned(), show)
    }
}
