//! Stands in for a language model, so that the example needs no key. It matches a few words, and understands nothing.
//!
//! Like a real model, it keeps no state: each turn is a function of the prompt. So it can go on after a restart.

use std::time::Duration;

use serde_json::{Value, json};
use tower_toolcall::{
    Call, Envelope, Error, ErrorKind, Reply,
    conversation::{Conversation, Entry},
    message::UserMessage,
    model::{Prompt, Turn},
    plan::ToolCall,
};

const HELP: &str = "I am a stand-in for a language model, and I know only a few phrases. Ask me to list your orders, \
    where an order is, or to refund or return one. You can also attach a photo, or tell me to say something, \
    to answer slowly or to fail.";

pub async fn answer(call: Call<Prompt>) -> Result<Reply<Turn>, Error> {
    let (Prompt { conversation, .. }, context) = call.into_parts();
    let latest = |entry: &Entry| if let Entry::User(message) = entry { Some(message.clone()) } else { None };
    let message = conversation.entries().iter().rev().find_map(latest).unwrap_or_default();
    let fails = mentions(&message, "fail");
    let turn = if fails { Turn::text("Let me think about that.") } else { next_turn(&conversation, &message) };

    let pause = Duration::from_millis(if fails || mentions(&message, "slowly") { 150 } else { 15 });
    for word in turn.text.split_inclusive(' ') {
        context.stream_text(word).await;
        tokio::time::sleep(pause).await;
    }
    if fails {
        return Err(Error::new(ErrorKind::UpstreamError, "The stand-in model broke off, as it was asked to."));
    }
    Ok(Reply::new(turn))
}

fn next_turn(conversation: &Conversation, message: &UserMessage) -> Turn {
    let call = |name: &str, arguments: Value| {
        Turn::calls([ToolCall::new(format!("call_{}", conversation.calls().count() + 1), name, arguments.to_string())])
    };
    match conversation.entries().last() {
        Some(Entry::Result(result)) => match result.envelope.result().map(Reply::data) {
            // It does not check for an earlier refund. The layers see to it that none is paid twice.
            Ok(order) if result.name == "get_order" && mentions(message, "refund") => {
                call("refund", json!({"order": order["order"], "cents": order["cents"]}))
            }
            Ok(order) if result.name == "get_order" && mentions(message, "return") => {
                call("book_return", json!({"order": order["order"]}))
            }
            _ => Turn::text(report(&result.envelope)),
        },
        // The outcome of a call that had waited comes as a sentence, which ends with the envelope.
        Some(Entry::Feedback(news)) => {
            let envelope = news.rfind(r#"{"success""#).and_then(|start| serde_json::from_str(&news[start..]).ok());
            Turn::text(envelope.as_ref().map_or_else(|| news.clone(), report))
        }
        _ => match (message.text().split_once(' '), words(message).find_map(|word| word.parse::<u32>().ok())) {
            (Some((first, rest)), _) if first.eq_ignore_ascii_case("say") => Turn::text(rest),
            (_, Some(order)) => {
                let mut turn = call("get_order", json!({"order": order}));
                turn.text = thanks(message);
                turn
            }
            _ if mentions(message, "orders") => call("list_orders", json!({})),
            _ if message.attachments().len() > 0 => Turn::text(thanks(message)),
            _ => Turn::text(HELP),
        },
    }
}

fn thanks(message: &UserMessage) -> String {
    let thanks = |file| format!("Thank you for {file}. As a stand-in, I cannot look at it.");
    Vec::from_iter(message.attachments().map(thanks)).join(" ")
}

fn report(envelope: &Envelope) -> String {
    match envelope.result().map(Reply::data) {
        Ok(Value::Array(orders)) => Vec::from_iter(orders.iter().map(describe)).join("\n"),
        Ok(order) if order.get("item").is_some() => describe(order),
        Ok(booked) if booked.get("pickup").is_some() => format!("A courier will collect order {}.", booked["order"]),
        Ok(refund) => format!("Order {} is refunded: {} is on its way back to you.", refund["order"], price(refund)),
        Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
            "The shop did not confirm the refund, so it may or may not be paid. Ask me again, and I will find out."
                .into()
        }
        Err(error) => format!("I am sorry, I could not do that. {}", error.message()),
    }
}

fn describe(order: &Value) -> String {
    let text = |field: &str| order[field].as_str().unwrap_or_default();
    format!("Order {} ({}, {}) was {}.", order["order"], text("item"), price(order), text("status"))
}

fn price(of: &Value) -> String {
    let cents = of["cents"].as_u64().unwrap_or_default();
    format!("${}.{:02}", cents / 100, cents % 100)
}

fn words(message: &UserMessage) -> impl Iterator<Item = &str> {
    message.text().split(|character: char| !character.is_alphanumeric())
}

fn mentions(message: &UserMessage, word: &str) -> bool {
    words(message).any(|said| said.eq_ignore_ascii_case(word))
}
