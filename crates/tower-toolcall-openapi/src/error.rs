/// The reason why a document gives no functions at all. It never quotes a header's value or an address.
///
/// A fault in one operation is not an error: that operation is [skipped](crate::Skipped).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OpenApiError {
    /// The document cannot be read, is past a limit, or is not OpenAPI.
    #[error("cannot use {name}: {reason}")]
    Document {
        /// Its path, or else `the document`.
        name: String,
        /// What is wrong, with the line where there is one.
        reason: String,
    },
    /// A setting is missing or cannot be used.
    #[error("`{name}` {reason}")]
    Setting {
        /// The method of [`OpenApi`](crate::OpenApi) that sets it.
        name: &'static str,
        /// What is wrong.
        reason: String,
    },
}

impl OpenApiError {
    pub(crate) fn setting(name: &'static str, reason: impl Into<String>) -> Self {
        Self::Setting { name, reason: reason.into() }
    }
}
