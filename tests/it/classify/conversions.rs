use std::{error::Error as _, future::pending, io, sync::Arc, time::Duration};

use serde_json::Value;
use tower::BoxError;
use tower_toolcall::{Classify, Envelope, Error, ErrorKind};

use super::upstream::{SECRET, client, closed_port};

#[derive(Debug, thiserror::Error)]
#[error("{SECRET}")]
struct Wrapper(#[source] BoxError);

/// The error after each way in which a function may wrap it.
fn wrapped<E: std::error::Error + Send + Sync + 'static>(make: impl Fn() -> E) -> [Error; 8] {
    [
        BoxError::from(make()).into(),
        BoxError::from(Box::new(make())).into(),
        BoxError::from(Arc::new(make())).into(),
        BoxError::from(Wrapper(Wrapper(make().into()).into())).into(),
        io::Error::other(make()).into(),
        anyhow::Error::new(make()).into(),
        anyhow::Error::new(make()).context(SECRET).into(),
        anyhow::Error::new(Wrapper(make().into())).context(SECRET).into(),
    ]
}

fn shown(error: Error) -> String {
    Envelope::from(Err(error)).to_string()
}

#[track_caller]
fn assert_all(errors: impl IntoIterator<Item = Error>, kind: ErrorKind) {
    for (way, error) in errors.into_iter().enumerate() {
        assert!(error.source().is_some(), "way {way}");
        assert_eq!(shown(error), shown(kind.into()), "way {way}");
    }
}

#[test]
fn io_errors_are_classified_by_their_kind() {
    for (io_kind, kind) in [
        (io::ErrorKind::ConnectionRefused, ErrorKind::NetworkError),
        (io::ErrorKind::ConnectionReset, ErrorKind::NetworkError),
        (io::ErrorKind::TimedOut, ErrorKind::Timeout),
        (io::ErrorKind::NotFound, ErrorKind::Internal),
        (io::ErrorKind::PermissionDenied, ErrorKind::Internal),
    ] {
        let make = || io::Error::new(io_kind, SECRET);
        assert_all([make().into(), serde_json::Error::io(make()).into()], kind);
        assert_all(wrapped(make), kind);
    }
}

#[test]
fn json_that_does_not_parse_is_an_upstream_error() {
    let make = || serde_json::from_str::<Value>(SECRET).unwrap_err();
    assert_all([make().into()], ErrorKind::UpstreamError);
    assert_all(wrapped(make), ErrorKind::UpstreamError);
}

#[test]
fn towers_errors_are_recognised() {
    assert_all(wrapped(tower::timeout::error::Elapsed::new), ErrorKind::Timeout);
    assert_all(wrapped(tower::load_shed::error::Overloaded::new), ErrorKind::Overloaded);
}

#[tokio::test(start_paused = true)]
async fn tokios_timeout_is_recognised() {
    let elapsed = tokio::time::timeout(Duration::from_secs(1), pending::<()>()).await.unwrap_err();
    assert_all([anyhow::Error::new(elapsed).context(SECRET).into()], ErrorKind::Timeout);
}

#[tokio::test]
async fn reqwests_errors_are_recognised_when_wrapped() {
    let (_held, url) = closed_port();
    let refused = client().get(url).send().await.unwrap_err();
    assert_all([anyhow::Error::new(refused).context(SECRET).into()], ErrorKind::NetworkError);

    let response = reqwest::Response::from(http::Response::builder().status(410).body("").unwrap());
    let expected = shown(http::Response::builder().status(410).body(()).unwrap().classify().unwrap_err());
    for error in wrapped(|| response.error_for_status_ref().unwrap_err()) {
        assert_eq!(shown(error), expected);
    }
}

#[test]
fn our_own_error_keeps_its_details_when_wrapped() {
    let make = || Error::invalid_argument("/days", "too many").with_retry_after(Duration::from_secs(3));
    for error in wrapped(make) {
        assert_eq!(shown(error), shown(make()));
    }
}

#[test]
fn an_unknown_error_is_internal_and_its_text_is_for_the_host() {
    for error in [Error::from(BoxError::from(SECRET)), anyhow::anyhow!(SECRET).into()] {
        assert_eq!(error.source().unwrap().to_string(), SECRET);
        assert_all([error], ErrorKind::Internal);
    }
}

#[test]
fn an_error_is_reworded_only_if_it_is_of_the_kind() {
    let error = Error::not_found("No row.");
    assert_eq!(error.clone().reword(ErrorKind::NotFound, "No such city.").message(), "No such city.");
    assert_eq!(error.reword(ErrorKind::Denied, "Not yours.").message(), "No row.");
}
