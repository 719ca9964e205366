//! Streamed text belongs to its attempt, under layers that know nothing of it.

use tokio::time::sleep;
use tower::{ServiceExt, service_fn};
use tower_toolcall::{
    Call, Error, Reply,
    model::{Model, Prompt, Turn},
};

use super::streams::read;
use crate::support::ms;

/// Streams the letters of `text`, one every `pause` milliseconds.
fn slow(text: &'static str, pause: u64) -> impl Model<Error = Error> {
    service_fn(move |call: Call<Prompt>| async move {
        for letter in text.chars() {
            sleep(ms(pause)).await;
            call.stream_text(&letter.to_string()).await;
        }
        Ok(Reply::new(Turn::text(text)))
    })
}

#[tokio::test(start_paused = true)]
async fn a_second_attempt_takes_back_the_text_of_the_first() {
    let again = service_fn(|call: Call<Prompt>| async {
        slow("ab", 1).oneshot(call.clone()).await?;
        slow("xy", 1).oneshot(call).await
    });
    assert_eq!(read(again).await, "a|b|[ab]x|y|");
}

#[tokio::test(start_paused = true)]
async fn the_texts_of_attempts_that_race_are_never_mixed() {
    for (second_pause, expected) in [(25, "a|b|[ab]x|y|"), (45, "a|b|c|d|[abcd]x|[x]abcdefg|")] {
        let hedged = service_fn(move |call: Call<Prompt>| async move {
            tokio::select! {
                first = slow("abcdefg", 10).oneshot(call.clone()) => first,
                second = slow("xy", second_pause).oneshot(call) => second,
            }
        });
        assert_eq!(read(hedged).await, expected);
    }
}
