//! The staff's routes: the refunds that wait, and the decision on each.

use axum::{Json, Router, extract::State, http::StatusCode, routing::get};
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{
    Error,
    conversation::{ConversationId, ConversationStore, Entry, Ticket, Waiting},
    message::Attachment,
    plan::Decision,
};

use crate::{App, Failure, auth::Staff};

pub fn routes() -> Router<App> {
    Router::new().route("/api/inbox", get(list).post(decide))
}

/// The user decides about a return in the chat, so only refunds are for staff.
fn is_refund(waiting: &&Waiting) -> bool {
    waiting.call.function == "refund"
}

async fn list(State(app): State<App>, staff: Staff) -> Result<Json<Vec<Value>>, Failure> {
    let mut inbox = Vec::new();
    for customer in staff.customers {
        // Without `caller`, the list would have every tenant's calls.
        let waiting = || app.store.waiting().caller(*customer);
        let mut next = Some(waiting());
        while let Some(list) = next {
            let page = list.await?;
            inbox.extend(page.iter().filter(is_refund).map(describe));
            next = page.next().map(|last| waiting().after(last.clone()));
        }
    }
    Ok(Json(inbox))
}

fn describe(Waiting { conversation, ticket, call, said, .. }: &Waiting) -> Value {
    let said = said.entries().iter().filter_map(|entry| {
        let Entry::User(message) = entry else { return None };
        let photos = message.attachments().filter(|file| file.is_image()).map(Attachment::to_data_url);
        Some(json!({"text": message.text(), "photos": Vec::from_iter(photos)}))
    });
    json!({"conversation": conversation, "ticket": ticket, "call": call, "said": Vec::from_iter(said)})
}

#[derive(Deserialize)]
struct Verdict {
    conversation: ConversationId,
    ticket: Ticket,
    approve: bool,
}

/// Records the decision. Recovery, which `main` keeps going, then resumes the run.
async fn decide(State(app): State<App>, staff: Staff, Json(verdict): Json<Verdict>) -> Result<StatusCode, Failure> {
    let Verdict { conversation, ticket, approve } = verdict;
    // A ticket is not a credential, so check that this conversation is one of the tenant's.
    if !staff.customers.contains(&conversation.caller().as_str()) {
        return Err(Error::not_found("There is no such conversation.").into());
    }
    let chat = app.agent.conversation(&app.store, conversation.caller().clone(), conversation.name());
    // An old ticket matches nothing here. A denial under it still counts, as the customer may have written since.
    let waiting = chat.waiting().await?;
    if !waiting.iter().find(|waiting| waiting.ticket == ticket).as_ref().map_or(!approve, is_refund) {
        return Err(Error::rejected("No refund waits under this ticket. Look at the inbox again.").into());
    }
    let decision =
        if approve { Decision::approve(staff.id) } else { Decision::deny(staff.id, "Our staff declined this refund.") };
    chat.decide(&ticket, decision).await?;
    Ok(StatusCode::NO_CONTENT)
}
