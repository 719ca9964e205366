//! An MCP server on standard input and output. Give an MCP client the built program as its command.

use std::sync::{Arc, Mutex};

use tower_toolcall::{Error, State, Tools, tool};
use tower_toolcall_mcp::Server;

type Notes = Arc<Mutex<Vec<String>>>;

/// Keeps a note, and gives its number.
#[tool(writes)]
async fn add_note(
    State(notes): State<Notes>,
    /// What to remember.
    text: String,
) -> usize {
    let mut notes = notes.lock().unwrap();
    notes.push(text);
    notes.len()
}

/// Reads a note.
#[tool(read_only)]
async fn read_note(
    State(notes): State<Notes>,
    /// The note's number.
    #[arg(range(min = 1))]
    number: usize,
) -> Result<String, Error> {
    let notes = notes.lock().unwrap();
    notes.get(number - 1).cloned().ok_or_else(|| Error::not_found(format!("There is no note {number}.")))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let notes = Notes::default();
    let tools = Tools::new().tool(add_note::with_state(notes.clone())).tool(read_note::with_state(notes));
    Server::new(tools).named("notes", "1.0.0").serve_stdio().await
}
