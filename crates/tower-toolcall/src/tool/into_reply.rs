use serde::Serialize;
use serde_json::Value;

use crate::{Error, Reply, message::Attachment};

/// A value that the closure of [`Tool::from_fn`](super::Tool::from_fn) may return: anything that serialises, a
/// [`Reply`] of such a value, or an [`Attachment`].
///
/// ```
/// use tower_toolcall::{Error, serde_json::json, tool::IntoReply};
///
/// assert_eq!([14, 12].into_reply()?.data(), &json!([14, 12]));
/// assert!(f64::NAN.into_reply().is_err());
/// # Ok::<_, Error>(())
/// ```
pub trait IntoReply {
    /// Serialises the data as JSON, and keeps any attachments and marks.
    ///
    /// # Errors
    ///
    /// Returns `INTERNAL` if JSON cannot hold the data, as when it has a NaN or is nested too deeply.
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
