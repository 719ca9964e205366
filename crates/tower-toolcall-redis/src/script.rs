use std::time::Duration;

use redis::Script;

/// `body`, after the lines that every script begins with.
pub(crate) fn script(body: &str) -> Script {
    Script::new(&[include_str!("scripts/prelude.lua"), body].concat())
}

/// Rounded up, and capped so that a Lua number holds it exactly and no expiry is refused half-way through a script.
pub(crate) fn millis(duration: Duration) -> u64 {
    const A_CENTURY: u128 = 100 * 365 * 24 * 60 * 60 * 1000;
    duration.as_nanos().div_ceil(1_000_000).min(A_CENTURY) as u64
}
