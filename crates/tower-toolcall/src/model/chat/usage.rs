//! Tokens, as both of OpenAI's APIs and their copies count them.

use serde_json::Value;

use crate::model::Usage;

/// `input` and `output` are the keys of the two totals. Each has its details under its key with `_details`.
pub(in crate::model) fn usage_of(usage: &Value, input: &str, output: &str) -> Usage {
    let count = |count: &Value| count.as_u64().unwrap_or(0);
    let (read, written) = (&usage[format!("{input}_details")], &usage[format!("{output}_details")]);
    let (input, output) = (count(&usage[input]), count(&usage[output]));
    // Some servers count reasoning or audio only in the total.
    let unlisted = count(&usage["total_tokens"]).saturating_sub(input.saturating_add(output));
    let heard = unlisted.min(count(&read["audio_tokens"]));
    let cached = [
        &read["cached_tokens"],
        &usage["prompt_cache_hit_tokens"],
        &usage["cached_tokens"],
        &usage["num_cached_tokens"],
    ];
    let cached = cached.into_iter().map(count).max().unwrap_or(0);
    let reasoning = count(&written["reasoning_tokens"]).max(unlisted - heard);
    Usage::new(input + heard, output + (unlisted - heard))
        .with_cache(cached, count(&read["cache_write_tokens"]))
        .with_reasoning(reasoning)
}
