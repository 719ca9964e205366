use tower_toolcall::{Error, Extension, State, tool};

struct Opaque;

/// Text.
#[tool(read_only)]
async fn parameter(_fine: u8, _value: Opaque) {}

type Who = tower_toolcall::Caller;

/// Text.
#[tool(read_only)]
async fn aliased_caller(_who: Who) {}

/// Text.
#[tool(read_only)]
async fn result() -> Opaque {
    Opaque
}

/// Text.
#[tool(read_only)]
fn result_in_ok() -> Result<Opaque, Error> {
    Ok(Opaque)
}

/// Text.
#[tool(read_only)]
async fn error_that_serializes() -> Result<u8, u16> {
    Ok(1)
}

/// Text.
#[tool(read_only)]
async fn state(_state: State<Opaque>) {}

/// Text.
#[tool(read_only)]
async fn extension(_extension: Extension<Opaque>) {}

fn main() {}
