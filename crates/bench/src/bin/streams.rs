//! How the time to read one streamed turn grows with the number of its calls.

use std::{convert::Infallible, hint::black_box};

use bench::median_times;
use serde_json::json;
use tower::ServiceExt;
use tower_toolcall::{
    Call,
    model::{Client, Prompt},
};

/// A client whose server, in memory, streams `calls` calls on Chat Completions, each in three fragments.
fn streaming(calls: usize) -> Client {
    let fragments = (0..calls).flat_map(|index| {
        [
            json!({"index": index, "id": format!("call_{index}"), "function": {"name": "add", "arguments": ""}}),
            json!({"index": index, "function": {"arguments": "{\"n\":"}}),
            json!({"index": index, "function": {"arguments": format!("{index}}}")}}),
        ]
    });
    let choices = fragments.map(|call| json!({"delta": {"tool_calls": [call]}}));
    let choices = choices.chain([json!({"delta": {}, "finish_reason": "tool_calls"})]);
    let body: String = choices.map(|choice| format!("data: {}\n\n", json!({"choices": [choice]}))).collect();
    let server = tower::service_fn(move |_| std::future::ready(Ok::<_, Infallible>(http::Response::new(body.clone()))));
    Client::chat_completions("bench").base_url("http://model.test/v1").streaming(true).http_service(server)
}

fn main() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let read = |client: &Client, calls: usize| {
        let reply = runtime.block_on(client.clone().oneshot(Call::new(Prompt::new("Add."))));
        assert_eq!(black_box(reply).expect("the stream is whole").data().calls.len(), calls);
    };
    let (short, long) = (streaming(800), streaming(8_000));
    // Ten short turns to a sample, as one alone would fit between the interruptions that a long one meets.
    let [short, long] = median_times(21, [&mut || (0..10).for_each(|_| read(&short, 800)), &mut || read(&long, 8_000)]);
    let (short, long) = (short.as_secs_f64() * 1e3 / 10.0, long.as_secs_f64() * 1e3);
    println!("| row | ms, 800 calls | ms, 8,000 calls | growth |\n|---|--:|--:|--:|");
    println!("| streamed_calls_growth | {short:.2} | {long:.1} | {:.1} |", long / short);
    Ok(())
}
