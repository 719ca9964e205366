use std::time::Duration;

use redis::{Cmd, ToRedisArgs};

/// A Lua script.
pub(crate) struct Script {
    source: String,
    digest: String,
}

impl Script {
    /// `parts`, after the lines that every script begins with.
    pub(crate) fn new(parts: &[&str]) -> Self {
        let source = [include_str!("scripts/prelude.lua"), &parts.concat()].concat();
        Self { digest: redis::Script::new(&source).get_hash().to_owned(), source }
    }

    pub(crate) fn by_digest(&self, keys: &[&str], arguments: &impl ToRedisArgs) -> Cmd {
        command("EVALSHA", &self.digest, keys, arguments)
    }

    /// Also loads it, on the one node that has the keys. `SCRIPT LOAD` would wait for every node of a cluster.
    pub(crate) fn in_full(&self, keys: &[&str], arguments: &impl ToRedisArgs) -> Cmd {
        command("EVAL", &self.source, keys, arguments)
    }
}

fn command(name: &str, script: &str, keys: &[&str], arguments: &impl ToRedisArgs) -> Cmd {
    let mut command = redis::cmd(name);
    command.arg(script).arg(keys.len()).arg(keys).arg(arguments);
    command
}

/// Rounded up, and capped so that a Lua number holds it exactly and no expiry is refused half-way through a script.
pub(crate) fn millis(duration: Duration) -> u64 {
    const A_CENTURY: u128 = 100 * 365 * 24 * 60 * 60 * 1000;
    duration.as_nanos().div_ceil(1_000_000).min(A_CENTURY) as u64
}
