//! Images and files, from a user or a function to the model. `providers` has their forms on the wire.

mod messages;
mod refused;
mod results;

use tower_toolcall::{
    message::Attachment,
    model::{Message, Prompt},
};

fn png(pixels: &[u8]) -> Attachment {
    Attachment::new("image/png", [b"\x89PNG\r\n\x1a\n", pixels].concat())
}

/// All the text that a provider is given, and all the attachments.
fn given(prompt: &Prompt) -> (String, Vec<Attachment>) {
    let (mut text, mut attachments) = (String::new(), Vec::new());
    for message in prompt.conversation.messages() {
        match message {
            Message::User(message) => {
                text.push_str(message.text());
                attachments.extend(message.attachments().cloned());
            }
            Message::Model(_, results) => {
                text.extend(results.iter().map(|result| result.text()));
                attachments.extend(results.iter().flat_map(|result| result.attachments()));
            }
        }
    }
    (text, attachments)
}
