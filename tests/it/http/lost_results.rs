//! A write that took effect, and whose result JSON cannot hold.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tower_toolcall::{
    Tool,
    layer::{IdempotencyLayer, RetryLayer},
};

use super::*;
use crate::support::definition;

#[tokio::test(start_paused = true)]
async fn a_write_whose_result_is_lost_says_that_it_happened_and_so_does_its_repeat() {
    for effect in [Effect::Writes, Effect::Idempotent] {
        let runs = Arc::new(AtomicUsize::new(0));
        let counted = runs.clone();
        let tool = Tool::from_fn(definition(effect), move |_, _| {
            counted.fetch_add(1, SeqCst);
            async { Ok([1.0, f64::NAN]) }
        });
        let once = IdempotencyLayer::new().keyed_by_arguments().allow_anonymous();
        let service = Tools::new().tool(tool.layer(RetryLayer::new()).layer(once)).into_http();
        for _ in 0..2 {
            let answer = send(&service, post("/probe", "{}")).await;
            let message = answer.body["error"]["message"].as_str().unwrap();
            assert_eq!(answer.summary(), (424, "RESULT_LOST"));
            assert!(message.contains("The write happened") && message.contains("at /1 is NaN"), "{message}");
        }
        assert_eq!(runs.load(SeqCst), 1);
    }
}
