use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tower_toolcall::schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// The key under which a result holds content blocks.
pub(crate) const KEY: &str = "$content";

/// A function's result that has images, audio or resources, which an MCP client gets as content blocks.
///
/// Anywhere else it is the JSON `{"$content": [...]}`, with the blocks as MCP writes them. A model gets their binary data
/// as [attachments](tower_toolcall::message).
///
/// ```
/// use tower_toolcall::tool;
/// use tower_toolcall_mcp::Content;
///
/// /// Draws the week's temperatures.
/// #[tool(read_only)]
/// async fn chart() -> Content {
///     # let png = [0];
///     Content::new().text("Highs in Celsius").image(png, "image/png")
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Content(Vec<Value>);

impl Content {
    /// Creates a result with no blocks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a block of text.
    pub fn text(self, text: impl AsRef<str>) -> Self {
        self.with(json!({"type": "text", "text": text.as_ref()}))
    }

    /// Adds the bytes of an image.
    pub fn image(self, bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        self.with(json!({"type": "image", "data": STANDARD.encode(bytes), "mimeType": media_type}))
    }

    /// Adds the bytes of a sound.
    pub fn audio(self, bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        self.with(json!({"type": "audio", "data": STANDARD.encode(bytes), "mimeType": media_type}))
    }

    /// Embeds a document that is text.
    pub fn text_resource(self, uri: &str, text: impl AsRef<str>, media_type: &str) -> Self {
        self.with(json!({"type": "resource", "resource": {"uri": uri, "text": text.as_ref(), "mimeType": media_type}}))
    }

    /// Embeds a document that is not text.
    pub fn binary_resource(self, uri: &str, bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        let blob = STANDARD.encode(bytes);
        self.with(json!({"type": "resource", "resource": {"uri": uri, "blob": blob, "mimeType": media_type}}))
    }

    /// Adds a link to a document that the client can fetch.
    pub fn link(self, uri: &str, name: &str) -> Self {
        self.with(json!({"type": "resource_link", "uri": uri, "name": name}))
    }

    fn with(mut self, block: Value) -> Self {
        self.0.push(block);
        self
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(KEY, &self.0)])
    }
}

impl JsonSchema for Content {
    fn schema_name() -> Cow<'static, str> {
        "Content".into()
    }

    /// It has no type, so that no `outputSchema` is listed: blocks are not structured content.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}

/// Whether a text block is only the structured content again, or a value that a server wrapped to make that.
#[cfg(any(feature = "client", feature = "server"))]
pub(crate) fn repeats(text: &str, data: &Value) -> bool {
    let parsed = serde_json::from_str::<Value>(text).ok();
    let is_same = |value: &Value| value == text || parsed.as_ref() == Some(value);
    let wrapped = data.as_object().filter(|members| members.len() == 1).and_then(|members| members.values().next());
    is_same(data) || wrapped.is_some_and(|value| is_same(value) || value.as_array().into_iter().flatten().any(is_same))
}
