use serde::Serialize;
use serde_json::Value;

use crate::{Error, Reply, message::Attachment};

/// What the closure of [`Tool::from_fn`](super::Tool::from_fn) may give: anything that serialises, a [`Reply`] of that,
/// or an [`Attachment`].
pub trait IntoReply {
    /// Turns it into JSON, and keeps what comes beside that.
    ///
    /// # Errors
    ///
    /// If it cannot be JSON, as when it holds NaN.
    fn into_reply(self) -> Result<Reply, Error>;
}

impl<T: Serialize> IntoReply for T {
    fn into_reply(self) -> Result<Reply, Error> {
        Reply::new(self).into_json()
    }
}

impl<T: Serialize> IntoReply for Reply<T> {
    fn into_reply(self) -> Result<Reply, Error> {
        self.into_json()
    }
}

impl IntoReply for Attachment {
    fn into_reply(self) -> Result<Reply, Error> {
        Ok(Reply::new(Value::Null).with_attachment(self))
    }
}
