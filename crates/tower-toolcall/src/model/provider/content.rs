//! Messages and results, as the parts that this model can be given.

use super::Request;
use crate::{
    message::{Attachment, Part, UserMessage},
    plan::ToolResult,
};

/// One part of a message or a result, in a form that the model takes. Binary data is never among the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// Words: the message's own, those of a text file, or a note of an attachment that was left out.
    Text(String),
    /// An image or a PDF that the model's profile says it takes.
    Media(Attachment),
}

impl Request<'_> {
    /// Returns the parts of a user's message in order, with neighbouring texts joined. A message with no media is
    /// exactly one text.
    pub fn content_of(&self, message: &UserMessage) -> Vec<Content> {
        let parts = message.parts().map(|part| match part {
            Part::Text(text) => Content::Text(text.into()),
            Part::Attachment(attachment) => self.content_for(attachment.clone()),
        });
        let mut content = Vec::new();
        for part in parts {
            match (content.last_mut(), part) {
                (Some(Content::Text(text)), Content::Text(more)) => text.extend(["\n", &more]),
                (_, part) => content.push(part),
            }
        }
        if content.is_empty() { vec![Content::Text(String::new())] } else { content }
    }

    /// Returns all the text of a function's result, and the images and PDFs that go with it.
    pub fn result_of(&self, result: &ToolResult) -> (String, Vec<Attachment>) {
        let (mut text, mut media) = (result.text(), Vec::new());
        for attachment in result.attachments() {
            match self.content_for(attachment) {
                Content::Text(more) => text.extend(["\n", &more]),
                Content::Media(attachment) => media.push(attachment),
            }
        }
        (text, media)
    }

    fn content_for(&self, attachment: Attachment) -> Content {
        let is_taken = (attachment.is_image() && self.profile.images) || (attachment.is_pdf() && self.profile.pdfs);
        match attachment.as_text() {
            Some(text) => Content::Text(format!("[The attachment {attachment} follows.]\n{text}")),
            None if is_taken && !attachment.bytes().is_empty() => Content::Media(attachment),
            None => Content::Text(attachment.left_out()),
        }
    }
}

impl Content {
    /// Returns a result's `media` as the parts of a user's message, for an API in which a result cannot hold them.
    ///
    /// A label comes first, so that the model does not take them for the user's. With no media, the list is empty.
    pub fn after_result(id: &str, media: Vec<Attachment>) -> Vec<Self> {
        let label = (!media.is_empty()).then(|| Self::Text(format!("Attached to the result of the call {id:?}:")));
        label.into_iter().chain(media.into_iter().map(Self::Media)).collect()
    }
}
