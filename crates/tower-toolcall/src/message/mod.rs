//! Images and files, in a user's message and in a function's result.
//!
//! A model reads an image only if it comes as an image: as base64 it is costly noise. So binary data is an
//! [`Attachment`], which travels beside the text and is given to each API in that API's own form.
//!
//! ```
//! use tower_toolcall::message::{Attachment, UserMessage};
//! use tower_toolcall::{Agent, Error, Reply, tool};
//!
//! async fn ask(agent: &Agent, photo: Vec<u8>) -> Result<String, Error> {
//!     let message = UserMessage::new("Is this covered by the warranty?").with_attachment(Attachment::new("image/jpeg", photo));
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
