//! Images and files, in a user's message and in a function's result.
//!
//! A model cannot see an image that comes as base64 text, which only costs tokens. So binary data is an
//! [`Attachment`], which travels beside the text and is given to each API in that API's own form.
//!
//! ```
//! use tower_toolcall::message::{Attachment, UserMessage};
//! use tower_toolcall::{Agent, Error, Reply, tool};
//!
//! async fn ask(agent: &Agent, photo: Vec<u8>) -> Result<String, Error> {
//!     let photo = Attachment::new("image/jpeg", photo);
//!     let message = UserMessage::new("Is this covered by the warranty?").with_attachment(photo);
//!     Ok(agent.run(message).await?.text().to_owned())
//! }
//!
//! /// Draws the week's temperatures.
//! #[tool(read_only)]
//! async fn chart() -> Reply<String> {
//!     # let png = [0];
//!     Reply::new("Highs in Celsius".to_owned()).with_attachment(Attachment::new("image/png", png))
//! }
//! ```

mod attachment;
mod blocks;
mod limits;
mod user;

pub use self::{
    attachment::Attachment,
    user::{Part, UserMessage},
};
pub(crate) use self::{
    attachment::{StoredAttachment, described},
    blocks::{KEY as BLOCKS_KEY, take_binary_blocks},
    limits::AttachmentLimits,
};
