use std::{borrow::Cow, fmt, ops::Deref, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Attachment, StoredAttachment};

/// A user's message: text, images and files, in order. Clones are cheap.
///
/// Any string converts into one, and it dereferences to its text. It serialises as a string if that is all it has.
///
/// ```
/// use tower_toolcall::message::{Attachment, UserMessage};
///
/// # let (before, after) = ([0], [1]);
/// let message = UserMessage::new("Before:")
///     .with_attachment(Attachment::new("image/png", before))
///     .with_text("After:")
///     .with_attachment(Attachment::new("image/png", after));
/// assert_eq!(message.text(), "Before:\nAfter:");
/// assert_eq!(message.parts().count(), 4);
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct UserMessage(Arc<Parts>);

#[derive(Clone, Default, PartialEq, Eq)]
struct Parts {
    text: String,
    /// Each with the length of the text before it.
    attachments: Vec<(usize, Attachment)>,
    is_untrusted: bool,
}

/// One part of a [`UserMessage`].
///
/// It is exhaustive on purpose: a model service that skipped a new kind would drop what the user sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    /// A piece of text.
    Text(&'a str),
    /// An image or a file.
    Attachment(&'a Attachment),
}

impl UserMessage {
    /// Makes a message that has only text.
    pub fn new(text: impl Into<String>) -> Self {
        Self(Arc::new(Parts { text: text.into(), ..Parts::default() }))
    }

    /// Adds text at the end, on a new line.
    #[must_use]
    pub fn with_text(mut self, more: impl AsRef<str>) -> Self {
        let (text, more) = (&mut Arc::make_mut(&mut self.0).text, more.as_ref());
        if !text.is_empty() && !more.is_empty() {
            text.push('\n');
        }
        text.push_str(more);
        self
    }

    /// Adds an image or a file at the end.
    #[must_use]
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        let parts = Arc::make_mut(&mut self.0);
        parts.attachments.push((parts.text.len(), attachment));
        self
    }

    /// Adds text that somebody other than the user wrote, such as a forwarded mail.
    ///
    /// Under the [guard](crate::Agent::guard_untrusted), a model that has read this text needs a person's approval for
    /// each write, and for each read that sends its arguments out.
    #[must_use]
    pub fn with_untrusted_text(self, more: impl AsRef<str>) -> Self {
        self.with_text(more).untrusted()
    }

    /// Adds an image or a file that somebody other than the user made. See
    /// [`with_untrusted_text`](Self::with_untrusted_text).
    #[must_use]
    pub fn with_untrusted_attachment(self, attachment: Attachment) -> Self {
        self.with_attachment(attachment).untrusted()
    }

    /// Whether any part of it is untrusted.
    pub fn is_untrusted(&self) -> bool {
        self.0.is_untrusted
    }

    pub(crate) fn untrusted(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_untrusted = true;
        self
    }

    /// All the text of the message, without its attachments.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The images and files of the message.
    pub fn attachments(&self) -> impl ExactSizeIterator<Item = &Attachment> {
        self.0.attachments.iter().map(|(_, attachment)| attachment)
    }

    /// The parts of the message, in order. No text part is empty.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let Parts { text, attachments, .. } = &*self.0;
        let ends = attachments.iter().map(|(end, attachment)| (*end, Some(attachment))).chain([(text.len(), None)]);
        let mut start = 0;
        ends.flat_map(move |(end, attachment)| {
            // The line break that joins two texts belongs to neither.
            let words = text.get(start + usize::from(start > 0)..end).filter(|words| !words.is_empty());
            start = end;
            words.map(Part::Text).into_iter().chain(attachment.map(Part::Attachment))
        })
    }

    /// All that tells it from another message.
    pub(crate) fn contents(&self) -> impl Iterator<Item = &[u8]> {
        [self.as_bytes()].into_iter().chain(self.attachments().map(Attachment::bytes))
    }
}

impl<T: Into<String>> From<T> for UserMessage {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

impl From<Attachment> for UserMessage {
    fn from(attachment: Attachment) -> Self {
        Self::default().with_attachment(attachment)
    }
}

impl Deref for UserMessage {
    type Target = str;

    fn deref(&self) -> &str {
        self.text()
    }
}

impl PartialEq<str> for UserMessage {
    fn eq(&self, text: &str) -> bool {
        self.text() == text && self.0.attachments.is_empty()
    }
}

impl PartialEq<String> for UserMessage {
    fn eq(&self, text: &String) -> bool {
        self == text.as_str()
    }
}

impl PartialEq<&str> for UserMessage {
    fn eq(&self, text: &&str) -> bool {
        self == *text
    }
}

impl fmt::Display for UserMessage {
    /// Its words, with a description in the place of each attachment.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts().enumerate().try_for_each(|(place, part)| {
            let before = if place == 0 { "" } else { "\n" };
            match part {
                Part::Text(text) => write!(f, "{before}{text}"),
                Part::Attachment(attachment) => write!(f, "{before}[{attachment}]"),
            }
        })
    }
}

impl fmt::Debug for UserMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a string, or a list of `text` and `attachment` parts")]
enum Stored<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<StoredPart<'a>>),
    Untrusted { untrusted: Vec<StoredPart<'a>> },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredPart<'a> {
    Text(Cow<'a, str>),
    Attachment(StoredAttachment),
}

impl Serialize for UserMessage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.attachments.is_empty() && !self.is_untrusted() {
            return Stored::Text(self.text().into()).serialize(serializer);
        }
        let parts = self.parts().map(|part| match part {
            Part::Text(text) => StoredPart::Text(text.into()),
            Part::Attachment(attachment) => StoredPart::Attachment(StoredAttachment(attachment.clone())),
        });
        let parts = parts.collect();
        if self.is_untrusted() { Stored::Untrusted { untrusted: parts } } else { Stored::Parts(parts) }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for UserMessage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let join = |parts: Vec<StoredPart<'_>>| {
            parts.into_iter().fold(Self::default(), |message, part| match part {
                StoredPart::Text(text) => message.with_text(text),
                StoredPart::Attachment(StoredAttachment(attachment)) => message.with_attachment(attachment),
            })
        };
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => Self::new(text),
            Stored::Parts(parts) => join(parts),
            Stored::Untrusted { untrusted } => join(untrusted).untrusted(),
        })
    }
}
