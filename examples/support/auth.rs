//! Who is signed in. The server works out the caller and the role from a token, and believes nothing else in a request.
//!
//! The token travels in the `Authorization` header. Unlike a cookie, a browser never adds that by itself, so a page of
//! another origin cannot post as the user.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{FromRequestParts, State},
    http::{HeaderMap, StatusCode, header, request::Parts, uri::Authority},
    routing::post,
};
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::App;

/// A signed-in customer. The id begins with the tenant, and is the caller of the customer's conversations and calls.
#[derive(Clone, Copy)]
pub struct Customer(pub &'static str);

/// A signed-in member of one tenant's staff.
#[derive(Clone, Copy)]
pub struct Staff {
    pub id: &'static str,
    /// The tenant's customers.
    pub customers: &'static [&'static str],
}

#[derive(Clone, Copy)]
enum User {
    Customer(Customer),
    Staff(Staff),
}

const USERS: [User; 4] = [
    User::Customer(Customer("acme/ada")),
    User::Staff(Staff { id: "acme/support", customers: &["acme/ada"] }),
    User::Customer(Customer("globex/grace")),
    User::Staff(Staff { id: "globex/support", customers: &["globex/grace"] }),
];

impl User {
    fn id(self) -> &'static str {
        let (Self::Customer(Customer(id)) | Self::Staff(Staff { id, .. })) = self;
        id
    }
}

/// A random token for each user, which lasts as long as the process.
#[derive(Clone)]
pub struct Sessions(Arc<[(User, String)]>);

impl Sessions {
    pub fn new() -> Self {
        Self(USERS.map(|user| (user, Uuid::new_v4().simple().to_string())).into())
    }

    fn user(&self, headers: &HeaderMap) -> Result<User, StatusCode> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let session = given.and_then(|given| self.0.iter().find(|(_, token)| token.as_bytes().ct_eq(given).into()));
        session.map(|(user, _)| *user).ok_or(StatusCode::UNAUTHORIZED)
    }
}

impl FromRequestParts<App> for Customer {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, StatusCode> {
        let User::Customer(customer) = app.sessions.user(&request.headers)? else { return Err(StatusCode::FORBIDDEN) };
        Ok(customer)
    }
}

impl FromRequestParts<App> for Staff {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, StatusCode> {
        let User::Staff(staff) = app.sessions.user(&request.headers)? else { return Err(StatusCode::FORBIDDEN) };
        Ok(staff)
    }
}

pub fn routes() -> Router<App> {
    Router::new().route("/api/sign-in", post(sign_in))
}

#[derive(Deserialize)]
struct Credentials {
    user: String,
}

/// Lets anyone on this machine sign in as any user. A real app checks a password or an identity provider here.
async fn sign_in(
    State(app): State<App>,
    headers: HeaderMap,
    Json(credentials): Json<Credentials>,
) -> Result<Json<Value>, StatusCode> {
    // A web site can point a name of its own at 127.0.0.1, and would then count as the same origin.
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|host| matches!(host.host(), "127.0.0.1" | "localhost")) {
        return Err(StatusCode::FORBIDDEN);
    }
    let session = app.sessions.0.iter().find(|(user, _)| user.id() == credentials.user);
    session.map(|(_, token)| Json(json!({"token": token}))).ok_or(StatusCode::UNAUTHORIZED)
}
