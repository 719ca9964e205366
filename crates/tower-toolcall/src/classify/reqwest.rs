use std::io;

use http::HeaderMap;
use reqwest::Response;

use super::{Classify, classify_status, errors::causes};
use crate::{Error, ErrorKind};

impl Classify for Response {
    type Response = Self;

    fn classify(self) -> Result<Self, Error> {
        let failure = classify_status(self.status(), self.headers());
        unless_failed(self, failure)
    }
}

impl Classify for Result<Response, reqwest::Error> {
    type Response = Response;

    fn classify(self) -> Result<Response, Error> {
        self?.classify()
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        classify_error(&error).with_source(error)
    }
}

pub(super) fn unless_failed(response: Response, failure: Option<Error>) -> Result<Response, Error> {
    match failure {
        Some(error) => Err(caused_by(error, &response)),
        None => Ok(response),
    }
}

pub(super) fn caused_by(error: Error, response: &Response) -> Error {
    match response.error_for_status_ref() {
        Err(source) => error.with_source(source),
        Ok(_) => error.with_source(format!("HTTP status {} from {}", response.status(), response.url())),
    }
}

pub(super) fn classify_error(error: &reqwest::Error) -> Error {
    if let Some(by_status) = error.status().and_then(|status| classify_status(status, &HeaderMap::new())) {
        return by_status;
    }
    Error::from(if error.is_timeout() {
        ErrorKind::Timeout
    } else if error.is_builder() {
        ErrorKind::Internal
    } else if error.is_redirect() || is_undecodable(error) {
        ErrorKind::UpstreamError
    } else {
        ErrorKind::NetworkError
    })
}

/// reqwest calls every failure to read a body a decoding error, a broken connection included.
/// The first cause that is not its own tells them apart: the JSON parser's, a decompressor's
/// `io::Error`, or else the transport's.
fn is_undecodable(error: &reqwest::Error) -> bool {
    error.is_decode()
        && causes(error)
            .find(|cause| !cause.is::<reqwest::Error>())
            .is_some_and(|cause| cause.is::<serde_json::Error>() || cause.is::<io::Error>())
}
