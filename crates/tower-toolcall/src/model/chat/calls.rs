//! Puts calls together from a stream's fragments, which no two servers mark alike.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{Error, model::client::room::Room, plan::ToolCall};

/// A call, or a piece of one.
pub(super) struct Fragment {
    pub(super) index: Option<u64>,
    pub(super) call: ToolCall,
    /// Gemini's signature.
    pub(super) extra: Value,
}

#[derive(Default)]
pub(super) struct Calls(pub(super) Vec<Fragment>);

impl Calls {
    pub(super) fn add(&mut self, piece: Fragment, room: &mut Room) -> Result<(), Error> {
        room.take_text(&piece.call.arguments)?;
        let at_index = |known: &Fragment| piece.index.is_none() || known.index == piece.index;
        let has_id = |known: &Fragment| at_index(known) && !piece.call.id.is_empty() && known.call.id == piece.call.id;
        let latest = self.0.iter().rposition(has_id).or_else(|| self.0.iter().rposition(at_index));
        let Some(known) = latest.map(|at| &mut self.0[at]).filter(|known| !starts_another(&known.call, &piece.call))
        else {
            room.take_part()?;
            room.take_text(&piece.call.id)?;
            room.take_text(&piece.call.name)?;
            room.take_value(&piece.extra)?;
            self.0.push(piece);
            return Ok(());
        };
        for (known, given) in [(&mut known.call.id, piece.call.id), (&mut known.call.name, piece.call.name)] {
            if known.is_empty() {
                room.take_text(&given)?;
                *known = given;
            }
        }
        known.call.arguments.push_str(&piece.call.arguments);
        if !piece.extra.is_null() && piece.extra != known.extra {
            room.take_value(&piece.extra)?;
            known.extra = piece.extra;
        }
        Ok(())
    }
}

/// Some servers give every fragment a new id, and some repeat the name, so neither is enough alone.
fn starts_another(known: &ToolCall, piece: &ToolCall) -> bool {
    if piece.name.is_empty() || known.name.is_empty() {
        return false;
    }
    let is_whole = |text: &str| text.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok();
    let has_new_id = !piece.id.is_empty() && !known.id.is_empty() && piece.id != known.id;
    has_new_id
        || piece.name != known.name
        || (piece.arguments.trim_start().starts_with('{') && is_whole(&known.arguments))
}
