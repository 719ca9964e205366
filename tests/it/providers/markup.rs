//! Reasoning and calls that a model writes in its text.

use serde_json::json;
use tower::Layer;
use tower_toolcall::{
    Agent, Event, Planner,
    layer::FallbackLayer,
    model::{Client, Model},
};
use tower_toolcall_test::ScriptedModel;

use super::{
    APIS, Chat, Crm, ask,
    canned::{Canned, streamed, whole},
    replies::{chunk, says},
};

/// A call for user 7 in each family's markup.
const READABLE: [&str; 16] = [
    "<tool_call>\n{\"name\": \"crm-find_user\", \"arguments\": {\"id\": 7}}\n</tool_call>",
    "<tool_call>{\"arguments\": \"{\\\"id\\\": 7}\", \"name\": \"crm.find_user\"}</tool_call>",
    "<tool_call>\n<function=crm-find_user>\n<parameter=id>\n7\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>crm-find_user\n<arg_key>id</arg_key>\n<arg_value>7</arg_value>\n</tool_call>",
    "<function=crm-find_user>{\"id\": 7}</function>",
    "<|python_tag|>{\"name\": \"crm-find_user\", \"parameters\": {\"id\": 7}}",
    "[TOOL_CALLS][{\"name\": \"crm-find_user\", \"arguments\": {\"id\": 7}}]",
    "[TOOL_CALLS]crm-find_user[ARGS]{\"id\": 7}",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>crm-find_user\n```json\n{\"id\": 7}\n```<｜tool▁call▁end｜>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>crm-find_user<｜tool▁sep｜>{\"id\": 7}<｜tool▁call▁end｜>",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.crm-find_user:0<|tool_call_argument_begin|>{\"id\": 7}<|tool_call_end|>",
    "<|channel|>commentary to=functions.crm-find_user <|constrain|>json<|message|>{\"id\": 7}<|call|>",
    "<function_calls>\n<invoke name=\"crm-find_user\">\n<parameter name=\"id\">7</parameter>\n</invoke>\n</function_calls>",
    "<｜DSML｜function_calls><｜DSML｜invoke name=\"crm-find_user\"><｜DSML｜parameter name=\"id\" string=\"false\">7</｜DSML｜parameter></｜DSML｜invoke>",
    "{\"name\": \"crm-find_user\", \"parameters\": {\"id\": 7}}",
    "functools[{\"name\": \"crm-find_user\", \"arguments\": {\"id\": 7}}]",
];

const UNREADABLE: [&str; 5] = [
    "<tool_call>{\"name\": \"crm-find_user\", \"arguments\": {\"id\": 7",
    "<tool_call>\n<function=crm-find_user>\n<parameter=id>\n7",
    "<|tool_call_start|>[crm-find_user(id=7)]<|tool_call_end|>",
    "<start_function_call>call:crm-find_user{id:7}<end_function_call>",
    "[crm-find_user(id=7)]",
];

/// Streams each text a character at a time.
fn spelling(texts: &[&str]) -> (Canned, Client) {
    let model = Canned::new(texts.iter().map(|text| {
        let pieces = text.chars().map(|c| chunk(json!({"content": c})));
        streamed(&pieces.chain(["[DONE]".into()]).collect::<Vec<_>>())
    }));
    (model.clone(), model.client(Chat))
}

/// All text that the reader was ever sent, what is left on its screen, and the answer.
async fn read(model: impl Model, crm: &Crm) -> [String; 3] {
    let (mut run, mut sent, mut screen) =
        (Agent::new(model, crm.tools()).run("Go.").stream(), String::new(), String::new());
    while let Some(event) = run.next().await {
        match event {
            Event::Text(text) => [&mut sent, &mut screen].into_iter().for_each(|all| all.push_str(&text)),
            Event::TextDiscarded(text) => screen = screen.strip_suffix(&text).unwrap().into(),
            _ => {}
        }
    }
    [sent, screen, run.finish().await.unwrap().text().into()]
}

#[tokio::test]
async fn a_call_in_the_text_is_not_shown_answered_or_run_and_the_model_is_told() {
    for markup in READABLE.into_iter().chain(UNREADABLE) {
        for before in ["", "I will look.\n"] {
            let ((model, client), crm) = (spelling(&[&format!("{before}{markup}"), "Done."]), Crm::default());
            assert_eq!(read(client, &crm).await, [&format!("{before}Done."), "Done.", "Done."], "{markup}");
            assert_eq!(crm.runs(), json!([]));
            assert!(model.last().body()["messages"][2]["content"].as_str().unwrap().contains("a real function call"));
        }
    }
}

#[tokio::test]
async fn a_setting_reads_such_calls_if_they_are_whole() {
    let twice = |markup: &str| format!("<think>{markup}</think>{markup}\n{}", markup.replace('7', "8"));
    let readable = READABLE.map(|markup| (twice(markup), json!([{"id": 7}, {"id": 8}])));
    for (text, runs) in
        readable.into_iter().chain(UNREADABLE.map(|markup| (format!("{}\n{markup}", READABLE[0]), json!([]))))
    {
        let (client, crm) =
            (spelling(&[&text, "Done."]).1.profile(|profile| profile.calls_in_text = true), Crm::default());
        assert_eq!(read(client, &crm).await, ["Done."; 3], "{text}");
        assert_eq!(crm.runs(), runs, "{text}");
    }
}

#[tokio::test]
async fn text_that_only_speaks_of_markup_is_the_answer() {
    let call = READABLE[4];
    for text in [
        &format!("Write this:\n```\n{call}\n```\nand wait."),
        &format!("Write `{call}` and wait."),
        "A model writes <tool_call> before a name such as crm-find_user.",
        "<tool_call>{\"name\": \"other\", \"arguments\": {}}</tool_call>",
        "{\"name\": \"Ada\", \"arguments\": 3}",
        "1 < 2, see [the list](a) or <b>this</b> <",
        "Reasoning stands between <think> and </think> tags.",
        "The tag </think> ends it.",
        "{\"tag\": \"a</think>b\"}",
    ] {
        let (client, crm) = (spelling(&[text]).1.profile(|profile| profile.calls_in_text = true), Crm::default());
        assert_eq!(read(client, &crm).await, [text; 3]);
    }
}

#[tokio::test]
async fn reasoning_in_the_text_is_never_shown_or_answered() {
    for text in [
        "<think>Say no?\n```json\n\"No.\"\n```\nNo.</think>\n\nYes.",
        "\n<think></think><think>Again.</think>Yes.",
        "<thinking>Hm.</thinking> Yes.",
        "[THINK]Hm.[/THINK]Yes.",
        "<think>I end with `</think>`, then answer.</think>Yes.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
    ] {
        assert_eq!(read(spelling(&[text]).1, &Crm::default()).await, ["Yes."; 3], "{text}");
        assert_eq!(read(ScriptedModel::new().say(text), &Crm::default()).await, ["Yes."; 3], "{text}");
        for api in APIS {
            assert_eq!(
                ask(Canned::new([whole(200, says(text).whole(api, "s"))]).client(api)).await.unwrap().text,
                "Yes."
            );
        }
    }
}

#[tokio::test]
async fn reasoning_that_the_prompt_opened_is_taken_back_once_it_closes() {
    let [_, screen, answer] = read(spelling(&["No? Yes.\n</think>\n\nYes."]).1, &Crm::default()).await;
    assert_eq!([screen, answer], ["Yes."; 2]);
}

#[tokio::test]
async fn a_draft_in_the_reasoning_is_neither_the_typed_value_nor_the_plan() {
    let crm = Crm::default();
    let model = ScriptedModel::new().say("<think>\n```json\n[1]\n```\nNo.</think>[2]");
    assert_eq!(Agent::new(model, crm.tools()).run("Go.").typed::<Vec<u8>>().await.unwrap().value(), &[2]);

    let plan = |id| json!({"steps": [{"id": "a", "function": "crm-find_user", "arguments": {"id": id}}]});
    let model = ScriptedModel::new().say(format!("<think>\n```json\n{}\n```\nNo.</think>\n{}", plan(1), plan(2)));
    Planner::new(Agent::new(model.say("Done."), crm.tools())).run("Find 2, and then tell me who it is.").await.unwrap();
    assert_eq!(crm.runs(), json!([{"id": 2}]));
}

#[tokio::test]
async fn whatever_markup_comes_and_however_it_is_split_the_reader_is_left_with_the_answer() {
    let mut rng = fastrand::Rng::with_seed(14);
    let pieces = [
        "<think>",
        "</think>",
        "`",
        "```",
        "~~~",
        "\n",
        " ",
        "é",
        "<",
        "[",
        "{\"name\":",
        "\"",
        "Yes.",
        "to=functions.",
    ];
    for _ in 0..300 {
        let text: String = std::iter::repeat_with(|| {
            let markup = rng.choice(READABLE).unwrap();
            let start = &markup[..markup.floor_char_boundary(rng.usize(..2 * markup.len()))];
            if rng.u8(..4) == 0 { start } else { rng.choice(pieces).unwrap() }
        })
        .take(6)
        .collect();
        let at_once = [&*text, "Done."].map(|text| streamed(&[chunk(json!({"content": text})), "[DONE]".into()]));
        let mut seen = Vec::new();
        for client in [spelling(&[&text, "Done."]).1, Canned::new(at_once).client(Chat)] {
            // A text that is all reasoning is an empty reply.
            let model = FallbackLayer::service(ScriptedModel::new().say("Done.")).layer(client);
            let [_, screen, answer] = read(model, &Crm::default()).await;
            assert_eq!(screen, answer, "{text:?}");
            seen.push(answer);
        }
        assert_eq!(seen[0], seen[1], "{text:?}");
    }
}
