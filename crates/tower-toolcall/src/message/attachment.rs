use std::{fmt, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use crate::util::text::{listed, quoted};

const UNKNOWN_TYPE: &str = "application/octet-stream";

/// An image or a file. Clones are cheap.
///
/// It displays as a short description, and never as its bytes. It is not `Serialize`, so that it cannot become part of
/// a function's JSON by mistake.
///
/// ```
/// use tower_toolcall::message::Attachment;
///
/// let invoice = Attachment::new("application/pdf", b"%PDF-1.7").named("invoice.pdf");
/// assert_eq!(invoice.to_string(), r#""invoice.pdf" (application/pdf, 8 bytes)"#);
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Attachment {
    media_type: Arc<str>,
    name: Option<Arc<str>>,
    bytes: Arc<[u8]>,
}

impl Attachment {
    /// Makes an attachment of `bytes`, with a media type such as `image/png`, whose case and parameters are ignored.
    ///
    /// An upload is often labelled by its extension, and providers refuse a wrong label. So if the bytes begin like a
    /// PNG, JPEG, GIF, WebP or PDF file, that type replaces the label, unless the label is a `text/` type. A malformed
    /// label becomes `application/octet-stream`.
    ///
    /// ```
    /// use tower_toolcall::message::Attachment;
    ///
    /// let upload = Attachment::new("image/png", b"%PDF-1.7");
    /// assert!(upload.is_pdf() && !upload.is_image());
    /// ```
    pub fn new(media_type: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let (label, bytes) = (essence(media_type), bytes.into());
        let media_type = type_by_signature(&bytes).filter(|_| !label.starts_with("text/")).unwrap_or(&label);
        Self { media_type: media_type.into(), name: None, bytes: bytes.into() }
    }

    /// Sets the file name, which the model is told.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()).filter(|name| !name.trim().is_empty()).map(Into::into), ..self }
    }

    /// The media type, in lower case and without parameters.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The file name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The content.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether it is a PNG, JPEG, GIF or WebP image, which are the kinds that models read.
    pub fn is_image(&self) -> bool {
        matches!(self.media_type(), "image/png" | "image/jpeg" | "image/gif" | "image/webp")
    }

    /// Whether it is a PDF document.
    pub fn is_pdf(&self) -> bool {
        self.media_type() == "application/pdf"
    }

    /// The content as text, if this is a text, JSON or XML file in UTF-8. Any model can read such a file.
    pub fn as_text(&self) -> Option<&str> {
        let kind = self.media_type();
        let is_text = kind.starts_with("text/") || matches!(kind.rsplit(['/', '+']).next(), Some("json" | "xml"));
        let text = is_text.then(|| str::from_utf8(&self.bytes).ok())??;
        Some(text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    /// Encodes the content in standard base64.
    pub fn to_base64(&self) -> String {
        STANDARD.encode(&self.bytes)
    }

    /// Encodes the content as a `data:` URL.
    pub fn to_data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.to_base64())
    }

    /// The note to send a model in place of this attachment, when its API cannot take it.
    pub fn left_out(&self) -> String {
        format!("[The attachment {self} was left out, as you cannot be given it.]")
    }
}

/// A type goes into data URLs and a model's text, so one that is not well formed is not kept.
fn essence(media_type: &str) -> String {
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let is_name = |name: &str| {
        (1..128).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte))
    };
    match essence.split_once('/') {
        Some(("image", "jpg")) => "image/jpeg".into(),
        Some((kind, subtype)) if is_name(kind) && is_name(subtype) => essence,
        _ => UNKNOWN_TYPE.into(),
    }
}

fn type_by_signature(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        [b'%', b'P', b'D', b'F', b'-', ..] => Some("application/pdf"),
        _ => None,
    }
}

/// A list of attachments for a model to read, if there are any.
pub(crate) fn described<'a>(attachments: impl IntoIterator<Item = &'a Attachment>) -> Option<String> {
    const MOST_LISTED: usize = 20;
    Some(listed(attachments.into_iter().map(ToString::to_string), MOST_LISTED)).filter(|list| !list.is_empty())
}

impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (media_type, bytes) = (&self.media_type, self.bytes.len());
        match &self.name {
            Some(name) => write!(f, "{} ({media_type}, {bytes} bytes)", quoted(name)),
            None => write!(f, "{media_type} ({bytes} bytes)"),
        }
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Attachment({self})")
    }
}

/// An attachment as stores and HTTP carry it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Fields", try_from = "Fields")]
pub(crate) struct StoredAttachment(pub(crate) Attachment);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    media_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    data: String,
}

impl From<StoredAttachment> for Fields {
    fn from(StoredAttachment(attachment): StoredAttachment) -> Self {
        let (media_type, name) = (attachment.media_type().into(), attachment.name().map(Into::into));
        Self { media_type, name, data: attachment.to_base64() }
    }
}

impl TryFrom<Fields> for StoredAttachment {
    type Error = base64::DecodeError;

    fn try_from(Fields { media_type, name, data }: Fields) -> Result<Self, Self::Error> {
        Ok(Self(Attachment::new(&media_type, STANDARD.decode(data)?).named(name.unwrap_or_default())))
    }
}
