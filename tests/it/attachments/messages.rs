use serde_json::json;
use tower_toolcall::{
    ErrorKind,
    message::{Attachment, Part, UserMessage},
    model::{Conversation, Entry},
};

use super::{given, png};
use crate::approval::fixture::{Bank, chat, kind_of, order, script, store, waits};

#[test]
fn a_type_is_read_as_uploads_label_it() {
    let cases: [(&str, &[u8], &str); 7] = [
        (" Image/PNG ; q=1", b"?", "image/png"),
        ("image/jpg", b"?", "image/jpeg"),
        ("image/png", b"\xff\xd8\xff\xe0", "image/jpeg"),
        ("application/octet-stream", b"%PDF-1.7", "application/pdf"),
        ("", b"RIFF\0\0\0\0WEBPVP8", "image/webp"),
        ("text/plain", b"%PDF- is how such a file begins", "text/plain"),
        ("image/png,data\r\n", b"?", "application/octet-stream"),
    ];
    for (label, bytes, expected) in cases {
        assert_eq!(Attachment::new(label, bytes).media_type(), expected, "{label:?}");
    }
}

#[test]
fn only_a_text_file_in_utf_8_is_text() {
    assert_eq!(Attachment::new("text/csv", "\u{feff}é,1").as_text(), Some("é,1"));
    assert_eq!(Attachment::new("application/ld+json", "{}").as_text(), Some("{}"));
    assert_eq!(Attachment::new("text/csv", b"\xe9,1").as_text(), None);
    assert_eq!(Attachment::new("application/zip", "PK").as_text(), None);
}

#[test]
fn parts_keep_their_order_through_storage() {
    let (first, second) = (png(b"1"), png(b"2").named("å \"b\".png"));
    let message = UserMessage::from(first.clone()).with_text("é\n").with_attachment(second.clone());
    let message = message.with_attachment(first.clone()).with_text("\nz");
    let (first, second) = (Part::Attachment(&first), Part::Attachment(&second));
    assert_eq!(Vec::from_iter(message.parts()), [first, Part::Text("é\n"), second, first, Part::Text("\nz")]);

    let stored = json!(Conversation::from_iter([Entry::User(message.clone())]));
    assert_eq!(stored["version"], 2);
    let read: Conversation = serde_json::from_value(stored).unwrap();
    assert!(matches!(read.entries(), [Entry::User(read)] if *read == message));
}

#[tokio::test]
async fn a_stored_photo_reaches_the_approver_and_the_model_of_a_later_run() {
    let (store, model) = (store(), script().call("refund", order(7)).say("It waits."));
    let agent = Bank::default().agent(model.clone());
    let (chat, message) = (chat(&agent, &store), UserMessage::new("It is broken.").with_attachment(png(b"crack")));

    let waiting = waits(&chat, chat.run(message.clone())).await;
    assert!(matches!(waiting[0].said.entries(), [Entry::User(said)] if *said == message));
    chat.run("Is anybody there?").await.unwrap();
    assert_eq!(given(&model.prompts()[1]).1, [png(b"crack")]);
}

#[tokio::test]
async fn another_photo_under_the_same_id_is_another_message() {
    let (store, model) = (store(), script().say("One.").say("Two."));
    let agent = Bank::default().agent(model.clone());
    for (pixels, answer) in [(b"1", "One."), (b"1", "One."), (b"2", "Two.")] {
        assert_eq!(chat(&agent, &store).run(png(pixels)).id("upload").await.unwrap().text(), answer);
    }
}

#[tokio::test]
async fn a_message_with_too_much_attached_is_refused_and_the_next_one_works() {
    let (store, model) = (store(), script().say("I see."));
    let agent = Bank::default().agent(model.clone()).max_attachments(1, 100);
    let chat = chat(&agent, &store);
    for message in [png(&[0; 100]).into(), UserMessage::from(png(b"1")).with_attachment(png(b"2"))] {
        let error = chat.run(message).await.unwrap_err();
        assert_eq!(kind_of(&error), ErrorKind::Rejected);
        assert!(error.to_string().contains("100 bytes"), "{error}");
    }
    chat.run(png(b"3")).await.unwrap();
    assert_eq!(given(&model.prompts()[0]).1, [png(b"3")]);
}
