//! A result that the model is given only part of, and the reference by which it can read the rest.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ToolResult;
use crate::{Tools, message::AttachmentLimits, util::digest};

/// The name of the function that reads results by reference. It has a number if a user's function has the plain name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReaderName(u32);

impl ReaderName {
    pub(crate) fn beside(registry: &Tools) -> Self {
        let mut name = Self(1);
        while registry.get(&name.to_string()).is_some() {
            name.0 += 1;
        }
        name
    }
}

impl fmt::Display for ReaderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 1 { f.write_str("read_result") } else { write!(f, "read_result_{}", self.0) }
    }
}

impl ToolResult {
    /// A result of at most this size is hardly longer than the note that would stand for it.
    pub(crate) const SMALL_BYTES: usize = 400;

    /// It comes from the content, as the ids of steps recur and places change when a conversation is cut. The id's part
    /// spares a search from digesting every result.
    pub(crate) fn reference(&self) -> String {
        let (content, attachments) = (self.envelope.content().to_string(), self.envelope.attachments());
        let parts = [content.as_bytes()].into_iter().chain(attachments.iter().map(|attachment| attachment.bytes()));
        [&digest([&self.id])[..4], &digest(parts)[..8]].concat()
    }

    pub(crate) fn has_reference(&self, reference: &str) -> bool {
        reference.starts_with(&digest([&self.id])[..4]) && self.reference() == reference
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.cut.is_some() && !self.is_hidden
    }

    /// What the model reads in place of the envelope, if that is over `bytes` or some attachments are left out.
    pub(super) fn shortened(
        &self,
        bytes: usize,
        attachments: AttachmentLimits,
        reader: Option<ReaderName>,
    ) -> Option<String> {
        let how_to_read_on = || {
            let (reader, reference) = (reader?, self.reference());
            Some(format!("For more, call {reader} with ref {reference}, and a JSON Pointer or the offset"))
        };
        self.envelope.shortened(bytes, &self.left_out, attachments, how_to_read_on)
    }

    pub(crate) fn cut_further(&self, bytes: usize, reader: Option<ReaderName>) -> Self {
        match () {
            () if self.is_hidden || self.text().len() <= bytes => self.clone(),
            // The limits that left those out are not kept, so their note cannot be written again.
            () if !self.left_out.is_empty() => self.dropped(reader),
            () => {
                Self { cut: self.shortened(bytes, AttachmentLimits::default(), reader).map(Into::into), ..self.clone() }
            }
        }
    }

    /// The same for the host. The model is told of its attachments, and is given none.
    pub(crate) fn without_attachments(&self) -> Self {
        let notes =
            String::from_iter(self.attachments().iter().map(|attachment| format!("\n{}", attachment.left_out())));
        if notes.is_empty() { self.clone() } else { self.replaced_by(self.text() + &notes) }
    }

    /// The same for the host. The model is told only whether it succeeded, and how to read it.
    pub(crate) fn dropped(&self, reader: Option<ReaderName>) -> Self {
        if self.is_hidden || (self.text().len() <= Self::SMALL_BYTES && self.attachments().is_empty()) {
            return self.clone();
        }
        let how = reader.map(|reader| format!(" To read it, call {reader} with ref {}.", self.reference()));
        let cut = self.envelope.emptied(&format!("This result is left out to save room.{}", how.unwrap_or_default()));
        self.replaced_by(cut)
    }

    pub(super) fn replaced_by(&self, text: String) -> Self {
        Self { left_out: (0..self.envelope.attachments().len()).collect(), ..self.clone() }.with_text(text)
    }
}
