use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::{
    Error, ErrorKind, Problem, Reply, Source,
    json::{Tree, deep_value},
    message::{Attachment, AttachmentLimits, StoredAttachment, described},
    util::text::{start_in_json, text_of},
};

/// The outcome of a call, in the JSON form that a model reads. Clones are cheap.
///
/// `Display` gives the JSON for a model, which only describes any attachments. `Serialize` gives the JSON for stores
/// and programs, which holds them whole. Neither includes an error's source, but the host can read that through
/// [`result`](Self::result).
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Envelope, Error, Reply};
///
/// let done = Envelope::from(Ok(Reply::new(json!({"high": 14}))));
/// assert_eq!(done.to_string(), r#"{"success":true,"data":{"high":14}}"#);
///
/// let failed = Envelope::from(Err(Error::not_found("No such city.")));
/// assert_eq!(
///     failed.to_string(),
///     r#"{"success":false,"error":{"code":"NOT_FOUND","message":"No such city.","retryable":false}}"#,
/// );
/// ```
#[derive(Clone, Debug)]
pub struct Envelope(Arc<Result<Reply, Error>>);

impl Envelope {
    /// Whether the call succeeded.
    pub fn is_success(&self) -> bool {
        self.0.is_ok()
    }

    /// Whether the outcome may hold untrusted text. This mark is not part of the JSON.
    pub fn is_untrusted(&self) -> bool {
        self.result().map_or_else(Error::is_untrusted, Reply::is_untrusted)
    }

    /// The same outcome, marked as [untrusted](Self::is_untrusted).
    #[must_use]
    pub fn untrusted(self) -> Self {
        if self.is_untrusted() {
            return self;
        }
        self.into_result().map(Reply::untrusted).map_err(Error::untrusted).into()
    }

    /// The reply or the error, with all that the host may know of it.
    ///
    /// # Errors
    ///
    /// Returns the call's error, if the call failed.
    pub fn result(&self) -> Result<&Reply, &Error> {
        (*self.0).as_ref()
    }

    /// The images and files that a model gets beside the JSON: the reply's, and those in any MCP content blocks.
    pub fn attachments(&self) -> Vec<Attachment> {
        self.result().map(|reply| WireData::shown(reply).1).unwrap_or_default()
    }

    /// Shortens the model's JSON to `max_bytes`, or returns `None` if it already fits.
    ///
    /// The data or the error's message is cut, and a note tells the model so. Notes are never cut, so the result may
    /// exceed a limit under 300 bytes, or a larger limit if there are attachments.
    pub fn cut_to(&self, max_bytes: usize) -> Option<String> {
        self.cut(self.shown(), max_bytes, || None).ok()
    }

    /// What the model reads, if that is cut or if the attachments at the places `left_out` were over the `limits`.
    ///
    /// `how_to_read_on` may give a sentence for the note, which the offset of the rest then ends.
    pub(crate) fn shortened(
        &self,
        max_bytes: usize,
        left_out: &[usize],
        limits: AttachmentLimits,
        how_to_read_on: impl FnOnce() -> Option<String>,
    ) -> Option<String> {
        if left_out.is_empty() {
            return self.cut(self.shown(), max_bytes, how_to_read_on).ok();
        }
        let all = self.attachments();
        let those = |are_left_out| {
            let places = (0..all.len()).filter(move |place| left_out.binary_search(place).is_ok() == are_left_out);
            described(places.map(|place| &all[place]))
        };
        let left_out = those(true).map(|list| format!("{list}, as {limits}"));
        let shown = Wire { attached: those(false), left_out, ..self.shown() };
        let (Ok(text) | Err(text)) = self.cut(shown, max_bytes, how_to_read_on);
        Some(text)
    }

    /// What a cut shortens: the data as a model reads it, or the text of the error.
    pub(crate) fn content(&self) -> Cow<'_, Value> {
        self.result().map_or_else(|error| Cow::Owned(error.to_string().into()), |reply| reply.shown().0)
    }

    /// The JSON with `note` in place of its content and its attachments.
    pub(crate) fn emptied(&self, note: &str) -> String {
        let mut emptied = serde_json::json!(self.without_content(self.without_attachments()));
        emptied["truncated"] = note.into();
        emptied.to_string()
    }

    fn without_content<'a>(&'a self, shown: Wire<'a>) -> Wire<'a> {
        let bare = |error| Box::new(WireError { message: "".into(), problems: Cow::default(), ..WireError::of(error) });
        Wire { data: None, error: self.result().err().map(bare), ..shown }
    }

    /// The error is the whole text, if that fits.
    fn cut<'a>(
        &'a self,
        shown: Wire<'a>,
        max_bytes: usize,
        how_to_read_on: impl FnOnce() -> Option<String>,
    ) -> Result<String, String> {
        let whole = shown.to_text();
        if whole.len() <= max_bytes {
            return Err(whole);
        }
        let (bare, how) = (serde_json::json!(self.without_content(shown)), how_to_read_on());
        let note = format!("Only the start is shown: this was {} bytes, and the limit is {max_bytes}.", whole.len());
        let with = |start: &str, offset: usize| {
            let mut cut = bare.clone();
            *(if self.is_success() { &mut cut["data"] } else { &mut cut["error"]["message"] }) = start.into();
            cut["truncated"] =
                how.as_ref().map_or_else(|| note.clone(), |how| format!("{note} {how} {offset}.")).into();
            cut.to_string()
        };
        let content = self.content();
        let text = text_of(&content);
        // The offset has no more digits than the room that the shortest note would leave.
        let room_beside = |offset| max_bytes.saturating_sub(with("", offset).len());
        let start = start_in_json(&text, room_beside(room_beside(0)));
        Ok(with(start, start.len()))
    }

    /// As a model reads it, with attachments described.
    fn shown(&self) -> Wire<'_> {
        let Ok((data, attachments)) = self.result().map(WireData::shown) else { return self.without_attachments() };
        Wire { data: Some(data), attached: described(&attachments), ..self.without_attachments() }
    }

    /// The JSON that a model reads, as a value. `Display` gives the same as text.
    pub fn to_model_json(&self) -> Value {
        serde_json::json!(self.shown())
    }

    #[inline]
    fn without_attachments(&self) -> Wire<'_> {
        let reply = match self.result() {
            Ok(reply) => reply,
            Err(error) => return Wire { error: Some(WireError::of(error).into()), ..Wire::default() },
        };
        let (source, age_seconds) = match reply.source() {
            Source::Live => (None, None),
            Source::Stale { age } => (Some(Degraded::Stale), Some(age.as_secs())),
            Source::Fallback => (Some(Degraded::Fallback), None),
        };
        let earlier = reply.is_earlier().then_some(Cow::Borrowed(Reply::EARLIER));
        let data = reply.tree().map_or_else(|| WireData::Value(Cow::Borrowed(reply.data())), WireData::Tree);
        Wire { success: true, data: Some(data), source, age_seconds, earlier, ..Wire::default() }
    }

    /// Takes the reply or the error.
    ///
    /// # Errors
    ///
    /// Returns the call's error, if the call failed.
    pub fn into_result(self) -> Result<Reply, Error> {
        Arc::unwrap_or_clone(self.0)
    }
}

