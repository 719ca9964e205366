use std::{borrow::Cow, convert::Infallible, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Error, ErrorKind, Repair,
    json::{self, Data, Tree},
    message::{Attachment, BLOCKS_KEY, take_binary_blocks},
};

/// The result of a successful call: its data, where the data came from, and any attachments.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Error, Reply, Source};
///
/// let reply = Reply::new(json!([14, 12])).served_from(Source::Fallback);
///
/// // `parse` and `map` keep the source, so degraded data stays marked.
/// let days = reply.parse::<Vec<i32>>()?.map(|highs| highs.len());
/// assert_eq!((*days.data(), days.source()), (2, Source::Fallback));
/// # Ok::<_, Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reply<U = Value> {
    data: Data<U>,
    extras: Option<Box<Extras>>,
}

/// What few replies have. It is behind a pointer, as each waiting call keeps room for a reply.
#[derive(Clone, Debug, Default)]
struct Extras {
    source: Source,
    is_untrusted: bool,
    repairs: Vec<Repair>,
    attachments: Vec<Attachment>,
    is_earlier: bool,
}

/// The [mark](Reply::untrusted) is not compared, as it changes nothing without a guard.
impl<U: PartialEq> PartialEq for Reply<U> {
    fn eq(&self, other: &Self) -> bool {
        (&self.data, self.source(), self.repairs(), self.attachments(), self.is_earlier())
            == (&other.data, other.source(), other.repairs(), other.attachments(), other.is_earlier())
    }
}

/// Where the data of a [`Reply`] came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The service that was called gave it just now.
    #[default]
    Live,
    /// The service has failed, and this is an answer that it gave earlier.
    Stale {
        /// How long ago it was live.
        age: Duration,
    },
    /// The service has failed, and this is a fixed answer or another service's.
    Fallback,
}

impl<U> Reply<U> {
    /// Makes a reply whose data is [live](Source::Live).
    pub fn new(data: U) -> Self {
        Self { data: Data::Ready(data), extras: None }
    }

    /// Sets where the data came from. The model is told if it is not live.
    #[must_use]
    pub fn served_from(mut self, source: Source) -> Self {
        if source != self.source() {
            self.extras.get_or_insert_default().source = source;
        }
        self
    }

    /// Marks the data and the attachments as untrusted. See [`Tool::untrusted`](crate::Tool::untrusted).
    #[must_use]
    pub fn untrusted(mut self) -> Self {
        self.extras.get_or_insert_default().is_untrusted = true;
        self
    }

    /// Whether the reply is marked as [untrusted](Self::untrusted).
    #[inline]
    pub fn is_untrusted(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.is_untrusted)
    }

    /// Adds an image or a file. A model gets it beside the data, while schemas and plans see only the data.
    #[must_use]
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        self.extras.get_or_insert_default().attachments.push(attachment);
        self
    }

    /// Adds several images or files.
    #[must_use]
    pub fn with_attachments(self, attachments: impl IntoIterator<Item = Attachment>) -> Self {
        attachments.into_iter().fold(self, Self::with_attachment)
    }

    /// The images and files that come with the result.
    pub fn attachments(&self) -> &[Attachment] {
        self.extras.as_ref().map_or(&[], |extras| &extras.attachments)
    }

    /// Marks this as the result of an earlier call, given to a repeat that wrote nothing.
    #[must_use]
    pub fn earlier(mut self) -> Self {
        self.extras.get_or_insert_default().is_earlier = true;
        self
    }

    /// Whether a [gate](crate::layer::gate) gave an earlier call's result in place of a second write. The model is told
    /// so.
    pub fn is_earlier(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.is_earlier)
    }

    /// The data that the function returned.
    pub fn data(&self) -> &U {
        self.data.get()
    }

    /// Takes the data, and drops the rest.
    pub fn into_data(self) -> U {
        self.data.into_inner()
    }

    /// Where the data came from.
    pub fn source(&self) -> Source {
        self.extras.as_ref().map_or(Source::Live, |extras| extras.source)
    }

    /// The repairs that were made to the call before it ran. The model is not told of them.
    pub fn repairs(&self) -> &[Repair] {
        self.extras.as_ref().map_or(&[], |extras| &extras.repairs)
    }

    pub(crate) fn with_repairs(mut self, repairs: Vec<Repair>) -> Self {
        self.extras.get_or_insert_default().repairs = repairs;
        self
    }

    /// Changes the data, and keeps the source, the attachments and the marks.
    pub fn map<V>(self, f: impl FnOnce(U) -> V) -> Reply<V> {
        let Ok(reply) = self.try_map(|data| Ok::<_, Infallible>(Data::Ready(f(data))));
        reply
    }

    /// What a function returned, as JSON.
    #[inline]
    pub(crate) fn into_json(self) -> Result<Reply, Error>
    where
        U: Serialize,
    {
        self.try_map(|returned| {
            Ok(match json::result(returned)? {
                Tree::Struct(fields) if fields.iter().all(|(name, _)| *name != BLOCKS_KEY) => {
                    Data::deferred(Tree::Struct(fields))
                }
                items @ Tree::Array(_) => Data::deferred(items),
                tree => Data::Ready(tree.into()),
            })
        })
    }

    #[inline]
    fn try_map<V, E>(self, f: impl FnOnce(U) -> Result<Data<V>, E>) -> Result<Reply<V>, E> {
        Ok(Reply { data: f(self.data.into_inner())?, extras: self.extras })
    }
}

impl Reply {
    /// What a model is told of a reply that [is an earlier call's](Self::is_earlier).
    pub const EARLIER: &str = "This is the result of an earlier call with the same arguments, and this call wrote \
                               nothing. Sending the call again makes another write.";

    /// The data, if it can be written out without becoming a [`Value`]. It then holds no content blocks.
    pub(crate) fn tree(&self) -> Option<&Tree> {
        self.data.tree()
    }

    /// The tree, if nothing is said beside it.
    #[inline]
    pub(crate) fn bare_tree(&self) -> Option<&Tree> {
        self.tree().filter(|_| self.extras.is_none())
    }

    /// The data as a model reads it, and all that the model gets beside it.
    pub(crate) fn shown(&self) -> (Cow<'_, Value>, Vec<Attachment>) {
        let (data, mut attachments) = take_binary_blocks(self.data());
        attachments.extend_from_slice(self.attachments());
        (data, attachments)
    }

    /// Deserialises the data as a `T`, and keeps the rest of the reply.
    ///
    /// # Errors
    ///
    /// Returns `INTERNAL` if the data is not a `T`. The call itself has succeeded, so do not repeat a write because of
    /// this error.
    pub fn parse<T: DeserializeOwned>(self) -> Result<Reply<T>, Error> {
        self.try_map(|data| serde_json::from_value(data).map(Data::Ready)).map_err(|error| {
            Error::new(ErrorKind::Internal, "The call succeeded, but its result is not of the expected type.")
                .with_source(error)
        })
    }
}

impl Source {
    /// The more degraded of the two.
    pub(crate) fn or_worse(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |source| match *source {
            Self::Live => (false, None),
            Self::Stale { age } => (false, Some(age)),
            Self::Fallback => (true, None),
        })
    }
}
