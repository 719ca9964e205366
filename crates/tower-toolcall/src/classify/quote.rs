//! Passes the start of an error's body on to the model.

use std::time::Duration;

use reqwest::{RequestBuilder, Response};

use super::{SendWrite, classify_status, classify_write_status, reqwest::caused_by, send_write::send_once};
use crate::{
    Error,
    util::{Limit, Timed, text::shortened},
};

const MAX_BYTES: usize = 1024;
/// Short, so that a body which stalls does not turn a refusal into the function's timeout.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// Lets the model read why an upstream refused a request.
///
/// ```
/// use tower_toolcall::{Error, QuoteErrors, SendWrite};
///
/// async fn cancel(client: &reqwest::Client, url: &str) -> Result<(), Error> {
///     client.delete(url).quote_errors([409, 422]).send_write().await?;
///     Ok(())
/// }
/// ```
pub trait QuoteErrors {
    /// If the request fails with one of `statuses`, such as `[409]` or `400..500`, adds the start of
    /// the response's body to the error's message.
    ///
    /// That is as much of the first 1,024 bytes as arrives within a second. The error's kind, its wait
    /// and what it says about a write stay as they are.
    fn quote_errors(self, statuses: impl IntoIterator<Item = u16>) -> QuotingRequest;
}

impl QuoteErrors for RequestBuilder {
    fn quote_errors(self, statuses: impl IntoIterator<Item = u16>) -> QuotingRequest {
        QuotingRequest { request: self, statuses: statuses.into_iter().collect() }
    }
}

/// A request from [`QuoteErrors::quote_errors`]. Send it with [`send`](Self::send) or [`SendWrite::send_write`].
#[derive(Debug)]
#[must_use = "a request does nothing until it is sent"]
pub struct QuotingRequest {
    request: RequestBuilder,
    statuses: Vec<u16>,
}

impl QuotingRequest {
    /// Sends the request, and [classifies](crate::Classify::classify) the result.
    ///
    /// # Errors
    ///
    /// Fails as [`Classify::classify`](crate::Classify::classify) does, with the start of the body in the message for
    /// the statuses that were named.
    pub async fn send(self) -> Result<Response, Error> {
        let response = self.request.send().await?;
        let failure = classify_status(response.status(), response.headers());
        unless_failed(response, failure, &self.statuses).await
    }
}

impl SendWrite for QuotingRequest {
    async fn send_write(self) -> Result<Response, Error> {
        let response = send_once(self.request).await?;
        let failure = classify_write_status(response.status(), response.headers());
        unless_failed(response, failure, &self.statuses).await
    }
}

async fn unless_failed(response: Response, failure: Option<Error>, quoted: &[u16]) -> Result<Response, Error> {
    let Some(error) = failure else { return Ok(response) };
    let error = caused_by(error, &response);
    if quoted.contains(&response.status().as_u16())
        && let Some(text) = as_line(&start_of(response).await)
    {
        let message = format!("{} The service said: {text}", error.message());
        return Err(error.with_message(message));
    }
    Err(error)
}

/// A body that breaks off or stalls gives what came of it.
async fn start_of(mut response: Response) -> Vec<u8> {
    // Enough more to end a character, and to show that the text goes on.
    const WANTED: usize = MAX_BYTES + 4;
    let mut start = Vec::new();
    let reading = async {
        while start.len() < WANTED
            && let Ok(Some(chunk)) = response.chunk().await
        {
            start.extend(chunk.iter().take(WANTED - start.len()));
        }
    };
    Timed::new(reading, Limit::of(MAX_WAIT)).await;
    start
}

/// The text on one line, unless it is blank or binary.
fn as_line(body: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(body);
    let text = shortened(&text, MAX_BYTES);
    let words: Vec<_> = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty()).collect();
    (!words.is_empty() && !body.contains(&0)).then(|| words.join(" "))
}
