//! Each server gets what it needs, whether its host tells or only its model's name.

use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Call, Definition, Error, ErrorKind,
    model::{Client, Dialect, Effort, Profile, Prompt, ToolChoice},
};

use super::{
    Anthropic, Api, Chat, Crm, Responses,
    canned::{Canned, whole},
    items,
    replies::{finds, says},
    text,
};

const PROXY: &str = "http://proxy.test/v1";

fn chat(base_url: &str, model: &str) -> Client {
    Client::chat_completions(model).base_url(base_url)
}

/// The body that `client` sends. Nothing leaves the process.
async fn sent(api: Api, client: Client, prompt: &Prompt) -> Result<Value, Error> {
    let model = Canned::new([whole(200, says("Hi.").whole(api, "s"))]);
    let reply = model.behind(client).oneshot(Call::new(prompt.clone())).await;
    assert_eq!(model.requests().len(), usize::from(reply.is_ok()));
    reply.map(|_| model.last().into_body())
}

fn offering(functions: usize) -> Prompt {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let mut prompt = Prompt::new("Hi");
    prompt.tools = (0..functions).map(|at| Definition::new(format!("f{at}"), "Does.", schema.clone())).collect();
    prompt
}

/// Another provider's calls and their results, and then a message from the user.
async fn taken_over() -> Prompt {
    let calls = finds("toolu_01AbCdEfGh", 1).calling("toolu_01AbCdEfGi", super::FIND, "{}");
    let model = Canned::new([whole(200, calls.whole(Anthropic, "s"))]).client(Anthropic);
    let mut conversation =
        Agent::new(model, Crm::default().tools()).max_turns(1).run("Go.").await.unwrap_err().into_conversation();
    conversation.push(tower_toolcall::model::Entry::User("And?".into()));
    Prompt::new(conversation)
}

#[tokio::test]
async fn mistral_gets_short_ids_and_no_user_message_right_after_a_result() {
    for client in [
        chat("https://api.mistral.ai/v1", "tuned"),
        chat(PROXY, "Mistral-Large-Latest"),
        chat(PROXY, "eu/devstral-2512"),
        chat(PROXY, "default").profile(|profile| *profile = Profile::of("api.mistral.ai", "")),
    ] {
        let body = sent(Chat, client, &taken_over().await).await.unwrap();
        let messages = items(&body["messages"]);
        let roles: Vec<_> = messages.iter().map(|message| text(&message["role"])).collect();
        assert_eq!(roles, ["user", "assistant", "tool", "tool", "assistant", "user"]);
        let ids = [0, 1].map(|at| text(&messages[1]["tool_calls"][at]["id"]));
        assert!(ids[0] != ids[1] && ids.iter().all(|id| id.len() == 9 && id.chars().all(char::is_alphanumeric)));
        assert_eq!(ids, [2, 3].map(|at| text(&messages[at]["tool_call_id"])));
    }
}

#[tokio::test]
async fn only_deepseek_gets_reasoning_on_each_turn_with_calls_and_no_json_schema() {
    let mut prompt = taken_over().await;
    prompt.output = Some(offering(1).tools[0].parameters().clone().into());
    for (client, is_deepseek) in [
        (chat("https://api.deepseek.com", "tuned"), true),
        (chat(PROXY, "deepseek/deepseek-v4-pro"), true),
        (chat("https://notdeepseek.com", "small"), false),
    ] {
        let body = sent(Chat, client, &prompt).await.unwrap();
        assert_eq!(body["messages"][1]["reasoning_content"].is_string(), is_deepseek);
        assert_eq!(body["response_format"].is_null(), is_deepseek);
    }
}

#[tokio::test]
async fn claude_is_strict_only_when_asked() {
    let mut prompt = offering(1);
    prompt.output = Some(prompt.tools[0].parameters().clone().into());
    for (api, client) in
        [(Anthropic, Anthropic.client().base_url(PROXY)), (Chat, chat(PROXY, "anthropic/claude-opus-5-6"))]
    {
        let plain = sent(api, client.clone(), &prompt).await.unwrap().to_string();
        assert!(!plain.contains("strict") && !plain.contains("json_schema"), "{plain}");
        assert!(sent(api, client.strict(true), &prompt).await.unwrap().to_string().contains("\"strict\":true"));
    }
    assert_eq!(Dialect::Anthropic.tools(&prompt.tools)[0].get("strict"), None);
}

#[tokio::test]
async fn a_current_openai_model_takes_functions_on_chat_completions_or_says_to_use_responses() {
    for (model, functions, effort) in [
        ("gpt-6.2-sol", 1, json!("none")),
        ("azure/gpt-5.4-mini", 1, json!("none")),
        ("gpt-6.2-sol", 0, Value::Null),
        ("gpt-5-2025-08-07", 1, Value::Null),
        ("gpt-35-turbo", 1, Value::Null),
        ("gpt-oss-120b", 1, Value::Null),
    ] {
        assert_eq!(
            sent(Chat, chat(PROXY, model), &offering(functions)).await.unwrap()["reasoning_effort"],
            effort,
            "{model}"
        );
    }
    let client = chat(PROXY, "gpt-6.2-sol");
    let refusal = json!({"error": {"message": "Function tools are not supported for this model. Please use /v1/responses instead."}});
    for error in [
        sent(Chat, client.clone().effort(Effort::High), &offering(1)).await.unwrap_err(),
        sent(Chat, client.clone().extra_body(json!({"reasoning_effort": "low"})), &offering(1)).await.unwrap_err(),
        super::ask(Canned::new([whole(400, refusal)]).behind(client)).await.unwrap_err(),
    ] {
        assert!(error.kind() == ErrorKind::Misconfigured && error.message().contains("Client::responses"), "{error}");
    }
}

