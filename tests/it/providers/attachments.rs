//! Images and files reach each API in its own form, or the model is told what was left out.

use serde_json::{Value, json};
use tower_toolcall::{
    Agent, Definition, Effect, Reply, Tool, Tools,
    message::{Attachment, UserMessage},
    model::Client,
};

use super::{
    Anthropic, Api, Chat, Responses,
    canned::{Canned, whole},
    items,
    replies::says,
};

fn png() -> Attachment {
    Attachment::new("image/png", b"\x89PNG pixels")
}

fn pdf() -> Attachment {
    Attachment::new("application/pdf", b"%PDF-1.7 pages").named("bill")
}

/// The request after two calls that each give `attached`, which the user has sent too.
async fn request_with(api: Api, client: Client, attached: Vec<Attachment>) -> Value {
    let message = attached.iter().cloned().fold(UserMessage::new("Look."), UserMessage::with_attachment);
    let definition = Definition::new("scan", "Scans.", json!({"type": "object"})).with_effect(Effect::ReadOnly);
    let scan = Tool::from_fn(definition, move |_, _| {
        std::future::ready(Ok(attached.iter().cloned().fold(Reply::new("Scanned."), Reply::with_attachment)))
    });
    let script = [says("").calling("a", "scan", "{}").calling("b", "scan", "{}"), says("Done.")];
    let model = Canned::new(script.map(|say| whole(200, say.whole(api, "s"))));
    Agent::new(model.behind(client), Tools::new().tool(scan)).run(message).await.unwrap();
    model.last().into_body()
}

#[tokio::test]
async fn each_api_gets_images_and_pdfs_in_its_own_form() {
    let (image, file) = (png().to_data_url(), pdf().to_data_url());
    let source =
        |media: Attachment| json!({"type": "base64", "media_type": media.media_type(), "data": media.to_base64()});
    for (api, parts, places) in [
        (
            Chat,
            json!([{"type": "image_url", "image_url": {"url": image}}, {"type": "file", "file": {"filename": "bill.pdf", "file_data": file}}]),
            ["/messages/0/content", "/messages/4/content"],
        ),
        (
            Responses,
            json!([{"type": "input_image", "image_url": image, "detail": "auto"}, {"type": "input_file", "filename": "bill.pdf", "file_data": file}]),
            ["/input/0/content", "/input/5/output"],
        ),
        (
            Anthropic,
            json!([{"type": "image", "source": source(png())}, {"type": "document", "source": source(pdf()), "title": "bill"}]),
            ["/messages/0/content", "/messages/2/content/0/content"],
        ),
    ] {
        let body = request_with(api, api.client().base_url("http://model.test/v1"), vec![png(), pdf()]).await;
        for place in places {
            let content = items(body.pointer(place).expect(place));
            assert!(content[0]["text"].is_string(), "{body}");
            assert_eq!(content[1..3], *items(&parts), "{api:?} {place}");
        }
        assert_eq!(body.to_string().matches(&png().to_base64()).count(), 3);
    }
}

#[tokio::test]
async fn what_a_model_cannot_take_is_left_out_and_it_is_told() {
    let zip = Attachment::new("application/zip", b"PK archive bytes");
    let blind = |api: Api| {
        api.client().base_url("http://model.test/v1").profile(|profile| (profile.images, profile.pdfs) = (false, false))
    };
    for (api, client, attached) in [
        (Chat, blind(Chat), png()),
        (Responses, blind(Responses), pdf()),
        (Anthropic, blind(Anthropic), png()),
        (Anthropic, Anthropic.client().base_url("http://model.test/v1"), zip),
        (Chat, Client::chat_completions("deepseek-v4-pro").base_url("http://model.test/v1"), png()),
        (Chat, Chat.client().base_url("https://r.openai.azure.com/openai/v1"), pdf()),
    ] {
        let body = request_with(api, client, vec![attached.clone()]).await;
        assert!(api != Chat || items(&body["messages"]).iter().all(|message| message["content"].is_string()));
        let body = body.to_string();
        assert_eq!((body.matches("was left out").count(), body.contains(&attached.to_base64())), (3, false), "{body}");
    }
}

#[tokio::test]
async fn a_text_file_is_given_as_text() {
    for api in [Chat, Responses, Anthropic] {
        let notes = Attachment::new("text/csv", "city,high").named("highs.csv");
        let body = request_with(api, api.client().base_url("http://model.test/v1"), vec![notes]).await;
        assert_eq!(body.to_string().matches("city,high").count(), 3);
    }
}
