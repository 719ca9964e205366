//! Stands in for an application's own authentication.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    http::{Request, StatusCode, header},
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;
use tower_http::validate_request::ValidateRequest;
use tower_toolcall::{Caller, Envelope, Error};

/// Lets in the holder of one token.
#[derive(Clone)]
pub struct Bearer(Arc<str>);

impl Bearer {
    pub fn new(token: &str) -> Self {
        Self(token.into())
    }

    fn accepts(&self, authorization: &str) -> bool {
        let (scheme, token) = authorization.split_once(' ').unwrap_or_default();
        scheme.eq_ignore_ascii_case("bearer") && token.as_bytes().ct_eq(self.0.as_bytes()).into()
    }
}

impl<B> ValidateRequest<B> for Bearer {
    type ResponseBody = Body;

    fn validate(&mut self, request: &mut Request<B>) -> Result<(), Response> {
        let authorization = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        if !authorization.is_some_and(|authorization| self.accepts(authorization)) {
            let refusal = Envelope::from(Err(Error::denied("A valid bearer token is required.")));
            return Err(
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], Json(refusal)).into_response()
            );
        }
        // Functions and rules see the request's extensions, over HTTP and MCP alike.
        request.extensions_mut().insert(Caller::from("operator"));
        Ok(())
    }
}
