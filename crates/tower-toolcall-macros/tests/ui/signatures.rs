use tower_toolcall::{State, plugin, tool};

/// Text.
#[tool(read_only)]
async fn generic<T>(_value: T) {}

/// Text.
#[tool(read_only)]
async fn impl_trait(_value: impl ToString) {}

/// Text.
#[tool(read_only)]
async fn nested_borrow(_words: Vec<&str>) {}

/// Text.
#[tool(read_only)]
async fn unnamed((_x, _y): (u8, u8)) {}

/// Text.
#[tool(read_only)]
async fn one_name_twice(_a: u8, #[arg(rename = "a")] _b: u8) {}

/// Text.
#[tool(read_only)]
async fn beside_args(#[args] _all: (), _more: u8) {}

/// Text.
#[tool(read_only)]
async fn two_states(_a: State<u8>, _b: State<u16>) {}

struct Unmarked;

impl Unmarked {
    /// Text.
    #[tool(read_only)]
    async fn method(&self) {}
}

struct Exclusive;

#[plugin]
impl Exclusive {
    /// Text.
    #[tool(writes)]
    async fn method(&mut self) {}
}

fn main() {}
