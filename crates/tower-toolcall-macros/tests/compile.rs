//! What the compiler says of code that uses the macros.
//!
//! These tests are apart from the rest because trybuild builds all of its package's dependencies
//! again. Here that is `tower-toolcall` alone, which also shows that the macros need no other.

#![deny(warnings, clippy::pedantic, unreachable_pub, unused_qualifications, unused_results)]
#![allow(clippy::unused_async)]

use tower_toolcall::{Caller, Plugin, State, plugin, tool};

/// Hides the prelude's, as many crates do.
pub type Result<T> = std::result::Result<T, tower_toolcall::Error>;

/// Takes nothing.
#[tool(read_only)]
pub async fn bare() {}

/// Takes one of each.
#[tool(writes)]
fn full(State(base): State<u8>, _caller: Caller, #[arg(default = 1)] step: u8, note: Option<&str>) -> Result<u8> {
    base.checked_add(step).filter(|_| note.is_none()).ok_or_else(|| tower_toolcall::Error::rejected("No."))
}

struct Counter(u8);

#[plugin]
impl Counter {
    /// Reads it.
    #[tool(read_only)]
    async fn read(&self) -> u8 {
        self.0
    }
}

#[test]
fn generated_code_raises_no_lint() {
    assert_eq!(Counter(0).into_tools().tool(bare::tool()).tool(full::with_state(1)).manifest().len(), 3);
}

/// `TRYBUILD=overwrite` rewrites the expected messages.
#[test]
fn a_mistake_is_reported_at_its_place_with_what_to_do() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
