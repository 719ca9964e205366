//! A long list, a page at a time.

use rmcp::ErrorData;
use tower_toolcall::{CallContext, Definition, Tool, Tools};

const CURSOR_PREFIX: &str = "after:";

/// The page that follows `cursor`, and the cursor of the next if there is one.
///
/// A cursor is the last name of its page, so it holds in any snapshot and on any replica: no function that stays is
/// missed or listed twice, whatever else comes and goes.
pub(super) fn page<'t>(
    tools: &'t Tools,
    context: &CallContext,
    cursor: Option<&str>,
    size: usize,
) -> Result<(Vec<&'t Definition>, Option<String>), ErrorData> {
    let invalid = || ErrorData::invalid_params("That cursor is not from this server. List again without one.", None);
    let after = cursor.map_or(Ok(""), |cursor| cursor.strip_prefix(CURSOR_PREFIX).ok_or_else(invalid))?;
    let mut rest = tools.iter_for(context).map(Tool::definition).skip_while(|function| function.name() <= after);
    let page: Vec<_> = rest.by_ref().take(size).collect();
    let next = rest.next().and(page.last()).map(|last| format!("{CURSOR_PREFIX}{}", last.name()));
    Ok((page, next))
}
