//! A response as a reply, or as an error that the model can act on.

use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use http::{
    HeaderMap, Response,
    header::{CONTENT_DISPOSITION, CONTENT_TYPE},
};
use http_body_util::BodyExt;
use mime::Mime;
use serde_json::Value;
use tower_toolcall::{ClassifyWrite, Error, ErrorKind, Reply, message::Attachment};

use super::transport::{Body, Failure};
use crate::{operation::body::Kind, secrets::Secrets, text::shortened};

/// The statuses whose bodies say how to correct a call.
const QUOTED: [u16; 4] = [400, 404, 409, 422];
const QUOTE_BYTES: usize = 1024;
/// Short, so that a body which stalls does not turn a refusal into the function's timeout.
const QUOTE_WAIT: Duration = Duration::from_secs(1);

/// Lets a 2xx through. `timeout` is the function's.
pub(super) async fn accepted(
    response: Response<Body>,
    secrets: &Secrets,
    timeout: Duration,
) -> Result<Response<Body>, Failure> {
    let (head, body) = response.into_parts();
    let status = head.status;
    let mut error = match Response::from_parts(head, ()).classify_write() {
        Ok(response) => return Ok(response.map(|()| body)),
        Err(error) => error.with_source(format!("HTTP status {status}")),
    };
    if QUOTED.contains(&status.as_u16())
        && let Some(quote) = quote(body, secrets, QUOTE_WAIT.min(timeout / 4)).await
    {
        let message = format!("{} The service said: {quote}", error.message());
        error = error.with_message(message);
    }
    let is_in_doubt = !matches!(status.as_u16(), 400..=423 | 426..=499 | 501);
    Err(Failure { error, is_in_doubt, status: Some(status) })
}

/// The start of a body on one line, unless it is blank or binary.
async fn quote(mut body: Body, secrets: &Secrets, wait: Duration) -> Option<String> {
    let mut start = Vec::new();
    let reading = tokio::time::timeout(wait, read(&mut body, &mut start, 8 * QUOTE_BYTES)).await;
    let text = secrets.redact_error(&String::from_utf8_lossy(&start), !matches!(reading, Ok(Ok(true))));
    let words: Vec<_> = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|it| !it.is_empty()).collect();
    (!words.is_empty() && !start.contains(&0)).then(|| shortened(words.join(" "), QUOTE_BYTES))
}

/// Reads at most `most` bytes, and says whether that was all.
async fn read(body: &mut Body, bytes: &mut Vec<u8>, most: usize) -> Result<bool, Error> {
    while let Some(frame) = body.frame().await {
        let chunk = frame?.into_data().unwrap_or_default();
        let room = most - bytes.len();
        bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) async fn reply(response: Response<Body>, secrets: &Secrets, max_bytes: usize) -> Result<Reply, Error> {
    let (head, mut body) = response.into_parts();
    let mut bytes = Vec::new();
    if !read(&mut body, &mut bytes, max_bytes).await? {
        let message =
            format!("The response is larger than the limit of {max_bytes} bytes. Ask for less, if the function can.");
        return Err(Error::new(ErrorKind::UpstreamError, message));
    }
    if bytes.is_empty() {
        return Ok(Reply::new(Value::Null));
    }
    let label = head.headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok()).unwrap_or_default();
    let kind = (!label.is_empty()).then(|| Kind::of(label));
    let redacted = |mut data: Value| {
        secrets.redact_data(&mut data);
        Ok(Reply::new(data))
    };
    if !matches!(kind, Some(Kind::Bytes | Kind::Multipart)) {
        let charset =
            label.parse::<Mime>().ok().and_then(|it| Encoding::for_label(it.get_param("charset")?.as_str().as_bytes()));
        let (text, _, is_malformed) = charset.unwrap_or(UTF_8).decode(&bytes);
        if matches!(kind, Some(Kind::Json) | None) {
            match serde_json::from_str(&text) {
                Ok(data) => return redacted(data),
                // JSON that broke off is no result. A plain `OK` under JSON's label is one.
                Err(error) if kind.is_some() && text.trim_start().starts_with(['{', '[']) => return Err(error.into()),
                Err(_) => {}
            }
        }
        if !is_malformed && !text.contains('\0') {
            return redacted(text.into());
        }
    }
    if let Some(text) = std::str::from_utf8(&bytes).ok().and_then(|text| secrets.redact_text(text)) {
        bytes = text.into();
    }
    let attachment = Attachment::new(label, bytes).named(file_name(&head.headers).unwrap_or_default());
    Ok(Reply::new(Value::Null).with_attachment(attachment))
}

fn file_name(headers: &HeaderMap) -> Option<&str> {
    let mut parameters = headers.get(CONTENT_DISPOSITION)?.to_str().ok()?.split(';');
    parameters
        .find_map(|parameter| parameter.trim().strip_prefix("filename="))?
        .trim_matches('"')
        .rsplit(['/', '\\'])
        .next()
}