impl From<Result<Reply, Error>> for Envelope {
    #[inline]
    fn from(result: Result<Reply, Error>) -> Self {
        Self(Arc::new(result))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire<'a> {
    success: bool,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "data_of")]
    data: Option<WireData<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Degraded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    age_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Box<WireError<'a>>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<StoredAttachment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attached: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out: Option<String>,
}

#[derive(Serialize)]
#[serde(rename = "Wire")]
struct BareWire<'a> {
    success: bool,
    data: &'a Tree,
}

impl Wire<'_> {
    fn to_text(&self) -> String {
        serde_json::to_string(self).expect("an envelope holds only JSON")
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum WireData<'a> {
    Value(Cow<'a, Value>),
    Tree(&'a Tree),
}

impl<'a> WireData<'a> {
    /// [`Reply::shown`], which makes no value of a tree.
    fn shown(reply: &'a Reply) -> (Self, Vec<Attachment>) {
        if let Some(tree) = reply.tree() {
            return (Self::Tree(tree), reply.attachments().to_vec());
        }
        let (data, attachments) = reply.shown();
        (Self::Value(data), attachments)
    }

    fn into_value(self) -> Value {
        match self {
            Self::Value(value) => value.into_owned(),
            Self::Tree(tree) => tree.clone().into(),
        }
    }
}

fn data_of<'de, 'a, D: Deserializer<'de>>(deserializer: D) -> Result<Option<WireData<'a>>, D::Error> {
    deep_value(deserializer).map(|data| Some(WireData::Value(Cow::Owned(data))))
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Degraded {
    Stale,
    Fallback,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireError<'a> {
    code: ErrorKind,
    message: Cow<'a, str>,
    retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_id: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    problems: Cow<'a, [Problem]>,
}

impl<'a> WireError<'a> {
    fn of(error: &'a Error) -> Self {
        Self {
            code: error.kind(),
            message: error.message().into(),
            retryable: error.is_retryable(),
            retry_after_seconds: error.retry_after().map(whole_seconds),
            job_id: error.job_id().map(Cow::Borrowed),
            approval_id: error.approval_id().map(Cow::Borrowed),
            problems: error.problems().into(),
        }
    }
}

/// Rounds up, so that whoever waits this long is not early.
pub(crate) fn whole_seconds(wait: Duration) -> u64 {
    wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0))
}

impl Serialize for Envelope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Most envelopes are only written out, and have nothing to say but their data.
        if let Some(data) = self.result().ok().and_then(Reply::bare_tree) {
            return BareWire { success: true, data }.serialize(serializer);
        }
        let mut wire = self.without_attachments();
        for attachment in self.result().map_or(&[][..], Reply::attachments) {
            wire.attachments.push(StoredAttachment(attachment.clone()));
        }
        wire.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Envelope {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire = Wire::deserialize(deserializer)?;
        if wire.success {
            let source = match wire.source {
                None => Source::Live,
                Some(Degraded::Stale) => Source::Stale { age: Duration::from_secs(wire.age_seconds.unwrap_or(0)) },
                Some(Degraded::Fallback) => Source::Fallback,
            };
            let reply = Reply::new(wire.data.map(WireData::into_value).unwrap_or_default()).served_from(source);
            let reply = if wire.earlier.is_some() { reply.earlier() } else { reply };
            return Ok(Self::from(Ok(reply.with_attachments(wire.attachments.into_iter().map(|stored| stored.0)))));
        }
        let wire = wire.error.ok_or_else(|| de::Error::missing_field("error"))?;
        let error = match (wire.job_id, wire.approval_id) {
            (Some(id), _) => Error::in_progress(&id),
            (_, Some(id)) if wire.code == ErrorKind::ApprovalRequired => Error::awaiting_approval(&id),
            _ => wire.code.into(),
        };
        let mut error =
            error.with_message(wire.message.into_owned()).with_problems(wire.problems.into_owned()).secondhand();
        if let Some(seconds) = wire.retry_after_seconds {
            error = error.with_retry_after(Duration::from_secs(seconds));
        }
        Ok(Self::from(Err(error)))
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown().to_text())
    }
}
