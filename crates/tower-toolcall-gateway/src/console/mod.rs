//! One page for operators: the calls that wait, the unknown writes, the sources and the latest calls.

mod access;
mod latest;
mod page;

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::{Path, RawQuery, State},
    middleware::{map_request_with_state, map_response},
    response::{Html, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use http::StatusCode;
use tower_toolcall::{Error, ErrorKind, layer::gate::Operator};

pub use self::latest::{Latest, Underway};
use self::page::{Notice, Page};
use crate::{
    gateway::Gateway,
    operator::{APPROVED, DENIED, HAPPENED, Listed, RELEASED},
    secrets,
    sources::why,
};

/// The most that the page shows of each list.
const LIMIT: usize = 100;

/// What the page says after each action. A link can choose only among these.
const DONE: [(&str, &str); 4] =
    [("approve", APPROVED), ("deny", DENIED), ("release", RELEASED), ("happened", HAPPENED)];

#[derive(Clone)]
pub struct Console {
    gateway: Gateway,
    operator: Operator,
    /// Stands in while the file has no `console_token`.
    made_token: Arc<str>,
}

impl Console {
    pub fn new(gateway: Gateway, operator: Operator) -> Self {
        let made_token = uuid::Uuid::new_v4().simple().to_string();
        secrets::add(&made_token);
        Self { gateway, operator, made_token: made_token.into() }
    }

    /// The token to tell the operator, unless they have set one.
    pub fn made_token(&self) -> Option<&str> {
        self.gateway.config().console_token.is_none().then_some(&self.made_token)
    }

    pub fn router(&self) -> Router {
        Router::new()
            .route("/console", get(show))
            .route("/console/", get(show))
            .route("/console/{list}/{id}/{action}", post(act))
            .route_layer(map_request_with_state(self.clone(), access::admit))
            .route_layer(map_response(access::confine))
            .with_state(self.clone())
    }

    async fn page(&self, notice: Option<Notice>) -> Html<String> {
        let (waiting, unknown) =
            tokio::join!(Listed::waiting(&self.operator, LIMIT), Listed::unknown(&self.operator, LIMIT));
        let status = self.gateway.status.borrow().clone();
        Html(Page { notice, waiting, unknown, status, calls: self.gateway.latest.calls() }.render().into_string())
    }
}

async fn show(State(console): State<Console>, RawQuery(query): RawQuery) -> Html<String> {
    let done = field(query.unwrap_or_default().as_bytes(), "done");
    console.page(DONE.iter().find(|(action, _)| *action == done).map(|(_, words)| Notice::Done(words))).await
}

async fn act(
    State(console): State<Console>,
    Path((list, id, action)): Path<(String, String, String)>,
    form: Bytes,
) -> Response {
    let operator = &console.operator;
    let done = match (&*list, &*action) {
        ("approvals", "approve") => operator.approve(&id, "console").await,
        ("approvals", "deny") => operator.deny(&id, field(&form, "reason")).await,
        ("unknown", "release") => operator.release(&id).await,
        ("unknown", "happened") => operator.happened(&id, None).await,
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    match done {
        Ok(()) => Redirect::to(&format!("/console?done={action}")).into_response(),
        Err(error) => (status_of(&error), console.page(Some(Notice::Failed(why(&error)))).await).into_response(),
    }
}

fn field(form: &[u8], name: &str) -> String {
    url::form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
}

fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Rejected => StatusCode::CONFLICT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}
