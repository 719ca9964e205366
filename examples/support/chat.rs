//! The customer's routes. The page speaks the AI SDK's protocol, and an AG-UI client can join the same conversations.

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    routing::{get, post},
};
use tower_toolcall::{
    agent::Chat,
    conversation::{ConversationStore, Waiting},
    serve::{ChatResponse, ChatUi, Show},
};

use crate::{App, Failure, auth::Customer};

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/chats", get(list))
        .route("/api/chat", post(send))
        .route("/api/chat/{id}", get(history))
        .route("/api/chat/{id}/stream", get(follow))
        .route("/api/ag-ui", post(ag_ui))
}

impl Customer {
    /// A conversation belongs to its caller, so no `id` that a customer sends can name another customer's.
    fn chat(self, app: &App, id: &str) -> Chat {
        app.agent.conversation(&app.store, self.0, id)
    }

    /// Customers see the results of their calls. They confirm a return themselves, and can never approve a refund.
    fn ui(self, protocol: ChatUi) -> ChatUi {
        let may_decide = |waiting: &Waiting| waiting.call.function == "book_return";
        protocol.show(Show::Results).approver(self.0, may_decide).follow_waiting_calls()
    }
}

async fn send(State(app): State<App>, customer: Customer, request: Request) -> ChatResponse {
    customer.ui(ChatUi::ai_sdk()).respond(request, |id| customer.chat(&app, id)).await
}

async fn history(State(app): State<App>, customer: Customer, Path(id): Path<String>) -> ChatResponse {
    customer.ui(ChatUi::ai_sdk()).history(customer.chat(&app, &id)).await
}

async fn follow(State(app): State<App>, customer: Customer, Path(id): Path<String>) -> ChatResponse {
    customer.ui(ChatUi::ai_sdk()).follow(customer.chat(&app, &id)).await
}

async fn ag_ui(State(app): State<App>, customer: Customer, request: Request) -> ChatResponse {
    customer.ui(ChatUi::ag_ui()).respond(request, |id| customer.chat(&app, id)).await
}

/// The names of up to 100 of the customer's conversations.
async fn list(State(app): State<App>, customer: Customer) -> Result<Json<Vec<String>>, Failure> {
    let page = app.store.conversations(customer.0).await?;
    Ok(Json(page.iter().map(|id| id.name().to_owned()).collect()))
}
