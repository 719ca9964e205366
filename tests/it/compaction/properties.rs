//! Conversations of messages, turns and results of any size, under any limit.

use serde_json::json;
use tower_toolcall::{ErrorKind, model::Conversation};

use super::fixture::*;
use crate::support::seeds;

/// Mostly small, and at times far over any limit.
fn size(random: &mut fastrand::Rng) -> usize {
    let most = random.choice([100, 100, 100, 1000, 1000, 8000, 40_000]).unwrap();
    random.usize(..most)
}

#[tokio::test]
async fn only_a_long_message_fails_a_run_and_no_request_passes_a_limit_that_is_set() {
    for seed in seeds(0..12) {
        let (mut random, bank, mut said) = (fastrand::Rng::with_seed(seed), Bank::default(), Conversation::new());
        let (window, has_limit) = (random.u64(2500..9000), random.bool());
        for number in 0..8 {
            let mut turns = script();
            for _ in 0..random.usize(..4) {
                let calls = (0..random.usize(1..6)).map(|_| match random.bool() {
                    true => ("list", order(size(&mut random) / 100 + 1)),
                    false => ("note", json!({"order": random.u32(100..), "memo": prose("", size(&mut random))})),
                });
                turns = turns.calls(calls.collect::<Vec<_>>());
            }
            let model = Windowed::new(window, turns.say(prose("So", size(&mut random))));
            let agent = if has_limit { model.limited(&bank) } else { model.agent(&bank) }.max_repeats(9);
            let message = prose(format!("Message {number}:"), size(&mut random));
            said = match agent.run(&message).continuing(said).await {
                Ok(answer) => answer.into_conversation(),
                Err(error) => {
                    let is_long = message.len() as u64 > window;
                    assert!(kind_of(&error) == ErrorKind::ContextOverflow && is_long, "seed {seed}: {error}");
                    error.into_conversation()
                }
            };
            assert!(model.refused() <= if has_limit { 0 } else { 40 }, "seed {seed}: {}", model.refused());
            assert!(model.script.prompts().iter().all(|prompt| text_of(prompt).contains(&message)), "seed {seed}");
        }
    }
}
