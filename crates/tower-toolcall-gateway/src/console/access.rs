//! Who may use the console, and what a browser may do with its page.

use std::sync::LazyLock;

use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, StatusCode, header};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Console, page::STYLE};

/// No script runs, nothing is loaded, a form goes only here, and no other page can frame this one.
static POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let style = STANDARD.encode(Sha256::digest(STYLE));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    policy.parse().expect("base64 is legal in a header")
});

pub(super) async fn admit(State(console): State<Console>, request: Request) -> Result<Request, Response> {
    // A browser adds a Basic password by itself, also to a form that another page posts.
    if !request.method().is_safe() && is_from_another_origin(&request) {
        return Err(
            (StatusCode::FORBIDDEN, "The console takes no request from a page of another origin.\n").into_response()
        );
    }
    let config = console.gateway.config();
    let token = config.console_token.as_ref().map_or(&*console.made_token, |token| token.as_str());
    // Digests, so that the time does not show the token's length either.
    let is_token = |given: Vec<u8>| bool::from(Sha256::digest(given)[..].ct_eq(&Sha256::digest(token)[..]));
    if request.headers().get(header::AUTHORIZATION).and_then(given_token).is_some_and(is_token) {
        return Ok(request);
    }
    let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="toolcall console", charset="UTF-8""#)];
    let help = "Give the console's token as a password, with any user name, or as a bearer token.\n";
    Err((StatusCode::UNAUTHORIZED, challenge, help).into_response())
}

fn given_token(authorization: &HeaderValue) -> Option<Vec<u8>> {
    let value = authorization.as_bytes();
    let (scheme, credentials) = value.split_at(value.iter().position(|byte| *byte == b' ')?);
    match &*scheme.to_ascii_lowercase() {
        b"bearer" => Some(credentials.trim_ascii().to_vec()),
        b"basic" => {
            let pair = STANDARD.decode(credentials.trim_ascii()).ok()?;
            Some(pair[pair.iter().position(|byte| *byte == b':')? + 1..].trim_ascii().to_vec())
        }
        _ => None,
    }
}

/// Another port of this host is another origin. A request with neither header is not from a page.
fn is_from_another_origin(request: &Request) -> bool {
    let headers = request.headers();
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let host = host.or(request.uri().authority().map(|authority| authority.as_str()));
    let is_ours = |origin: &HeaderValue| {
        let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        authority.zip(host).is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host))
    };
    !headers.get_all("sec-fetch-site").iter().all(|site| site == "same-origin")
        || !headers.get_all(header::ORIGIN).iter().all(is_ours)
}

pub(super) async fn confine(response: Response) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY.clone()),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        // With `no-referrer`, the page's own forms would have the origin `null`.
        (header::REFERRER_POLICY, HeaderValue::from_static("same-origin")),
    ];
    (headers, response)
}
