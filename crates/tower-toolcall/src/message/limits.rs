use std::fmt;

use super::Attachment;

/// How much one message or one result may give a model.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttachmentLimits {
    pub(crate) count: usize,
    pub(crate) bytes: usize,
}

impl Default for AttachmentLimits {
    fn default() -> Self {
        Self { count: 20, bytes: 20 << 20 }
    }
}

impl AttachmentLimits {
    /// The places of those that do not fit, when each in turn takes the room that is left.
    pub(crate) fn excess<'a>(mut self, attachments: impl IntoIterator<Item = &'a Attachment>) -> Vec<usize> {
        let mut excess = Vec::new();
        for (place, attachment) in attachments.into_iter().enumerate() {
            match (self.count.checked_sub(1), self.bytes.checked_sub(attachment.bytes().len())) {
                (Some(count), Some(bytes)) => self = Self { count, bytes },
                _ => excess.push(place),
            }
        }
        excess
    }
}

impl fmt::Display for AttachmentLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the limit is {} attachments, of {} bytes in all", self.count, self.bytes)
    }
}