#[tokio::test]
async fn too_many_functions_for_openai_are_refused_before_anything_is_sent() {
    for (api, client) in [
        (Chat, chat("https://api.openai.com/v1", "tuned")),
        (Chat, chat(PROXY, "gpt-6.2-sol")),
        (Responses, Client::responses("gpt-6.2-sol").base_url(PROXY)),
    ] {
        sent(api, client.clone(), &offering(128)).await.unwrap();
        let error = sent(api, client.clone(), &offering(129)).await.unwrap_err();
        assert!(error.message().contains("at most 128 functions, and 129 were offered. Offer fewer"), "{error}");
        sent(api, client.profile(|profile| profile.max_functions = None), &offering(129)).await.unwrap();
    }
    sent(Chat, chat(PROXY, "small"), &offering(129)).await.unwrap();
    let claude = Client::anthropic("claude-opus-5-6").base_url("https://r.services.ai.azure.com/anthropic");
    sent(Anthropic, claude, &offering(129)).await.unwrap();
}

#[test]
fn a_pattern_that_an_engine_may_not_know_is_described_outside_strict_mode_too() {
    let letters = json!({"type": "string", "pattern": "^\\p{L}+$"});
    let properties = json!({
        "name": letters,
        "names": {"type": "array", "items": letters},
        "code": {"type": "string", "pattern": "^\\d+$", "not": letters},
        "map": {"type": "object", "patternProperties": {"^\\p{L}$": {}}, "additionalProperties": false},
    });
    let definition = Definition::new("f", "Does.", json!({"type": "object", "properties": properties}));
    for dialect in [Dialect::ChatCompletions, Dialect::Responses, Dialect::Anthropic] {
        let tool = dialect.tools_with(std::slice::from_ref(&definition), false, None).remove(0);
        let schema = [&tool["function"]["parameters"], &tool["parameters"], &tool["input_schema"]];
        let sent = &schema.into_iter().find(|schema| schema.is_object()).unwrap()["properties"];
        for (place, keywords) in [
            ("/name", &["description", "type"][..]),
            ("/names/items", &["description", "type"]),
            ("/code", &["description", "pattern", "type"]),
            ("/map", &["description", "type"]),
        ] {
            let part = sent.pointer(place).unwrap();
            assert!(
                part.as_object().unwrap().keys().eq(keywords) && text(&part["description"]).contains("p{L}"),
                "{part}"
            );
        }
    }
}

#[tokio::test]
async fn a_prompt_chooses_its_function_and_its_settings() {
    let mut prompt = offering(1);
    (prompt.settings.max_tokens, prompt.settings.effort) = (Some(9), Some(Effort::Low));
    for (api, limit, effort, choices) in [
        (
            Chat,
            "max_tokens",
            "/reasoning_effort",
            json!(["none", "required", {"type": "function", "function": {"name": "f0"}}]),
        ),
        (
            Responses,
            "max_output_tokens",
            "/reasoning/effort",
            json!(["none", "required", {"type": "function", "name": "f0"}]),
        ),
        (
            Anthropic,
            "max_tokens",
            "/output_config/effort",
            json!([{"type": "none"}, {"type": "any"}, {"type": "tool", "name": "f0"}]),
        ),
    ] {
        let client = api.client().base_url(PROXY).max_tokens(100).effort(Effort::High);
        for (at, choice) in
            [ToolChoice::None, ToolChoice::Required, ToolChoice::Function("f0".into())].into_iter().enumerate()
        {
            prompt.tool_choice = choice;
            let body = sent(api, client.clone(), &prompt).await.unwrap();
            assert_eq!(
                (&body["tool_choice"], &body[limit], body.pointer(effort).unwrap()),
                (&choices[at], &json!(9), &json!("low"))
            );
        }
    }
    let unforced = sent(Anthropic, Client::anthropic("claude-opus-5-6").base_url(PROXY), &prompt).await.unwrap();
    assert_eq!(unforced.get("tool_choice"), None);
}

#[tokio::test]
async fn extra_fields_replace_or_remove_the_functions() {
    for api in super::APIS {
        let client = || Canned::new([]).client(api);
        assert!(sent(api, client(), &offering(1)).await.unwrap()["tools"].to_string().contains("f0"));
        for tools in [Some(json!([{"type": "web_search"}])), None] {
            let body = sent(api, client().extra_body(json!({"tools": tools})), &offering(1)).await.unwrap();
            assert_eq!(body.get("tools"), tools.as_ref());
        }
    }
}
