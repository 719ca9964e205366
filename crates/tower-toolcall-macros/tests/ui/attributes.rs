use tower_toolcall::tool;

#[tool(read_only)]
async fn no_description() {}

/// Text.
#[tool]
async fn no_effect() {}

/// Text.
#[tool(read_only, writes)]
async fn two_effects() {}

/// Text.
#[tool(readonly)]
async fn unknown_key() {}

/// Text.
#[tool(read_only, name = "weather.today")]
async fn illegal_name() {}

/// Text.
#[tool(read_only)]
async fn unknown_argument_key(#[arg(minimum = 1)] _days: u8) {}

/// Text.
#[tool(read_only)]
async fn unnamed_bounds(#[arg(range(1, 14))] _days: u8) {}

#[tool(read_only)]
struct NotAFunction;

fn main() {}
