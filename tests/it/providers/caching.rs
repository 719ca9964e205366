//! A provider's cache holds only if each request begins as the one before did.

use serde_json::json;
use tower_toolcall::{
    Agent,
    message::{Attachment, UserMessage},
    model::Client,
};

use super::{
    Anthropic, Chat, Crm, Responses, ask,
    canned::{Canned, whole},
    items,
    replies::{finds, says},
};

#[tokio::test]
async fn each_request_begins_with_all_of_the_one_before() {
    for (api, client) in [
        (Chat, Chat.client()),
        (Chat, Client::chat_completions("mistral-large")),
        (Chat, Client::chat_completions("deepseek-v4-pro")),
        (Responses, Responses.client()),
        (Anthropic, Anthropic.client()),
    ] {
        let script = [finds("a", 1), says("One."), finds("b", 2), finds("c", 3), says("Three.")];
        let model = Canned::new(script.map(|say| whole(200, say.whole(api, "s"))));
        let client = model.behind(client.base_url("http://model.test/v1"));
        let agent = Agent::new(client, Crm::default().tools()).instructions("Be brief.");
        let photo = UserMessage::new("Who?").with_attachment(Attachment::new("image/png", b"\x89PNG"));
        let earlier = agent.run(photo).await.unwrap().into_conversation();
        let stored = serde_json::from_str(&serde_json::to_string(&earlier).unwrap()).unwrap();
        agent.run("More.").continuing(stored).await.unwrap();

        let requests = model.requests().into_iter().map(|request| {
            let mut rest = request.into_body();
            (rest[if api == Responses { "input" } else { "messages" }].take(), rest)
        });
        let requests: Vec<_> = requests.collect();
        assert_eq!(requests.len(), 5);
        for pair in requests.windows(2) {
            assert!(items(&pair[1].0).starts_with(items(&pair[0].0)) && pair[0].1 == pair[1].1, "{api:?}: {pair:?}");
        }
    }
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_unless_that_is_turned_off() {
    let model = Canned::new([whole(200, says("Hi.").whole(Anthropic, "s"))]);
    ask(model.client(Anthropic)).await.unwrap();
    assert_eq!(model.last().body()["cache_control"], json!({"type": "ephemeral"}));
    ask(model.client(Anthropic).profile(|profile| profile.prompt_cache = false)).await.unwrap();
    assert_eq!(model.last().body().get("cache_control"), None);
}
