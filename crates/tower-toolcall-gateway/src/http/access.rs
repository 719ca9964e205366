//! Who may send a request.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Json,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, StatusCode, Uri,
    header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE},
    uri::Authority,
};
use tower_toolcall::{Caller, Envelope, Error};

use crate::gateway::Gateway;

/// Refuses a request that a web page may have sent.
///
/// With no callers nothing else stands in its way, so the `Host` must be a loopback one too, against DNS rebinding.
pub(super) async fn refuse_foreign(State(gateway): State<Arc<Gateway>>, request: Request) -> Result<Request, Response> {
    let has_callers = !gateway.status.borrow().config.callers.is_empty();
    let header = request.headers().get(HOST).map(|host| Authority::try_from(host.as_bytes()).ok());
    let host = header.unwrap_or_else(|| request.uri().authority().cloned());
    if !has_callers && !host.as_ref().is_some_and(is_loopback) {
        return Err(refusal(StatusCode::FORBIDDEN, "With no callers, the gateway answers only to a loopback Host."));
    }
    let is_ours = |origin: &HeaderValue| {
        let origin = Uri::try_from(origin.as_bytes()).ok().filter(|origin| origin.scheme().is_some());
        origin
            .as_ref()
            .and_then(Uri::authority)
            .is_some_and(|origin| is_loopback(origin) || Some(origin) == host.as_ref())
    };
    if !request.headers().get_all(ORIGIN).iter().all(is_ours) {
        return Err(refusal(StatusCode::FORBIDDEN, "The gateway takes no request from a page of another origin."));
    }
    Ok(request)
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Gives the request its [`Caller`]: the one whose token it has, or `own` if there are no callers.
pub(super) async fn identify(
    State((gateway, own)): State<(Arc<Gateway>, Caller)>,
    mut request: Request,
) -> Result<Request, Response> {
    // Nothing further in has a use for it.
    let authorization = request.headers_mut().remove(AUTHORIZATION);
    let status = gateway.status.borrow();
    let callers = &status.config.callers;
    let caller = if callers.is_empty() {
        own
    } else {
        let token = authorization.as_ref().and_then(bearer_token).unwrap_or_default();
        callers.iter().find(|(_, caller)| caller.token.is(token)).map(|(name, _)| Caller::from(&**name)).ok_or_else(
            || {
                let refusal =
                    refusal(StatusCode::UNAUTHORIZED, "Send a caller's token as `Authorization: Bearer TOKEN`.");
                ([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
            },
        )?
    };
    request.extensions_mut().insert(caller);
    Ok(request)
}

fn bearer_token(authorization: &HeaderValue) -> Option<&[u8]> {
    let (scheme, token) = authorization.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}

fn refusal(status: StatusCode, message: &'static str) -> Response {
    (status, Json(Envelope::from(Err(Error::denied(message))))).into_response()
}
