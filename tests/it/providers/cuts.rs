//! Written streams of every API, cut at and inside each event. See [`cutting`](super::cutting) for the property.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    APIS, Api, Chat, FIND, Gemini,
    cutting::check,
    replies::{Say, chunk, says, sse},
};

fn random_turn(rng: &mut Rng, calls: usize) -> Say {
    let pieces = ["a", "é", "€", "🔎", "\n\n", "\"", "data: ", "[DONE]"];
    let text: String = (0..rng.usize(1..9)).map(|_| rng.choice(pieces).unwrap()).collect();
    (0..calls).fold(says(&format!("So{text}")), |say, at| {
        say.calling(&format!("c{at}"), FIND, &json!({"id": rng.u32(1..), "note": text}).to_string())
    })
}

async fn holds(api: Api, body: &str, seed: u64) {
    let tally = check(&api.client(), body, &mut Rng::with_seed(seed)).await;
    let tally = tally.unwrap_or_else(|why| panic!("{api:?}, seed {seed}: {why}\n{body}"));
    assert!(tally.failed > 0 && tally.whole > 0, "{api:?}, seed {seed}: {tally:?}\n{body}");
}

#[tokio::test]
async fn an_answer_a_call_parallel_calls_and_a_turn_that_is_cut_off_are_whole_or_fail() {
    for (api, seed) in APIS.into_iter().flat_map(|api| (0..8).map(move |seed| (api, seed))) {
        let mut rng = Rng::with_seed(seed);
        let say = Say { is_cut_off: seed % 4 == 3, ..random_turn(&mut rng, seed as usize % 4) };
        holds(api, &sse(&say.events(api, "s")).replace('\n', if seed < 4 { "\n" } else { "\r\n" }), seed).await;
    }
}

#[tokio::test]
async fn so_are_streams_whose_start_looks_like_a_whole_turn() {
    let call = |index: u32, arguments: &str| {
        let function = json!({"name": FIND, "arguments": arguments});
        chunk(json!({"tool_calls": [{"index": index, "id": format!("c{index}"), "function": function}]}))
    };
    let parts = |parts: Value, reason: Option<&str>| json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]});
    let streams = [
        // No arguments at all are a call too.
        (Chat, vec![call(0, ""), call(1, r#"{"id":2}"#), json!({"choices": [{"finish_reason": "tool_calls"}]})]),
        (Chat, vec![json!({"choices": [{"delta": {"content": "Yes"}, "finish_reason": ""}]}), "[DONE]".into()]),
        // Gemini stops once for the code that it runs itself, and again for the answer.
        (
            Gemini,
            vec![
                parts(json!([{"text": "I will add. "}]), None),
                parts(json!([{"executableCode": {"code": "1 + 1"}}]), Some("STOP")),
                parts(json!([{"codeExecutionResult": {"output": "2"}}]), None),
                parts(json!([{"text": "It is"}]), None),
                parts(json!([{"text": " 2."}]), Some("STOP")),
            ],
        ),
    ];
    for (seed, (api, events)) in (0..).zip(streams) {
        holds(api, &sse(&events), seed).await;
    }
}
